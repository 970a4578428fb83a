import csv
import io
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from spooflens.core.utils.csv_writer import format_csv_row, save_csv, unescape_cell
from tests.helpers.paths import REPOSITORY_ROOT

CELLS = st.text(alphabet="a=+-@'\",; \t\r\n", max_size=6)


@given(st.lists(CELLS, min_size=1, max_size=3))
@example(["a\r=2+5.jpg", "live"])
@example(["'=1"])
def test_row_is_read_back_as_one_record_without_formulas(values):
    [cells] = csv.reader(io.StringIO(format_csv_row(values), newline=""))
    assert not any(cell.startswith(tuple("=+-@\t\r\n")) for cell in cells)
    assert [unescape_cell(cell) for cell in cells] == values


@pytest.mark.parametrize("separator", "\t;")
def test_other_spreadsheet_separators_are_quoted(separator):
    assert format_csv_row([f"a{separator}=2+5", "b"]) == f'"a{separator}=2+5",b\n'


def test_source_has_one_csv_writer():
    root, writer = (
        REPOSITORY_ROOT,
        re.compile(r"csv\.(Dict)?[wW]riter\(|\.to_csv\((?!index=)|\)\.write_csv\("),
    )
    sources = [
        path for package in ("app", "core", "data_catalog", "explain") for path in root.glob(f"{package}/**/*.py")
    ]
    assert [path.name for path in sources if writer.search(path.read_text("utf-8"))] == ["csv_writer.py"]


def test_numbers_and_missing_values_are_not_escaped():
    assert format_csv_row([-1.5, None, [1, 2], True]) == '-1.5,,"[1, 2]",True\n'


def test_byte_order_mark_follows_the_encoding(tmp_path):
    assert save_csv(tmp_path / "a.csv", ["é"], [[1]]).read_bytes() == "\ufeffé\n1\n".encode()
    assert save_csv(tmp_path / "a.csv", ["é"], [[1]], encoding="utf-8").read_bytes() == "é\n1\n".encode()
