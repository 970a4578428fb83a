"""A large synthetic dataset that is created in seconds, and a timer for operations on it.

Its crops have 32 × 32 pixels by default, so that the timings exclude most of the image processing.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from spooflens.core.media.crop_spec import SQUARE_CROP, CropSpec
from spooflens.data_catalog.datasets.crop_files import write_crop
from spooflens.data_catalog.datasets.records import create_dataset, get_crop_path
from spooflens.data_catalog.storage.workspace import Workspace, insert_rows

SMALL_CROP = CropSpec(size=32)
DISTINCT_CROPS = 200
PER_SUBJECT = 20

Steps = Iterable[tuple[str, Callable[[], object]]]


def create_synthetic_dataset(workspace: Workspace, source: Path, faces: int, crop_spec: CropSpec = SMALL_CROP) -> None:
    """Create the dataset `faces`, as if imported from `source`, with files named like live/person-0/0.png."""
    random, index = np.random.default_rng(0), pd.RangeIndex(faces).to_series()
    dataset = create_dataset(workspace, "faces", str(source), "plain", SQUARE_CROP.margin, 1)
    names, labels = index.astype(str), np.where(index % 2, "spoof", "live")
    subjects = "person-" + (index // PER_SUBJECT).astype(str)
    paths = [source.joinpath(*parts) for parts in zip(labels, subjects, names + ".png", strict=True)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if number < DISTINCT_CROPS:
            color = random.integers(0, 130, 3) + np.array([60, 0, 0] if number % 2 else [0, 60, 0])
            write_crop((color + random.integers(0, 60, (*crop_spec.output_size, 3))).astype(np.uint8), path)
        else:
            os.link(paths[number % DISTINCT_CROPS], path)
        for stored in (SQUARE_CROP, crop_spec):
            (crop := get_crop_path(workspace, dataset.id, str(number), stored)).parent.mkdir(
                parents=True, exist_ok=True
            )
            os.link(path, crop)
    rows = {"dataset_id": dataset.id, "domain": "faces", "status": "ok", "path": [*map(str, paths)], "crop": names}
    rows |= {"content_hash": names, "subject": subjects, "label": labels, "box_width": 32, "box_height": 32}
    with workspace.transaction() as database:
        insert_rows(database, "samples", pd.DataFrame(rows | {"looks": [random.bytes(32).hex() for _ in index]}))


def make_command(workspace: Workspace, *arguments: object) -> Callable[[], object]:
    line, home = [sys.executable, "-m", "spooflens", *map(str, arguments)], {"SPOOFLENS_HOME": str(workspace.root)}
    return lambda: subprocess.run(line, env=os.environ | home, capture_output=True, check=True)


def time_steps(steps: Steps) -> pd.Series:
    """CPU time covers this process, its commands, and a server with its jobs, but not the browser."""

    def read_clocks() -> np.ndarray:
        servers = [child for child in psutil.Process().children() if "serve" in child.cmdline()]
        running = [psutil.Process(), *servers, *(job for server in servers for job in server.children(recursive=True))]
        return np.array([time.perf_counter(), sum(sum(one.cpu_times()[:4]) for one in running)])

    times = {}
    for name, work in steps:
        before = read_clocks()
        work()
        times[name] = "{:.1f} s ({:.1f} s CPU)".format(*read_clocks() - before)
    return pd.Series(times)
