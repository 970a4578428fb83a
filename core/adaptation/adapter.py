"""The base class of adaptation methods. An adapter receives batches of faces, and never a dataset's labels."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.losses import find_nearest
from spooflens.core.adaptation.memory_bank import MemoryBank
from spooflens.core.adaptation.pseudo_labels import BankAdmission, Similarities
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import Head
from spooflens.core.models.grad_cam import ClassMaps
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.utils import config as settings


@dataclass
class Outcome:
    """The result of one adaptation step. Tensors have one row for each face, and no gradient.

    Only `log_odds` is required. The other fields feed the Stream tab and the run's tables.

    Attributes:
        log_odds: [B], the live logit minus the threshold's logit, as in `StreamBatch`.
        features: [B, D], if the method changes the batch's features.
        updated: Whether this step changed the model.
        note: Why the update was skipped or restricted.
        losses: The value of each loss, by name.
        pseudo_labels: [B], 1 for live and 0 for spoof.
        similarities: The similarity of each feature map to its two class activation maps (eq. 2).
        maps: The class activation maps.
        admission: Which faces entered the memory bank, and why.
        neighbors: For each face, the stream positions of its K nearest spoof entries.
        banks: The stream positions in the spoof queue and in the live queue, after the step.
        bank_outputs: The logits and the features of the bank's entries.
        seconds: The duration of the step, which the session sets.
    """

    log_odds: Tensor
    features: Tensor | None = None
    updated: bool = False
    note: str | None = None
    losses: dict[str, float] = field(default_factory=dict)
    pseudo_labels: Tensor | None = None
    similarities: Similarities | None = None
    maps: ClassMaps | None = None
    admission: BankAdmission | None = None
    neighbors: list[list[int]] | None = None
    banks: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))
    bank_outputs: tuple[Tensor, Tensor] | None = None
    seconds: float = 0

    def record_bank(self, bank: MemoryBank, bank_logits: Tensor, bank_features: Tensor, k: int, skip: int = 0) -> None:
        """Set `banks`, `bank_outputs` and `neighbors` from the state of `bank`.

        Args:
            bank: The memory bank after this step.
            bank_logits: The logit of each entry, in the order of `bank.entries`.
            bank_features: The features of each entry, in the same order.
            k: The number of nearest spoof entries to record for each face.
            skip: The number of nearest entries that a face with the pseudo-label spoof skips.
        """
        spoof, live = ([entry.position for entry in queue] for queue in bank.queues)
        self.banks, self.bank_outputs = (spoof, live), (bank_logits, bank_features)
        if self.pseudo_labels is not None and self.features is not None:
            ranked = find_nearest(self.features, bank_features[: len(spoof)], k + skip).tolist()
            self.neighbors = [
                [spoof[index] for index in (row[:k] if is_live else row[skip:])]
                for row, is_live in zip(ranked, self.pseudo_labels.tolist(), strict=True)
            ]


class Adapter:
    """A test-time adaptation method. The base class makes no update, and is registered as `none`.

    A subclass overrides `step`, and `model` if its result can be saved. It declares its hyperparameters in a nested
    `Settings` class.

    Args:
        source: The model to adapt. It is shared, so copy any part before modifying it.
        engine: Runs the frozen trunk and neck of `source`.
        settings: An instance of the subclass's `Settings`.
    """

    class Settings(settings.Settings):
        """The settings that all adapters share."""

        LEGACY_VALUES: ClassVar[dict[str, Any]] = {}
        """For settings added after the first release, the values that reproduce a run stored without them."""

        batch_size: int = Field(default=10, ge=1, le=256)

    def __init__(self, source: TrainedModel, engine: Engine, settings: Any) -> None:
        self.source, self.engine, self.settings = source, engine, settings
        self.bank = MemoryBank(0)

    def step(self, batch: StreamBatch) -> Outcome:
        """Score a batch, then update the model from it.

        Args:
            batch: The faces, with the source model's outputs.

        Returns:
            An outcome with one logit for each face of `batch`.
        """
        return Outcome(batch.log_odds)

    def update_bank_entry(self, position: int, label: int | None) -> None:
        """Apply a user's label to the memory bank.

        Args:
            position: The face's position in the stream.
            label: The queue to move the face to (1 is live), or None to evict it.
        """
        self.bank.move(position, label)

    def model(self) -> TrainedModel:
        """Return a snapshot of the adapted model, which later steps do not modify."""
        return self.source


class GradientSettings(Adapter.Settings):
    """The settings shared by methods that train by gradient descent."""

    learning_rate: float = Field(default=1e-4, gt=0, description="of Adam")


def copy_model_with_head(source: TrainedModel, head: Head) -> TrainedModel:
    """Return a model with a frozen copy of `head`, which shares the trunk and neck of `source`."""
    network = source.network.with_head(copy.deepcopy(head).requires_grad_(False))
    return TrainedModel(network, source.threshold, source.provenance)


class OnlineOptimizer:
    """An Adam optimizer that skips any step whose loss or gradient is not finite."""

    def __init__(self, parameters: Iterable[nn.Parameter], learning_rate: float) -> None:
        self._parameters = [parameter.requires_grad_() for parameter in parameters]
        self._optimizer = torch.optim.Adam(self._parameters, learning_rate, fused=True)

    def step(self, outcome: Outcome, losses: dict[str, Tensor], loss_weights: dict[str, float] | None = None) -> None:
        """Take one step on the weighted sum of `losses`.

        Args:
            outcome: Receives the loss values, `updated` and, for a skipped step, a note.
            losses: The scalar losses, by name.
            loss_weights: The weight of each loss, by name. The default is 1.
        """
        outcome.losses = {name: loss.item() for name, loss in losses.items()}
        total_loss = torch.stack([loss * (loss_weights or {}).get(name, 1) for name, loss in losses.items()]).sum()
        self._optimizer.zero_grad()
        total_loss.backward(inputs=self._parameters)
        gradient_norm = nn.utils.get_total_norm(
            [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        )
        outcome.updated = bool(total_loss.isfinite() and gradient_norm.isfinite())
        if outcome.updated:
            self._optimizer.step()
        else:
            outcome.note = "the loss was not finite, so the model was left as it was"
