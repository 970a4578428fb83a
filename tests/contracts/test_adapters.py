"""The contract of every registered adaptation method."""

import copy
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch

from spooflens.core.adaptation.adapter import Adapter
from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.registry import METHODS, find_method
from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import compute_live_logit
from spooflens.core.models.factory import build_network
from spooflens.core.models.trained_model import TrainedModel, load_model, save_model

AGGRESSIVE_SETTINGS = {
    "learning_rate": 1e-3,
    "confidence": 0.5,
    "least_share": 0,
}  # each applies to the methods that have it


def compute_logits(model, crops):
    with torch.no_grad():
        return compute_live_logit(model.network(model.network.preprocess_crops(crops))) - model.threshold_logit


def build_batch(model, crops, start):
    with torch.no_grad():
        inputs = model.network.neck(model.network.trunk(model.network.preprocess_crops(crops)))
    return StreamBatch.from_head_inputs(model, list(range(start, start + len(crops))), crops, inputs)


@pytest.fixture(scope="module")
def source(tiny_backbone):
    """A model that confidently separates dark from bright images, and three batches that contain both."""
    network = build_network(ModelConfig(backbone=tiny_backbone, queries=2)).requires_grad_(False)
    noise = np.random.default_rng(0).integers(0, 128, (18, 64, 64, 3), dtype=np.uint8)
    crops = [crop + np.uint8(127 * (row % 2)) for row, crop in enumerate(noise)]
    features = build_batch(TrainedModel(network), crops, 0).features
    class_difference = features[1::2].mean(dim=0) - features[::2].mean(dim=0)
    direction = 3 * class_difference / class_difference.square().sum()
    network.head.classifier.weight.copy_(torch.stack([-direction, direction]))
    network.head.classifier.bias.copy_(-network.head.classifier.weight @ features.mean(dim=0))
    model = TrainedModel(network, threshold=0.6)
    return model, [build_batch(model, crops[start : start + 6], start) for start in (0, 6, 12)]


@pytest.fixture(params=METHODS)
def create_adapter(request, source):
    method, (model, _) = find_method(request.param), source
    settings = method.settings.with_changes(
        **{name: AGGRESSIVE_SETTINGS[name] for name in AGGRESSIVE_SETTINGS.keys() & dict(method.settings)}
    )
    return lambda: method.adapter(model, Engine(model.network, "fp32"), settings)


def test_step_scores_before_update_and_preserves_source_model(create_adapter, source):
    model, batches = source
    weights, adapter = copy.deepcopy(model.network.state_dict()), create_adapter()
    outcomes = [adapter.step(batch) for batch in batches]
    torch.testing.assert_close(outcomes[0].log_odds, batches[0].log_odds, atol=1e-3, rtol=0)
    should_learn = type(adapter) is not Adapter
    assert (not torch.allclose(outcomes[2].log_odds, batches[2].log_odds, atol=1e-3)) == should_learn
    assert any(outcome.updated for outcome in outcomes) == should_learn
    torch.testing.assert_close(model.network.state_dict(), weights, atol=0, rtol=0)

    second_adapter = create_adapter()
    assert [second_adapter.step(batch).log_odds.tolist() for batch in batches] == [
        outcome.log_odds.tolist() for outcome in outcomes
    ]


def test_saved_model_reproduces_next_step_scores(create_adapter, source, tmp_path):
    adapter, (*first, last) = create_adapter(), source[1]
    for batch in first:
        adapter.step(batch)
    model = adapter.model()
    scores = adapter.step(last).log_odds  # must not modify `model`
    save_model(model, tmp_path / "adapted")
    torch.testing.assert_close(compute_logits(load_model(tmp_path / "adapted"), last.crops), scores, atol=2e-3, rtol=0)


def test_nan_or_single_face_batch_keeps_later_scores_finite(create_adapter, source):
    model, (first, second, last) = source
    adapter = create_adapter()
    nan_inputs = {name: tensor * torch.nan for name, tensor in second.inputs.items()}
    for batch in (
        first,
        StreamBatch.from_head_inputs(model, second.positions, second.crops, nan_inputs),
        build_batch(model, last.crops[:1], 12),
    ):
        assert set(second.positions).isdisjoint(chain(*adapter.step(batch).banks))
    assert adapter.step(replace(last, positions=list(range(13, 19)))).log_odds.isfinite().all()


def test_update_bank_entry_moves_and_evicts_entries(create_adapter, source):
    adapter, (first, second, _) = create_adapter(), source[1]
    adapter.step(first)
    adapter.update_bank_entry(0, 1)
    adapter.update_bank_entry(1, None)
    spoof, live = adapter.step(second).banks
    assert 0 not in spoof and 1 not in spoof + live
    assert (0 in live) == bool(dict(adapter.settings).get("bank_size"))
