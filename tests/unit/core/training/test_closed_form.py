import pytest
import torch

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.models.base import compute_live_logit
from spooflens.core.models.cfpl.network import Cfpl
from spooflens.core.training.closed_form import HeadTermWeights, fit_head, fit_ridge, fit_shortcuts


@pytest.fixture
def network(tiny_backbone):
    config = ModelConfig(backbone=tiny_backbone, queries=2, statistic_layers=(1,), shortcut=True, close_expert=True)
    return Cfpl(config.with_changes(captions=2)).eval().requires_grad_(False)


def test_fit_ridge_is_invariant_to_input_scale():
    inputs = (5 + torch.randn(200, 3, generator=torch.Generator().manual_seed(0))) * torch.tensor([0.01, 1, 100])
    weight, bias = fit_ridge(inputs, inputs @ torch.tensor([200, -1, 0.03]) + 7, penalty=1e-8)
    assert [*weight.tolist(), bias.item()] == pytest.approx([200, -1, 0.03, 7], rel=1e-3)


def test_fit_head_fits_close_up_and_wide_terms_separately(network):
    """The cue has the opposite sign in close-ups, so a single linear term cannot fit both groups."""
    is_live, is_close_up = torch.arange(400) % 2 == 0, torch.arange(400) < 120
    statistics = torch.randn(400, 256)
    statistics[:, :128] += 8 * is_close_up[:, None]
    statistics[:, 128:] += 8 * (is_live ^ is_close_up)[:, None]
    term_weights = HeadTermWeights(wide=3, close=2, prompts=0, captions=0, wide_bias=1, close_bias=-0.5)
    fit_head(network, {"statistics": statistics, "gated": torch.randn(400, 64)}, is_live, is_close_up, term_weights)
    inputs = {"tokens": torch.randn(400, 17, 128), "texts": torch.randn(400, 2, 64), "statistics": statistics}
    logits = compute_live_logit(network.head(inputs).logits)
    means = [logits[close & live].mean() for close in (~is_close_up, is_close_up) for live in (is_live, ~is_live)]
    assert means == pytest.approx([4, -2, 1.5, -2.5], abs=0.05)


def test_shortcuts_approximate_text_encoder(network):
    outputs = network.trunk(torch.randn(48, 3, 64, 64))
    fit_shortcuts(network, outputs)
    texts = torch.stack([network.text(prompt) for prompt in network.generate_prompts(outputs)[0].values()], dim=1)
    assert (network.neck(outputs)["texts"] - texts).norm() < 0.2 * (texts - texts.mean(dim=0)).norm()
