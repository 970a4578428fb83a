"""3A-TTA (Huang et al., BMVC 2023). The ablations M1 to M7 are settings of the same adapter."""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from spooflens.core.adaptation import losses
from spooflens.core.adaptation.adapter import Adapter, GradientSettings, OnlineOptimizer, Outcome
from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.memory_bank import MemoryBank
from spooflens.core.adaptation.pseudo_labels import (
    BankAdmission,
    ClassPrototypes,
    Similarities,
    compute_activation_similarities,
)
from spooflens.core.adaptation.sample_selection import BankSettings, CameraOffsetEstimator, select_for_bank
from spooflens.core.adaptation.trainable_layers import ForwardOutput, PreparedBatch, ResidualClassifier, TrainableHead
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import concatenate_tensors
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.utils.errors import UsageError


class ThreeAAdapter(Adapter):
    """Trains on activation-based pseudo-labels, with anti-forgetting and contrastive losses on a memory bank."""

    class Settings(GradientSettings, BankSettings):
        """The defaults match the authors' code, which produced the published results."""

        LEGACY_VALUES: ClassVar[dict[str, Any]] = {"learns": "head", "skip_undefined": False}

        pseudo_labels: Literal["activation", "score", "prototype"] = "activation"
        contrastive: Literal["asymmetric", "supervised", "off"] = "asymmetric"
        temperature: float = Field(default=0.1, gt=0, description="eq. 6 as printed has 1")
        skip_nearest: bool = Field(default=True, description="a spoof anchor skips its nearest neighbour")
        liveness_weight: float = Field(default=2, ge=0)
        anti_forgetting_weight: float = Field(default=1, ge=0)
        contrastive_weight: float = Field(default=3, ge=0)
        learn_first: bool = Field(default=False, description="score a batch after learning from it (section 2.1)")
        skip_undefined: bool = Field(default=True, description="make no update where any loss is undefined")
        bank_holds: Literal["maps", "features"] = Field(default="maps", description="the authors' code, or eq. 5")
        learns: Literal["auto", "head", "added"] = Field(
            default="auto", description="auto is a ResNet's own head, and an added layer on a transformer"
        )
        reach: float = Field(default=2.8, ge=0, le=100, description="maximum logit shift from the added layer")

    settings: Settings

    def __init__(self, source: TrainedModel, engine: Engine, settings: Settings) -> None:
        super().__init__(source, engine, settings)
        after_relu = not source.network.head.signed_activation
        self.trains_head = settings.learns == "head" or (settings.learns == "auto" and after_relu)
        if self.trains_head and settings.bank_holds == "features" and not after_relu:
            raise UsageError("bank_holds=features needs a ResNet, whose classifier takes only the pooled feature")
        self.bank = MemoryBank(settings.bank_size)
        self.prototypes = ClassPrototypes()
        self._training: tuple[TrainableHead | ResidualClassifier, OnlineOptimizer] | None = None

    def _initialize_training(
        self, first_batch: StreamBatch
    ) -> tuple[TrainableHead | ResidualClassifier, OnlineOptimizer]:
        settings = self.settings
        layers = (
            TrainableHead(self.source, settings.bank_holds == "features")
            if self.trains_head
            else ResidualClassifier(self.source, first_batch, CameraOffsetEstimator(settings), settings.reach)
        )
        return layers, OnlineOptimizer(layers.parameters, settings.learning_rate)

    @torch.enable_grad()
    def step(self, batch: StreamBatch) -> Outcome:
        settings = self.settings
        layers, optimizer = self._training = self._training or self._initialize_training(batch)
        prepared = layers.prepare_batch(batch)  # eq. 1
        output = layers.forward(prepared.inputs)
        similarities, labels, admission = self._assign_pseudo_labels(prepared, output)
        outcome = Outcome(
            output.score_logits,
            pseudo_labels=labels,
            similarities=similarities,
            maps=prepared.maps,
            admission=admission,
        )

        # As in the authors' code, eq. 5 uses the bank before this batch is admitted, and eq. 6 the bank after.
        previous_bank = self.bank.copy()
        self.bank.admit(batch.positions, prepared.bank_inputs, labels, admission.admitted)
        can_update = True
        if isinstance(layers, ResidualClassifier):
            previous_bank = self.bank  # otherwise the first batch of a short stream gives no update
            inputs, classes = (self.bank.stack_inputs(), self.bank.labels) if self.bank else (prepared.inputs, labels)
            if can_update := len(classes.unique()) == 2 and (bool(self.bank) or not settings.bank_size):
                layers.update_center(inputs, classes)
                output = layers.forward(prepared.inputs)
        previous_output, current_output = self._forward_banks(layers, previous_bank, output)

        terms: dict[str, Tensor | None] = {"liveness": losses.compute_liveness_loss(output.loss_logits, labels)}
        if settings.bank_size:
            terms["anti_forgetting"] = (
                losses.compute_liveness_loss(previous_output.loss_logits, previous_bank.labels)
                if previous_bank
                else None
            )
        if settings.bank_size and settings.contrastive != "off":
            terms["contrastive"] = self._compute_contrastive_loss(output.features, labels, current_output.features)
        defined = {name: loss for name, loss in terms.items() if loss is not None}
        outcome.features, outcome.losses = (
            output.features.detach(),
            {name: loss.item() for name, loss in defined.items()},
        )
        outcome.record_bank(
            self.bank,
            current_output.score_logits,
            current_output.features.detach(),
            settings.neighbours,
            settings.skip_nearest,
        )

        if can_update and (len(defined) == len(terms) or not settings.skip_undefined):
            optimizer.step(outcome, defined, {name: getattr(settings, f"{name}_weight") for name in terms})  # eq. 7
        else:
            outcome.note = "no update, since the batch or the bank lacks one of the classes"
        if settings.learn_first:
            outcome.log_odds = layers.forward(prepared.inputs).score_logits
        return outcome

    def _assign_pseudo_labels(
        self, prepared: PreparedBatch, output: ForwardOutput
    ) -> tuple[Similarities, Tensor, BankAdmission]:
        """Return the similarities and pseudo-labels (eq. 2), and the selection for the bank (eq. 4)."""
        settings = self.settings
        similarities = compute_activation_similarities(
            prepared.feature_map, prepared.maps, by_rows=settings.similarity == "rows"
        )
        labels = (
            similarities.labels if settings.pseudo_labels == "activation" else (prepared.labeling_logits >= 0).long()
        )
        if settings.pseudo_labels == "prototype":
            labels = self.prototypes.assign_labels(output.features, labels)
        return (
            similarities,
            labels,
            select_for_bank(prepared.labeling_logits.sigmoid(), similarities.margin, labels, settings),
        )

    def _forward_banks(
        self, layers: TrainableHead | ResidualClassifier, previous_bank: MemoryBank, empty_template: ForwardOutput
    ) -> tuple[ForwardOutput, ForwardOutput]:
        """Return the outputs for `previous_bank` and for the current bank, from a single forward pass."""
        entries = dict(previous_bank.entries + self.bank.entries)
        output = layers.forward(concatenate_tensors(list(entries.values()))) if entries else empty_template
        row_by_position = {position: row for row, position in enumerate(entries)}
        previous_output, current_output = (
            ForwardOutput(*(tensor[[row_by_position[position] for position in bank.positions]] for tensor in output))
            for bank in (previous_bank, self.bank)
        )
        return previous_output, current_output

    def _compute_contrastive_loss(self, features: Tensor, labels: Tensor, bank_features: Tensor) -> Tensor | None:
        settings = self.settings
        spoof, live = bank_features.split([len(queue) for queue in self.bank.queues])
        if settings.contrastive == "supervised":
            return losses.compute_supervised_contrastive_loss(
                features, labels, live, spoof, temperature=settings.temperature
            )
        return losses.compute_asymmetric_contrastive_loss(
            features,
            labels,
            live,
            spoof,
            k=settings.neighbours,
            skip=int(settings.skip_nearest),
            temperature=settings.temperature,
            min_terms=2 if settings.skip_undefined else 1,
        )

    def model(self) -> TrainedModel:
        return self._training[0].build_model() if self._training else self.source
