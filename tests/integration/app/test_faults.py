import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from spooflens.app.services.datasets.browse import remove_dataset
from spooflens.app.services.models.model_store import open_model, store_model
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets import deletion
from spooflens.data_catalog.runs.records import RunRecorder, find_run, read_predictions
from spooflens.data_catalog.storage import cleanup
from spooflens.data_catalog.storage.models import list_model_names
from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers import fault_injection


def test_kills(trained_workspace, face_directory, tiny_backbone, monkeypatch):
    kills = int(os.environ.get("SPOOFLENS_KILLS", 4))
    interrupted = fault_injection.run_kills(
        fault_injection.Workloads(trained_workspace, face_directory, tiny_backbone), kills
    )
    left = len(list(trained_workspace.root.rglob("*.partial*")))
    print(f"{kills} kills; interrupted runs: {dict(interrupted)}; partial files to sweep: {left}")
    monkeypatch.setattr(cleanup, "ABANDONED_SECONDS", -1)
    cleanup.remove_partial_files(trained_workspace)
    assert not list(trained_workspace.root.rglob("*.partial*"))
    assert not list(trained_workspace.root.glob("locks/run-*"))


def test_a_killed_process_leaves_an_interrupted_run_and_nothing_else(workspace):
    script = """import os, sys
from spooflens.data_catalog.runs.records import RunRecorder, Workspace
workspace = Workspace(sys.argv[1])
run = RunRecorder(workspace, "train", {})
with workspace.create_scratch_directory() as a, workspace.create_scratch_directory("uploads") as b, workspace.session():
    run.add(training_steps=[{"step": 1, "name": "committed"}])
    with workspace.transaction():
        run.add(training_steps=[{"step": 2, "name": "not committed"}])
        print(a, b, sep="\\n", flush=True)
        os._exit(0)"""
    directories = subprocess.check_output([sys.executable, "-c", script, workspace.root], text=True).splitlines()
    assert [Path(directory).exists() for directory in directories] == [True, True]
    assert find_run(workspace, 1).status == "interrupted"
    assert workspace.fetch_rows("SELECT name FROM training_steps") == [{"name": "committed"}]
    assert [Path(directory).exists() for directory in directories] == [False, False]
    assert not list(workspace.root.glob("locks/*-*"))


def test_cleanup_skips_files_in_use(workspace, tmp_path):
    old, new = (workspace.root / "locks" / f".{digit * 32}.partial.png" for digit in "01")
    old.touch(), new.touch(), os.utime(old, (1, 1))
    with workspace.create_scratch_directory("uploads") as uploads, RunRecorder(workspace, "train", {}) as run:
        assert find_run(workspace, run.id).status == "running"
        cleanup.mark_interrupted(Workspace(shutil.copytree(workspace.root, tmp_path / "copy")))
        assert (uploads.exists(), old.exists(), new.exists()) == (True, False, True)
    assert not uploads.exists()


@contextmanager
def limit_file_size(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_leaves_no_half_written_model(trained_workspace):
    model = replace(open_model(trained_workspace, "tiny").model, threshold=0.25)
    before = list((trained_workspace.root / "models").iterdir())
    with pytest.raises(OSError, match="too large"), limit_file_size(100_000):
        store_model(trained_workspace, model, "second")
    assert list((trained_workspace.root / "models").iterdir()) == before
    assert list_model_names(trained_workspace) == [*PRETRAINED_MODELS, "tiny"]


@pytest.mark.parametrize(("rows", "expected_count"), [(10, 10), (50_000, 0)])
def test_a_full_disk_keeps_what_was_committed(workspace, rows, expected_count):
    """A few rows fit in the log, and only moving them into the catalogue fails. Many do not fit."""
    run, failure = RunRecorder(workspace, "evaluate", {}), None
    with limit_file_size(100_000):
        try:
            run.add(predictions=pd.DataFrame({"position": range(rows), "status": "ok", "threshold": 0.5}))
        except SpooflensError as error:
            failure = str(error)
    assert failure is None if expected_count else "too large" in failure
    run.finish()
    assert len(read_predictions(workspace, run.id)) == expected_count


def test_deletion_frees_space_before_writing(trained_workspace, monkeypatch):
    """Nothing can be written until the dataset's files are gone."""
    with ExitStack() as full_disk:
        full_disk.enter_context(limit_file_size(0))
        remove = deletion.remove_dataset_files
        monkeypatch.setattr(deletion, "remove_dataset_files", lambda *args: (remove(*args), full_disk.close()))
        assert remove_dataset(Workspace(trained_workspace.root), "faces") == []
    assert trained_workspace.fetch_rows("FROM samples") == []


def test_nested_transaction_rolls_back_with_outer(workspace):
    with workspace.session():
        workspace.execute("INSERT INTO store.jobs VALUES ('kept', '', 0, 0, false)")
        with pytest.raises(KeyError), workspace.transaction():
            workspace.execute("INSERT INTO store.jobs VALUES ('undone', '', 0, 0, false)")
            raise KeyError
        assert workspace.fetch_rows("SELECT id FROM store.jobs") == [{"id": "kept"}]


def test_threads_lose_no_update(tmp_path):
    workspaces = [Workspace(tmp_path / name) for name in "ab"]
    for workspace in workspaces:
        workspace.execute("INSERT INTO store.jobs VALUES ('count', '', 0, 0, false)")

    def count(workspace):
        for _ in range(10):
            with workspace.transaction():
                workspace.execute(
                    "UPDATE store.jobs SET done = ?", workspace.fetch_value("SELECT done FROM store.jobs") + 1
                )

    threads = [threading.Thread(target=count, args=(workspace,)) for workspace in workspaces * 3]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [workspace.fetch_value("SELECT done FROM store.jobs") for workspace in workspaces] == [30, 30]


def test_orphaned_job_is_canceled(workspace, tmp_path):
    (tmp_path / "endless.py").write_text(
        """import pathlib, time
from spooflens.data_catalog.runs.records import RunRecorder
def work(workspace, progress):
    with RunRecorder(workspace, "train", {}):
        (workspace.root / "begun").touch()
        for _ in range(1200):
            progress("", 0, 0), time.sleep(0.1)"""
    )
    server = """import endless, os, sys, time
from spooflens.app.services.jobs import Job, Workspace
job = Job(Workspace(sys.argv[1]), endless.work)
while job.is_running and not (job.workspace.root / "begun").exists():
    time.sleep(0.1)
os._exit(0)"""
    # This returns when the job has ended too, since the job shares the server's standard error.
    done = subprocess.run(
        [sys.executable, "-c", server, workspace.root],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
    )
    assert (done.stderr, find_run(workspace, 1).status) == (b"", "cancelled")
    assert workspace.fetch_rows("FROM store.jobs") == []
