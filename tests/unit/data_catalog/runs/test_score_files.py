import csv
import math

import pandas as pd
import pytest

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.runs.score_files import read_scores, write_bob_scores
from tests.helpers.score_files import read_content


@pytest.mark.parametrize(
    "text",
    [
        "label,p_live,attack\nlive,0.95,\nspoof,0.125,print\nlive,,\n",
        "\ufeffScores, run 3\r\n\r\nLabel;P live;Attack\r\nReal;0,95;\r\n;;\r\nFAKE;1,25E-01;print\r\nlive;#N/A;\r\n",
        'p_live,attack,label\n95%,,live\n"12,5%",print,spoof\nnan,,live\n',
        "claimed_id,test_label,is_bonafide,attack_type,score\n,a,TRUE,,0.95\n,b,false,print,0.125\n,c,True,,nan\n",
    ],
)
def test_csv_variants_parse_to_same_scores(text, tmp_path):
    table = read_content(tmp_path, text)
    assert list(table.columns) == ["label", "p_live", "attack", "subject", "video"]
    assert table["label"].tolist() == ["live", "spoof", "live"]
    assert table["p_live"].tolist() == pytest.approx([0.95, 0.125, math.nan], nan_ok=True)
    assert table["attack"].dropna().to_dict() == {1: "print"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "needs a header"),
        ("label,score\nlive,0.2\n", "label and p_live"),
        ("label,p_live\n", "no scores"),
        ("label,p_live\n1,0.5\n", "write live or spoof"),
        ("label,p_live\nlive,0.5\nlive,high\n", "row 2 .* not a number"),
        ("label,p_live,video\nlive,0.5,1\nspoof,0.5,1\n", "both live and spoof"),
        ("label,p_live\nlive,95\n", "between 0 and 1"),
        ("label,p_live\nlive,0.5\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_invalid_file_raises_with_cause(content, cause, tmp_path):
    with pytest.raises(SpooflensError, match=cause):
        read_content(tmp_path, content)


def test_bob_format_has_standard_header_and_escapes_formulas(tmp_path):
    table = {"label": ["spoof", None], "p_live": [0.5, 0.1], "subject": ["=1+1", "b"], "path": ["a.jpg", "b.jpg"]}
    write_bob_scores(pd.DataFrame(table), tmp_path / "bob.csv")
    assert (tmp_path / "bob.csv").read_text().splitlines() == [
        "claimed_id,test_label,is_bonafide,attack_type,score,video_key",
        "'=1+1,a.jpg,False,unknown,0.5,a.jpg",
    ]


def test_bob_format_quotes_carriage_return(tmp_path):
    table = {"label": ["live", "spoof"], "p_live": [-1.5, math.nan], "path": ["a\r=2+5.jpg", "b.jpg"]}
    write_bob_scores(pd.DataFrame(table), tmp_path / "bob.csv")
    with (tmp_path / "bob.csv").open(newline="") as file:
        rows = [(row["test_label"], row["score"]) for row in csv.DictReader(file)]
    assert rows == [("a\r=2+5.jpg", "-1.5"), ("b.jpg", "nan")]


def test_bob_format_has_unique_video_keys(tmp_path):
    table = {"dataset": list("aabbb"), "video": ["v", "v", "v", None, None], "path": "x", "label": "live", "p_live": 1}
    write_bob_scores(pd.DataFrame(table), tmp_path / "bob.csv")
    assert read_scores(tmp_path / "bob.csv")["video"].factorize()[0].tolist() == [0, 0, 1, 2, 3]
