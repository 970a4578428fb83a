"""Convert a model file or a torch network to ONNX graphs."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from spooflens.core.checkpoints.architectures import get_architecture
from spooflens.core.checkpoints.backbone_weights import fetch_matching_backbone
from spooflens.core.checkpoints.metadata import read_verified_metadata
from spooflens.core.onnx.conversion import BaseConversion, OnnxConversion
from spooflens.core.onnx.weights import LazyWeights, load_cfpl_weights
from spooflens.core.utils.engine_options import require_torch
from spooflens.core.utils.errors import SpooflensError, UsageError, format_error
from spooflens.core.utils.progress import ProgressCallback, null_progress

if TYPE_CHECKING:
    from spooflens.core.models.base import Network


def get_network_weights(network: "Network") -> LazyWeights:
    """Return the parameters and buffers of `network`. A shared tensor appears under each of its names."""
    tensors = (*network.named_parameters(remove_duplicate=False), *network.named_buffers(remove_duplicate=False))
    return LazyWeights({name: partial(tensor.numpy, force=True) for name, tensor in tensors})


def convert_network(
    network: "Network", int8: bool = True, progress: ProgressCallback = null_progress
) -> BaseConversion:
    """Convert `network` with its architecture's graph builder or, if there is none, with torch's exporter."""
    if get_architecture(network.config.arch).graph:
        return OnnxConversion(network.config, get_network_weights(network), int8, progress)
    from spooflens.core.inference.torch_conversion import TorchConversion

    return TorchConversion(network, int8, progress)


def convert_file(file: Path, int8: bool = True, progress: ProgressCallback = null_progress) -> BaseConversion:
    """Convert the model file `file`, with int8 transformer blocks if `int8` is true. CFPL needs no torch.

    Raises:
        UsageError: The file contains an external ONNX model.
        SpooflensError: The weights do not match the architecture.
    """
    metadata = read_verified_metadata(file)
    if metadata.graph:
        raise UsageError("this is already an external ONNX model; to move it, save its model file")
    if metadata.spec.arch != "cfpl":
        require_torch(f"a {metadata.spec.arch} model")
        from spooflens.core.models.trained_model import load_model

        return convert_network(load_model(file, progress).network, int8, progress)
    weights = load_cfpl_weights(file, fetch_matching_backbone(metadata, progress), metadata.spec)
    try:
        return OnnxConversion(metadata.spec, weights, int8, progress)
    except (KeyError, ValueError, Fail, InvalidArgument) as error:
        raise SpooflensError(f"{file.name} does not fit its architecture ({format_error(error)[:200]})") from None
