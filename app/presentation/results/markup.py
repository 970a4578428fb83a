"""HTML fragments shared by the Results tab and reports. This module does not import Gradio."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from matplotlib.ticker import MaxNLocator

from spooflens.app.presentation.changes import render_run_change
from spooflens.app.presentation.markup import render_template
from spooflens.app.presentation.results.messages import (
    ALL_DATASETS_LABEL,
    describe_differences,
    describe_effective_sizes,
    describe_release_check,
    describe_threshold_result,
    get_leakage_label,
    list_comparison_notes,
)
from spooflens.app.services.evaluation.comparison_report import ModelComparison
from spooflens.app.services.evaluation.thresholds import ThresholdResult
from spooflens.app.services.formatting import INTERVAL_NOTE, format_rate_parts, format_score
from spooflens.app.services.protocols.tables import ProtocolReport
from spooflens.app.services.results.run_metrics import (
    ErrorAnalysis,
    FaceCrops,
    RunSeries,
    ThresholdSweep,
    get_protocol_report,
)
from spooflens.core.evaluation.release_check import ReleaseCheck
from spooflens.core.metrics.score_axis import ScoreAxis
from spooflens.data_catalog.runs.records import Run
from spooflens.data_catalog.runs.results import ResultRow

TICK_SCORES = (0.5, 0.01, 0.99, 1e-4, 0.9999, 1e-6, 0.999999, 0.1, 0.9, 0.001, 0.999, 0.3, 0.7)  # by priority
TICK_GAP = 0.13  # minimum fraction of the axis between ticks, so that labels fit on a phone
SLIDER_RATES = ("far", "apcer", "bpcer", "hter")
MAX_DISAGREEMENTS = 48


def render_run_results(series: Sequence[RunSeries]) -> str:
    """Render the error rates of each series as HTML, with effective sample sizes if all come from one run."""
    effective_size_notes = (
        describe_effective_sizes(series[0].estimates) if len({item.run for item in series}) == 1 else []
    )
    return (
        _render_results_template("series", series=series, effective_size_notes=effective_size_notes) if series else ""
    )


def render_run(run: Run, comparison: ModelComparison | None = None) -> str:
    """Render the header of `run`, and its tables if it has any. `comparison` is the result of `load_comparison`."""
    title = _render_results_template(
        "run", run=run, settings=run.settings | {"model hash": run.model_hash} | run.versions
    )
    if comparison:
        return title + _render_comparison(comparison)
    return title + render_run_change(run) + (render_protocol(report) if (report := get_protocol_report(run)) else "")


def _render_comparison(comparison: ModelComparison) -> str:
    return _render_results_template(
        "comparison",
        comparison=comparison,
        several_types=any(len(row["apcer_by_attack"]) > 1 for row in [*comparison.results, *comparison.overall]),
        differences=list(describe_differences(comparison)),
        notes=list_comparison_notes(comparison),
        all_datasets_label=ALL_DATASETS_LABEL,
    )


def render_disagreements(
    total: int, files: list[ResultRow], deleted: list[ResultRow], faces: FaceCrops | None, clickable: bool
) -> str:
    """Render the result of `find_disagreements`. `deleted` is the result of `find_deleted_runs`."""

    def shorten_path(path: str) -> str:
        return "/".join(PurePath(path).parts[-2:])

    return _render_results_template(
        "disagreements",
        total=total,
        files=files,
        deleted=deleted,
        faces=faces,
        clickable=clickable,
        shorten_path=shorten_path,
    )


def render_release_check(run: int, release_check: ReleaseCheck) -> str:
    """Render the outcome of a release check and its reasons as HTML."""
    verdict, *reasons = describe_release_check(release_check)
    return _render_results_template(
        "messages", kind="success" if release_check.passed else "error", messages=[f"Run {run}. {verdict}", *reasons]
    )


def render_threshold_result(result: ThresholdResult) -> str:
    """Render the messages about a saved threshold as HTML."""
    return _render_results_template("messages", kind="success", messages=describe_threshold_result(result))


def render_protocol(report: ProtocolReport) -> str:
    """Render the tables of a protocol report as HTML."""
    return _render_results_template("protocol", report=report)


def render_slider(run: int, sweep: ThresholdSweep) -> str:
    """Render the threshold slider. The rates of every position are embedded, so it works without a server."""
    stops = []
    for threshold, estimates in sweep.stops:
        stops.append(stop := {"value": threshold, "threshold": format_score(threshold)})
        for name in SLIDER_RATES:
            stop[name], stop[f"{name}-details"] = format_rate_parts(estimates.get(name))
    return _render_results_template("slider", run=run, sweep=sweep, stops=stops, ticks=_select_ticks(sweep.axis))


def _select_ticks(axis: ScoreAxis) -> dict[str, float]:
    round_scores = list(map(float, MaxNLocator(6).tick_values(axis.to_score(0), axis.to_score(1))))
    ticks: dict[str, float] = {}
    for score in [*TICK_SCORES, *round_scores] if axis.is_logit else round_scores:
        position = axis.to_position(score)
        if 0.03 < position < 0.97 and all(abs(position - other) > TICK_GAP for other in ticks.values()):
            ticks[f"{score:g}"] = position
    return ticks


def render_breakdowns(analysis: ErrorAnalysis) -> str:
    """Render the per-slice error rates of `analysis` as HTML."""
    return _render_results_template("breakdown", breakdowns=analysis.breakdowns)


def render_worst_errors(analysis: ErrorAnalysis, clickable: bool) -> str:
    """Render the worst errors of `analysis` as HTML, or an empty string if it has no slices."""
    if not any(breakdown.slices for breakdown in analysis.breakdowns.values()):
        return ""
    return _render_results_template(
        "errors", run=analysis.run, worst=analysis.worst, faces=analysis.faces, clickable=clickable
    )


def _render_results_template(template: str, **values: Any) -> str:
    return render_template(
        f"presentation/results/{template}",
        format_score=format_score,
        get_leakage_label=get_leakage_label,
        interval_note=INTERVAL_NOTE,
        **values,
    )
