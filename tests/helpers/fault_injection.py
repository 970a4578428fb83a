"""Kill import, training, adaptation and saving at random moments, and check the workspace after each kill.

python -m tests.helpers.fault_injection [--kills 50]

It runs inside the test suite, which builds the tiny backbone and the pictures.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path

from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.app.services.models.model_store import open_model, store_model
from spooflens.app.services.streams.adaptation import adapt
from spooflens.app.services.training.trainer import train
from spooflens.core.checkpoints.pretrained import STARTER
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.data_catalog.datasets.records import find_crop_paths, list_datasets, read_samples
from spooflens.data_catalog.runs.records import list_runs, read_predictions
from spooflens.data_catalog.storage.models import find_model, list_model_names
from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers.paths import REPOSITORY_ROOT

PRELOADED = [work.__module__ for work in (adapt, import_dataset, train)] + ["torch._dynamo", "open_clip"]
ALL_RUNS = 10**6


@dataclass(frozen=True)
class Workloads:
    """The workspace has the dataset `faces`, imported from `pictures`, and the model `tiny`."""

    workspace: Workspace
    image_directory: Path
    backbone: str

    def run_import(self, name: str) -> None:
        import_dataset(self.workspace, self.image_directory, name)

    def run_training(self, name: str) -> None:
        train(self.workspace, ["faces"], name, backbone=self.backbone, steps=10, queries=4)

    def run_adaptation(self, name: str) -> None:
        adapt(self.workspace, ["faces"], "tiny", "3a", save=name)

    def save_model(self, name: str) -> None:
        model = open_model(self.workspace, "tiny").model
        store_model(self.workspace, replace(model, provenance={"name": name}), name)


def run_until_killed(work: Callable[[str], None], prefix: str, parent: Connection) -> None:
    """Send None on starting, and then the name of each finished item."""
    parent.send(None)
    for number in itertools.count():
        work(f"{prefix}-{number}")
        parent.send(f"{prefix}-{number}")


def kill_during(work: Callable[[str], None], prefix: str, seconds: float | None) -> tuple[list[str], float]:
    """Return the finished names and the duration. Without `seconds`, kill after the first item."""
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload(PRELOADED)
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=run_until_killed, args=(work, prefix, sender))
    child.start()
    sender.close()
    try:
        receiver.recv()
        started = time.monotonic()
        receiver.poll(None) if seconds is None else time.sleep(seconds)
        assert child.is_alive(), "the work failed by itself"
    finally:
        child.kill()
        child.join()
    finished = []
    try:
        while True:
            finished.append(receiver.recv())
    except EOFError:
        return finished, time.monotonic() - started


def check_workspace(workloads: Workloads, finished: set[str], predictions: dict[int, int]) -> None:
    """Assert that the workspace is consistent. `predictions` holds each finished run's row count, and is updated."""
    workspace = Workspace(workloads.workspace.root)
    runs = list_runs(workspace, limit=ALL_RUNS)
    assert {run.status for run in runs} <= {"finished", "interrupted"}
    counts = {run.id: len(read_predictions(workspace, run.id)) for run in runs if run.status == "finished"}
    assert predictions.items() <= counts.items(), "a finished run has changed"
    predictions.update(counts)
    models = [find_model(workspace, name) for name in list_model_names(workspace) if name != STARTER]
    assert all(compute_content_hash(model.file) == model.hash for model in models), "a model is half written"
    assert finished <= {stored.name for stored in models + [d for d in list_datasets(workspace) if d.complete]}
    for dataset in list_datasets(workspace):
        if not dataset.complete:
            workloads.run_import(dataset.name)
    original, *others = (read_samples(workspace, dataset) for dataset in list_datasets(workspace))
    for samples in others:
        assert sorted(samples["crop"]) == sorted(original["crop"]), "a resumed import differs from a whole one"
        assert all(file.exists() for file in find_crop_paths(workspace, samples["id"].tolist()).values())


def run_kills(workloads: Workloads, kills: int, seed: int = 0) -> Counter[str]:
    """Time each workload, kill it at random points of that duration, and count the interrupted runs by kind."""
    rng, works = (
        random.Random(seed),
        [workloads.run_import, workloads.run_training, workloads.run_adaptation, workloads.save_model],
    )
    finished: set[str] = set()
    predictions: dict[int, int] = {}
    durations = {}
    for work in works:
        names, durations[work] = kill_during(work, work.__name__, None)
        finished.update(names)
    for number, work in zip(range(kills), itertools.cycle(works)):
        finished.update(kill_during(work, f"kill{number}", rng.uniform(0, 1.2 * durations[work]))[0])
        check_workspace(workloads, finished, predictions)
        print(f"kill {number + 1}, while {work.__name__}: the workspace is sound", flush=True)
    return Counter(run.kind for run in list_runs(workloads.workspace, limit=ALL_RUNS) if run.status == "interrupted")


if __name__ == "__main__":
    import pytest

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    os.environ["SPOOFLENS_KILLS"] = str(parser.parse_args().kills)
    sys.exit(pytest.main(["-qs", f"{REPOSITORY_ROOT}/tests/integration/app/test_faults.py::test_kills"]))
