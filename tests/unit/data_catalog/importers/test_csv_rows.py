import pytest

from tests.helpers.image_files import list_entries


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["a\r=2+5.jpg", "a\n\nb.jpg", 'a",\r\nb.jpg'])
def test_line_breaks_in_quoted_cells_are_preserved(name, line_end, create_files):
    quoted = '"' + name.replace('"', '""') + '"'
    text = line_end.join(["path,label,subject", 'c.jpg,live,5" ana', f"{quoted},spoof,bo", "", "d.jpg,live,cy"])
    entries = list_entries(create_files(texts={"list.csv": text}) / "list.csv")
    assert [entry.path.name for entry in entries] == ["c.jpg", name, "d.jpg"]
