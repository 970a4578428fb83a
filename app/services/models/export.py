"""Export a model for use outside spooflens."""

from pathlib import Path
from typing import TYPE_CHECKING

from spooflens.app.services.output_paths import validate_output_file
from spooflens.app.services.scoring.model_lookup import locate_model
from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.core.inference.model_loader import verify_model_file
from spooflens.core.inference.onnx_conversion import convert_file
from spooflens.core.onnx.export import EXPORT_SUFFIX, write_onnx_export
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.progress import ProgressCallback, null_progress

if TYPE_CHECKING:
    from spooflens.data_catalog.storage.workspace import Workspace


def export_model(
    workspace: "Workspace | None",
    model: str,
    out: Path | str,
    progress: ProgressCallback = null_progress,
    engine: str = "int8",
) -> Path:
    """Write a model as one ONNX file, with its preprocessing, threshold and face detector in the metadata.

    Args:
        workspace: Where `model` is looked up. None selects the default workspace.
        model: A model name, or the path of a model file.
        out: The file to write. Its suffix must be `.onnx`.
        progress: Called during the download and the conversion.
        engine: `"int8"`, which needs ONNX Runtime, or `"fp32"` for a larger file with standard operators only.

    Returns:
        The path of the written file.

    Raises:
        UsageError: `engine` is unknown, or `model` is already an ONNX model.
    """
    if engine not in ("int8", "fp32"):
        raise UsageError(f"engine must be 'int8' or 'fp32' for an export, not {engine!r}")
    out = validate_output_file(Path(out), EXPORT_SUFFIX)
    verify_model_file(model_ref := locate_model(model, workspace))
    if model_ref.file.suffix.lower() == EXPORT_SUFFIX:
        raise UsageError(f"{model_ref.file.name} is an ONNX file already; export the model that it came from")
    if (metadata := read_metadata(model_ref.file)).graph:
        raise UsageError(f"{model} is an ONNX model already; save or download its model file, which has its settings")
    write_onnx_export(convert_file(model_ref.file, engine == "int8", progress), metadata.model_info, engine, out)
    return out
