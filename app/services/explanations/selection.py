"""Resolving the face and models that a UI session has selected by ID."""

from dataclasses import dataclass
from pathlib import Path

from spooflens.app.services.explanations.explain import FaceExplainer
from spooflens.app.services.explanations.faces import FaceRef, list_scored_faces, load_face_context
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams.replay import load_model_at_step
from spooflens.core.checkpoints.pretrained import STARTER, ModelRef
from spooflens.core.inference.model_loader import LoadedModel
from spooflens.core.media.video.frame_reader import is_video_file
from spooflens.core.scoring.pipeline import Pipeline
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.runs.records import find_run, list_runs
from spooflens.data_catalog.storage.models import find_model_by_hash
from spooflens.data_catalog.storage.workspace import Workspace
from spooflens.explain.attribution.rollout_config import RolloutSettings
from spooflens.explain.embeddings.features import list_feature_kinds


@dataclass(frozen=True)
class ModelSelection:
    """One model, two models to compare, or a model before and after adaptation."""

    model: str = STARTER
    other: str | None = None
    run: int | None = None
    """If set, overrides `model` and `other` with this run's source model and its adapted state after `step`."""
    step: int | None = None


def open_models(
    workspace: Workspace, selection: ModelSelection, progress: ProgressCallback = null_progress
) -> list[LoadedModel]:
    """Load the one or two models of `selection`. For a run, the source model comes first."""
    if selection.run is None:
        return [open_model(workspace, name, progress) for name in (selection.model, selection.other) if name]
    adapted = load_model_at_step(workspace, selection.run, selection.step, progress)
    return [open_model(workspace, _find_source_model(workspace, selection.run), progress, adapted.engine.name), adapted]


def list_selected_feature_kinds(workspace: Workspace, selection: ModelSelection) -> list[str]:
    """Return the first model's feature kinds. Adaptation does not change them, so a run is not replayed."""
    model = selection.model if selection.run is None else _find_source_model(workspace, selection.run)
    return list_feature_kinds(open_model(workspace, model).model_info)


def _find_source_model(workspace: Workspace, run: int) -> ModelRef:
    return find_model_by_hash(workspace, find_run(workspace, run).model_hash or "")


def create_explainers(
    workspace: Workspace, face: FaceRef, models: ModelSelection, rollout: RolloutSettings | None = None
) -> list[FaceExplainer]:
    """Create an explainer of `face` for each selected model, using that model's crop spec."""
    loaded_models = open_models(workspace, models)
    contexts = {
        crop_spec: load_face_context(workspace, face, crop_spec)
        for crop_spec in {model.crop_spec for model in loaded_models}
    }
    return [FaceExplainer(model, contexts[model.crop_spec], rollout) for model in loaded_models]


def find_deciding_face(
    workspace: Workspace, face: FaceRef, models: ModelSelection, progress: ProgressCallback = null_progress
) -> FaceRef:
    """For a video with no frame specified, return the face in the frame that determines the first model's verdict.

    Any other `face` is returned unchanged.
    """
    if not isinstance(face.source, Path) or face.frame is not None or not is_video_file(face.source):
        return face
    scored = Pipeline(open_models(workspace, models)[0].scorer).score(face.source, progress=progress)
    return next(iter(list_scored_faces(face.source, scored)), face)


def list_adapted_runs(workspace: Workspace) -> dict[int, str]:
    """Return the titles of the adaptation runs whose method is not `none`, by run ID, newest first."""
    return {
        run.id: f"run {run.id}: {run.model}, {run.settings['method']} on {', '.join(run.datasets) or 'a recording'}"
        for run in list_runs(workspace, "adapt")
        if run.settings["method"] != "none"
    }
