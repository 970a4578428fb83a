"""The metrics of stored runs, for the Results tab and for reports."""

import json
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from spooflens.app.services.evaluation.sample_selection import read_run_samples
from spooflens.app.services.models.leakage import find_leakage
from spooflens.app.services.protocols.tables import ProtocolReport, load_protocol_report
from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.core.evaluation.prediction_table import (
    aggregate_by_file,
    build_estimator,
    get_duplicate_groups,
    is_outdated,
)
from spooflens.core.evaluation.release_check import ReleaseCheck, check_release
from spooflens.core.evaluation.slices import Breakdown, compute_breakdown, find_worst_errors
from spooflens.core.metrics.rate_estimates import Estimates
from spooflens.core.metrics.roc_curve import select_curve_thresholds
from spooflens.core.metrics.score_axis import BIN_COUNT, ScoreAxis, create_score_axis
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.data_catalog.datasets.records import find_crop_paths
from spooflens.data_catalog.datasets.subsets import read_faces
from spooflens.data_catalog.runs.records import Run, find_run
from spooflens.data_catalog.runs.results import (
    ResultRow,
    SliceKey,
    describe_runs,
    get_stream_step,
    read_file_predictions,
    search_runs,
)
from spooflens.data_catalog.storage.cleanup import mark_interrupted
from spooflens.data_catalog.storage.models import find_model_by_hash
from spooflens.data_catalog.storage.workspace import Workspace

MAX_LISTED_RUNS = 100
STOPS_PER_BIN = 5
BREAKDOWNS: tuple[SliceKey, ...] = ("domain", "attack", "subject")
MAX_BREAKDOWN_ROWS = 50
ERRORS_PER_CLASS = 12
ERROR_COLUMNS = ["sample", "position", "dataset", "label", "attack", "subject", "p_live"]


@dataclass(frozen=True)
class RunSeries:
    """The metrics of one run. A stream has a second series for the unadapted model."""

    run: int
    name: str
    is_unadapted: bool
    threshold: float
    estimates: Estimates
    by_domain: dict[str, Estimates]
    """Empty if the runs that were loaded together have only one domain."""
    curve: list[tuple[float, Estimates]]
    """The rates at descending thresholds. Empty unless both classes were scored."""
    unit: str | None = None
    video_score: str | None = None
    metrics: ResultRow = field(default_factory=dict)
    """The metrics that the run stored."""

    @property
    def title(self) -> str:
        return f"{self.run}: {self.name}"


@dataclass(frozen=True)
class ThresholdSweep:
    """The data of the threshold slider."""

    axis: ScoreAxis
    stops: list[tuple[float, Estimates]]
    """The rates at thresholds that are evenly spaced on `axis`."""
    default_index: int
    """The index in `stops` of the run's threshold."""
    histograms: dict[str, list[int]]
    """The counts per bin for each of `live`, `spoof` and `unlabelled` that occurs."""


@dataclass(frozen=True)
class FaceCrops:
    """The crop files of a run's samples, and the labels that were edited after the run."""

    crops: dict[int, Path]
    """The crop file for each sample ID. The samples of a deleted dataset are omitted."""
    edited_labels: dict[int, str]
    """The current label, or "excluded", of each sample that was edited after the run."""


@dataclass(frozen=True)
class ErrorAnalysis:
    """The errors of a run at one threshold."""

    run: int
    breakdowns: dict[SliceKey, Breakdown]
    worst: dict[str, list[ResultRow]]
    """The most confident errors for each true label, in descending order."""
    faces: FaceCrops


def find_runs(workspace: Workspace, kind: str | None = None, search: str = "") -> list[ResultRow]:
    """Return the newest runs of `kind` whose description contains every word of `search`."""
    with workspace.session():
        mark_interrupted(workspace)
        runs = search_runs(workspace, kind, search.split(), MAX_LISTED_RUNS)
    return [run | {"metrics": _drop_outdated_estimates(json.loads(run["metrics"] or "{}"))} for run in runs]


def _drop_outdated_estimates(metrics: ResultRow) -> ResultRow:
    """Drop stored intervals that would differ from those that the run's detail view recomputes."""
    return metrics | {"estimates": {}} if is_outdated(metrics) else metrics


def _read_files(workspace: Workspace, run: int) -> pd.DataFrame:
    (files,) = read_file_predictions(workspace, [(run, False)])
    return files.assign(scene=get_duplicate_groups)


def can_gate(run: Run) -> bool:
    """Return whether `run` can be gated. A stream cannot: its model changes, and it omits unscored files."""
    return run.status == "finished" and run.kind != "adapt"


def check_run_release(workspace: Workspace, run: int, require: str) -> ReleaseCheck:
    """Check a stored run, at its threshold, against the limits in `require`."""
    record = find_run(workspace, run)
    if not can_gate(record):
        raise SpooflensError(f"run {run} is not a finished evaluation, so it cannot be gated; evaluate its model")
    files = _read_files(workspace, run)
    is_all_training_data = record.kind == "train" or (
        record.metrics.get("own_training_data") and "fitted_on" not in record.metrics
    )
    fitted_on = (
        len(files)
        if is_all_training_data
        else max(record.metrics.get("fitted_on", 0), _count_fitted(workspace, record))
    )
    estimates = build_estimator(files).estimate_with_unscored(files["threshold"].max())
    return check_release(estimates, require, fitted_on, record.metrics.get("arbitrary_threshold", False))


def _count_fitted(workspace: Workspace, run: Run) -> int:
    """Count the run's files that its model was fitted on. Protocols and older runs store no full count."""
    with suppress(SpooflensError):  # the run has no model, or that has been deleted
        provenance = read_metadata(find_model_by_hash(workspace, run.model_hash or "").file).provenance
        return sum(
            len(aggregate_by_file(samples[find_leakage(workspace, provenance, samples, [dataset]).files]))
            for dataset, samples in read_run_samples(workspace, run).items()
        )
    return 0


def filter_existing_runs(workspace: Workspace, runs: Sequence[int]) -> list[int]:
    """Return the IDs in `runs` that exist in the workspace."""
    return [run["id"] for run in describe_runs(workspace, runs)]


def get_runs_fingerprint(workspace: Workspace, runs: Sequence[int]) -> str:
    """Return a string that changes whenever `runs` must be rendered again."""
    described = describe_runs(workspace, runs)
    is_running = any(run["status"] == "running" for run in described)
    return (
        uuid.uuid4().hex if is_running else repr([(run["id"], run["status"], run["model_title"]) for run in described])
    )


def get_model_name(workspace: Workspace, run: int) -> str:
    """Return the current name of the model that `run` used, which is found by its hash."""
    return find_model_by_hash(workspace, find_run(workspace, run).model_hash or "").name


def resolve_prediction_model(workspace: Workspace, run: int, position: int) -> tuple[str, int | None]:
    """Return the current name of the model that made a prediction and, in a stream, the preceding step."""
    name, step = get_model_name(workspace, run), get_stream_step(workspace, run, position)
    return name, step - 1 if step and step > 1 else None  # a batch is scored before its update


def load_run_series(workspace: Workspace, runs: Sequence[int]) -> list[RunSeries]:
    """Return the series of `runs`, in that order. Runs without predictions are omitted."""
    described = {run["id"]: run for run in describe_runs(workspace, runs)}
    keys = [(run, is_unadapted) for run in described for is_unadapted in (False, True)]
    tables = {key: files for key, files in zip(keys, read_file_predictions(workspace, keys), strict=True) if len(files)}
    has_several_domains = len({domain for files in tables.values() for domain in files["by_domain"].unique()}) > 1
    return [
        _build_series(described[run], is_unadapted, files.assign(scene=get_duplicate_groups), has_several_domains)
        for (run, is_unadapted), files in tables.items()
    ]


def _build_series(run: ResultRow, is_unadapted: bool, files: pd.DataFrame, has_several_domains: bool) -> RunSeries:
    name = " · ".join(filter(None, [run["model_title"], "unadapted" if is_unadapted else run["method"]]))
    threshold, estimator = float(files["threshold"].max()), build_estimator(files)
    live, spoof = (files["p_live"][files["label"] == label].dropna() for label in (LIVE, SPOOF))
    domains = files.groupby("by_domain") if has_several_domains else ()
    return RunSeries(
        run=run["id"],
        name=name or run["kind"],
        is_unadapted=is_unadapted,
        threshold=threshold,
        estimates=estimator.estimate_all(threshold),
        by_domain={str(domain): build_estimator(rows).estimate_all(threshold) for domain, rows in domains},
        curve=[(point, estimator.estimate_at(point)) for point in select_curve_thresholds(live=live, spoof=spoof)],
        unit=run["unit"],
        video_score=run["video_score"],
        metrics=json.loads(run["metrics"] or "{}"),
    )


def group_rates_by_domain(series: Sequence[RunSeries]) -> dict[str, dict[str, Estimates]]:
    """Return rates by title and domain. Runs of one model and method on disjoint domains are merged."""
    counts = Counter((item.name, domain) for item in series for domain in item.by_domain)
    repeated = {name for (name, _), count in counts.items() if count > 1}
    joined: dict[str, dict[str, Estimates]] = {}
    for item in series:
        defined_rates = {domain: rates for domain, rates in item.by_domain.items() if "hter" in rates}
        joined.setdefault(item.title if item.name in repeated else item.name, {}).update(defined_rates)
    return joined


def get_protocol_report(run: Run) -> ProtocolReport | None:
    """Return the report of a finished protocol run, or None for any other run."""
    return load_protocol_report(run) if (run.kind, run.status) == ("protocol", "finished") else None


def group_rates_by_target(report: ProtocolReport, rates: Iterable[str]) -> dict[str, dict[str, ResultRow]]:
    """Return a protocol's mean `rates` by method and target."""
    joined: dict[str, dict[str, ResultRow]] = {}
    for cell in report.cells:
        joined.setdefault(cell.row, {})[cell.column] = {rate: cell.compute_mean(rate) for rate in rates}
    return joined


def sweep_thresholds(workspace: Workspace, run: int) -> ThresholdSweep | None:
    """Return the histograms of `run` and its rates at each slider position, or None if it has no scores."""
    files = _read_files(workspace, run).dropna(subset="p_live")
    if files.empty:
        return None
    run_threshold, estimator = float(files["threshold"].max()), build_estimator(files)
    last_index = BIN_COUNT * STOPS_PER_BIN
    axis = create_score_axis(files["p_live"].min(), files["p_live"].max(), run_threshold)
    default_index = round(axis.to_position(run_threshold) * last_index)
    thresholds = [
        run_threshold if index == default_index else axis.to_score(index / last_index)
        for index in range(last_index + 1)
    ]
    edges = [-np.inf, *thresholds[STOPS_PER_BIN:-1:STOPS_PER_BIN], np.inf]
    scores_by_label = files["p_live"].groupby(files["label"].astype("str").fillna("unlabelled"))
    histograms = {str(label): np.histogram(scores, edges)[0].tolist() for label, scores in scores_by_label}
    return ThresholdSweep(
        axis,
        [(float(threshold), estimator.estimate_at(threshold)) for threshold in thresholds],
        default_index,
        histograms,
    )


def analyze_errors(workspace: Workspace, run: int, threshold: float | None = None) -> ErrorAnalysis:
    """Return the breakdowns and worst errors of `run` at `threshold`, which defaults to the run's."""
    files = _read_files(workspace, run)
    if threshold is None:
        threshold = float(files["threshold"].max())
    breakdowns = {key: compute_breakdown(files, f"by_{key}", threshold, MAX_BREAKDOWN_ROWS) for key in BREAKDOWNS}
    worst = {}
    for label in (LIVE, SPOOF):
        errors = find_worst_errors(files, label, threshold, ERRORS_PER_CLASS)[ERROR_COLUMNS]
        rows = errors.to_numpy(dtype=object, na_value=None)
        worst[label] = [dict(zip(ERROR_COLUMNS, row, strict=True)) for row in rows]
    return ErrorAnalysis(run, breakdowns, worst, load_face_crops(workspace, [*worst[LIVE], *worst[SPOOF]]))


def load_face_crops(workspace: Workspace, rows: Sequence[ResultRow]) -> FaceCrops:
    """Return the crops and label edits for prediction `rows`, each of which has `sample` and `label`."""
    run_labels = {row["sample"]: row["label"] or "unlabelled" for row in rows if row["sample"]}
    with workspace.session():
        crops, current_samples = find_crop_paths(workspace, list(run_labels)), read_faces(workspace, list(run_labels))
    current_labels = (
        current_samples["label"].astype("str").fillna("unlabelled").mask(current_samples["excluded"], "excluded")
    )
    edited_labels = {
        sample: label
        for sample, label in zip(current_samples["id"], current_labels, strict=True)
        if label != run_labels[sample]
    }
    return FaceCrops({sample: file for sample, file in crops.items() if file.exists()}, edited_labels)
