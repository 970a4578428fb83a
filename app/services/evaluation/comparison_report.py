"""The stored result of a model comparison. This module loads no model."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from spooflens.core.evaluation.model_comparison import ModelDifference, iter_model_differences
from spooflens.core.evaluation.prediction_table import aggregate_by_file, is_outdated, summarize_predictions
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW
from spooflens.data_catalog.runs.records import Run, read_predictions
from spooflens.data_catalog.runs.results import ResultRow, describe_runs, find_disagreeing_files
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class ModelComparison:
    """The result of `compare`. Its fields are stored as the run's metrics."""

    run: int
    models: list[str]
    results: list[dict[str, Any]]
    """For each dataset and model: `model`, `dataset`, `run`, `ms_per_face` and the fields of an `Evaluation`."""
    overall: list[dict[str, Any]]
    """For each model, the rates over all datasets pooled. Empty for a single dataset."""
    differences: list[ModelDifference]
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as nested dictionaries and lists."""
        return asdict(self)

    def group_by_dataset(self) -> dict[str | None, list[dict[str, Any]]]:
        """Return the rows of `overall` under the key None, followed by those of `results` by dataset."""
        groups: dict[str | None, list[dict[str, Any]]] = {}
        for row in [*self.overall, *self.results]:
            groups.setdefault(row["dataset"], []).append(row)
        return groups


def parse_stored_comparison(run: Run) -> ModelComparison | None:
    """Return the comparison as `run` stored it, or None if `run` is not a finished comparison."""
    is_finished_comparison = (run.kind, run.status) == ("compare", "finished")
    return TypeAdapter(ModelComparison).validate_python(run.metrics) if is_finished_comparison else None


def load_comparison(workspace: Workspace, run: Run) -> ModelComparison | None:
    """Return the comparison of `run`, or None if `run` is not a finished comparison.

    Outdated intervals and tests are recomputed from the predictions. If any predictions were deleted, the tests are
    omitted.
    """
    comparison = parse_stored_comparison(run)
    if comparison is None or not any(map(is_outdated, comparison.results)):
        return comparison
    if find_deleted_runs(workspace, comparison):
        return replace(comparison, differences=[])
    predictions = {row["run"]: read_predictions(workspace, row["run"]) for row in comparison.results}
    video_score = next(filter(None, (row["video_score"] for row in comparison.results)), WORST_WINDOW)
    tests: list[ModelDifference] = []
    for dataset, rows in comparison.group_by_dataset().items():
        files = {}
        for row in rows:
            model_results = [result for result in comparison.results if result["model"] == row["model"]]
            table = pd.concat(
                [predictions[result["run"]] for result in model_results if dataset in (None, result["dataset"])]
            )
            row.update(summarize_predictions(table.reset_index(drop=True), row["threshold"], video_score).as_dict())
            files[row["model"]] = aggregate_by_file(table, video_score)
        tests += iter_model_differences(dataset, files)
    return replace(comparison, differences=tests)


def find_deleted_runs(workspace: Workspace, comparison: ModelComparison) -> list[dict[str, Any]]:
    """Return the rows of `comparison.results` whose runs have been deleted, with their predictions."""
    existing = {run["id"] for run in describe_runs(workspace, [row["run"] for row in comparison.results])}
    return [row for row in comparison.results if row["run"] not in existing]


def find_disagreements(
    workspace: Workspace, comparison: ModelComparison, limit: int | None = None
) -> tuple[int, list[ResultRow]]:
    """Return the number of files on which the models' verdicts differ, and up to `limit` of them by descending score
    range.

    In each row, `p_live`, `verdict` and `run` are keyed by model. Deleted runs are ignored.
    """
    rows = find_disagreeing_files(workspace, {row["run"]: row["model"] for row in comparison.results}, limit)
    return max((row.pop("total") for row in rows), default=0), rows
