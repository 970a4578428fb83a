"""The Audit section. Each dataset's latest report is retained, and its findings link to their samples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from spooflens.app.presentation.markup import render_template
from spooflens.app.services.audit.audit_datasets import AuditReport, audit_datasets, export_findings
from spooflens.app.services.datasets.browse import load_thumbnails
from spooflens.app.services.jobs import Job
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.downloads import connect_download
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.tabs.data.browser import SampleFocus
from spooflens.app.ui.tabs.data.selection import DatasetIds, DatasetSelection
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.audit import NO_FACE_CHECK
from spooflens.data_catalog.datasets.records import list_datasets
from spooflens.data_catalog.storage.models import list_model_names

LAST_RUN = ("the last evaluation, if any", "")


def build_audit_section(
    context: UiContext,
    selection: DatasetSelection,
    refresh_events: Sequence[Any],
    focus: gr.State,
    section_tabs: gr.Tabs,
) -> None:
    """Build the section. Selecting a finding writes a `SampleFocus` to `focus` and switches `section_tabs`."""
    reports: dict[str, AuditReport] = {}

    def cache_audit_report(report: AuditReport) -> str:
        reports[report.datasets[0].id] = report
        return ""

    def find_report(name: str | None) -> AuditReport | None:
        names = {dataset.id: dataset.name for dataset in list_datasets(context.workspace)}
        for deleted_id in reports.keys() - names.keys():
            reports.pop(deleted_id, None)
        return next((reports.get(key) for key in names if names[key] == name), None)

    model = gr.Dropdown([LAST_RUN], value="", label="Second opinion on the labels", allow_custom_value=True)
    button = gr.Button("Run the audit", variant="primary")
    jobs = context.create_job_panel(cache_audit_report, "data-audit-job")
    findings = create_html_panel(elem_id="data-audit")
    download = gr.Button("Download the findings", size="sm", elem_classes="data-action", visible=False)

    def render_findings(name: str | None) -> tuple:
        report = find_report(name)
        sample_ids = [sample for f in (report.findings if report else ()) for group in f.examples for sample in group]
        faces = {face.sample: face for face in load_thumbnails(context.workspace, sample_ids)}
        return (
            render_template("tabs/data/audit", report=report, faces=faces, name=name),
            gr.Button(visible=bool(report)),
            gr.Dropdown(choices=[LAST_RUN, *list_model_names(context.workspace)]),
        )

    def require_report(name: str, dataset_ids: DatasetIds) -> AuditReport:
        if report := find_report(selection.resolve_name(name, dataset_ids)):
            return report
        raise SpooflensError(f"run the audit of {name} first")

    def open_finding(name: str, dataset_ids: DatasetIds, event: gr.EventData) -> Any:
        if event.pick.isdecimal():
            return gr.skip()
        if event.pick == NO_FACE_CHECK:
            return gr.skip(), gr.Tabs(selected="skipped")
        finding = next(finding for finding in require_report(name, dataset_ids).findings if finding.check == event.pick)
        return SampleFocus(name, finding.check, finding.samples), gr.Tabs(selected="browse")

    def write_findings(directory: Path, name: str, dataset_ids: DatasetIds) -> Path:
        return export_findings(require_report(name, dataset_ids), directory / "audit.csv")

    def start_audit(name: str, dataset_ids: DatasetIds, model_name: str) -> Job:
        return Job(
            context.workspace, audit_datasets, [selection.resolve_name(name, dataset_ids)], model=model_name or None
        )

    StaleResponseFilter(findings).on(refresh_events, render_findings, selection.picker, [findings, download, model])
    jobs.start_on(
        button.click,
        start_audit,
        [*selection.inputs, model],
        title=lambda name, *_: f"Audit of {name}",
        supersede=True,
    )
    findings.select(handle_errors(open_finding), selection.inputs, [focus, section_tabs], **HIDDEN_PROGRESS)
    context.connect_explain(findings)
    connect_download(download, write_findings, selection.inputs)
