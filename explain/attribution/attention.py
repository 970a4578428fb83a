"""Attribution maps from a transformer's attention weights, and from CFPL's prompts and gate."""

from collections.abc import Callable

import torch
from torch import Tensor

from spooflens.core.models.base import Tensors, compute_live_logit
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.explain.attribution.probe import AttributionProbe

HEAD_FUSIONS: dict[str, Callable[..., torch.Tensor]] = {"mean": torch.mean, "max": torch.amax, "min": torch.amin}
GATE_ROWS = 16


def compute_rollout(probe: AttributionProbe) -> Tensors:
    """Return the attention rollout of the class token (Abnar and Zuidema 2020).

    The residual connection is modeled as an identity matrix with the same weight as the attention matrix.

    Raises:
        UsageError: The range of layers in `probe.rollout` is empty.
    """
    settings, layers = probe.rollout, probe.trace.attention
    selected_layers = layers[settings.first_layer - 1 : settings.last_layer]
    if not selected_layers:
        raise UsageError(
            f"rollout needs first_layer <= last_layer, within the model's layers 1 to {len(layers)}; "
            f"got first_layer={settings.first_layer}, last_layer={settings.last_layer}"
        )
    flow = identity = _create_identity(layers)
    for calls in selected_layers:
        weights = HEAD_FUSIONS[settings.fusion](calls[0][0].detach(), dim=0)
        weights = weights * (weights >= weights.quantile(settings.discard, dim=1, keepdim=True)) + identity
        flow = weights / weights.sum(dim=1, keepdim=True) @ flow
    return {"attention": _reshape_to_grid(flow[0, 1:])}


def compute_relevance(probe: AttributionProbe) -> Tensors:
    """Return a relevance map for each class (Chefer, Gur and Wolf, ICCV 2021).

    By their eq. 5 and 6, each layer adds `mean_over_heads((∇A ⊙ A)⁺) @ R` to the relevance matrix R.
    """
    layers, logit = probe.trace.attention, compute_live_logit(probe.trace.head_output.logits).sum()
    all_weights = [weights for calls in layers for weights in calls]
    gradients = iter(torch.autograd.grad(logit, all_weights, retain_graph=True, materialize_grads=True))
    weighted = [torch.stack([next(gradients)[0] * weights[0].detach() for weights in calls]).sum(0) for calls in layers]
    maps = {}
    for label, sign in ((LIVE, 1), (SPOOF, -1)):
        flow = _create_identity(layers)
        for layer in weighted:
            flow = flow + (sign * layer).relu().mean(dim=0) @ flow
        maps[label] = _reshape_to_grid(flow[0, 1:])
    return maps


def get_query_attention(probe: AttributionProbe) -> Tensors:
    """Return each content query's attention over the patches, averaged over heads and Q-Former blocks."""
    weights = torch.stack(probe.trace.queries).mean(dim=0)[0]
    return {f"query {query_number}": _reshape_to_grid(row) for query_number, row in enumerate(weights, start=1)}


def get_gate_factors(probe: AttributionProbe) -> Tensors:
    """Return the per-channel factors of CFPL's gate, reshaped to `GATE_ROWS` rows for display."""
    assert probe.trace.gate is not None
    return {"channels": probe.trace.gate.view(GATE_ROWS, -1)}


def _create_identity(layers: list[list[Tensor]]) -> Tensor:
    weights = layers[0][0]
    return torch.eye(weights.shape[-1], device=weights.device)


def _reshape_to_grid(values: Tensor) -> Tensor:
    return values.view(round(len(values) ** 0.5), -1)
