"""The adaptation losses against analytically derived values."""

import math

import pytest
import torch

from spooflens.core.adaptation import losses


def test_liveness_loss_and_entropy_match_reference_values():
    logits = torch.tensor([math.log(3), 0.0])
    assert losses.compute_liveness_loss(logits, torch.tensor([0, 1])).item() == pytest.approx(math.log(8) / 2)
    expected_entropy = (-0.75 * math.log(0.75) - 0.25 * math.log(0.25) + math.log(2)) / 2
    assert losses.compute_entropy(logits).item() == pytest.approx(expected_entropy)


def test_contrastive_losses_match_reference_values():
    features, labels = torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([1, 0])
    live, spoof = torch.tensor([[1.0, 1], [1, -1]]), torch.tensor([[0.0, 1], [-1, 0], [0, -9]])
    root = math.sqrt(0.5)
    live_term = -math.log(math.e**2 / (math.e**2 + 1))  # the prototype is (1, 0); the nearest spoof is (0, 1)
    spoof_term = math.log(1 + math.exp(2 * root) + math.exp(-2 * root))  # after the skip, the neighbor is (−1, 0)
    options = {"k": 1, "skip": 1, "temperature": 0.5}
    loss = losses.compute_asymmetric_contrastive_loss(features, labels, live, spoof, **options)
    assert loss.item() == pytest.approx(live_term + spoof_term)
    assert losses.compute_asymmetric_contrastive_loss(features[:1], labels[:1], live, spoof, **options) is None
    one_class = losses.compute_asymmetric_contrastive_loss(
        features[:1], labels[:1], live, spoof, min_terms=1, **options
    )
    assert one_class.item() == pytest.approx(live_term)
    assert losses.compute_asymmetric_contrastive_loss(features, labels, live[:0], spoof, **options) is None

    supervised = losses.compute_supervised_contrastive_loss(features[:1], labels[:1], live, spoof, temperature=1)
    assert supervised.item() == pytest.approx(math.log(2 * math.exp(root) + 2 + 1 / math.e) - root)
