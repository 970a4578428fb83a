"""Sample selection for the memory bank (3A-TTA, eq. 4) and camera offset estimation, shared by `3a` and `guarded`."""

import math
from collections import deque
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from spooflens.core.adaptation.adapter import Adapter
from spooflens.core.adaptation.pseudo_labels import BankAdmission
from spooflens.core.utils.labels import CLASSES

CLASS_PERCENTILES = (15, 85)  # of the recent logits; they represent the spoof and the live class


class BankSettings(Adapter.Settings):
    """The settings shared by methods that have a memory bank."""

    LEGACY_VALUES: ClassVar[dict[str, Any]] = {"largest_offset": 0}

    bank_size: int = Field(default=60, ge=0, le=1000, description="per class; 0 turns the bank off")
    selection: bool = Field(default=True, description="admit only faces past alpha and beta (eq. 4)")
    alpha: float = Field(default=0.8, ge=0.5, lt=1)
    beta: float = Field(default=0.2, ge=0, le=2)
    neighbours: int = Field(default=5, ge=1, description="K")
    similarity: Literal["rows", "whole"] = Field(default="rows", description="the authors' code, or eq. 2 as printed")
    window: int = Field(default=40, ge=1, le=10_000, description="number of recent faces")
    largest_offset: float = Field(default=1.39, ge=0, description="maximum camera offset in logits; 0 disables it")
    least_spread: float = Field(default=6, ge=0, description="minimum range of recent logits to count as two classes")


class CameraOffsetEstimator:
    """Estimates the constant shift in logits that causes most of a model's errors on a new camera.

    The estimate is the midpoint of the recent logits. It is 0 unless their range is wide enough to contain both
    classes.
    """

    def __init__(self, settings: BankSettings) -> None:
        self._settings = settings
        self._recent_logits: deque[float] = deque(maxlen=settings.window)

    def update(self, logits: Tensor) -> float:
        """Add `logits` to the window, and return the offset, clipped to ±`largest_offset`."""
        self._recent_logits.extend(logits[logits.isfinite()].tolist())
        low, high = np.percentile(self._recent_logits or [0], CLASS_PERCENTILES)
        max_offset = self._settings.largest_offset
        if high - low < self._settings.least_spread or low >= max_offset or high <= -max_offset:
            return 0
        return float(np.clip((low + high) / 2, -max_offset, max_offset))


def select_for_bank(confidence: Tensor, margin: Tensor, labels: Tensor, settings: BankSettings) -> BankAdmission:
    """Decide which faces enter the memory bank (eq. 4).

    Args:
        confidence: [B], `p_live` rescaled so that the model's threshold is 0.5.
        margin: [B], the live similarity minus the spoof similarity.
        labels: [B], the pseudo-labels.
        settings: Provides `alpha`, `beta`, `selection` and `bank_size`.
    """

    def get_rejection_reason(p_live: float, live_margin: float, is_live: bool) -> str | None:
        if not settings.bank_size:
            return "the bank is off"
        if math.isnan(p_live):
            return "no score"
        if settings.selection and is_live != (p_live >= 0.5):
            return "pseudo-label and verdict disagree"
        if settings.selection and not (p_live if is_live else 1 - p_live) > settings.alpha:
            return "score not past α"
        if settings.selection and not (live_margin if is_live else -live_margin) >= settings.beta:
            return "similarity margin not past β"
        return None

    rejection_reasons = list(map(get_rejection_reason, confidence.tolist(), margin.tolist(), labels.bool().tolist()))
    admission_template = "past α and β, as {}" if settings.selection else "no selection, as {}"
    reasons = [
        reason or admission_template.format(CLASSES[label])
        for reason, label in zip(rejection_reasons, labels.tolist(), strict=True)
    ]
    return BankAdmission(torch.tensor([reason is None for reason in rejection_reasons]), reasons, confidence)
