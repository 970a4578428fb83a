"""Input-space attribution methods from captum, which run the network on many modified crops."""

import torch.nn.functional as F
from torch import Tensor

from spooflens.core.models.base import Tensors, compute_live_logit
from spooflens.core.scoring.scorer import BATCH_SIZE
from spooflens.explain.attribution.gradients import split_attribution
from spooflens.explain.attribution.probe import AttributionProbe

INTEGRATION_STEPS = 16
INTEGRATION_BATCH_SIZE = 4
OCCLUSION_CELLS = 8


def compute_integrated_gradients(probe: AttributionProbe) -> Tensors:
    """Return Integrated Gradients (Sundararajan et al. 2017) from the baseline, summed over cells to reduce noise."""
    from captum.attr import IntegratedGradients

    method = IntegratedGradients(lambda crops: compute_live_logit(probe.network(probe.network.preprocess(crops))))
    crop, baseline = probe.to_tensor(probe.crop), probe.to_tensor(probe.baseline)
    pixels = method.attribute(
        crop, baseline, n_steps=INTEGRATION_STEPS, internal_batch_size=INTEGRATION_BATCH_SIZE
    ).sum(dim=3)
    side = 2 * probe.grid_size
    cells = F.adaptive_avg_pool2d(pixels.cpu(), side)  # MPS requires the output size to divide the input size
    return split_attribution(cells[0] * pixels.numel() / side**2)


def compute_occlusion(probe: AttributionProbe) -> Tensors:
    """Return the drop in the logit as each window is replaced with the baseline (Zeiler and Fergus 2014)."""
    from captum.attr import Occlusion

    def compute_logits(crops: Tensor) -> Tensor:
        return probe.compute_logits(list(crops.byte().numpy()))

    stride_y, stride_x = (-(-side // OCCLUSION_CELLS) for side in probe.crop.shape[:2])
    pixels = Occlusion(compute_logits).attribute(
        probe.to_tensor(probe.crop).cpu(),
        sliding_window_shapes=(2 * stride_y, 2 * stride_x, 3),
        strides=(stride_y, stride_x, 3),
        baselines=probe.to_tensor(probe.baseline).cpu(),
        perturbations_per_eval=BATCH_SIZE,
    )
    return split_attribution(pixels[0, ::stride_y, ::stride_x, 0])
