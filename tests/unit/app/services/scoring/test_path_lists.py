import pytest

from spooflens.app.services.scoring.path_lists import open_path_list


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_path_list_handles_encodings_quotes_and_line_endings(tmp_path, encoding):
    (tmp_path / "list").write_bytes('é.jpg\r\n\r\n"a b.jpg" \rc.jpg'.encode(encoding))
    with open_path_list(tmp_path / "list") as paths:
        assert list(map(str, paths)) == ["é.jpg", "a b.jpg", "c.jpg"]
