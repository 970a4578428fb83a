"""A trained model and its file format: safetensors with the weights that differ from the pretrained backbone."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save

from spooflens.core.checkpoints.architectures import get_capabilities
from spooflens.core.checkpoints.backbone_weights import (
    compute_backbone_fingerprint,
    compute_backbone_sha256,
    fetch_matching_backbone,
)
from spooflens.core.checkpoints.metadata import (
    CHECKSUM_PLACEHOLDER,
    METADATA_KEY,
    CheckpointMetadata,
    embed_checksum,
    read_verified_metadata,
)
from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.models.base import Network, Tensors
from spooflens.core.models.correction_layer import CorrectionLayer
from spooflens.core.models.factory import build_network
from spooflens.core.scoring.correction import Correction
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.progress import ProgressCallback, null_progress


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A torch network with its decision threshold and provenance: the contents of a model file."""

    network: Network
    threshold: float = 0.5
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def model_info(self) -> ModelInfo:
        return ModelInfo(
            self.network.config.crop_spec, self.threshold, get_capabilities(self.network.config), self.provenance
        )

    @property
    def threshold_logit(self) -> float:
        return self.model_info.threshold_logit

    def corrected(self, correction: Correction) -> "TrainedModel":
        """Return a new model that adds `correction` to the live logit, and shares this model's weights."""
        network = self.network.copy_with_shared_weights()
        network.add_correction(CorrectionLayer.from_correction(correction))
        return replace(self, network=network)


def _build_with_corrections(config: ModelConfig) -> Network:
    network = build_network(config)
    for width in config.corrections:
        network.add_correction(CorrectionLayer(width))
    return network


def _get_unique_weights(network: Network) -> Tensors:
    """Return the `state_dict`, with each shared tensor under only one name."""
    persistent = network.state_dict()
    tensors = (*network.named_parameters(), *network.named_buffers())
    return {name: tensor for name, tensor in tensors if name in persistent}


def save_model(model: TrainedModel, path: Path, half: bool = False) -> None:
    """Write `model` to `path` atomically. Unchanged backbone weights are omitted.

    Args:
        model: The model to save.
        path: The model file to write.
        half: Whether to store floating-point tensors as float16.

    Raises:
        SpooflensError: A weight is not finite.
    """
    config = model.network.config
    with torch.random.fork_rng(devices=[]):
        untrained = _get_unique_weights(_build_with_corrections(config))
    changed = {}
    for name, tensor in _get_unique_weights(model.network).items():
        tensor = tensor.detach().cpu()
        if untrained[name].requires_grad or not torch.equal(tensor, untrained[name]):
            changed[name] = (tensor.half() if half and tensor.is_floating_point() else tensor).contiguous()
    if not all(tensor.isfinite().all() for tensor in changed.values()):
        raise SpooflensError("the model's weights are not finite, so it was not saved; lower the learning rate")
    metadata = CheckpointMetadata(
        checksum=CHECKSUM_PLACEHOLDER,
        spec=config,
        threshold=model.threshold,
        backbone_fingerprint=compute_backbone_fingerprint(config.backbone),
        backbone_sha256=compute_backbone_sha256(config.backbone),
        provenance=model.provenance,
    )
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(embed_checksum(save(changed, {METADATA_KEY: metadata.model_dump_json()})))


def load_model(path: Path, progress: ProgressCallback = null_progress) -> TrainedModel:
    """Return the model in the file `path`, frozen and on the CPU.

    Raises:
        SpooflensError: The file is corrupt, or does not match its backbone or architecture.
    """
    metadata = read_verified_metadata(path)
    fetch_matching_backbone(metadata, progress)
    network = _build_with_corrections(metadata.spec)
    assign_weights(network, load_file(path), path.name)
    return TrainedModel(network.requires_grad_(False), metadata.threshold, metadata.provenance)


def assign_weights(network: Network, state_dict: Tensors, file_name: str) -> None:
    """Copy `state_dict` into a newly built `network`. Only frozen backbone weights may be absent.

    Raises:
        SpooflensError: A weight is missing, unknown or of the wrong shape. The message names `file_name`.
    """
    weights = _get_unique_weights(network)
    missing = [name for name, tensor in weights.items() if tensor.requires_grad and name not in state_dict]
    mismatched = [
        name for name, tensor in state_dict.items() if name not in weights or tensor.shape != weights[name].shape
    ]
    if missing or mismatched:
        raise SpooflensError(f"{file_name} does not fit its architecture, at the weight {(missing + mismatched)[0]!r}")
    for name, tensor in state_dict.items():
        weights[name].data = tensor.to(weights[name].dtype, copy=True)
