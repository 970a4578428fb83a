"""A 2-D projection of features for the Stream tab, fixed at the first batch so that steps are comparable."""

import torch
from torch import Tensor


class FixedProjection:
    """x is the logit. y is the first principal direction of the first batch's features, after regressing out x."""

    def __init__(self, logits: Tensor, features: Tensor) -> None:
        logits, features = logits.cpu().nan_to_num(), features.cpu().nan_to_num()
        self._mean = features.mean(dim=0)
        logit_direction = torch.nn.functional.normalize(logits - logits.mean(), dim=0).to(features)
        centered = features - self._mean if len(features) > 2 else features
        self._axis = torch.linalg.svd(
            centered - torch.outer(logit_direction, logit_direction @ centered), full_matrices=False
        ).Vh[0]

    def __call__(self, logits: Tensor, features: Tensor) -> tuple[list[float], list[float]]:
        return logits.tolist(), ((features.cpu() - self._mean) @ self._axis).tolist()
