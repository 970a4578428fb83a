"""Attribution maps, faithfulness curves and perturbed scores for one face. Nothing is stored in the workspace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from spooflens.app.services.explanations.faces import FaceContext, load_file_contexts
from spooflens.app.services.models.model_store import open_model
from spooflens.core.checkpoints.pretrained import STARTER
from spooflens.core.inference.model_loader import LoadedModel
from spooflens.core.media.boxes import Crop
from spooflens.core.utils.labels import Label, get_verdict
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.storage.workspace import Workspace
from spooflens.explain.attribution.faithfulness import DIRECTIONS, Curve, Direction, FaithfulnessEvaluator
from spooflens.explain.attribution.perturbations import Perturbation, apply_perturbation
from spooflens.explain.attribution.probe import AttributionProbe
from spooflens.explain.attribution.registry import (
    DEFAULT_METHOD,
    Attribution,
    check_method,
    compute_attribution,
    list_supported_methods,
)
from spooflens.explain.attribution.rollout_config import RolloutSettings

ALL_METHODS = "all"


def compute_quick_explanations(loaded_model: LoadedModel, crop: Crop) -> list[Attribution]:
    """Return the model's default explanation, with live and spoof maps on one scale, and a transformer's attention
    rollout.
    """
    probe, default_method = (
        AttributionProbe.from_loaded_model(loaded_model, crop),
        list_supported_methods(loaded_model.model_info)[0],
    )
    return [
        compute_attribution(probe, method)
        for method in list_supported_methods(probe.model_info)
        if method in (default_method, "rollout")
    ]


@dataclass(frozen=True)
class ScoredCrop:
    """A crop with its score and verdict."""

    crop: Crop
    p_live: float
    verdict: Label


@dataclass(frozen=True)
class FaithfulnessResult:
    """The deletion and insertion curves of one model's map, and of random maps as a baseline."""

    model: str
    map_curves: dict[Direction, Curve]
    random_curves: dict[Direction, Curve]


class FaceExplainer:
    """Explains one model's score for one face."""

    def __init__(
        self, loaded_model: LoadedModel, face_context: FaceContext, rollout: RolloutSettings | None = None
    ) -> None:
        self.loaded_model, self.face_context = loaded_model, face_context
        self.model_name = loaded_model.ref.name
        self.probe = AttributionProbe.from_loaded_model(loaded_model, face_context.crop, rollout)
        self.threshold = loaded_model.model_info.threshold

    @cached_property
    def score(self) -> ScoredCrop:
        """The score of the unperturbed crop."""
        return self.score_perturbed(Perturbation())

    @property
    def methods(self) -> list[str]:
        """The names of the attribution methods that the model supports."""
        return list_supported_methods(self.probe.model_info)

    def explain(self, method: str = DEFAULT_METHOD) -> Attribution:
        """Compute the maps of the attribution method named `method`."""
        return compute_attribution(self.probe, method)

    def compute_curves(self, method: str = DEFAULT_METHOD) -> FaithfulnessResult:
        """Compute the faithfulness curves of the attribution method named `method`."""
        curves, explanation = FaithfulnessEvaluator(self.probe), self.explain(method)
        return FaithfulnessResult(
            self.model_name,
            {direction: curves.compute_map_curve(explanation, direction) for direction in DIRECTIONS},
            {direction: curves.compute_random_curve(direction) for direction in DIRECTIONS},
        )

    def score_perturbed(self, perturbation: Perturbation) -> ScoredCrop:
        """Apply `perturbation` to the crop and score the result."""
        crop = apply_perturbation(self.face_context.crop_with_margin(perturbation.margin), perturbation)
        (p_live,) = self.loaded_model.scorer.compute_p_live([crop])
        return ScoredCrop(crop, p_live, get_verdict(p_live, self.threshold))


def explain_file(
    workspace: Workspace,
    path: Path,
    model: str = STARTER,
    methods: Sequence[str] = (),
    rollout: RolloutSettings | None = None,
    progress: ProgressCallback = null_progress,
) -> Iterator[tuple[int, FaceExplainer, Attribution]]:
    """Explain each face in a file with each method.

    Args:
        workspace: The workspace that holds the model.
        path: An image or video file.
        model: The model's name.
        methods: Attribution method names. Empty selects the model's default, and `all` every supported method.
        rollout: The settings of attention rollout, or None for the defaults.
        progress: Called before each method runs.

    Yields:
        The face's 1-based number (largest face first), its explainer and the explanation.

    Raises:
        UsageError: The model does not support one of `methods`.
        UnreadableFileError: `path` is unreadable or contains no face.
    """
    loaded_model = open_model(workspace, model, progress)
    methods = (
        list_supported_methods(loaded_model.model_info)
        if ALL_METHODS in methods
        else methods or list_supported_methods(loaded_model.model_info)[:1]
    )
    for method in methods:
        check_method(loaded_model.model_info, method)
    for face_number, face_context in enumerate(load_file_contexts(path, loaded_model.crop_spec), start=1):
        explainer = FaceExplainer(loaded_model, face_context, rollout)
        for done, method in enumerate(methods):
            progress(f"Explaining face {face_number}", done, len(methods))
            yield face_number, explainer, explainer.explain(method)
