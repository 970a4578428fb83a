"""The registry of model names. Model files are stored by content hash."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS, STARTER, ModelRef, get_pretrained_model  # noqa: F401
from spooflens.core.onnx.graph_cache import delete_cached_graphs
from spooflens.core.utils.atomic_io import replace_file
from spooflens.core.utils.errors import Parameter, SpooflensError
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.data_catalog.storage.names import validate_name
from spooflens.data_catalog.storage.workspace import Workspace, insert_rows


def list_model_names(workspace: Workspace) -> list[str]:
    """Return the pretrained models' names, followed by the workspace's in order of creation."""
    return [
        *PRETRAINED_MODELS,
        *(row["name"] for row in workspace.fetch_rows("SELECT name FROM models ORDER BY created")),
    ]


def find_model(workspace: Workspace, name: str) -> ModelRef:
    """Return the pretrained or stored model with this name.

    Raises:
        SpooflensError: No model has this name.
    """
    if name in PRETRAINED_MODELS:
        return get_pretrained_model(name)
    if found := workspace.fetch_value("SELECT hash FROM models WHERE name = ?", name):
        return ModelRef(name, found, workspace.get_model_path(found))
    raise SpooflensError(f"no model named {name!r}; there are: {', '.join(list_model_names(workspace))}")


def find_model_by_hash(workspace: Workspace, model_hash: str) -> ModelRef:
    """Return the model that a run used, under its current name.

    Raises:
        SpooflensError: The model has been deleted or replaced.
    """
    if name := workspace.fetch_value("SELECT name FROM models WHERE hash = ?", model_hash):
        return ModelRef(name, model_hash, workspace.get_model_path(model_hash))
    for pretrained in map(get_pretrained_model, PRETRAINED_MODELS):
        if pretrained.hash == model_hash:
            return pretrained
    sql = "SELECT max(model) FROM runs WHERE list_contains(?, model) AND model_hash = ?"
    if name := workspace.fetch_value(sql, list(PRETRAINED_MODELS), model_hash):
        raise SpooflensError(
            f"this run used an earlier {name} ({model_hash[:8]}) than the one that ships now; repeat the run,"
            " or add that version's model file to the workspace"
        )
    raise SpooflensError("the model that this run used has been deleted or replaced")


def check_model_name(workspace: Workspace, name: str, replace: bool = False) -> str:
    """Validate the name of a new model before the work starts, and return it as it will be stored.

    Raises:
        SpooflensError: The name is invalid, is a pretrained model's, or is in use and `replace` is false.
    """
    name = validate_name(name, "model")
    if name in PRETRAINED_MODELS:
        raise SpooflensError(f"{name!r} ships with spooflens and is never replaced; choose another name")
    if not replace and name in list_model_names(workspace):
        raise SpooflensError(f"a model named {name!r} exists; choose another name, or replace it", Parameter("replace"))
    return name


def register_model(workspace: Workspace, name: str, file: Path, replace: bool = False) -> ModelRef:
    """Move a finished model file into the workspace, and register it under `name`.

    Args:
        workspace: The target workspace.
        name: The model's name.
        file: The model file. It must be on the workspace's file system.
        replace: Whether to replace a model that has this name.
    """
    metadata, digest = read_metadata(file), compute_content_hash(file)
    with workspace.lock("models"):
        name = check_model_name(workspace, name, replace)
        with suppress(OSError):  # a file system without permissions
            file.chmod(0o600)  # `models` may be a directory of the user's, open to other accounts
        replace_file(file, workspace.get_model_path(digest))
        row = {"name": name, "hash": digest, "arch": metadata.spec.arch, "backbone": metadata.spec.backbone}
        with workspace.transaction() as database:
            replaced = database.execute("DELETE FROM store.models WHERE name = ? RETURNING hash", [name]).fetchall()
            insert_rows(database, "models", [row | {"threshold": metadata.threshold, "created": datetime.now()}])
        for (old,) in replaced:
            _remove_if_unreferenced(workspace, old)
    return ModelRef(name, digest, workspace.get_model_path(digest))


def rename_model(workspace: Workspace, name: str, new_name: str) -> None:
    """Rename a stored model. A pretrained model cannot be renamed."""
    with workspace.lock("models"):
        _find_user_model(workspace, name)
        workspace.execute(
            "UPDATE store.models SET name = ? WHERE name = ?", check_model_name(workspace, new_name), name
        )


def delete_model(workspace: Workspace, name: str) -> None:
    """Delete a stored model's name, and its file unless another name refers to it."""
    with workspace.lock("models"):
        model = _find_user_model(workspace, name)
        _remove_if_unreferenced(workspace, model.hash, excluded_name=name)  # first, to free space on a full disk
        workspace.execute("DELETE FROM store.models WHERE name = ?", name)


def _find_user_model(workspace: Workspace, name: str) -> ModelRef:
    if name in PRETRAINED_MODELS:
        raise SpooflensError(f"{name!r} ships with spooflens and cannot be renamed or deleted")
    return find_model(workspace, name)


def _remove_if_unreferenced(workspace: Workspace, model_hash: str, excluded_name: str = "") -> None:
    if not workspace.fetch_value("SELECT count(*) FROM models WHERE hash = ? AND name <> ?", model_hash, excluded_name):
        workspace.get_model_path(model_hash).unlink(missing_ok=True)
        delete_cached_graphs(model_hash)
