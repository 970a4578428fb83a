"""Inference with a torch network, whose frozen trunk and neck run on PyTorch or on ONNX Runtime."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from spooflens.core.checkpoints.architectures import get_architecture, get_capabilities
from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.media.boxes import Crop
from spooflens.core.models.base import HeadOutput, Network, Tensors, compute_live_logit
from spooflens.core.models.devices import configure_torch_threads, has_fast_bfloat16
from spooflens.core.onnx.onnx_network import OnnxNetwork
from spooflens.core.onnx.session import Arrays
from spooflens.core.scoring.scorer import BATCH_SIZE, CropScorer, sigmoid
from spooflens.core.utils.arrays import Floats
from spooflens.core.utils.batching import iter_batches
from spooflens.core.utils.engine_options import get_requested_engine
from spooflens.core.utils.progress import ProgressCallback, null_progress


class Backend(Protocol):
    """Runs a network's trunk and neck. Outputs are float32 tensors on the network's device."""

    def run_trunk(self, crops: Sequence[Crop]) -> Tensors:
        """Preprocess `crops`, and return the trunk's outputs."""

    def run_neck(self, trunk_outputs: Tensors) -> Tensors:
        """Return the head's inputs."""


class TorchBackend(Backend):
    """Runs a copy of `network` in evaluation mode, which shares every weight that is not cast to bfloat16."""

    def __init__(self, network: Network, use_bfloat16: bool) -> None:
        self._network = network.copy_with_shared_weights().eval()
        self._autocast = partial(torch.autocast, network.device.type, torch.bfloat16, enabled=use_bfloat16)
        if use_bfloat16:
            _cast_to_bfloat16(self._network)

    def run_trunk(self, crops: Sequence[Crop]) -> Tensors:
        pixels = self._network.preprocess_crops(crops)
        with self._autocast():
            return _to_float32(self._network.trunk(pixels))

    def run_neck(self, trunk_outputs: Tensors) -> Tensors:
        with self._autocast():
            return _to_float32(self._network.neck(trunk_outputs))


class OnnxBackend(Backend):
    """Runs `onnx_network` on ONNX Runtime, and moves its outputs to `device`."""

    def __init__(self, onnx_network: OnnxNetwork, device: torch.device) -> None:
        self._onnx_network, self._device = onnx_network, device

    def run_trunk(self, crops: Sequence[Crop]) -> Tensors:
        return self._run_stage("trunk", {"crops": np.stack(crops)})

    def run_neck(self, trunk_outputs: Tensors) -> Tensors:
        arrays = {name: tensor.float().numpy(force=True) for name, tensor in trunk_outputs.items()}
        return self._run_stage("neck", arrays)

    def _run_stage(self, stage: str, inputs: Arrays) -> Tensors:
        outputs = self._onnx_network.run(inputs, [stage])
        return {name: torch.from_numpy(array).to(self._device) for name, array in outputs.items()}


def select_fastest_engine(network: Network) -> str:
    """Return the name of the fastest engine for `network` on its current device."""
    if network.device.type == "cpu" and get_architecture(network.config.arch).graph:
        return "int8"
    return "bf16" if has_fast_bfloat16(network.device) else "fp32"


class Engine(CropScorer):
    """The scorer for a torch network. It also exposes each stage, for training, adaptation and explanations.

    The trunk and the neck run on a `Backend`, which is created on first use, from the weights at that time. The head
    always runs on PyTorch in float32.

    Args:
        network: The network to run. It is not modified.
        name: `"int8"` for ONNX Runtime, or `"bf16"` or `"fp32"` for PyTorch. The default is `SPOOFLENS_ENGINE`, or
            else the fastest.
        get_onnx_network: Returns a cached conversion of `network`. The default converts it.
        model_info: The trained model's info. The default has a threshold of 0.5 and no provenance.
    """

    def __init__(
        self,
        network: Network,
        name: str | None = None,
        get_onnx_network: Callable[[], OnnxNetwork] | None = None,
        model_info: ModelInfo | None = None,
    ) -> None:
        configure_torch_threads()
        self.network = network
        self.name = self.engine = get_requested_engine(name) or select_fastest_engine(network)
        config = network.config
        self.model_info = model_info or ModelInfo(config.crop_spec, capabilities=get_capabilities(config))
        self._get_onnx_network = get_onnx_network or partial(_convert_network, network)
        self._backend: Backend | None = None
        self._backend_lock = threading.Lock()

    @torch.no_grad()
    def run_trunk(self, crops: Sequence[Crop]) -> Tensors:
        """Preprocess `crops`, and return the trunk's outputs."""
        return self._get_backend().run_trunk(crops)

    @torch.no_grad()
    def run_neck(self, trunk_outputs: Tensors) -> Tensors:
        """Return the head's inputs for `trunk_outputs`."""
        return self._get_backend().run_neck(trunk_outputs)

    def encode(self, crops: Sequence[Crop]) -> Tensors:
        """Return the head's inputs for `crops`."""
        return self.run_neck(self.run_trunk(crops))

    @torch.no_grad()
    def predict(self, crops: Sequence[Crop]) -> HeadOutput:
        """Return the head's output for `crops`, which run as one batch."""
        return self.network.head(self.encode(crops))

    @torch.inference_mode()
    def compute_logits(self, crops: Sequence[Crop]) -> Floats:
        batches = iter_batches(crops, BATCH_SIZE)
        return _to_float64_array([compute_live_logit(self.predict(batch).logits) for batch in batches])

    @torch.no_grad()
    def compute_logits_and_features(
        self, crops: Sequence[Crop], progress: ProgressCallback = null_progress
    ) -> tuple[Floats, Floats]:
        head, logits, features = self.network.head, [], []
        for batch in iter_batches(crops, BATCH_SIZE, progress):
            inputs = self.encode(batch)
            head_output = head(inputs)
            logits.append(compute_live_logit(head_output.logits))
            features.append(head.get_features(inputs, head_output))
        return _to_float64_array(logits), _to_float64_array(features)

    def create_gradient_autocast(self) -> torch.autocast:
        """Return the autocast context for passes that need gradients, and so run on `network` instead of a backend."""
        device = self.network.device
        use_bfloat16 = self.name == "bf16" or (self.name == "int8" and has_fast_bfloat16(device))
        return torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16)

    def _get_backend(self) -> Backend:
        with self._backend_lock:
            if self._backend is None:
                self._backend = self._create_backend()
            return self._backend

    def _create_backend(self) -> Backend:
        if self.name == "int8":
            return OnnxBackend(self._get_onnx_network(), self.network.device)
        return TorchBackend(self.network, use_bfloat16=self.name == "bf16")


def to_probabilities(logits: Tensor) -> list[float]:
    """Return the sigmoid of `logits`, computed in float64."""
    return sigmoid(logits.detach().cpu().double().numpy()).tolist()


def _to_float32(tensors: Tensors) -> Tensors:
    return {name: tensor.float() for name, tensor in tensors.items()}


def _to_float64_array(batches: list[Tensor]) -> Floats:
    return torch.cat(batches).cpu().double().numpy()


def _convert_network(network: Network) -> OnnxNetwork:
    from spooflens.core.inference.onnx_conversion import convert_network

    return OnnxNetwork(convert_network(network).serialize_stages())


def _cast_to_bfloat16(network: Network) -> None:
    """Cast weight matrices once, so that autocast need not on each call. Norms, biases and embeddings stay float32."""
    for module_name, module in network.named_modules():
        for parameter_name, weight in list(module.named_parameters(recurse=False)):
            if weight.ndim > 1 and parameter_name.endswith("weight") and not module_name.endswith(".words"):
                setattr(module, parameter_name, torch.nn.Parameter(weight.bfloat16(), requires_grad=False))
