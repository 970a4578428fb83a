from spooflens.core.utils.file_search import find_files


def test_find_files_skips_system_files_and_symlink_loops(tmp_path):
    (tmp_path / "a").mkdir()
    for name in ("a/顔.JPEG", "a/._顔.JPEG", "a/Thumbs.db"):
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert list(find_files(tmp_path)) == [tmp_path / "a" / "顔.JPEG"]
