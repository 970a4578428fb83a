"""OAP (Belli et al. 2022) as evaluated in the 3A-TTA paper: no source samples, training only the classifier."""

import copy

import torch
from pydantic import Field

from spooflens.core.adaptation.adapter import Adapter, GradientSettings, OnlineOptimizer, Outcome, copy_model_with_head
from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.losses import compute_liveness_loss
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import compute_live_logit
from spooflens.core.models.trained_model import TrainedModel


class OapAdapter(Adapter):
    """Self-training of the classifier on its confident predictions."""

    class Settings(GradientSettings):
        confidence: float = Field(default=0.8, ge=0.5, lt=1, description="minimum confidence of a training face")

    def __init__(self, source: TrainedModel, engine: Engine, settings: Settings) -> None:
        super().__init__(source, engine, settings)
        self.head = copy.deepcopy(source.network.head)
        self.optimizer = OnlineOptimizer(self.head.classifier.parameters(), settings.learning_rate)

    @torch.enable_grad()
    def step(self, batch: StreamBatch) -> Outcome:
        logits = compute_live_logit(self.head(batch.inputs).logits) - self.source.threshold_logit
        labels = (logits >= 0).long()
        is_confident = logits.abs().sigmoid() > self.settings.confidence
        outcome = Outcome(logits.detach(), pseudo_labels=labels)
        if is_confident.any():
            self.optimizer.step(
                outcome, {"liveness": compute_liveness_loss(logits[is_confident], labels[is_confident])}
            )
        else:
            outcome.note = f"no update, since no face is past confidence={self.settings.confidence}"
        return outcome

    def model(self) -> TrainedModel:
        return copy_model_with_head(self.source, self.head)
