"""Fit each logit term of a pretrained model's head separately by ridge regression, and weight the terms.

Gradient descent would overfit the simulator's artifacts. Strong regularization restricts the terms to coarse cues,
which transfer to real cameras.
"""

from dataclasses import dataclass

import torch
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from spooflens.core.models.base import Tensors
from spooflens.core.models.cfpl.network import Cfpl

CLOSE_UP_PENALTY, PROMPT_PENALTY, SHORTCUT_PENALTY = 0.01, 0.003, 1e-5
CLOSENESS_SLOPE = 8.0


@dataclass(frozen=True)
class HeadTermWeights:
    """The weights and biases of the head's terms, in logits. A weight is the term's mean on simulated live faces."""

    wide: float
    close: float
    prompts: float
    captions: float
    """The scale of CLIP's zero-shot logit."""
    wide_bias: float
    close_bias: float
    wide_penalty: float = 0.003


def fit_ridge(inputs: Tensor, targets: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of a ridge regression. `penalty` applies to standardized inputs of unit norm."""
    mean, std = inputs.mean(dim=0), inputs.std(dim=0, correction=0).clamp(min=1e-6)
    fitted = Ridge(penalty * inputs.numel()).fit(((inputs - mean) / std).cpu().numpy(), targets.cpu().numpy())
    weight = inputs.new_tensor(fitted.coef_) / std
    return weight, inputs.new_tensor(fitted.intercept_) - weight @ mean


def fit_scaled_discriminant(
    inputs: Tensor, is_first: Tensor, penalty: float, target_logit: float
) -> tuple[Tensor, Tensor]:
    """Fit a ridge classifier, scaled so that its mean is `target_logit` on `is_first` and `-target_logit` elsewhere."""
    weight, _ = fit_ridge(inputs, is_first.float(), penalty)
    first, second = (inputs[rows].mean(dim=0) @ weight for rows in (is_first, ~is_first))
    scale = 2 * target_logit / (first - second)
    return scale * weight, -scale * (first + second) / 2


@torch.no_grad()
def fit_shortcuts(network: Cfpl, trunk_outputs: Tensors) -> None:
    """Fit the linear layers that approximate the text encoder on each kind of prompt, in place."""
    assert network.shortcuts is not None
    for kind, prompts in network.generate_prompts(trunk_outputs)[0].items():
        weight, bias = fit_ridge(prompts.mean(dim=1), network.text(prompts), SHORTCUT_PENALTY)
        network.shortcuts[kind].load_state_dict({"weight": weight, "bias": bias})


@torch.no_grad()
def fit_head(
    network: Cfpl, features: Tensors, is_live: Tensor, is_close_up: Tensor, term_weights: HeadTermWeights
) -> None:
    """Fit the head's classifiers in place.

    Args:
        network: A network with the statistics, close-up and caption terms.
        features: Each face's `gated` feature and patch `statistics`.
        is_live: The label of each face.
        is_close_up: Whether each face is a tight crop.
        term_weights: The weight and bias of each term.
    """
    head = network.head
    assert head.statistics is not None and head.close is not None and head.captions is not None
    head.statistics.fit_scale(features["statistics"][~is_close_up])
    standardized = head.statistics.standardize(features["statistics"])

    wide, wide_bias = fit_scaled_discriminant(
        standardized[~is_close_up], is_live[~is_close_up], term_weights.wide_penalty, term_weights.wide
    )
    head.statistics.weight.copy_(_to_two_class(wide))
    wide_bias += term_weights.wide_bias
    prompts, prompts_bias = fit_scaled_discriminant(features["gated"], is_live, PROMPT_PENALTY, term_weights.prompts)
    _set_classifier(head.classifier, prompts, prompts_bias + wide_bias)

    close, close_bias = fit_scaled_discriminant(
        standardized[is_close_up], is_live[is_close_up], CLOSE_UP_PENALTY, term_weights.close
    )
    _set_classifier(head.close.classifier, close, close_bias + term_weights.close_bias - wide_bias)
    closeness, bias = fit_scaled_discriminant(standardized, is_close_up, CLOSE_UP_PENALTY, CLOSENESS_SLOPE)
    head.close.closeness.load_state_dict({"weight": closeness[None], "bias": bias[None]})

    head.captions.scale.fill_(term_weights.captions)


def _to_two_class(logit_values: Tensor) -> Tensor:
    return torch.stack([-logit_values, logit_values]) / 2


def _set_classifier(layer: nn.Module, weight: Tensor, bias: Tensor) -> None:
    layer.load_state_dict({"weight": _to_two_class(weight), "bias": _to_two_class(bias)})
