"""Seconds for the other features, small and large, and the commands' peak memory.

    python -m benchmarks.timing.features DATASET [commands] [maps] [layouts] [runs]

DATASET is a folder of labelled pictures. Peak memory is read in the way of Linux.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from PIL import Image

import spooflens
from benchmarks.timing.measurement import measure_command
from spooflens.app.services.explanations.explain import FaceExplainer
from spooflens.app.services.explanations.faces import load_file_contexts
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.results.run_metrics import find_runs
from spooflens.core.utils.file_search import find_files
from spooflens.data_catalog.runs.records import RunRecorder
from spooflens.explain.attribution.registry import METHODS
from spooflens.explain.embeddings.projection import PROJECTION_METHODS, project_features


def format_duration(work: Callable[[], object]) -> str:
    started = time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.2f} s"


def write_inputs(directory: Path, image_paths: list[Path]) -> None:
    for count in (50, 500):
        (directory / str(count)).mkdir()
        for number, image_path in enumerate(islice(cycle(image_paths), count)):
            shutil.copy(image_path, directory / str(count) / f"{number}{image_path.suffix}")
    photo = Image.open(image_paths[0]).convert("RGB")
    photo.save(directory / "one.jpg")
    for name in ("200MP.jpg", "200MP.bmp"):
        photo.resize((16320, 12240)).save(directory / name)
    Image.new("1", (30_000, 30_000)).save(directory / "900MP.png")
    with av.open(directory / "minute.mp4", "w") as video:
        stream = video.add_stream("libx264", 25, {"preset": "ultrafast"}, width=640, height=480)
        frame = photo.resize((640, 480))
        for _ in range(1500):
            video.mux(stream.encode(av.VideoFrame.from_image(frame)))
        video.mux(stream.encode())
    (directory / "scores.csv").write_text("label,p_live\nlive,0.9\nspoof,0.2\n")


def time_commands(workspace: spooflens.Workspace, image_paths: list[Path]) -> Iterator[str]:
    lines = ["--help", "query SELECT(1)", "evaluate --scores scores.csv", "explain one.jpg --out maps"]
    lines += [f"score {name}" for name in ("one.jpg", "50", "500", "minute.mp4", "200MP.jpg", "200MP.bmp", "900MP.png")]
    for count in (50, 500):
        lines += [f"import {count} --name {count}", f"evaluate --data {count}", f"adapt --data {count}"]
    with tempfile.TemporaryDirectory() as directory:
        write_inputs(Path(directory), image_paths)
        variables = os.environ | {"SPOOFLENS_HOME": str(workspace.root)}
        for line in lines:
            command = [sys.executable, "-m", "spooflens", *line.split()]
            taken, peak = measure_command(command, may_fail="900MP" in line, cwd=directory, env=variables)
            yield f"{line}: {taken:.1f} s, {peak} MiB"


def time_maps(workspace: spooflens.Workspace, image_paths: list[Path]) -> Iterator[str]:
    loaded = open_model(workspace)
    (scene, *_) = load_file_contexts(image_paths[0], loaded.crop_spec)
    FaceExplainer(loaded, scene).explain()
    for method in METHODS:
        yield f"{method}: {format_duration(partial(FaceExplainer(loaded, scene).explain, method))}"


def time_projections(workspace: spooflens.Workspace, image_paths: list[Path]) -> Iterator[str]:
    """Of synthetic features in 20 clusters."""
    random = np.random.default_rng(0)
    features = random.normal(size=(20, 1024))[random.integers(0, 20, 50_000)] + random.normal(size=(50_000, 1024))
    for layout in PROJECTION_METHODS:
        times = (
            f"{count}: {format_duration(partial(project_features, features[:count], layout))}"
            for count in (3, 500, 5000, 50_000)
        )
        yield f"{layout}, by points: {'; '.join(times)}"


def time_run_list(workspace: spooflens.Workspace, image_paths: list[Path]) -> Iterator[str]:
    stored = 0
    for count in (100, 1000):
        with workspace.session():
            for _ in range(count - stored):
                RunRecorder(workspace, "evaluate", {}).finish()
        stored = count
        yield f"the list of runs, among {count}: {format_duration(partial(find_runs, workspace))}"


def main() -> None:
    parts = {"commands": time_commands, "maps": time_maps, "layouts": time_projections, "runs": time_run_list}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        for name in arguments.parts:
            for line in parts[name](spooflens.Workspace(home), list(find_files(arguments.dataset))):
                print(line, flush=True)


if __name__ == "__main__":
    main()
