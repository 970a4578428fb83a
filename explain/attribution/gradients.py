"""Attribution maps from the gradients at a network's intermediate layers."""

import torch
from torch import Tensor

from spooflens.core.models.base import Tensors, compute_live_logit
from spooflens.core.models.grad_cam import compute_class_maps
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.explain.attribution.probe import AttributionProbe
from spooflens.explain.attribution.tracing import ForwardTrace, trace_forward

SATURATION_FRACTION = 0.25  # of the drop in the logit, which a single step must account for
SATURATED_STEP_COUNT = 8


def split_attribution(attribution: Tensor) -> Tensors:
    """Split a signed map into a live map of its positive values and a spoof map of its negative ones."""
    return {LIVE: attribution.relu(), SPOOF: (-attribution).relu()}


def _select_target_layers(probe: AttributionProbe, traced: ForwardTrace) -> list[Tensor]:
    """Return the first layer whose patch statistics the head uses, or all layers if it uses only the class token."""
    if statistic_layers := probe.network.config.statistic_layers:
        return [traced.layers[min(*statistic_layers, len(traced.layers)) - 1]]
    return traced.layers


def compute_gradcam_maps(probe: AttributionProbe) -> Tensors:
    """Return a Grad-CAM map for each class."""
    head_output = probe.trace.head_output
    if probe.network.config.statistic_layers:  # the statistics bypass the head's activation map
        head_output = head_output._replace(activation=_select_target_layers(probe, probe.trace)[0])
    maps = compute_class_maps(probe.network.head, head_output, probe.model_info.threshold_logit)
    return {LIVE: maps.live[0], SPOOF: maps.spoof[0]}


def compute_layer_attribution(probe: AttributionProbe) -> Tensors:
    """Return gradient × (activation − baseline activation) for each patch, split by sign.

    This is a first-order estimate of the drop in the logit if the patch were replaced with the baseline. A constant is
    added so that the map sums to the logit minus the threshold's logit.
    """
    attribution, logit_drop = _compute_conductance(probe, step_count=1)
    if attribution.abs().sum() < SATURATION_FRACTION * logit_drop.abs():  # the local gradient is saturated
        attribution, _ = _compute_conductance(probe, SATURATED_STEP_COUNT)
    logit = _get_logit(probe.trace).detach() - probe.model_info.threshold_logit
    return split_attribution(attribution + (logit - attribution.sum()) / attribution.numel())


def _compute_conductance(probe: AttributionProbe, step_count: int) -> tuple[Tensor, Tensor]:
    """Return each patch's contribution to the drop in the logit from the crop to the baseline, and that drop."""
    crop, baseline = probe.to_tensor(probe.crop), probe.to_tensor(probe.baseline)
    current_trace, contributions = probe.trace, []
    for step in range(1, step_count + 1):
        layers = _select_target_layers(probe, current_trace)
        gradients = torch.cat(torch.autograd.grad(_get_logit(current_trace), layers, retain_graph=True))
        with torch.set_grad_enabled(step < step_count):
            current_trace = trace_forward(probe.network, crop.lerp(baseline, step / step_count))
        change = (torch.cat(layers) - torch.cat(_select_target_layers(probe, current_trace))).detach()
        contributions.append((gradients * change).sum(dim=1).mean(dim=0))
    return torch.stack(contributions).sum(dim=0), (_get_logit(probe.trace) - _get_logit(current_trace)).detach()


def _get_logit(traced: ForwardTrace) -> Tensor:
    return compute_live_logit(traced.head_output.logits).sum()
