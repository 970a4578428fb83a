import io
import json
import sys

import pytest

from spooflens.app.cli import main, terminal

NAME = "é顔.jpg"


@pytest.mark.parametrize(
    ("form", "expected"),
    [("table", "é\\u9854.jpg".encode("cp1252")), ("csv", NAME.encode()), ("jsonl", json.dumps(NAME).encode())],
)
def test_unencodable_names_are_escaped(form, expected, monkeypatch):
    monkeypatch.setattr(sys, "stdout", redirected := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.setattr(main, "cli", lambda **_: terminal.print_rows(["path"], [[NAME], ["\udcff.jpg"]], form))
    main.main()
    redirected.flush()
    assert expected in redirected.buffer.getvalue()
    assert b"\\udcff.jpg" in redirected.buffer.getvalue()
