"""Measure how often each attribution method beats random maps at deletion, on a stratified sample of faces."""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.dataset_directories import import_datasets
from spooflens.app.cli.terminal import show_progress_bar
from spooflens.app.services.models.model_store import open_model
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.storage.workspace import Workspace
from spooflens.explain.attribution.faithfulness import FaithfulnessEvaluator, compute_curve_area
from spooflens.explain.attribution.probe import AttributionProbe
from spooflens.explain.attribution.registry import METHODS, compute_attribution, list_supported_methods


def sample_faces(samples: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Sample up to `count` faces for each dataset and class. The column `draw` numbers them within that group."""
    faces = samples[samples["status"] == "ok"].sample(frac=1, random_state=seed)
    faces["draw"] = faces.groupby(["dataset", "label"]).cumcount()
    return faces[faces["draw"] < count].sort_values("draw")


def measure_deletion_areas(probe: AttributionProbe, methods: list[str]) -> list[dict]:
    curves = FaithfulnessEvaluator(probe)
    random_area = compute_curve_area(curves.compute_random_curve("deletion"))
    areas = {
        method: compute_curve_area(curves.compute_map_curve(compute_attribution(probe, method), "deletion"))
        for method in methods
    }
    return [
        {"method": method, "verdict": curves.verdict, "area": areas[method], "chance": random_area} for method in areas
    ]


def print_table(results: pd.DataFrame) -> None:
    print("| map | faces | deletion area | random | beats random | when live | when spoof |\n" + "|---" * 7 + "|")
    for method, rows in results.groupby("method", sort=False):
        wins = rows["area"] < rows["chance"]
        win_rates = [wins.mean(), *(wins[rows["verdict"] == verdict].mean() for verdict in ("live", "spoof"))]
        cells = [f"`{method}`", len(rows), f"{rows['area'].mean():.3f}", f"{rows['chance'].mean():.3f}"]
        print("|", " | ".join(map(str, [*cells, *(f"{win_rate:.0%}" for win_rate in win_rates)])), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--faces", type=int, default=5, help="of each class of each dataset")
    parser.add_argument("--slow-faces", type=int, default=1, help="how many of them get the slow methods too")
    parser.add_argument("--method", action="append", choices=METHODS, help="only this one; repeatable")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    workspace = Workspace()
    loaded = open_model(workspace, arguments.model)
    samples = pd.concat(import_datasets(workspace, arguments.directory, loaded.crop_spec).values(), ignore_index=True)
    faces = sample_faces(samples, arguments.faces, arguments.seed)
    methods = [name for name in arguments.method or list_supported_methods(loaded.model_info) if METHODS[name].spatial]
    results = []
    with show_progress_bar() as progress:
        for completed_count, (file, draw_index) in enumerate(zip(faces["crop_file"], faces["draw"], strict=True)):
            progress("Measuring", completed_count, len(faces))
            selected_methods = [name for name in methods if draw_index < arguments.slow_faces or not METHODS[name].slow]
            results += measure_deletion_areas(
                AttributionProbe.from_loaded_model(loaded, read_crop(file)), selected_methods
            )
    print_table(pd.DataFrame(results))


if __name__ == "__main__":
    main()
