import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from spooflens.app.services.datasets.browse import get_deletion_warnings, remove_dataset
from spooflens.app.services.datasets.import_dataset import import_dataset, reimport_dataset
from spooflens.app.services.embeddings.selection import save_selection
from spooflens.core.media.crop_spec import SQUARE_CROP
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.records import (
    get_crop_path,
    get_dataset,
    get_features_directory,
    list_datasets,
    lock_dataset,
)
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows, read_predictions
from spooflens.data_catalog.storage import jobs
from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers.image_files import (
    IMAGE_NAMES,
    SECRET_NAME,
    find_traces,
    read_dataset_crops,
    read_sample_rows,
    write_random_images,
)


@pytest.fixture
def secret_archive(workspace, tmp_path):
    """Import the datasets `set`, whose names all contain SECRET_NAME, and `kept`. Return the archive of `set`."""
    directory = write_random_images(tmp_path / f"{SECRET_NAME}s", [f"{SECRET_NAME}/{SECRET_NAME}.png"], seed=5)
    (directory / "list.csv").write_text(
        f"path,label,subject,domain\n{SECRET_NAME}/{SECRET_NAME}.png,live,{SECRET_NAME},{SECRET_NAME}s-phone"
    )
    import_dataset(workspace, write_random_images(tmp_path / "source", IMAGE_NAMES), "kept", cropped=True)
    import_dataset(workspace, archive := shutil.make_archive(directory, "zip", directory), "set", cropped=True)
    return Path(archive)


def create_failed_run(workspace, name):
    """Record a failed run that leaves attribution maps and cached features, and return its ID."""
    dataset, rows = get_dataset(workspace, name), read_sample_rows(workspace, name)
    with pytest.raises(KeyError), RunRecorder(workspace, "adapt", {}, datasets=[dataset]) as run:
        run.add(predictions=build_prediction_rows(rows, [0.75] * len(rows), 0.5))
        with pytest.raises(SpooflensError, match="stop it first"):
            remove_dataset(workspace, "set")
        raise KeyError(rows["path"].iloc[-1])
    cache = get_features_directory(workspace, dataset.id) / "backbone"
    for directory in (workspace.get_run_directory(run.id), workspace.get_cache_directory([dataset.id]), cache):
        directory.mkdir(parents=True)
        (directory / f"{rows['crop'].iloc[-1]}-2.7-0.safetensors").write_bytes(b"its features")
    return run.id


@pytest.mark.parametrize("replaced", [False, True])
def test_delete_leaves_no_trace_in_workspace_files(replaced, workspace, secret_archive):
    face = read_sample_rows(workspace).iloc[0]
    save_selection(workspace, [face["id"], read_sample_rows(workspace, "kept")["id"][0]], "mixed")
    save_selection(workspace, [read_sample_rows(workspace, "mixed")["id"][1]], "only them")
    crop = get_crop_path(workspace, face["dataset_id"], face["crop"], SQUARE_CROP).read_bytes()
    traces = [
        SECRET_NAME.encode(),
        face["content_hash"].encode(),
        b"its features",
        crop,
        Path(face["path"]).read_bytes(),
    ]
    if replaced:
        import_dataset(workspace, secret_archive, "set", cropped=True, replace=True)
        assert len(read_dataset_crops(workspace, name="mixed")) == 2
    runs = [create_failed_run(workspace, name) for name in ("set", "mixed")]
    jobs.create_job(workspace, "killed", f"Reading {SECRET_NAME}")
    assert all(find_traces(workspace, traces))
    assert get_deletion_warnings(workspace, "set")[0] == "The copies of its faces in mixed (1) go too."
    assert remove_dataset(workspace, "set")[1] == "The copies of its faces in only them (1) are deleted too."
    assert not any(find_traces(workspace, traces))
    assert read_predictions(workspace, runs[0])[["label", "p_live"]].values.tolist() == [["live", 0.75]]
    assert read_predictions(workspace, runs[1])["subject"][0] == "ana"
    assert {each.name: len(read_dataset_crops(workspace, name=each.name)) for each in list_datasets(workspace)} == {
        "kept": 4,
        "mixed": 1,
    }
    import_dataset(workspace, secret_archive, "set", cropped=True)
    assert read_sample_rows(workspace)["id"][0] > face["id"]


def test_interrupted_catalog_rewrite_completes_on_next_start(workspace, secret_archive):
    script = """import os, pathlib, sys
from spooflens.data_catalog.datasets.records import Workspace, get_dataset
from spooflens.data_catalog.datasets.deletion import delete_dataset
workspace = Workspace(sys.argv[1])
pathlib.Path.replace = lambda *_: os._exit(9)
delete_dataset(workspace, get_dataset(workspace, "set"))"""
    assert subprocess.run([sys.executable, "-c", script, workspace.root]).returncode == 9
    assert find_traces(workspace, [SECRET_NAME.encode()]) == [True]
    assert [dataset.name for dataset in list_datasets(Workspace(workspace.root))] == ["kept"]
    assert find_traces(workspace, [SECRET_NAME.encode()]) == [False]


def test_reimport_deletes_features_of_removed_file(workspace, tmp_path):
    import_dataset(workspace, source := write_random_images(tmp_path / "source", IMAGE_NAMES), "set", cropped=True)
    rows = read_sample_rows(workspace)
    (cache := get_features_directory(workspace, rows["dataset_id"][0]) / "backbone").mkdir(parents=True)
    files = [cache / f"{crop}-2.7-0.safetensors" for crop in rows["crop"]]
    for file in files:
        file.touch()
    (source / IMAGE_NAMES[0]).unlink()
    reimport_dataset(workspace, "set")
    assert [file.exists() for file in files] == [False, True, True, True]


def test_delete_is_refused_during_import(workspace, secret_archive):
    with lock_dataset(workspace, "set"), pytest.raises(SpooflensError, match="being imported"):
        remove_dataset(workspace, "set")
