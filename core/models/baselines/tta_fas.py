"""Load checkpoints in the format of the 3A-TTA authors' code (Pei-KaiHuang/TTA-FAS)."""

import pickle
from pathlib import Path

import torch

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.models.factory import build_network
from spooflens.core.models.trained_model import TrainedModel, assign_weights
from spooflens.core.utils.errors import SpooflensError

TTA_FAS_PREFIX_MAP = {
    **{f"layer{index}.": f"layers.{index}." for index in range(4)},
    "layer4.": "head.layer4.",
    "classifier.classifier_layer.": "head.classifier.0.",
    "classifier.classifier_layer2.": "head.classifier.1.",
    "classifier.classifier_layer3.": "head.classifier.2.",
}
UNUSED_WEIGHT_NAMES = ("base_mask", "learnable_mask", "theta")  # stored but never used by their code
FACE_ONLY_MARGIN = 1.0


def load_tta_fas_checkpoint(path: Path) -> TrainedModel:
    """Return the frozen ResNet-18 model in the state dict file `path`. Pickled code is never executed.

    Raises:
        SpooflensError: The file is not a plain state dict, or its weights do not match the architecture.
    """
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)  # refuses pickled code
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, IndexError, KeyError):
        state = None
    if not isinstance(state, dict) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise SpooflensError(f"{path.name} is not a plain state dict; save it with torch.save(model.state_dict(), ...)")
    weights = {
        target_prefix + name.removeprefix(source_prefix): tensor
        for name, tensor in ((str(name).removeprefix("module."), tensor) for name, tensor in state.items())
        for source_prefix, target_prefix in TTA_FAS_PREFIX_MAP.items()
        if name.startswith(source_prefix) and not name.rpartition(".")[2].startswith(UNUSED_WEIGHT_NAMES)
    }
    network = build_network(ModelConfig(arch="resnet18", backbone="resnet18", margin=FACE_ONLY_MARGIN))
    assign_weights(network.requires_grad_(True), weights, path.name)  # every weight is required
    return TrainedModel(
        network.requires_grad_(False), provenance={"threshold_from": "the TTA-FAS rule", "file": path.name}
    )
