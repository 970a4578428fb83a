"""The section that improves a model on datasets and shows the error rates before and after."""

import gradio as gr

from spooflens.app.presentation.changes import render_run_change
from spooflens.app.presentation.markup import render_template
from spooflens.app.services.jobs import Job
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel, reveal_on
from spooflens.app.ui.tabs.train import history
from spooflens.app.ui.tabs.train.settings import build_setting_controls
from spooflens.core.training.config import ImprovementSettings
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.runs.records import find_run
from spooflens.data_catalog.storage.models import check_model_name


def build_improve_section(context: UiContext) -> None:
    """Build the form that improves an existing model on the user's datasets."""
    context.create_demo_prompt(
        "Improving a model needs live and spoof faces. Import some on the Data tab, or try the demo data."
    )
    with gr.Row(equal_height=False):
        with gr.Column(scale=2, min_width=300):
            model = context.create_model_picker("Start from")
            data = context.create_dataset_picker("Learn from", info="Test splits are left out.")
            name = gr.Textbox(label="Name of the improved model")
            button = gr.Button("Train", variant="primary", elem_id="train-improve")
            with gr.Accordion("Options", open=False):
                replace = gr.Checkbox(label="Replace the model that has this name")
                trust_labels = gr.Checkbox(label="Go on if the classes look swapped")
                settings = build_setting_controls(ImprovementSettings())
        with gr.Column(scale=3, min_width=300, elem_id="train-improve-result"):
            create_html_panel(render_template("tabs/train/help", section="improve"))
            jobs = context.create_job_panel(
                lambda result: render_run_change(find_run(context.workspace, result.run)), "train-improve-status"
            )
            history.build_run_history(context, "improve")

    def start_job(
        base: str, names: list[str], model_name: str, replace: bool, trust_labels: bool, *values: object
    ) -> Job:
        from spooflens.app.services.training.improve import improve

        changes = ImprovementSettings().with_changes(**dict(zip(settings, values, strict=True))).model_dump()
        find_datasets(context.workspace, names)  # validate before spawning the job's process
        model_name = check_model_name(context.workspace, model_name or "", replace)
        return Job(
            context.workspace, improve, names, model_name, base, replace=replace, trust_labels=trust_labels, **changes
        )

    def format_job_title(base: str, names: list[str], model_name: str, *_: object) -> str:
        return f"{model_name}: {base} with {', '.join(names)}"

    reveal_on([button.click, name.submit], "train-improve-result")
    for event in (button.click, name.submit):
        jobs.start_on(
            event, start_job, [model, data, name, replace, trust_labels, *settings.values()], format_job_title
        )
