import csv
from pathlib import Path

import pytest

from spooflens.app.ui.tabs.score.cards import ScoreBatch
from spooflens.app.ui.tabs.score.tab import write_results
from spooflens.core.utils.errors import SpooflensError


def test_partial_download_lists_pending_files(tmp_path):
    batch = ScoreBatch(
        [Path("a.jpg"), Path("b.jpg")], "tiny", 1, [{"path": "a.jpg", "status": "ok", "verdict": "live"}]
    )
    file = write_results(tmp_path, batch)
    assert file.name == "scores-1-of-2.csv"
    assert list(csv.reader(file.read_text("utf-8-sig").splitlines()))[1:] == [
        ["a.jpg", "ok", "live", "tiny"],
        ["b.jpg", "not scored yet", "", "tiny"],
    ]


def test_download_from_an_expired_session_says_to_reload(tmp_path):
    with pytest.raises(SpooflensError, match="reload the page"):
        write_results(tmp_path, ScoreBatch())
