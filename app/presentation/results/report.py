"""Export of a run as a self-contained HTML file that works offline."""

from pathlib import Path

from plotly.offline import get_plotlyjs

from spooflens.app.presentation.assets import read_asset
from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.presentation.results import markup
from spooflens.app.presentation.results.charts import RADAR_RATES, plot_det, plot_radars, plot_roc, plot_training_losses
from spooflens.app.services.evaluation.comparison_report import find_deleted_runs, find_disagreements, load_comparison
from spooflens.app.services.output_paths import validate_output_file
from spooflens.app.services.results import run_metrics
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.data_catalog.runs.curves import read_training_curves
from spooflens.data_catalog.runs.records import find_run
from spooflens.data_catalog.storage.workspace import Workspace

RUN_THRESHOLD_NOTE = "What follows is at the run's own threshold, wherever the slider stands."


def write_report(workspace: Workspace, run: int, target: Path, faces: bool = False) -> Path:
    """Write the report of a run.

    Args:
        workspace: The workspace that stores the run.
        run: The run ID.
        target: The output path, which must end in `.html` or `.htm`.
        faces: Whether to embed the crops of the worst errors, or those on which compared models disagree.

    Returns:
        `target`.
    """
    validate_output_file(target, ".html", ".htm")
    record = find_run(workspace, run)
    protocol, comparison = run_metrics.get_protocol_report(record), load_comparison(workspace, record)
    series, losses = run_metrics.load_run_series(workspace, [run]), read_training_curves(workspace, run)
    sections = [markup.render_run(record, comparison), markup.render_run_results(series)]
    if comparison and len(comparison.models) > 1:
        total, files = find_disagreements(workspace, comparison, markup.MAX_DISAGREEMENTS)
        face_crops = run_metrics.load_face_crops(workspace, files) if faces else None
        deleted = find_deleted_runs(workspace, comparison)
        sections.append(markup.render_disagreements(total, files, deleted, face_crops, clickable=False))
    if sweep := run_metrics.sweep_thresholds(workspace, run):
        analysis = run_metrics.analyze_errors(workspace, run)
        sections += [
            markup.render_slider(run, sweep),
            render_notice(RUN_THRESHOLD_NOTE),
            markup.render_breakdowns(analysis),
        ]
        sections += [markup.render_worst_errors(analysis, clickable=False)] if faces else []
    charts = [
        [plot_roc(series), plot_det(series)] if any(item.curve for item in series) else [],
        plot_radars(
            run_metrics.group_rates_by_target(protocol, RADAR_RATES)
            if protocol
            else run_metrics.group_rates_by_domain(series)
        ),
        [plot_training_losses(losses)] if len(losses) else [],
    ]
    html = render_template(
        "presentation/results/report",
        run=run,
        faces=faces,
        sections=sections,
        charts=[row for row in charts if row],
        plotly=get_plotlyjs() if any(charts) else "",
        styles=read_asset("styles", "base") + read_asset("styles", "presentation/results/results"),
        slider=read_asset("scripts", "presentation/results/slider"),
    )
    with atomic_write(target) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")
    return target
