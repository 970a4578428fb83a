"""The Record section: a guided webcam recording of a live face, a print attack and a screen attack."""

import io
import uuid
from typing import Any

import gradio as gr
from PIL import Image

from spooflens.app.presentation.chart_utils import to_data_uri
from spooflens.app.presentation.markup import render_template
from spooflens.app.services.datasets.recording import FRAMES_PER_STEP, STEP_DIRECTORIES, Recording, import_recording
from spooflens.app.services.datasets.recording_drafts import FIRST_STEP, DraftStore, RecordingDraft
from spooflens.app.services.jobs import Job
from spooflens.app.ui.components.confirmation import connect_with_confirmation
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.components.webcam import Webcam, decode_webcam_frame
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST, HIDDEN_PROGRESS
from spooflens.app.ui.tabs.data.sources import render_import_summary
from spooflens.core.utils.errors import SpooflensError

# sessionStorage belongs to one browser tab and survives its reloads. It holds the draft's ID, and no frames.
LOAD_ID_JS = "() => sessionStorage.getItem('spooflens-recording') ?? ''"
STORE_ID_JS = "(id) => { sessionStorage.setItem('spooflens-recording', id ?? ''); }"
EXPIRED_MESSAGE = "The unsaved recording is gone: it was unused for an hour, or the server restarted. Record it again."


def build_recorder_section(context: UiContext) -> None:
    """Build the controls that record a dataset with the webcam."""
    drafts = DraftStore()
    draft_id = gr.Textbox("", visible="hidden")
    steps = [(f"{number}. {step_name.title()}", step_name) for number, step_name in enumerate(STEP_DIRECTORIES, 1)]
    step = gr.Radio(steps, value=FIRST_STEP, label="Step", container=False)
    guide = create_html_panel(_render_guide(Recording(), FIRST_STEP), elem_id="recorder-guide")
    webcam = Webcam("recorder", "Record", pause_ms=250)
    with gr.Row():
        clear_button = gr.Button("Clear this step", size="sm", min_width=110)
        next_person_button = gr.Button("Next person", size="sm", min_width=110)
    name = gr.Textbox("my-camera", label="Name of the recording")
    save = gr.Button("Make a dataset", variant="primary")
    jobs = context.create_job_panel(render_import_summary, "recorder-status")
    pause = gr.Textbox(visible="hidden")

    def get_editable_draft(key: str) -> RecordingDraft | None:
        """Return the draft, or None once it is imported. It is retained until then, since the import can fail."""
        draft = drafts.get(key)
        if draft and draft.is_importing:
            raise SpooflensError("this recording is being made into a dataset; wait for that, or cancel it")
        return None if draft is None or draft.is_imported else draft

    def require_draft(key: str) -> RecordingDraft:
        if draft := get_editable_draft(key):
            return draft
        raise SpooflensError(EXPIRED_MESSAGE if is_expired(key) else "nothing has been recorded yet")

    def is_expired(key: str) -> bool:
        return bool(key) and drafts.get(key) is None

    def record(key: str, step_name: str, event: gr.EventData) -> tuple:
        if is_expired(key):  # pause the webcam, so that the message can be read
            return "", _render_guide(Recording(), step_name, EXPIRED_MESSAGE), uuid.uuid4().hex
        draft = get_editable_draft(key) or drafts.create()
        draft.step, recording = step_name, draft.recording
        warning = recording.add_frame(step_name, decode_webcam_frame(event)) if event.continuous else None
        return (
            draft.id,
            _render_guide(recording, step_name, warning),
            uuid.uuid4().hex if recording.is_full(step_name) else gr.skip(),
        )

    def show_step(key: str, step_name: str) -> str:
        if draft := drafts.get(key):
            draft.step = step_name
            return _render_guide(draft.recording, step_name)
        return _render_guide(Recording(), step_name, EXPIRED_MESSAGE if key else None)

    def clear(key: str, step_name: str) -> str:
        if draft := get_editable_draft(key):
            draft.recording.get_frames(step_name).clear()
        return show_step(key, step_name)

    def start_next_person(key: str) -> tuple[str, str]:
        require_draft(key).recording.start_next_person()
        return show_step(key, FIRST_STEP), FIRST_STEP

    def make_dataset(key: str, dataset_name: str) -> Job:
        draft = require_draft(key)
        draft.import_job = Job(context.workspace, import_recording, draft.recording.to_files(), dataset_name)
        return draft.import_job

    def restore(key: str) -> Any:
        """Show the draft after a page load or an import, or an empty recorder if it is imported or gone."""
        if not key:
            return gr.skip()
        draft = drafts.get(key)
        if draft and not draft.is_imported:
            return key, _render_guide(draft.recording, draft.step), draft.step
        drafts.discard(key)
        return "", _render_guide(Recording(), FIRST_STEP, None if draft else EXPIRED_MESSAGE), FIRST_STEP

    webcam.on_frame(record, [draft_id, step], [draft_id, guide, pause])
    # Frames must stop before the step changes, or a live face would be labeled as a print.
    gr.on([pause.change, step.change, next_person_button.click, save.click], None, js=webcam.get_response_js(stop=True))
    step.input(show_step, [draft_id, step], guide, **ALWAYS_LAST)
    connect_with_confirmation(clear_button, "Delete the frames of this step?", clear, [draft_id, step], guide)
    next_person_button.click(handle_errors(start_next_person), draft_id, [guide, step], **HIDDEN_PROGRESS)
    jobs.start_on(save.click, make_dataset, [draft_id, name])
    jobs.finished.change(restore, draft_id, [draft_id, guide, step], **HIDDEN_PROGRESS)
    restored = context.blocks.load(restore, draft_id, [draft_id, guide, step], js=LOAD_ID_JS, **HIDDEN_PROGRESS)
    for event in (restored.success, draft_id.change):
        event(None, draft_id, js=STORE_ID_JS)


def _render_guide(recording: Recording, step_name: str, warning: str | None = None) -> str:
    step_frames = recording.get_frames(step_name)
    return render_template(
        "tabs/data/recorder",
        step_name=step_name,
        person=len(recording.people),
        counts={name: len(recording.get_frames(name)) for name in STEP_DIRECTORIES},
        frames_per_step=FRAMES_PER_STEP,
        last_frame=to_data_uri(Image.open(io.BytesIO(step_frames[-1])), 96) if step_frames else None,
        warning=warning,
        has_frames=any(frames for frames_by_step in recording.people for frames in frames_by_step.values()),
    )
