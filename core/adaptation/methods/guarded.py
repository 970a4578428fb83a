"""The default method: 3A-TTA's pseudo-labels and memory bank, made robust to sorted, one-class and adversarial streams.

1. Pseudo-labels and selection use only the source model's logits minus the camera offset, so errors do not feed back.
2. A ridge regression is fitted to the bank from scratch at each step, in closed form, so there is no drift.
3. The correction shifts a logit by at most `logit(alpha)`, so a confident source verdict never flips.
4. Scores shift toward one class only while the recent window also contains the other class.
"""

from collections import deque

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from spooflens.core.adaptation.adapter import Adapter, Outcome
from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.losses import compute_liveness_loss
from spooflens.core.adaptation.memory_bank import MemoryBank
from spooflens.core.adaptation.pseudo_labels import compute_activation_similarities
from spooflens.core.adaptation.sample_selection import BankSettings, CameraOffsetEstimator, select_for_bank
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.grad_cam import shift_to_sum, split_by_sign
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.scoring.correction import Correction
from spooflens.core.utils.logits import logit


def fit_balanced_ridge(inputs: Tensor, labels: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """Fit a class-balanced ridge regression with the targets −1 for spoof and 1 for live.

    Returns:
        The weight vector and the bias.
    """
    weights = 0.5 / labels.bincount()[labels]
    mean = weights @ inputs
    centered = inputs - mean
    direction = centered.T @ torch.linalg.solve(centered @ centered.T + torch.diag(penalty / weights), 2.0 * labels - 1)
    return direction, -mean @ direction


class GuardedAdapter(Adapter):
    """Adds a bounded linear correction, fitted to the memory bank, to the source model's logits."""

    class Settings(BankSettings):
        gain: float = Field(default=5, ge=0, description="regression target in logits, before the bound")
        penalty: float = Field(default=1e-3, gt=0, description="L2 penalty of the ridge regression")
        least_share: float = Field(
            default=0.2, ge=0, le=0.5, description="minimum fraction of recent faces for a class to count as present"
        )

    settings: Settings

    def __init__(self, source: TrainedModel, engine: Engine, settings: Settings) -> None:
        super().__init__(source, engine, settings)
        self.bank = MemoryBank(settings.bank_size)
        self.offset_estimator = CameraOffsetEstimator(settings)
        self.correction: Correction | None = None
        self.recent_admissions: deque[int | None] = deque(maxlen=settings.window)  # class index, or None if rejected

    def step(self, batch: StreamBatch) -> Outcome:
        settings, features = self.settings, F.normalize(batch.features)
        logits = batch.log_odds + self._compute_shift(features)

        centered_logits = batch.log_odds - self.offset_estimator.update(batch.log_odds)
        maps = split_by_sign(shift_to_sum(batch.attribution, centered_logits))
        similarities = compute_activation_similarities(batch.feature_map, maps, by_rows=settings.similarity == "rows")
        labels = similarities.labels
        admission = select_for_bank(centered_logits.sigmoid(), similarities.margin, labels, settings)
        self.bank.admit(batch.positions, {"features": features, "log_odds": batch.log_odds}, labels, admission.admitted)
        self.recent_admissions.extend(
            int(label) if is_admitted else None for label, is_admitted in zip(labels, admission.admitted, strict=True)
        )

        note = self._fit_correction()
        updated = self.correction is not None and any(self.correction.bounds)  # bounds of (0, 0) disable it
        outcome = Outcome(logits, features, updated, note)
        outcome.pseudo_labels, outcome.similarities, outcome.maps = labels, similarities, maps
        outcome.admission, outcome.losses = admission, {"liveness": compute_liveness_loss(logits, labels).item()}
        if self.bank:
            bank = self.bank.stack_inputs()
            bank_logits = bank["log_odds"] + self._compute_shift(bank["features"])
            outcome.losses["anti_forgetting"] = compute_liveness_loss(bank_logits, self.bank.labels).item()
            outcome.record_bank(self.bank, bank_logits, bank["features"], settings.neighbours)
        return outcome

    def update_bank_entry(self, position: int, label: int | None) -> None:
        super().update_bank_entry(position, label)
        self._fit_correction()

    def _compute_shift(self, features: Tensor) -> Tensor | float:
        return torch.from_numpy(self.correction(features.numpy())) if self.correction else 0

    def _fit_correction(self) -> str | None:
        """Refit `correction` to the bank, and return a note if it is disabled in either direction."""
        settings, self.correction = self.settings, None
        if not all(self.bank.queues):
            return "scores stay as they are until both queues have an entry"
        direction, bias = fit_balanced_ridge(self.bank.stack_inputs()["features"], self.bank.labels, settings.penalty)
        may_raise, may_lower = (
            self.recent_admissions.count(queue) >= settings.least_share * len(self.recent_admissions)
            for queue in (0, 1)
        )
        max_logit_shift = logit(settings.alpha)
        bounds = (-max_logit_shift * may_lower, max_logit_shift * may_raise)
        self.correction = Correction(
            settings.gain * direction.numpy(), settings.gain * bias.item(), bounds, normalised=True
        )
        if not may_raise:
            return "few sure attacks of late, so no score is raised"
        return None if may_lower else "few sure live faces of late, so no score is lowered"

    def model(self) -> TrainedModel:
        return self.source.corrected(self.correction) if self.correction else self.source
