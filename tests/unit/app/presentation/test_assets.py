"""Discovery of style sheets."""

from spooflens.app.presentation.assets import list_style_sheets


def test_style_sheet_list_skips_hidden_files(tmp_path):
    (directory := tmp_path / "presentation/styles").mkdir(parents=True)
    for name in ("base.css", "._base.css", ".DS_Store", "Thumbs.db"):
        (directory / name).touch()
    assert list_style_sheets(tmp_path) == [directory / "base.css"]
