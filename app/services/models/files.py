"""List a workspace's models, add model files to it, and copy them out. Only `add_model` imports torch."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from spooflens.app.services.formatting import format_cell
from spooflens.core.checkpoints.metadata import LEGACY_DIGESTS_KEY, read_metadata, read_verified_metadata
from spooflens.core.checkpoints.pretrained import ModelRef
from spooflens.core.checkpoints.serialization import serialize_with_metadata
from spooflens.core.inference.model_loader import verify_model_file
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.errors import Parameter, SpooflensError, UsageError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.storage.models import check_model_name, find_model, list_model_names, register_model
from spooflens.data_catalog.storage.workspace import Workspace

STATE_DICT_SUFFIXES = (".pt", ".pth", ".tar", ".pkl", ".ckpt", ".bin")
MAX_MODEL_BYTES = 4 << 30


@dataclass(frozen=True)
class ModelListRow:
    """One row of `spooflens models list`. The field names are the column names."""

    name: str
    arch: str | None = None
    backbone: str | None = None
    threshold: float | None = None
    threshold_from: str | None = None
    origin: str = ""
    megabytes: float | None = None


def list_models(workspace: Workspace) -> list[ModelListRow]:
    """Return one row for each pretrained or workspace model, including those whose file is missing or corrupt."""
    with workspace.session():
        return [_build_list_row(workspace, name) for name in list_model_names(workspace)]


def _build_list_row(workspace: Workspace, name: str) -> ModelListRow:
    try:
        file = find_model(workspace, name).file
        metadata, size = read_metadata(file), file.stat().st_size
    except (SpooflensError, OSError):  # keep the row, so that the user can delete the model
        return ModelListRow(name, origin="its file is missing or damaged")
    provenance = metadata.provenance
    improved = provenance["improved"] if isinstance(provenance.get("improved"), dict) else {}
    steps = {
        f"trained on {format_cell(provenance.get('datasets'))}": "datasets",
        f"converted from {provenance.get('file')}": "file",
        f"added from {provenance.get('graph')}": "graph",
        f"went on from {improved.get('base')} with {format_cell(improved.get('datasets'))}": "improved",
        "calibrated": "calibration",
        "adapted": "adapted",
    }
    origin = "; ".join(text for text, key in steps.items() if provenance.get(key))
    threshold_source = format_cell(provenance.get("threshold_from")) or None
    return ModelListRow(
        name,
        metadata.spec.arch,
        metadata.spec.backbone,
        metadata.threshold,
        threshold_source,
        origin,
        round(size / 1e6, 1),
    )


def add_model(
    workspace: Workspace,
    file: Path | str,
    name: str | None = None,
    replace: bool = False,
    progress: ProgressCallback = null_progress,
) -> ModelRef:
    """Copy a model file into `workspace`, after loading it once to validate it.

    Args:
        workspace: Receives the model.
        file: A spooflens model file, or a state dict of the 3A-TTA authors' ResNet-18, which is converted.
        name: The model's name. The default is the stem of `file`.
        replace: Whether to replace a model that has this name.
        progress: Called during validation and the backbone download.

    Raises:
        UsageError: `file` is an ONNX file, which `add_onnx` adds.
        SpooflensError: `file` is missing, too large or invalid, or `name` is in use.
    """
    file = Path(file)
    name = check_model_name(workspace, name or file.stem, replace)
    check_file_size(file, MAX_MODEL_BYTES)
    if is_onnx_file(file):
        raise UsageError(f"{file.name} needs its crop margin and live index; add it with add_onnx")
    progress("Checking the model", 0, 0)
    if file.suffix.lower() in STATE_DICT_SUFFIXES:
        from spooflens.app.services.models.model_store import store_model
        from spooflens.core.models.baselines.tta_fas import load_tta_fas_checkpoint

        return store_model(workspace, load_tta_fas_checkpoint(file), name, replace)
    _check_loads(file, progress)
    with workspace.create_scratch_directory() as directory:
        return register_model(workspace, name, Path(shutil.copyfile(file, directory / file.name)), replace)


def store_model_bytes(workspace: Workspace, name: str, content: bytes, replace: bool = False) -> ModelRef:
    """Register the serialized model file `content` in `workspace` as `name`."""
    with workspace.create_scratch_directory() as directory:
        (directory / "model").write_bytes(content)
        return register_model(workspace, name, directory / "model", replace)


def is_onnx_file(file: Path | str) -> bool:
    """Return whether `file` has the suffix `.onnx`, in any letter case."""
    return Path(file).suffix.lower() == ".onnx"


def check_file_size(file: Path, max_bytes: int) -> None:
    """Raise `SpooflensError` if `file` is missing or larger than `max_bytes`."""
    if not file.is_file():
        raise SpooflensError(f"there is no file {file}")
    if file.stat().st_size > max_bytes:
        raise SpooflensError(f"{file.name} is larger than {max_bytes >> 30} GiB, the limit for this model format")


def _check_loads(file: Path, progress: ProgressCallback) -> None:
    if (metadata := read_verified_metadata(file)).graph:  # rejects an invalid file before torch is imported
        from spooflens.core.scoring.external_onnx.checkpoint import open_external_model

        open_external_model(file, metadata.graph, metadata.model_info)
        return
    from spooflens.core.models.trained_model import load_model

    if not all(tensor.isfinite().all() for tensor in load_model(file, progress).network.state_dict().values()):
        raise SpooflensError(f"{file.name} has weights that are not finite")


def copy_model(workspace: Workspace, name: str, out: Path, replace: bool = False) -> Path:
    """Copy a model's file out of `workspace`, and return the path of the copy.

    Args:
        workspace: Contains the model.
        name: The model's name.
        out: The file to write, or a directory to write it in.
        replace: Whether to overwrite an existing file.
    """
    model_ref = find_model(workspace, name)
    verify_model_file(model_ref)
    out = out / build_file_name(name, ".safetensors") if out.is_dir() else out
    if out.exists() and not replace:
        raise SpooflensError(f"{out} exists; choose another file, or replace it", Parameter("replace"))
    with atomic_write(out) as temporary_path:
        provenance = read_metadata(model_ref.file).provenance
        if LEGACY_DIGESTS_KEY in provenance:  # legacy digests include those of subjects' names
            from spooflens.app.services.models.leakage import upgrade_provenance

            temporary_path.write_bytes(
                serialize_with_metadata(model_ref.file, provenance=upgrade_provenance(workspace, provenance))
            )
        else:
            shutil.copyfile(model_ref.file, temporary_path)
    return out


def build_file_name(model_name: str, suffix: str) -> str:
    """Return a safe file name for `model_name`, which may contain any character, including a slash."""
    characters = (character if character.isalnum() or character in "-_" else "-" for character in model_name[:60])
    return ("".join(characters).strip("-") or "model") + suffix
