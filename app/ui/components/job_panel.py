"""A panel with the progress, remaining time and cancel button of a job that runs in a child process."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import gradio as gr

from spooflens.app.presentation.control_labels import format_ui_error
from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.server.uploads import UploadStore
from spooflens.app.services.jobs import Job
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST, HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.generator_events import get_final_update
from spooflens.core.utils.errors import CanceledError, SpooflensError
from spooflens.core.utils.file_search import to_path_list

POLL_SECONDS = 1.5


class JobPanel:
    """Starts and monitors one job at a time.

    The job is shared by all sessions and continues when the browser closes. Its outcome is shown until it is dismissed.

    Args:
        uploads: Retains the job's input files while it runs.
        render_result: Converts the job's result to HTML.
        elem_id: The element ID of the status panel.
    """

    def __init__(self, uploads: UploadStore, render_result: Callable[[Any], str], elem_id: str | None = None) -> None:
        self._uploads, self._render_result = uploads, render_result
        self._job: Job | None = None
        self._title = ""
        self._stage_start = ("", 0, 0.0)
        self.status = create_html_panel(elem_id=elem_id)
        self._cancel_button = gr.Button("Cancel", size="sm", visible=False, elem_classes="job-cancel")
        self.started = gr.State("")
        """Changes when a session first observes a running job."""
        self.finished = gr.State("")
        """Changes when a job ends. Listen to `finished.change`."""
        self._outputs = [self.status, self._cancel_button, self.started, self.finished]
        # Events are serialized, so that two clicks cannot both start a job.
        self._serial_options: dict[str, Any] = HIDDEN_PROGRESS | {
            "concurrency_id": f"job-{id(self)}",
            "concurrency_limit": 1,
        }
        self.poll_while_running(self._get_updates, self._outputs)
        self.status.clear(self._on_dismiss, None, self._outputs, **self._serial_options)
        self._cancel_button.click(lambda: self._job and self._job.cancel(), **HIDDEN_PROGRESS)

    @staticmethod
    def show_on_load(blocks: gr.Blocks, panels: Sequence["JobPanel"]) -> None:
        """Restore all `panels` on page load in a single request, since each request is costly for the browser."""

        def get_updates() -> Any:
            pairs = (
                zip(job_panel._outputs, job_panel._get_updates(), strict=True) for job_panel in panels if job_panel._job
            )
            return dict(chain.from_iterable(pairs)) or gr.skip()

        blocks.load(
            get_updates, None, [output for job_panel in panels for output in job_panel._outputs], **HIDDEN_PROGRESS
        )

    @property
    def is_running(self) -> bool:
        return self._job is not None and self._job.is_running

    def poll_while_running(self, read_value: Callable[[], Any], outputs: Any) -> None:
        """Write `read_value()` to `outputs` every `POLL_SECONDS` while a job runs, and once more when it ends.

        This is one streaming request. A timer's many requests would make the browser compete with the job for CPU time.
        """

        def iter_values() -> Iterator[Any]:
            while (job := self._job) and job.is_running:
                yield read_value()
                job.join(POLL_SECONDS)
            yield read_value()
            yield get_final_update()

        self.started.change(handle_errors(iter_values), None, outputs, concurrency_limit=None, **ALWAYS_LAST)

    def start_on(
        self,
        event: Callable[..., Any],
        create_job: Callable[..., Job | None],
        inputs: Sequence[Any] = (),
        title: Callable[..., str] = lambda *_: "",
        supersede: bool = False,
    ) -> None:
        """Start a job when `event` fires.

        Args:
            event: An event listener, such as `button.click`.
            create_job: Takes the input values and returns the started job, or None to do nothing.
            inputs: The input components.
            title: Takes the input values and returns the job's title.
            supersede: Whether to cancel a running job. Otherwise, a running job makes the event fail.
        """

        def start_job(*values: Any) -> tuple:
            if (job := self._start(lambda: create_job(*values), lambda: title(*values), supersede)) is None:
                return self._get_updates()
            files = [
                value
                for component, value in zip(inputs, values, strict=True)
                if isinstance(component, gr.File) and value
            ]
            for dropped in files:
                self._uploads.keep_while(lambda: job.is_running, to_path_list(dropped))
            return self._get_updates()

        trigger_mode = "always_last" if supersede else "once"
        event(handle_errors(start_job), list(inputs), self._outputs, trigger_mode=trigger_mode, **self._serial_options)

    def start_on_pick(self, source: gr.HTML, create_job: Callable[[str], Job]) -> None:
        """Start a job from a `data-pick` button in an HTML panel. `create_job` receives the attribute's value."""

        def start_job(event: gr.EventData) -> tuple:
            self._start(lambda: create_job(event.pick))
            return self._get_updates()

        source.select(handle_errors(start_job), None, self._outputs, **self._serial_options)

    def get_result(self, job_id: str) -> Any:
        """Return the result of the job that `finished` names, or None if it failed or another has replaced it."""
        job = self._job
        return job.result if job and job.id == job_id else None

    def _start(
        self, create_job: Callable[[], Job | None], get_title: Callable[[], str] = str, supersede: bool = False
    ) -> Job | None:
        if self.is_running and not supersede:
            raise SpooflensError("a job that was started here is still running; wait for it, or cancel it")
        if (job := create_job()) is not None:
            if self._job and self.is_running:
                self._job.cancel()
            self._job, self._title = job, get_title()
        return job

    def clear_result(self) -> None:
        """Remove the finished job's outcome, for example after its dataset has been deleted."""
        if not self.is_running:
            self._job = None

    def _on_dismiss(self) -> tuple:
        self.clear_result()
        return self._get_updates()

    def _get_updates(self) -> tuple:
        if (job := self._job) is None:
            return "", gr.Button(visible=False), gr.skip(), gr.skip()
        if job.is_running:
            return self._render_progress(job), gr.Button(visible=True), job.id, gr.skip()
        outcome = self._render_outcome(job)
        markup = outcome and render_template("components/job", title=self._title, outcome=outcome)
        return markup, gr.Button(visible=False), gr.skip(), job.id

    def _render_outcome(self, job: Job) -> str:
        if isinstance(job.error, CanceledError):
            return render_notice("Cancelled.")
        try:
            return self._render_result(job.wait())
        except (SpooflensError, OSError) as error:  # the job failed, or its result has since been deleted
            return render_notice(format_ui_error(error), "error")

    def _render_progress(self, job: Job) -> str:
        stage, done, total = job.get_progress()
        if stage != self._stage_start[0] or done < self._stage_start[1]:
            self._stage_start = (stage, done, time.monotonic())
        _, start_count, start_time = self._stage_start
        remaining_seconds = (
            (total - done) * (time.monotonic() - start_time) / (done - start_count)
            if total and done > start_count
            else None
        )
        return render_template(
            "components/job",
            title=self._title,
            outcome="",
            stage=stage,
            done=done,
            total=total,
            seconds_left=remaining_seconds,
        )
