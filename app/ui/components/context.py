"""The state and helpers that all tabs share: the workspace, list refreshing, URL state and Explain requests."""

import html
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from spooflens.app.presentation.markup import render_notice
from spooflens.app.server.uploads import UploadStore
from spooflens.app.services.explanations.faces import FaceRef
from spooflens.app.services.jobs import Job
from spooflens.app.ui.components.face_registry import FaceRegistry
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.components.job_panel import JobPanel
from spooflens.app.ui.components.url_state import UrlParameter, UrlState
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST, HIDDEN_PROGRESS, UNQUEUED
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.file_search import to_path_list
from spooflens.data_catalog.datasets.records import list_datasets
from spooflens.data_catalog.storage.models import STARTER, list_model_names
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class ExplainRequest:
    """A request to open a face in the Explain tab."""

    face: int | FaceRef
    """A sample ID, or a face in a file."""
    model: str | None = None
    run: int | None = None
    step: int | None = None
    """With `run`: the step after which the adapted model is compared with the source model."""
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)  # makes a repeated request a state change


@dataclass
class UiContext:
    """The object that each tab's build function receives."""

    workspace: Workspace
    blocks: gr.Blocks
    uploads: UploadStore
    import_directories: Sequence[Path] | None
    """The directories that a typed path may be in. None on loopback, where the user owns the server, allows any."""
    explain_request: gr.State
    """Write an `ExplainRequest` to this state to open it in the Explain tab."""
    workspace_changed: gr.State
    """Write a new value to this state after adding or removing datasets or models, to refresh the active tab."""
    active_tab: gr.State
    url_state: UrlState = field(default_factory=UrlState)
    face_registry: FaceRegistry = field(default_factory=FaceRegistry)
    tab: gr.Tab = field(init=False)
    """The tab that is being built."""
    _refresh_triggers: dict[Any, gr.State] = field(default_factory=dict)
    _refreshed: gr.State = field(init=False)
    _refresh_callbacks: dict[Any, Callable[[Any], Any]] = field(default_factory=dict)
    _job_panels: list[JobPanel] = field(default_factory=list)

    @contextmanager
    def enter_tab(self, tab: gr.Tab) -> Iterator[None]:
        """Make `tab` the tab that is being built, and connect its refresh callbacks on exit."""
        callbacks: dict[Any, Callable[[Any], Any]] = {}
        trigger, refreshed = gr.State(""), gr.State("")
        self.tab, self._refresh_triggers[tab.id], self._refreshed, self._refresh_callbacks = (
            tab,
            trigger,
            refreshed,
            callbacks,
        )
        self.url_state.register_tab(tab)
        tab.select(lambda: tab.id, None, self.active_tab, **HIDDEN_PROGRESS | UNQUEUED)
        yield

        def refresh_tab(*values: Any) -> dict[Any, Any]:
            selected = dict(zip(dropdowns, values, strict=True))
            with self.workspace.session():
                updates = {component: update(selected.get(component)) for component, update in callbacks.items()}
            return updates | {refreshed: uuid.uuid4().hex}

        dropdowns = [component for component in callbacks if isinstance(component, gr.Dropdown)]
        events = [tab.select, trigger.change]
        if tab.id == self.active_tab.value:  # the initial tab fires no select event
            events.append(self.blocks.load)
        gr.on(events, handle_errors(refresh_tab), dropdowns, [*callbacks, refreshed], **ALWAYS_LAST)

    def finalize(self, tabs: gr.Tabs) -> None:
        """Connect the events that span tabs. Call once, after all tabs are built."""
        triggers = self._refresh_triggers
        self.workspace_changed.change(
            lambda tab: {triggers[tab]: uuid.uuid4().hex}, self.active_tab, [*triggers.values()], **ALWAYS_LAST
        )
        self.url_state.connect(self.blocks, tabs, self.active_tab, self.workspace_changed)
        JobPanel.show_on_load(self.blocks, self._job_panels)

    def on_open(self, callback: Callable[..., Any], inputs: list[Any], outputs: list[Any], **options: Any) -> Any:
        """Run `callback` when the tab that is being built is selected, and when the workspace changes while it is
        active.
        """
        return self._refreshed.change(handle_errors(callback), inputs, outputs, **ALWAYS_LAST | options)

    def register_refresh(self, component: gr.Dropdown | gr.Column, update: Callable[[Any], Any]) -> None:
        """Refresh `component` before the `on_open` callbacks run. All of a tab's components share one request.

        Args:
            component: A dropdown or column whose update depends on no other component.
            update: Takes the dropdown's value (None for a column) and returns the update.
        """
        self._refresh_callbacks[component] = update

    def bind_url_parameter(
        self,
        name: str,
        component: Any,
        parse: Callable[[str], Any] = str,
        serialize: Callable[[Any], Any] = lambda one: one,
    ) -> None:
        """Synchronize a component's value with a URL query parameter. It is restored before `on_open` callbacks run.

        Args:
            name: The parameter's name. Gradio reserves `view`.
            component: A control or a `gr.State`.
            parse: Converts the parameter's text to a value, or to one item of a list value.
            serialize: The inverse of `parse`. Returning None omits the parameter.
        """
        self.url_state.add_parameter(self.tab, name, UrlParameter(component, parse, serialize))

    def build_section_tabs(self, sections: Mapping[str, tuple[str, Callable[["UiContext"], None]]]) -> None:
        """Build one nested tab per section, synchronized with the URL query parameter `part`.

        Args:
            sections: The title and the build function of each section, by tab ID.
        """
        with gr.Tabs(overflow_behavior="wrap") as tabs:
            for tab_id, (title, build_section) in sections.items():
                with gr.Tab(title, id=tab_id):
                    build_section(self)
        self.bind_url_tabs("part", tabs)

    def bind_url_tabs(self, name: str, tabs: gr.Tabs) -> None:
        """Synchronize nested tabs, each with an `id`, with a URL query parameter. Call after their `with` block."""
        active_tab, inner_tabs = gr.State(None), [tab for tab in tabs.children if isinstance(tab, gr.Tab)]
        for tab in inner_tabs:
            tab.select(lambda id=tab.id: id, None, active_tab, **HIDDEN_PROGRESS)
        ids = [tab.id for tab in inner_tabs]
        self.url_state.add_parameter(
            self.tab, name, UrlParameter(active_tab, lambda text: ids[ids.index(text)], tabs=tabs)
        )

    def connect_explain(self, faces: gr.HTML, model: Any = None) -> None:
        """Open the Explain tab on a click on `data-pick="SAMPLE_ID"` in `faces`, with the `model` component's value."""

        def create_request(event: gr.EventData, name: str | None = None) -> Any:
            return ExplainRequest(int(event.pick), name) if event.pick.isdecimal() else gr.skip()

        faces.select(create_request, model, self.explain_request, **HIDDEN_PROGRESS)

    def save_as_upload(self, image: Image.Image, name: str) -> Path:
        """Save an in-memory image as a PNG file, so that it can be explained. The file expires like an upload."""
        file = Path(tempfile.mkdtemp(dir=self.uploads.directory), f"{name}.png")
        image.save(file, compress_level=1)
        return file

    def create_job_panel(self, render_result: Callable[[Any], str], elem_id: str | None = None) -> JobPanel:
        """Create a `JobPanel` that is restored on page load and refreshes the active tab when its job ends."""
        self._job_panels.append(job_panel := JobPanel(self.uploads, render_result, elem_id))
        job_panel.finished.change(lambda job: job, job_panel.finished, self.workspace_changed, **HIDDEN_PROGRESS)
        return job_panel

    def create_model_picker(self, label: str = "Model", url_parameter: str = "model", **options: Any) -> gr.Dropdown:
        """Create a dropdown of the workspace's models, bound to `url_parameter`."""
        picker = gr.Dropdown([STARTER], value=STARTER, label=label, allow_custom_value=True, **options)

        def refresh(selected: str) -> gr.Dropdown:
            names = list_model_names(self.workspace)
            if selected and selected not in names:
                gr.Warning(html.escape(f"There is no longer a model named {selected}, so {STARTER} is selected."))
            # Writing the same value back would overwrite a selection made during this request.
            return gr.Dropdown(choices=names) if selected in names else gr.Dropdown(choices=names, value=STARTER)

        self.bind_url_parameter(url_parameter, picker)
        self.register_refresh(picker, refresh)
        return picker

    def create_dataset_picker(
        self, label: str = "Datasets", multiselect: bool = True, url_parameter: str = "dataset", **options: Any
    ) -> gr.Dropdown:
        """Create a dropdown of the workspace's datasets, bound to `url_parameter`. It defaults to the first dataset."""
        picker = gr.Dropdown([], label=label, multiselect=multiselect, allow_custom_value=True, **options)

        def refresh(selected: list[str] | str | None) -> gr.Dropdown:
            names = [dataset.name for dataset in list_datasets(self.workspace)]
            retained = [
                name for name in (selected if isinstance(selected, list) else [selected]) if name in names
            ] or names[:1]
            value = retained if multiselect else next(iter(retained), None)
            return gr.Dropdown(choices=names) if value == selected else gr.Dropdown(choices=names, value=value)

        self.bind_url_parameter(url_parameter, picker)
        self.register_refresh(picker, refresh)
        return picker

    def create_drop_zone(self, **options: Any) -> gr.File:
        """Create a `gr.File` whose uploads are retained until the next upload or the end of the session."""
        zone, hold = gr.File(**options), self.create_upload_holder()

        def hold_files(files: Any, request: gr.Request) -> None:
            hold(files, request)

        zone.upload(hold_files, zone, **HIDDEN_PROGRESS)
        return zone

    def create_upload_holder(self) -> Callable[..., None]:
        """Return a function `(files, request, append=False)` that protects a session's uploads from cleanup.

        Each call releases the files of the session's previous calls, unless `append` is true.
        """
        held_by_session: dict[str | None, set[Path]] = {}

        def hold_uploads(files: Any, request: gr.Request, append: bool = False) -> None:
            uploads = {file for file in to_path_list(files or ()) if file.is_relative_to(self.uploads.directory)}
            previous = held_by_session.pop(request.session_hash, set())
            if retained := uploads | previous if append else uploads:
                held_by_session[request.session_hash] = retained
            self.uploads.hold((request.session_hash, hold_uploads), retained)
            for file in uploads:
                with suppress(OSError):  # the file has been deleted
                    os.utime(file)  # on a reload, the closed session has marked it as nearly expired

        def release_uploads(request: gr.Request) -> None:
            hold_uploads(None, request)

        self.blocks.unload(release_uploads)
        return hold_uploads

    def create_demo_prompt(self, message: str) -> None:
        """Show `message` and a button that builds the demo data while the workspace has no dataset.

        Meanwhile, the tab's elements with the class `needs-data` are hidden.
        """
        with gr.Column(visible=False, elem_classes="no-data") as prompt:
            create_html_panel(render_notice(message))
            button = gr.Button("Build the demo data", variant="primary", size="md", elem_classes="demo-offer")
        # Outside the prompt, which is hidden once the first dataset exists, while the job may still run or fail.
        job_panel = self.create_job_panel(lambda _: render_notice("The demo data is ready.", "success"))
        job_panel.start_on(button.click, self._create_demo_job)
        self.register_refresh(prompt, lambda _: gr.Column(visible=not list_datasets(self.workspace)))

    def _create_demo_job(self) -> Job:
        from spooflens.app.services.datasets.demo import build_demo

        return Job(self.workspace, build_demo)

    def resolve_import_path(self, text: str) -> Path:
        """Resolve a path that the user typed.

        Raises:
            SpooflensError: `text` is blank, or the path is outside `import_directories`.
        """
        if not text.strip():
            raise SpooflensError("type the path of a folder or file on the machine that runs spooflens")
        path = Path(text.strip().strip('"')).expanduser().resolve()
        if self.import_directories is not None and not any(
            path.is_relative_to(root) for root in self.import_directories
        ):
            raise SpooflensError("this server reads only the folders that were named with --import-folder at its start")
        return path
