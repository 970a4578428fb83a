"""Property-based tests of score files."""

import contextlib

import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.runs.score_files import read_scores, write_bob_scores
from tests.helpers.score_files import read_content

seeded = settings(
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@seeded
@given(st.lists(st.tuples(st.booleans(), st.floats(allow_infinity=False), st.text('a,;"é|', min_size=1)), min_size=1))
def test_bob_format_round_trip(tmp_path, rows):
    table = pd.DataFrame(rows, columns=["label", "p_live", "subject"])
    table["label"] = table["label"].map({True: "live", False: "spoof"})
    write_bob_scores(table, tmp_path / "bob.csv")
    pd.testing.assert_frame_equal(read_scores(tmp_path / "bob.csv")[table.columns], table)


@seeded
@given(st.binary(max_size=40) | st.text('live,;"\n\r\0.1', max_size=40).map(str.encode))
def test_arbitrary_bytes_parse_or_raise_spooflens_error(tmp_path, tail):
    with contextlib.suppress(SpooflensError):
        assert read_content(tmp_path, b"label,p_live\nlive,0.5\n" + tail)["p_live"][0] == 0.5
