"""A workspace in a project's directory: the user's files keep their content and their mode."""

import os
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path

import duckdb
import pytest

from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.deletion import delete_dataset
from spooflens.data_catalog.datasets.records import (
    create_dataset,
    get_crop_path,
    get_originals_directory,
    list_datasets,
)
from spooflens.data_catalog.runs.curves import get_checkpoint_path
from spooflens.data_catalog.runs.records import RunRecorder, delete_run, list_runs
from spooflens.data_catalog.storage.owned_files import replace_originals
from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs permission bits")

FORMAT_9 = REPOSITORY_ROOT / "tests" / "compatibility" / "workspace-9-model-2.tar.xz"
PROJECT_FILES = [
    "catalog.duckdb.bak",
    "datasets/mine/a.jpg",
    "derived/features.npy",
    "locks/job-nightly.lock",
    "models/resnet.pt",
    "runs/1/best.pt",
    "runs/1/checkpoint.pt",
    "runs/1/crops/0.png",
    "runs/1/maps/1.npy",
    "scratch/catalogue/catalog.duckdb",
    "scratch/catalogue/notes.txt",
    "scratch/job-nightly/log.txt",
    "scratch/run-1/log.txt",
]


def add_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"the user's {name}")
    return [root / name for name in names]


def read_states(root, files):
    paths = {path for file in files for path in (file, *file.parents) if path.is_relative_to(root)}
    return {path: (stat.S_IMODE(path.stat().st_mode), path.is_file() and path.read_bytes()) for path in paths}


def write_file(path):
    with atomic_write(path) as temporary_path:
        temporary_path.write_text("generated")
    return path


def record_run(workspace):
    dataset = create_dataset(workspace, "set", "somewhere", "plain", 2.7, 16)
    with RunRecorder(workspace, "train", {}, datasets=[dataset]) as run:
        generated = [
            get_crop_path(workspace, dataset.id, f"{'a' * 32}-0-mtcnn2", dataset.crop_spec),
            workspace.get_cache_directory([dataset.id]) / "audit-measures.npy",
            get_checkpoint_path(workspace, run.id),
        ]
        return dataset, run.id, [write_file(path) for path in generated]


def extract_format_9(directory):
    with tarfile.open(FORMAT_9) as archive:
        archive.extractall(directory, filter="data")
    return directory / "workspace"


def open_as_older(workspace):
    (workspace.root / "locks" / "migrated").unlink()
    return Workspace(workspace.root)


def test_project_files_are_unchanged(tmp_path):
    files = add_files(root := tmp_path / "project", PROJECT_FILES)
    expected = read_states(root, files)
    dataset, run, generated = record_run(workspace := Workspace(root))
    assert run == 1
    delete_run(Workspace(root), run)
    delete_dataset(workspace, dataset)
    assert read_states(root, files) == expected
    assert not any(path.exists() for path in generated)


def test_project_with_only_a_runs_directory_keeps_its_mode(tmp_path):
    files = add_files(root := tmp_path / "project", ["runs/1/best.pt"])
    expected = read_states(root, files)
    Workspace(Workspace(root).root)
    assert read_states(root, files) == expected


def test_generated_files_are_private_inside_public_project_directories(tmp_path):
    add_files(root := tmp_path / "project", PROJECT_FILES)
    for path in record_run(Workspace(root))[2]:
        entry = root.joinpath(*path.relative_to(root).parts[:2])
        assert stat.S_IMODE(entry.stat().st_mode) == 0o700, entry


def test_files_added_beside_generated_files_survive_deletion(workspace):
    dataset, run, generated = record_run(workspace)
    added = [file for path in generated for file in add_files(path.parent, ["notes.txt", "plots/1.png"])]
    delete_run(workspace, run)
    delete_dataset(workspace, dataset)
    assert all(path.exists() for path in added)
    assert not any(path.exists() for path in generated)


def test_deletion_leaves_no_empty_directories(workspace):
    delete_dataset(workspace, record_run(workspace)[0])
    assert [path for name in ("datasets", "derived", "runs") for path in workspace.root.glob(f"{name}/*")] == []


@pytest.mark.parametrize("has_manifest", [True, False])
def test_files_added_to_extracted_originals_survive_deletion(has_manifest, workspace, tmp_path):
    dataset = create_dataset(workspace, "set", "upload.zip", "plain", 2.7, 16)
    add_files(extracted := workspace.root / "extracted", ["ana/1.jpg", "labels.csv", ".archive"])
    directory = get_originals_directory(workspace, dataset)
    if has_manifest:
        replace_originals(directory, extracted)
    else:
        shutil.copytree(extracted, directory)
    added = add_files(directory, ["mine/new.jpg", "moved-here.jpg"])
    os.utime(added[1], (1, 1))
    delete_dataset(workspace, dataset)
    assert {path for path in workspace.root.glob("datasets/**/*") if path.is_file()} == set(added)
    assert not (directory / "ana").exists()


def test_extraction_does_not_overwrite_an_added_file(tmp_path):
    add_files(tmp_path / "first", ["a.jpg", ".archive"])
    replace_originals(directory := tmp_path / "originals", tmp_path / "first")
    (directory / "b.jpg").write_text("added")
    add_files(tmp_path / "second", ["b.jpg", ".archive"])
    with pytest.raises(SpooflensError, match=r"would overwrite .*b\.jpg"):
        replace_originals(directory, tmp_path / "second")
    assert (directory / "b.jpg").read_text() == "added"


def test_older_workspace_shares_a_run_directory_with_the_user(tmp_path):
    root = extract_format_9(tmp_path)
    files = add_files(root, [*PROJECT_FILES, "runs/3/best.pt", "runs/3/maps/9.npy", "runs/3/crops/0.png"])
    expected = read_states(root, files)
    workspace = Workspace(root)
    assert sorted(path.name for path in workspace.get_run_directory(3).glob("*/*")) == ["1.npy", "2.npy"]
    for run in list_runs(workspace):
        delete_run(workspace, run.id)
    delete_dataset(workspace, list_datasets(workspace)[0])
    assert read_states(root, files) == expected
    assert {path for path in root.glob("[dr]*/**/*") if path.is_file()} <= set(files)


@pytest.mark.parametrize(
    ("keys", "is_moved"), [(b"optimiser scaler step weights", True), (b"optimizer model epoch", False)]
)
def test_older_checkpoint_is_recognized_by_its_content(keys, is_moved, workspace):
    (run := RunRecorder(workspace, "train", {})).finish("cancelled")
    (file := workspace.root / "runs" / str(run.id) / "checkpoint.pt").parent.mkdir(parents=True)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", keys)
    assert get_checkpoint_path(open_as_older(workspace), run.id).exists() == is_moved
    assert file.exists() != is_moved


@pytest.mark.parametrize(("is_older", "is_recorded"), [(True, True), (True, False), (False, True)])
def test_only_an_older_recorded_stream_owns_numbered_crops(is_older, is_recorded, workspace):
    (run := RunRecorder(workspace, "adapt", {"record": is_recorded})).finish("interrupted")
    files = add_files(workspace.root / "runs" / str(run.id), ["crops/0.png", "crops/1.png", "crops/7.png"])
    delete_run(open_as_older(workspace) if is_older else Workspace(workspace.root), run.id)
    assert set(workspace.root.glob("runs/**/*.png")) == set(files[2:] if is_older and is_recorded else files)


def test_older_draft_of_an_interrupted_rewrite_is_deleted(workspace):
    (draft,) = add_files(workspace.root, ["scratch/catalogue/catalog.duckdb"])
    draft.parent.chmod(0o700)
    workspace.execute("UPDATE store.upkeep SET holds_deleted_rows = true")
    Workspace(workspace.root)
    assert not draft.exists()


def test_database_of_another_program_is_refused(tmp_path):
    with duckdb.connect(file := tmp_path / "catalog.duckdb") as database:
        database.execute("CREATE TABLE products AS SELECT 1 AS id")
    expected = read_states(tmp_path, [file])
    with pytest.raises(SpooflensError, match="is not a spooflens catalog"):
        Workspace(tmp_path)
    assert read_states(tmp_path, [file]) == expected


def test_files_are_synced_before_they_are_renamed(tmp_path, monkeypatch):
    synced, renamed, replace = set(), [], Path.replace

    def record_rename(source, target):
        renamed.append(source.stat().st_ino in synced)
        synced.clear()
        return replace(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Path, "replace", record_rename)
    record_run(Workspace(tmp_path / "workspace"))
    assert renamed == [True] * 4  # the catalog and three files
