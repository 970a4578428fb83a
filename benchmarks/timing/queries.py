"""Time the SQL console, the Results tab's queries and a report on synthetic predictions.

python -m benchmarks.timing.queries [--predictions N ...] [--repeats N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from spooflens.app.presentation.results.report import write_report
from spooflens.app.services.results import run_metrics
from spooflens.app.services.results.query import preview_query, save_query_result
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows
from spooflens.data_catalog.runs.results import read_file_predictions
from spooflens.data_catalog.storage.workspace import Workspace

SQL = "SELECT domain, avg(correct::INT) FROM predictions GROUP BY domain"


def store_run(workspace: Workspace, size: int) -> int:
    """Photos with distinct scores, which is the most work: 8 domains, 4 attack types, 50 pictures per subject."""
    random, index = np.random.default_rng(0), pd.RangeIndex(size).to_series()
    live = random.random(size) < 0.3
    domain = "camera " + (index * 8 // size).astype(str)
    samples = pd.DataFrame(
        {
            "dataset": domain,
            "domain": domain,
            "path": "/data/faces/" + index.astype(str) + ".jpg",
            "label": np.where(live, "live", "spoof"),
            "attack": ("type " + (index % 4).astype(str)).mask(live),
            "subject": (index // 50).astype(str),
            "status": "ok",
        }
    )
    scores = 1 / (1 + np.exp(-random.normal(np.where(live, 4, -4), 3)))
    with RunRecorder(workspace, "evaluate", {}) as run:
        run.add(predictions=build_prediction_rows(samples, scores, 0.5))
    return run.id


def measure_queries(workspace: Workspace, size: int, repeats: int) -> pd.DataFrame:
    run = store_run(workspace, size)

    def run_query_command() -> None:
        environment = os.environ | {"SPOOFLENS_HOME": str(workspace.root)}
        subprocess.run(
            [sys.executable, "-m", "spooflens", "query", SQL], env=environment, capture_output=True, check=True
        )

    work: dict[str, Callable[[], object]] = {
        "spooflens query, start-up included": run_query_command,
        "the same query in the console": lambda: preview_query(workspace, SQL, 200),
        "every prediction as Parquet": lambda: save_query_result(
            workspace, "FROM predictions", workspace.root / "a.parquet"
        ),
        "every prediction as CSV": lambda: save_query_result(
            workspace, "FROM predictions", workspace.root / "a.csv", 600
        ),
        "list of runs": lambda: run_metrics.find_runs(workspace),
        "rates, ROC, DET and radar": lambda: run_metrics.load_run_series(workspace, [run]),
        "histograms and slider": lambda: run_metrics.sweep_thresholds(workspace, run),
        "breakdowns and worst errors": lambda: run_metrics.analyze_errors(workspace, run),
        "reading the predictions, per view": lambda: read_file_predictions(workspace, [(run, False)]),
        "report": lambda: write_report(workspace, run, workspace.root / "report.html"),
    }
    return pd.DataFrame({name: time_task(task, repeats) for name, task in work.items()}).T


def time_task(task: Callable[[], object], repeats: int) -> pd.Series:
    """Medians. CPU time includes child processes, and depends less on what else the machine is doing."""
    clocks = []
    for repeat in range(repeats + 1):
        if repeat:
            task()
        clocks.append({"wall": time.perf_counter(), "CPU": sum(os.times()[:4])})
    return pd.DataFrame(clocks).diff().median()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--predictions", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    arguments, tables = parser.parse_args(), {}
    for size in arguments.predictions:
        with tempfile.TemporaryDirectory() as directory:
            tables[f"{size:,}"] = measure_queries(Workspace(directory), size, arguments.repeats)
    print(pd.concat(tables, axis=1).to_string(float_format="{:.2f} s".format))
