import os
import stat

import pytest

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.records import create_dataset, get_crop_path
from spooflens.data_catalog.storage import cleanup
from spooflens.data_catalog.storage.jobs import create_job
from spooflens.data_catalog.storage.workspace import Workspace


def add_crop(workspace):
    dataset = create_dataset(workspace, "set", "somewhere", "plain", 2.7, 16)
    (file := get_crop_path(workspace, dataset.id, "face", dataset.crop_spec)).parent.mkdir(parents=True)
    file.write_bytes(b"a face")
    return file


def find_publicly_readable_files(root):
    """The files with content that another account could read."""
    ways = {file: [file, *file.parents[: len(file.relative_to(root).parts)]] for file in root.rglob("*")}
    return {
        file.name
        for file, way in ways.items()
        if file.is_file() and file.stat().st_size and all(step.stat().st_mode & 0o077 for step in way)
    }


@pytest.mark.skipif(os.name == "nt", reason="needs permission bits")
@pytest.mark.parametrize("user_files", [set(), {"notes.txt"}])
def test_existing_directory_restricts_only_owned_files(user_files, workspace):
    add_crop(workspace)
    for name in user_files:
        (workspace.root / name).write_text("the user's")
    for path in (workspace.root, *workspace.root.rglob("*")):
        path.chmod(0o755)
    assert find_publicly_readable_files(workspace.root) == {"catalog.duckdb", "face-2.7.png", *user_files}
    workspace = Workspace(workspace.root)
    workspace.drop_deleted_rows()
    with workspace.session():
        create_job(workspace, "job", "a row that is only in the log so far")
        assert find_publicly_readable_files(workspace.root) == user_files
    assert stat.S_IMODE(workspace.root.stat().st_mode) == (0o755 if user_files else 0o700)


def test_cleanup_skips_user_files(workspace, monkeypatch):
    (user_files := workspace.root / ".thesis.partial.txt").touch()
    monkeypatch.setattr(cleanup, "ABANDONED_SECONDS", -1)
    cleanup.remove_partial_files(workspace)
    assert user_files.exists()


def test_missing_catalog_is_reported_and_not_recreated(workspace):
    crop, saved = add_crop(workspace), workspace.catalog_path.read_bytes()
    workspace.catalog_path.unlink()
    with pytest.raises(SpooflensError, match=r"catalog.duckdb is missing, .* \(1 dataset\); put it back"):
        Workspace(workspace.root)
    with pytest.raises(SpooflensError, match="is missing"):
        workspace.fetch_rows("FROM samples")
    assert crop.exists() and not workspace.catalog_path.exists()
    workspace.catalog_path.write_bytes(saved)
    assert Workspace(workspace.root).fetch_value("SELECT name FROM store.datasets") == "set"


@pytest.mark.parametrize("fraction", [0, 0.001, 0.1, 0.5])
def test_truncated_catalog_error_gives_recovery_advice(fraction, workspace):
    add_crop(workspace)
    os.truncate(workspace.catalog_path, size := int(fraction * workspace.catalog_path.stat().st_size))
    with pytest.raises(SpooflensError, match=r"^.*is damaged or cut short; put it back from a backup.*$"):
        Workspace(workspace.root).fetch_rows("FROM store.datasets")
    assert workspace.catalog_path.stat().st_size == size
