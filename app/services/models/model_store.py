"""Open a workspace's models, and store new ones."""

from typing import TYPE_CHECKING

from spooflens.core.checkpoints.pretrained import STARTER, ModelRef
from spooflens.core.inference.model_loader import LoadedModel, open_model_ref
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.storage.models import find_model, register_model
from spooflens.data_catalog.storage.workspace import Workspace

if TYPE_CHECKING:
    from spooflens.core.models.trained_model import TrainedModel


def open_model(
    workspace: Workspace,
    model: str | ModelRef = STARTER,
    progress: ProgressCallback = null_progress,
    engine: str | None = None,
) -> LoadedModel:
    """Return a loaded model. It is cached and shared, so callers must not modify it.

    Args:
        workspace: Where a model name is looked up.
        model: A model name, or a reference to a model file.
        progress: Called during the backbone download and the ONNX conversion.
        engine: `"int8"`, `"bf16"` or `"fp32"`. The default is `SPOOFLENS_ENGINE`, or else the fastest.
    """
    return open_model_ref(find_model(workspace, model) if isinstance(model, str) else model, progress, engine)


def store_model(workspace: Workspace, model: "TrainedModel", name: str, replace: bool = False) -> ModelRef:
    """Save `model` and register it in `workspace` as `name`. An existing name is an error unless `replace` is true."""
    from spooflens.core.models.trained_model import save_model

    with workspace.create_scratch_directory() as directory:
        save_model(model, file := directory / "model.safetensors")
        return register_model(workspace, name, file, replace)
