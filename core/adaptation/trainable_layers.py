"""The layers that 3A-TTA trains: a copy of the network's head, or a small residual classifier beside it."""

import copy
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spooflens.core.adaptation.adapter import copy_model_with_head
from spooflens.core.adaptation.batch import StreamBatch, compute_feature_map
from spooflens.core.adaptation.sample_selection import CameraOffsetEstimator
from spooflens.core.models.base import Tensors, compute_live_logit
from spooflens.core.models.grad_cam import ClassMaps, compute_class_maps, shift_to_sum, split_by_sign
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.scoring.correction import Correction

# The residual classifier starts at zero and a stream may have few batches, so the paper's learning rate is scaled up.
CLASSIFIER_LR_MULTIPLIER = 1e5
SCALE_LR_MULTIPLIER = 500


class PreparedBatch(NamedTuple):
    """A batch's outputs before the update."""

    labeling_logits: Tensor
    """The logits used for pseudo-labels and sample selection."""
    feature_map: Tensor
    maps: ClassMaps
    inputs: Tensors
    bank_inputs: Tensors
    """The tensors that the memory bank stores for an admitted face."""


class ForwardOutput(NamedTuple):
    """The output of the trainable layers."""

    score_logits: Tensor
    """The adapted model's logits, detached."""
    loss_logits: Tensor
    """The logits that the losses are computed on."""
    features: Tensor


class TrainableHead:
    """A trainable copy of the head, as in the authors' code: `layer4` and the classifier of their ResNet-18."""

    def __init__(self, source: TrainedModel, stores_features: bool) -> None:
        self.source, self.stores_features = source, stores_features
        self.head = copy.deepcopy(source.network.head)
        self.parameters = [
            weight for name, weight in self.head.named_parameters() if not name.startswith("corrections")
        ]

    def prepare_batch(self, batch: StreamBatch) -> PreparedBatch:
        """Run the head on `batch` and compute the logits and class maps for pseudo-labeling."""
        head_output = self.head(batch.inputs)
        logits = compute_live_logit(head_output.logits).detach() - self.source.threshold_logit
        maps = compute_class_maps(self.head, head_output, self.source.threshold_logit)
        bank_inputs = {"pooled_features": head_output.feature.detach()} if self.stores_features else batch.inputs
        return PreparedBatch(logits, compute_feature_map(head_output.activation), maps, batch.inputs, bank_inputs)

    def forward(self, inputs: Tensors) -> ForwardOutput:
        """Run the head, or only its classifier if `inputs` contains `pooled_features`."""
        if (features := inputs.get("pooled_features")) is None:
            class_logits, features, *_ = self.head(inputs)
            logits = compute_live_logit(class_logits)
        else:
            logits = compute_live_logit(self.head.classifier(features)) + sum(
                correction(features) for correction in self.head.corrections
            )
        logits = logits - self.source.threshold_logit
        return ForwardOutput(logits.detach(), logits, features)

    def build_model(self) -> TrainedModel:
        """Return a copy of the source model with the adapted head."""
        return copy_model_with_head(self.source, self.head)


class ResidualClassifier:
    """A per-feature scale and a linear classifier, whose bounded logit is added to the source model's.

    It suits a model whose decision depends on many layers, where training only the last one degrades the classifier.
    """

    def __init__(
        self,
        source: TrainedModel,
        first_batch: StreamBatch,
        offset_estimator: CameraOffsetEstimator,
        max_logit_shift: float,
    ) -> None:
        self.source, self.offset_estimator, self.max_logit_shift = source, offset_estimator, max_logit_shift
        self.center = F.normalize(first_batch.features).nanmean(dim=0).nan_to_num()
        self.parameters = [nn.Parameter(torch.zeros_like(self.center)) for _ in range(2)]

    @property
    def scale(self) -> Tensor:
        return (SCALE_LR_MULTIPLIER * self.parameters[0]).exp()

    @property
    def direction(self) -> Tensor:
        return CLASSIFIER_LR_MULTIPLIER / len(self.center) ** 0.5 * self.parameters[1]

    def prepare_batch(self, batch: StreamBatch) -> PreparedBatch:
        """Normalize the features and subtract the estimated offset from the logits for pseudo-labeling."""
        labeling_logits = batch.log_odds - self.offset_estimator.update(batch.log_odds)
        inputs = {"features": F.normalize(batch.features), "log_odds": batch.log_odds}
        return PreparedBatch(
            labeling_logits,
            batch.feature_map,
            split_by_sign(shift_to_sum(batch.attribution, labeling_logits)),
            inputs,
            inputs,
        )

    def update_center(self, inputs: Tensors, labels: Tensor) -> None:
        """Center the features midway between the two class means.

        With this center and no bias, training on a single class cannot shift all scores toward that class.
        """
        spoof, live = (inputs["features"][labels == label].nanmean(dim=0) for label in (0, 1))
        self.center = ((spoof + live) / 2).nan_to_num()

    def forward(self, inputs: Tensors) -> ForwardOutput:
        """Add the linear residual, clamped to `max_logit_shift`, to the source model's log odds."""
        features = (inputs["features"] - self.center) * self.scale
        logits = features @ self.direction
        return ForwardOutput(
            inputs["log_odds"] + logits.detach().clamp(-self.max_logit_shift, self.max_logit_shift), logits, features
        )

    @torch.no_grad()
    def build_model(self) -> TrainedModel:
        """Return the source model with the residual applied as a `Correction`."""
        direction = self.scale * self.direction
        bias, bounds = -(self.center @ direction).item(), (-self.max_logit_shift, self.max_logit_shift)
        return self.source.corrected(Correction(direction.numpy(), bias, bounds, normalised=True))
