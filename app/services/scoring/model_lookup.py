"""Resolution of a model name or path. The catalog, and so DuckDB, is opened only for a workspace model."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS, ModelRef, get_pretrained_model
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.data_catalog.storage.workspace_directory import CATALOG_NAME, resolve_workspace_root

if TYPE_CHECKING:
    from spooflens.data_catalog.storage.workspace import Workspace

MODEL_SUFFIXES = (".safetensors", ".onnx")


def locate_model(model: str | os.PathLike[str], workspace: "Workspace | None" = None) -> ModelRef:
    """Resolve a pretrained model's name, a model file or a workspace model's name, in that order.

    Args:
        model: The name or path.
        workspace: The workspace in which to look up a name. The default is the one in SPOOFLENS_HOME.

    Raises:
        UnknownModelError: `model` is neither a known name nor a file.
        SpooflensError: `model` is a path that does not exist.
    """
    if isinstance(model, str):
        if model in PRETRAINED_MODELS:
            return get_pretrained_model(model)
        has_model_suffix = model.lower().endswith(MODEL_SUFFIXES)
        if not (has_model_suffix and os.path.isfile(os.path.expanduser(model))):  # noqa: PTH111, PTH113 (they never raise)
            try:
                return find_model_by_name(model, workspace)
            except UnknownModelError:
                if not has_model_suffix and not os.path.isfile(model):  # noqa: PTH113
                    raise
    if not (file := Path(model).expanduser().resolve()).is_file():
        raise SpooflensError(f"there is no model file {model}")
    return ModelRef(file.stem, compute_content_hash(file), file)


class UnknownModelError(SpooflensError):
    """No pretrained model and no workspace model has the requested name."""


def find_model_by_name(name: str, workspace: "Workspace | None" = None) -> ModelRef:
    """Resolve the name of a pretrained or workspace model. `name` is never treated as a path.

    Raises:
        UnknownModelError: No model has this name.
    """
    if name in PRETRAINED_MODELS:
        return get_pretrained_model(name)
    if (
        name not in (available_names := list_available_models(workspace := workspace or open_existing_workspace()))
        or workspace is None
    ):
        raise UnknownModelError(f"no model named {name!r}; there are: {', '.join(available_names)}")
    from spooflens.data_catalog.storage.models import find_model

    return find_model(workspace, name)


def list_available_models(workspace: "Workspace | None") -> list[str]:
    """Return the names of the pretrained models and, if `workspace` is given, of its models."""
    if workspace is None:
        return list(PRETRAINED_MODELS)
    from spooflens.data_catalog.storage.models import list_model_names

    return list_model_names(workspace)


def open_existing_workspace() -> "Workspace | None":
    """Open the default workspace, or return None if it does not exist or DuckDB is missing, as in the light install.

    Scoring never creates a workspace, so it also works on a read-only file system.
    """
    if not (resolve_workspace_root() / CATALOG_NAME).exists() or find_spec("duckdb") is None:
        return None
    from spooflens.data_catalog.storage.workspace import Workspace

    return Workspace()
