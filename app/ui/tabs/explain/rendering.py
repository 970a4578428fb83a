"""Renders the Explain tab's verdicts, map cards and faithfulness curves."""

from collections.abc import Sequence

from spooflens.app.presentation.chart_utils import create_chart, escape_plot_text, to_data_uri
from spooflens.app.presentation.markup import render_template
from spooflens.app.presentation.overlays import (
    COLOR_BAR_START,
    format_scale_limits,
    get_map_color,
    render_overlay,
    to_grayscale,
)
from spooflens.app.presentation.palette import NEUTRAL_COLOR, SERIES_COLORS
from spooflens.app.services.explanations.explain import FaceExplainer, FaithfulnessResult
from spooflens.app.services.explanations.faces import FaceRef
from spooflens.explain.attribution.faithfulness import PATCH_FRACTIONS, Direction, compute_curve_area
from spooflens.explain.attribution.perturbations import Perturbation
from spooflens.explain.attribution.registry import METHODS

MAX_IMAGE_SIDE = 420
CURVE_LABELS = {
    "deletion": ("Deletion: lower is better", "Share blanked"),
    "insertion": ("Insertion: higher is better", "Share put back"),
}


def render_verdicts(explainers: Sequence[FaceExplainer], face: FaceRef, face_id: str) -> str:
    """Render the source image and each model's verdict."""
    image = to_data_uri(explainers[0].face_context.image, MAX_IMAGE_SIDE)
    return render_template("tabs/explain/verdicts", explainers=explainers, face=face, face_id=face_id, image_uri=image)


def _select_methods(explainer: FaceExplainer, slow: bool) -> list[str]:
    """Return the slow or the fast methods. If a model has no fast method, as an external one, all count as fast."""
    quick = [name for name in explainer.methods if not METHODS[name].slow] or explainer.methods
    return [name for name in explainer.methods if (name in quick) != slow]


def render_map_cards(explainers: Sequence[FaceExplainer], slow: bool) -> str:
    """Compute and render a card for each slow method, or for each fast method, with a column for each model."""
    explanations_by_model = [
        {name: explainer.explain(name) for name in _select_methods(explainer, slow)} for explainer in explainers
    ]
    return render_template(
        "tabs/explain/maps",
        explainers=explainers,
        slow=slow,
        cards=[
            (name, method, [explanations.get(name) for explanations in explanations_by_model])
            for name, method in METHODS.items()
            if any(name in explanations for explanations in explanations_by_model)
        ],
        encode_background=lambda image: to_data_uri(to_grayscale(image, MAX_IMAGE_SIDE)),
        encode_overlay=lambda explainer, explanation, name: to_data_uri(
            render_overlay(explainer.face_context.crop, explanation, name, opacity=1)
        ),
        get_gradient=lambda name: f"linear-gradient(to right, {COLOR_BAR_START}, {get_map_color(name)})",
        format_scale_limits=format_scale_limits,
    )


def render_perturbed_scores(explainers: Sequence[FaceExplainer], perturbation: Perturbation) -> str:
    """Score and render the perturbed crop for each model."""
    scores = [(explainer, explainer.score_perturbed(perturbation)) for explainer in explainers]
    return render_template(
        "tabs/explain/perturbations", scores=scores, perturbation=perturbation, to_data_uri=to_data_uri
    )


def build_curve_chart(results: Sequence[FaithfulnessResult], direction: Direction) -> str:
    """Return the Plotly JSON of the deletion or insertion curves."""
    figure = create_chart(*CURVE_LABELS[direction], "Confidence in the verdict", height=300 + 40 * len(results))
    for result, color, symbol in zip(results, SERIES_COLORS, ("circle", "square"), strict=False):
        model_prefix = f"{escape_plot_text(result.model)}: " if len(results) > 1 else ""
        random_line = {"dash": "dot", "color": color if model_prefix else NEUTRAL_COLOR}
        lines = (("map", result.map_curves, {"color": color}), ("random", result.random_curves, random_line))
        for name, curves, line in lines:
            title = f"{model_prefix}{name}, area {compute_curve_area(curves[direction]):.3f}"
            figure.add_scatter(
                x=PATCH_FRACTIONS, y=curves[direction].tolist(), name=title, line=line, marker_symbol=symbol
            )
    figure.add_hline(0.5, line={"color": NEUTRAL_COLOR, "width": 1})
    figure.update_layout(xaxis_tickformat=".0%", yaxis={"range": [-0.03, 1.03], "hoverformat": ".3f"})
    return figure.to_json()
