"""The section that adds a model from a file. An ONNX file also needs preprocessing settings, and gets a preview."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import gradio as gr

from spooflens.app.presentation.arguments import parse_onnx_options
from spooflens.app.presentation.chart_utils import to_data_uri
from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.services.jobs import Job
from spooflens.app.services.models.files import add_model, is_onnx_file
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel, reveal_on
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST
from spooflens.core.checkpoints.pretrained import ModelRef
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.storage.models import check_model_name

if TYPE_CHECKING:
    from spooflens.app.services.models.external_onnx import ExternalOnnxReport

SHAPES = [
    ("The face's box, enlarged", "box"),
    ("A square, padded with black", "padded"),
    ("A square, kept in the picture", "square"),
    ("A square, clipped and squeezed", "wide"),
]
SCALES = [("0 to 1, or uint8", ""), ("0 to 255", "1")]
OUTPUT_KINDS = [("Find out", ""), ("Logits", "logits"), ("Probabilities", "probabilities")]
CROP_SIDE = 256


def build_add_model_section(context: UiContext) -> None:
    """Build the form that adds an uploaded model file to the workspace."""
    with gr.Row(equal_height=False):
        with gr.Column(scale=2, min_width=300):
            file = context.create_drop_zone(label="Model file", height=140, elem_id="train-upload")
            name = gr.Textbox(label="Add it as", placeholder="The file's name, if left empty")
            with gr.Column(visible=False) as onnx_column:
                data_file = context.create_drop_zone(
                    label="External data (.onnx.data), if it has any", height=120, elem_id="train-upload-data"
                )
                settings = _build_onnx_controls()
            replace = gr.Checkbox(label="Replace the model that has this name")
            button = gr.Button("Add the model", variant="primary")
        with gr.Column(scale=3, min_width=300, elem_id="train-upload-result"):
            create_html_panel(render_template("tabs/train/help", section="add"))
            jobs = context.create_job_panel(_render_added_model, "train-upload-status")

    def start_job(path: str | None, model_name: str, replace: bool, data_path: str | None, *values: Any) -> Job:
        if not path:
            raise SpooflensError("drop a model file first")
        model_name = check_model_name(context.workspace, model_name or Path(path).stem, replace)
        if not is_onnx_file(path):
            return Job(context.workspace, add_model, path, model_name, replace)
        from spooflens.app.services.models.external_onnx import add_onnx

        options = parse_onnx_options(dict(zip(settings, values, strict=True)))
        data_directory = Path(data_path).parent if data_path else None
        return Job(
            context.workspace, add_onnx, path, model_name, replace=replace, data_directory=data_directory, **options
        )

    file.change(lambda path: gr.Column(visible=bool(path and is_onnx_file(path))), file, onnx_column, **ALWAYS_LAST)
    reveal_on([button.click], "train-upload-result")
    inputs = [file, name, replace, data_file, *settings.values()]
    jobs.start_on(button.click, start_job, inputs, lambda path, *_: Path(path).name)


def _build_onnx_controls() -> dict[str, Any]:
    """Build the controls, keyed by the parameter names of the service that adds an ONNX model."""
    with gr.Row(elem_classes="train-settings"):
        settings = {
            "margin": gr.Number(2.7, label="Crop margin", info="The crop's side, in face sizes", step=0.1),
            "live_index": gr.Number(1, label="Live index", info="Which class is live, from 0", precision=0),
            "scale": gr.Dropdown(SCALES, label="Scale", info="The range of its pixels"),
            "bgr": gr.Dropdown([("RGB", ""), ("BGR", "true")], label="Channel order", info="OpenCV's is BGR"),
        }
    with gr.Accordion("More settings", open=False), gr.Row(elem_classes="train-settings"):
        return settings | {
            "shape": gr.Dropdown(SHAPES, label="Crop shape", info="Silent-Face takes the first"),
            "size": gr.Textbox(label="Size", info="If the file leaves it free", placeholder="224, or 96x112"),
            "mean": gr.Textbox(label="Mean", info="Taken off after scaling", placeholder="0.485, 0.456, 0.406"),
            "std": gr.Textbox(label="Deviation", info="Divides after that", placeholder="0.229, 0.224, 0.225"),
            "output": gr.Textbox(label="Output", info="Its name", placeholder="The one with class scores"),
            "output_kind": gr.Dropdown(OUTPUT_KINDS, label="Kind of output", info="What its numbers are"),
            "threshold": gr.Number(0.5, label="Threshold", info="The lowest p_live that is live", step=0.01),
            "spoof_score": gr.Checkbox(label="Its single number is high for attacks"),
        }


def _render_added_model(model: "ModelRef | ExternalOnnxReport") -> str:
    if isinstance(model, ModelRef):
        return render_notice(f"Added {model.name}.", "success")
    return render_template("tabs/train/added", model=model, crop_uri=lambda crop: to_data_uri(crop, CROP_SIDE))
