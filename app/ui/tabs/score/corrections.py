"""The “This is wrong” flow: saves a face with its correct label, and fits a model once there are enough."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gradio as gr

from spooflens.app.presentation.changes import render_run_change
from spooflens.app.presentation.markup import render_template
from spooflens.app.services.calibration.corrections import (
    count_missing_corrections,
    fit_to_corrections,
    save_correction,
)
from spooflens.app.services.datasets.labeled_uploads import CORRECTIONS, count_labeled_uploads
from spooflens.app.services.jobs import Job
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.core.utils.labels import CLASSES
from spooflens.data_catalog.runs.records import find_run
from spooflens.data_catalog.storage.models import list_model_names

if TYPE_CHECKING:
    from spooflens.app.services.calibration.result import CalibrationResult


def build_corrections(context: UiContext, model: gr.Dropdown) -> Callable[[gr.HTML], object]:
    """Build the status and job panels, and return a function that connects the cards panel, which is built later."""
    status = create_html_panel(elem_id="score-corrections")

    def render_fit(fit: "CalibrationResult") -> str:
        unused_messages = [f"{fit.model} is saved, and you can still choose it under “Model”."]
        return render_run_change(find_run(context.workspace, fit.run), [] if fit.change.is_better else unused_messages)

    job_panel, requested = context.create_job_panel(render_fit, "score-fitting"), gr.State(False)

    def save_pick(event: gr.EventData) -> Any:
        label, _, face_id = event.pick.partition(" ")
        if label not in CLASSES:
            return gr.skip()
        face = context.face_registry.resolve(face_id)
        label_counts = save_correction(context.workspace, face, label)
        subject = "the boxed face" if face.frame is None else "the boxed face in this frame"
        hint = (
            ""
            if count_missing_corrections(label_counts)
            else " There are enough to fit a model: its button is above the cards."
        )
        gr.Info(f"Kept {subject} as {label}.{hint}", duration=5, title="Saved")
        return _render_correction_status(label_counts)

    def select_fitted_model(is_requester: bool, job_id: str, selected: str) -> Any:
        """Select an improved model, which rescores the files. Only the session that started the job switches."""
        fit: CalibrationResult | None = job_panel.get_result(job_id)
        if not is_requester or fit is None or selected != fit.change.base or not fit.change.is_better:
            return gr.skip(), False
        return gr.Dropdown(choices=list_model_names(context.workspace), value=fit.model), False

    context.on_open(lambda: _render_correction_status(count_labeled_uploads(context.workspace)), [], [status])
    status.select(lambda: True, None, requested, **HIDDEN_PROGRESS)
    job_panel.start_on(status.select, lambda name: Job(context.workspace, fit_to_corrections, name), [model])
    job_panel.finished.change(
        select_fitted_model, [requested, job_panel.finished, model], [model, requested], **HIDDEN_PROGRESS
    )
    serial_options: dict[str, Any] = HIDDEN_PROGRESS | {"trigger_mode": "multiple", "concurrency_limit": 1}
    return lambda cards: cards.select(handle_errors(save_pick), None, status, **serial_options)


def _render_correction_status(label_counts: Counter[str]) -> str:
    if not label_counts:
        return ""
    missing_counts = count_missing_corrections(label_counts)
    return render_template(
        "tabs/score/corrections", dataset=CORRECTIONS, label_counts=label_counts, missing_counts=missing_counts
    )
