"""The CFPL network against analytic values and open_clip's forward pass."""

import math

import numpy as np
import pytest
import torch
from scipy.special import softmax

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.models.backbones.clip import load_clip
from spooflens.core.models.cfpl.network import Gate
from spooflens.core.models.factory import build_network
from tests.helpers.random_weights import assert_close


@pytest.fixture
def network(tiny_backbone):
    return build_network(ModelConfig(backbone=tiny_backbone))


def test_mixing_changes_only_the_style_prompt_and_only_in_training(network):
    trunk = network.trunk(torch.randn(6, 3, 64, 64) * torch.arange(1, 7).view(-1, 1, 1, 1))
    plain = network.neck(trunk)
    assert torch.equal(network.neck(trunk)["texts"], plain["texts"])
    mixed = [network.train().neck(trunk) for _ in range(30)]
    assert 5 < sum(not torch.allclose(output["texts"][:, 1], plain["texts"][:, 1], atol=1e-5) for output in mixed) < 25
    assert all(torch.allclose(output["texts"][:, 0], plain["texts"][:, 0], atol=1e-5) for output in mixed)
    assert all(torch.equal(output["tokens"], plain["tokens"]) for output in mixed)


@torch.no_grad()
def test_content_qformer_reads_last_layer_and_style_qformer_all_layers(network):
    qformer_inputs, layers = {}, []
    for kind, qformer in network.qformers.items():
        qformer.register_forward_pre_hook(lambda _, inputs, kind=kind: qformer_inputs.update({kind: inputs[0]}))
    for block in (*network.image.blocks, network.last_block):
        block.register_forward_hook(lambda _, inputs, tokens: layers.append(tokens[:, 1:].numpy()))
    network(torch.randn(2, 3, 64, 64))
    means, stds = np.mean(layers, axis=2, keepdims=True), np.std(layers, axis=2, keepdims=True)
    assert_close(qformer_inputs["content"], (layers[-1] - means[-1]) / stds[-1], 1e-4)
    assert_close(qformer_inputs["style"], np.concatenate([means, stds], axis=-1).mean(axis=0), 1e-4)


def test_matching_loss_updates_only_content_qformer(network):
    network.compute_losses(network.trunk(torch.randn(2, 3, 64, 64)), torch.tensor([1, 0]))["matching"].backward()
    assert [kind for kind, qformer in network.qformers.items() if qformer.queries.grad is not None] == ["content"]


def test_gate_equals_equation_6_by_hand():
    gate = Gate(width=16, prompt_count=2)
    gate[1].weight.data = torch.cat([torch.ones(1, 16), -torch.ones(1, 16)], dim=1) / 16
    gate[3].weight.data = torch.full((16, 1), math.log(3))
    texts = torch.tensor([[3.0, 2.0], [0.0, 5.0]])[..., None].expand(-1, -1, 16)
    assert_close(gate(texts), [[0.75] * 16, [0.5] * 16])


@pytest.mark.parametrize("gate", [True, False])
def test_classifier_reads_modulated_feature_and_loss_applies_one_softmax(tiny_backbone, gate):
    network, pixels = build_network(ModelConfig(backbone=tiny_backbone, gate=gate)), torch.randn(2, 3, 64, 64)
    texts = network.neck(network.trunk(pixels))["texts"]
    factors = network.head.gate(texts) if gate else (texts[:, 0] + texts[:, 1]) / 2
    logits = network.head.classifier(factors * load_clip(tiny_backbone).encode_image(pixels)).detach()
    assert_close(network(pixels), logits)
    losses = network.compute_losses(network.trunk(pixels), torch.tensor([1, 0]))
    assert set(losses) == {"classification", "matching"}
    assert_close(losses["classification"], -np.log(softmax(logits.numpy(), axis=1)[[0, 1], [1, 0]]).mean())


def test_gradients_pass_through_the_frozen_text_encoder(network):
    network.compute_losses(network.trunk(torch.randn(2, 3, 64, 64)), torch.tensor([1, 0]))["classification"].backward()
    assert all(qformer.queries.grad.abs().sum() > 0 for qformer in network.qformers.values())
    assert all(weight.grad is None for weight in network.text.parameters())
