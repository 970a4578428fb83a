"""The Explain tab: every attribution method on one face, for one or two models."""

import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from spooflens.app.presentation.glossary import TERMS
from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.presentation.overlays import OPACITY
from spooflens.app.services.explanations.explain import FaceExplainer
from spooflens.app.services.explanations.faces import FaceRef
from spooflens.app.services.explanations.selection import create_explainers, find_deciding_face
from spooflens.app.ui.components.background import iterate_in_background
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel, reveal_on
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST
from spooflens.app.ui.gradio_compat.expiry import require_upload
from spooflens.app.ui.gradio_compat.plot import create_plot
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.tabs.explain import rendering
from spooflens.app.ui.tabs.explain.controls import ExpiredFace, ExplainSelection, build_explain_controls
from spooflens.core.utils.progress import ProgressCallback
from spooflens.explain.attribution.attention import HEAD_FUSIONS
from spooflens.explain.attribution.faithfulness import DIRECTIONS
from spooflens.explain.attribution.perturbations import UNCOMPRESSED, Perturbation
from spooflens.explain.attribution.registry import DEFAULT_METHOD, METHODS
from spooflens.explain.attribution.rollout_config import RolloutSettings

EMPTY_MESSAGE = "Drop a picture, or click a face here or on any other tab, to see what the model's verdict rests on."
CURVES_HELP = (
    "The patches that the map marks are blanked, or put back into a blank picture, strongest first. "
    "Trust a map that does better than random ones. Below 0.5 the verdict has flipped."
)
FUSION_HELP = "How the attention heads of a layer are joined."
MAX_LAYER_COUNT = 12
TAB_ELEMENT_JS = "document.getElementById('explain-tab')"


def build_explain_tab(context: UiContext) -> None:
    """Build the tab's components and connect their events."""
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            face, selection_state = build_explain_controls(context)
        with gr.Column(scale=3, min_width=300):
            verdict_panel = create_html_panel(render_notice(EMPTY_MESSAGE), elem_id="explain-verdicts")
            with gr.Column(elem_id="explain-body"):
                _build_display_controls()
                maps = create_html_panel(elem_id="explain-maps")
                sections = _ExplanationSections(context, maps)
                sections.build_slow_maps()
                sections.build_perturbations()
                sections.build_curves()

    def draw_verdicts(selection: ExplainSelection) -> Iterator[tuple]:
        if selection.face is None:
            yield render_notice(EMPTY_MESSAGE), "", None
            return
        if isinstance(selected := selection.face, ExpiredFace):
            yield render_notice(selected.reason, "error"), "", None
            return
        yield (
            render_notice("Running the stream up to that step…" if selection.models.run else "Reading the face…"),
            "",
            None,
        )
        _check_source(selected)

        def iter_deciding_face(progress: ProgressCallback) -> Generator[FaceRef, None, None]:
            yield find_deciding_face(context.workspace, selected, selection.models, progress)

        with closing(iterate_in_background(iter_deciding_face)) as steps:
            for step in steps:
                if isinstance(step, FaceRef):
                    resolved_face = step
                elif step.stage:
                    yield (
                        render_template("components/progress", **step._asdict(), seconds_left=None),
                        gr.skip(),
                        gr.skip(),
                    )
        selection = replace(selection, face=resolved_face)
        # A fast response may be batched with the preceding None, so a new revision makes it count as a change.
        verdicts = rendering.render_verdicts(
            sections.get_explainers(selection), resolved_face, context.face_registry.register(resolved_face)
        )
        yield verdicts, gr.skip(), replace(selection, revision=uuid.uuid4().hex)

    def on_face_pick(event: gr.EventData) -> FaceRef:
        face_id, face_index = event.pick.split()
        return FaceRef(context.face_registry.resolve(face_id).source, int(face_index))

    StaleResponseFilter(error_panel=verdict_panel).on(
        [selection_state.change], draw_verdicts, [selection_state], [verdict_panel, maps, sections.scored_selection]
    )
    verdict_panel.select(handle_errors(on_face_pick), None, face, **ALWAYS_LAST)
    reveal_on([face.change], "explain-verdicts")


def _check_source(face: FaceRef) -> None:
    if isinstance(face.source, Path):
        require_upload(face.source)


def _build_display_controls() -> None:
    with gr.Row(equal_height=True):
        opacity = gr.Slider(0, 1, OPACITY, step=0.05, label="Opacity", scale=2, min_width=220)
        full_image = gr.Checkbox(label="Whole picture", info="The model sees only what is framed.", min_width=220)
    opacity.change(None, opacity, js=f"(value) => {{ {TAB_ELEMENT_JS}.style.setProperty('--map-opacity', value); }}")
    full_image.change(None, full_image, js=f"(on) => {{ {TAB_ELEMENT_JS}.classList.toggle('full-images', on); }}")


class _ExplanationSections:
    """The sections below the verdict. The fast maps are computed first, and the other sections start after them."""

    def __init__(self, context: UiContext, maps: gr.HTML) -> None:
        self._context = context
        self.scored_selection, self._mapped_selection = gr.State(None), gr.State(None)
        """The selection whose verdict is displayed, and the selection whose fast maps are displayed."""
        self.rollout = self._build_rollout_settings()

        def draw(
            selection: ExplainSelection | None, rollout: RolloutSettings, previous: ExplainSelection | None
        ) -> Iterator[tuple]:
            if selection != previous:
                yield render_notice("Making the maps…") if selection else "", None
            if selection:
                yield rendering.render_map_cards(self.get_explainers(selection, rollout), slow=False), selection

        triggers, inputs = (
            [self.scored_selection.change, self.rollout.change],
            [self.scored_selection, self.rollout, self._mapped_selection],
        )
        StaleResponseFilter(error_panel=maps).on(triggers, draw, inputs, [maps, self._mapped_selection])

    def get_explainers(
        self, selection: ExplainSelection, rollout: RolloutSettings | None = None
    ) -> list[FaceExplainer]:
        assert isinstance(selection.face, FaceRef)
        _check_source(selection.face)
        return create_explainers(self._context.workspace, selection.face, selection.models, rollout)

    def _connect_section(
        self, triggers: list, draw: Callable[..., Iterator], inputs: list, outputs: list, draw_immediately: bool = True
    ) -> None:
        """Connect `draw(selection, *input_values)`. A new selection clears the section, and may redraw it."""
        cleared = {output: "" for output in outputs if isinstance(output, gr.HTML)}

        def update_section(selection: ExplainSelection | None, *values: Any) -> Iterator:
            yield from draw(selection, *values) if selection else [cleared]

        def reset_section(selection: ExplainSelection | None, *values: Any) -> Iterator:
            yield cleared
            yield from draw(selection, *values) if selection and draw_immediately else []

        stale_filter = StaleResponseFilter(error_panel=outputs[0])
        stale_filter.on([self._mapped_selection.change], reset_section, [self._mapped_selection, *inputs], outputs)
        stale_filter.on(
            triggers, update_section, [self._mapped_selection, *inputs], outputs, trigger_mode="always_last"
        )

    def _build_rollout_settings(self) -> gr.State:
        with gr.Accordion("Settings of attention rollout", open=False, elem_id="explain-rollout"), gr.Row():
            fusion = gr.Radio(list(HEAD_FUSIONS), value="mean", label="Head fusion", info=FUSION_HELP, min_width=260)
            discard = gr.Slider(0, 0.95, 0, step=0.05, label="Discard ratio", info="The weakest links are dropped.")
            first = gr.Slider(1, MAX_LAYER_COUNT, 1, step=1, label="First layer")
            last = gr.Slider(1, MAX_LAYER_COUNT, MAX_LAYER_COUNT, step=1, label="Last layer")

        def build_settings(fusion: str, discard: float, *layer_bounds: int) -> RolloutSettings:
            return RolloutSettings().with_changes(
                fusion=fusion, discard=discard, first_layer=min(layer_bounds), last_layer=max(layer_bounds)
            )

        state = gr.State(RolloutSettings())
        controls: list[Any] = [fusion, discard, first, last]
        gr.on([control.change for control in controls], handle_errors(build_settings), controls, state, **ALWAYS_LAST)
        return state

    def build_slow_maps(self) -> None:
        titles = " and ".join(method.title for method in METHODS.values() if method.slow)
        button, maps = (
            gr.Button(f"Add {titles} (slow)", size="md", elem_id="explain-add"),
            create_html_panel(elem_id="explain-slow"),
        )

        def draw(selection: ExplainSelection) -> Iterator[str]:
            yield render_notice("Running the model on many altered copies of the picture…")
            yield rendering.render_map_cards(self.get_explainers(selection), slow=True)

        self._connect_section([button.click], draw, [], [maps], draw_immediately=False)

    def build_perturbations(self) -> None:
        create_html_panel('<h3 class="heading">What if the picture were different?</h3>')
        with gr.Row():
            sliders = {}
            with gr.Column(min_width=260):
                sliders["blur"] = gr.Slider(0, 8, 0, step=0.25, label="Blur")
                sliders["jpeg"] = gr.Slider(5, UNCOMPRESSED, UNCOMPRESSED, step=5, label="JPEG quality")
                sliders["brightness"] = gr.Slider(0.2, 2, 1, step=0.05, label="Brightness")
                sliders["margin"] = gr.Slider(
                    0.3, 2, 1, step=0.05, label="Margin, times the model's own", info=TERMS["margin"]
                )
            with gr.Column(min_width=260):
                result = create_html_panel(elem_id="explain-what-if")

        def score_perturbed(selection: ExplainSelection, *values: float) -> Iterator[str]:
            perturbation = Perturbation().with_changes(**dict(zip(sliders, values, strict=True)))
            yield rendering.render_perturbed_scores(self.get_explainers(selection), perturbation)

        self._connect_section(
            [slider.change for slider in sliders.values()], score_perturbed, list(sliders.values()), [result]
        )

    def build_curves(self) -> None:
        create_html_panel('<h3 class="heading">Can this map be trusted?</h3>')
        method = gr.Dropdown(
            [(METHODS[DEFAULT_METHOD].title, DEFAULT_METHOD)], label="Map", info=CURVES_HELP, allow_custom_value=True
        )
        status = create_html_panel()
        with gr.Row():
            charts = [create_plot(elem_id=f"explain-{direction}", min_width=280) for direction in DIRECTIONS]

        def draw(selection: ExplainSelection, name: str, rollout: RolloutSettings) -> Iterator[tuple[Any, ...]]:
            explainers = self.get_explainers(selection, rollout)
            available = [
                key
                for key, kind in METHODS.items()
                if kind.spatial and any(key in explainer.methods for explainer in explainers)
            ]
            name = name if name in available else available[0]
            choices = gr.Dropdown(choices=[(METHODS[key].title, key) for key in available], value=name)
            yield render_notice("Measuring the curves…"), choices, "", ""
            results = [explainer.compute_curves(name) for explainer in explainers if name in explainer.methods]
            yield "", gr.skip(), *(rendering.build_curve_chart(results, direction) for direction in DIRECTIONS)

        self._connect_section(
            [self.rollout.change, method.input], draw, [method, self.rollout], [status, method, *charts]
        )
