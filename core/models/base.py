"""The base classes of every architecture.

    crops -> preprocess -> trunk -> neck -> head -> logits

The trunk is frozen, so its outputs can be cached. Training updates the neck and the head. Adaptation updates only the
head, so a memory bank stores the neck's outputs.
"""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.media.boxes import Crop
from spooflens.core.models.correction_layer import CorrectionLayer

Tensors = dict[str, Tensor]
"""Named tensors, each with one row per face."""


def concatenate_tensors(batches: list[Tensors]) -> Tensors:
    """Concatenate the tensors of each name along the batch dimension."""
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}


def select_rows(tensors: Tensors, rows: Tensor | slice | list[int]) -> Tensors:
    """Index every tensor with `rows` along the batch dimension."""
    return {name: tensor[rows] for name, tensor in tensors.items()}


def compute_live_logit(logits: Tensor) -> Tensor:
    """Reduce class logits [B, 2] to the live logit [B], whose sigmoid is `p_live`."""
    return logits[:, 1] - logits[:, 0]


class HeadOutput(NamedTuple):
    """The result of a head's forward pass."""

    logits: Tensor  # [B, 2]: spoof, live
    feature: Tensor  # [B, D]: the classifier's input
    image_feature: Tensor  # [B, D]: the feature before prompt modulation
    activation: Tensor  # [B, C, H, W]: the feature map for Grad-CAM


class Head(nn.Module):
    """The layers that adaptation updates. A forward hook adds the shifts of `corrections` to the logits.

    Subclasses implement `forward`, and set `signed_activation` and `classifier`.
    """

    signed_activation: ClassVar[bool]
    """False if `HeadOutput.activation` follows a ReLU. It selects the Grad-CAM variant in `compute_class_maps`."""
    classifier: nn.Module

    def __init__(self) -> None:
        super().__init__()
        self.corrections = nn.ModuleList()
        self.register_forward_hook(Head._apply_corrections)

    def forward(self, inputs: Tensors) -> HeadOutput:
        """Classify the neck's outputs `inputs`."""
        raise NotImplementedError

    def get_features(self, inputs: Tensors, head_output: HeadOutput) -> Tensor:
        """Return the features [B, D] that corrections take as input. Similar captures should have similar features."""
        return head_output.feature

    def _apply_corrections(self, arguments: tuple[Tensors], head_output: HeadOutput) -> HeadOutput:
        for correction in self.corrections:
            shift = correction(self.get_features(arguments[0], head_output))
            head_output = head_output._replace(logits=head_output.logits + torch.stack([-shift, shift], dim=1) / 2)
        return head_output


class Network(nn.Module):
    """A frozen trunk, a neck and a head. Subclass it to add an architecture, and register it in `ARCHITECTURES`.

    Subclasses set `head`, and implement `preprocess`, `trunk` and `get_image_encoder_modules`. After construction,
    `requires_grad` must be false for the pretrained backbone's weights and true for all others.

    Args:
        config: The architecture's settings, which are saved with the weights.
    """

    head: Head

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def preprocess_crops(self, crops: Sequence[Crop]) -> Tensor:
        """Stack NumPy crops on the network's device, and return the trunk's input."""
        return self.preprocess(torch.from_numpy(np.stack(crops)).to(self.device))

    def preprocess(self, crops: Tensor) -> Tensor:
        """Convert RGB crops [B, H, W, 3] in [0, 255] to the trunk's input [B, 3, h, w]."""
        raise NotImplementedError

    def trunk(self, pixels: Tensor) -> Tensors:
        """Run the frozen layers on preprocessed `pixels`. The result must not depend on any trainable weight."""
        raise NotImplementedError

    def neck(self, trunk_outputs: Tensors) -> Tensors:
        """Map the trunk's outputs to the head's inputs. The default is the identity."""
        return trunk_outputs

    def get_image_encoder_modules(self) -> tuple[nn.Module, nn.Module]:
        """Return the modules of the pretrained image encoder: those in the trunk, and those after it."""
        raise NotImplementedError

    def get_prompt_modules(self) -> list[nn.Module]:
        """Return the new layers that are large enough to overfit a small dataset."""
        return []

    def get_embeddings(self, inputs: Tensors, head_output: HeadOutput) -> Tensors:
        """Return the named feature vectors [B, D] that can be projected, given the head's inputs and output."""
        return {"final": head_output.feature, "image": head_output.image_feature}

    def forward(self, pixels: Tensor) -> Tensor:
        """Return the class logits [B, 2], spoof then live, for preprocessed `pixels`."""
        return self.head(self.neck(self.trunk(pixels))).logits

    def fit_normalization(self, trunk_outputs: Tensors) -> None:
        """Fit any normalization buffers on a sample of the training data. Called before the first training step."""

    def compute_losses(self, trunk_outputs: Tensors, labels: Tensor) -> Tensors:
        """Return the named loss terms, which the trainer sums. `labels` is 0 for spoof and 1 for live."""
        return {"classification": F.cross_entropy(self.head(self.neck(trunk_outputs)).logits, labels)}

    def add_correction(self, correction: CorrectionLayer) -> None:
        """Append `correction` to the head in place, and record its width in `config`."""
        corrections: Any = self.head.corrections.append(correction.to(self.device))
        self.config = self.config.with_changes(corrections=[layer.direction.numel() for layer in corrections])

    def copy_with_shared_weights(self, copied_weights: Iterable[Tensor] = ()) -> Self:
        """Return a copy whose modules can be replaced or hooked. It shares every parameter except `copied_weights`."""
        copied_ids = {id(weight) for weight in copied_weights}
        return copy.deepcopy(self, {id(weight): weight for weight in self.parameters() if id(weight) not in copied_ids})

    def with_head(self, head: Head) -> Self:
        """Return a network that has `head`, and shares this network's trunk and neck."""
        network = copy.copy(self)
        network._modules = {**self._modules, "head": head}
        network.config = self.config.with_changes(adapted=True)
        return network
