"""The gradient-based adapters on real networks, and their class activation maps."""

import copy
from dataclasses import replace
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from captum.attr import LayerGradCam

from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.registry import find_method
from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import HeadOutput, compute_live_logit
from spooflens.core.models.factory import build_network
from spooflens.core.models.grad_cam import compute_class_maps, compute_grad_cam
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.utils.errors import UsageError
from tests.helpers.adaptation_batches import LIVE_FEATURES, SPOOF_FEATURES, iter_batches


@pytest.fixture(scope="module", params=["cfpl", "resnet18"])
def source(request, tiny_backbone):
    backbone = tiny_backbone if request.param == "cfpl" else "resnet18"
    network = build_network(ModelConfig(arch=request.param, backbone=backbone)).requires_grad_(False)
    engine = Engine(network, "fp32")
    crops = list(np.random.default_rng(0).integers(0, 256, (4, 96, 96, 3), dtype=np.uint8))
    inputs = engine.encode(crops)
    model = TrainedModel(network, compute_live_logit(network.head(inputs).logits).quantile(0.5).sigmoid().item())
    return model, engine, StreamBatch.from_head_inputs(model, [0, 1, 2, 3], crops, inputs)


def create_adapter(source, method, **changes):
    method = find_method(method, **changes)
    return method.adapter(*source[:2], method.settings)


def test_grad_cam_matches_captum(source):
    model, _, batch = source
    head = model.network.head
    layer = head.readout.patch_map if head.signed_activation else head.layer4
    inputs = {name: tensor.clone().requires_grad_() for name, tensor in batch.inputs.items()}
    captum = LayerGradCam(lambda *tensors: head(dict(zip(inputs, tensors, strict=True))).logits, layer)
    for target in (0, 1):
        head_output = head(inputs)
        actual = compute_grad_cam(head_output.activation, head_output.logits[:, target])
        assert actual.abs().max() > 0
        torch.testing.assert_close(actual, captum.attribute(tuple(inputs.values()), target)[:, 0].detach())


@pytest.mark.parametrize(
    ("signed", "live", "spoof"),
    [
        (False, [[[3, 0], [1, 0]], [[0, 0], [0, 0]]], [[[0, 4], [2, 0]], [[0, 0], [0, 8]]]),
        (True, [[[4, 0], [0, 0]], [[1, 1], [1, 0]]], [[[0, 3], [0, 0]], [[0, 0], [0, 7]]]),
    ],
)
def test_class_maps_match_reference_values(signed, live, spoof):
    """One channel has weight 1 for live, and the other weight 2 for spoof. Signed maps spread the remainder evenly."""
    activation = torch.tensor([[[[3.0, 0], [1, -1]], [[0, 2], [1, 0]]], [[[0, 0], [0, 0]], [[0, 0], [0, 4]]]])
    for_live, for_spoof = activation.requires_grad_().sum(dim=(2, 3)).T
    logits = torch.stack([2 * for_spoof, for_live + 7], dim=1)
    maps = compute_class_maps(SimpleNamespace(signed_activation=signed), HeadOutput(logits, None, None, activation), 3)
    assert (maps.live.tolist(), maps.spoof.tolist()) == (live, spoof)


@pytest.mark.parametrize(
    ("method", "learns"),
    [
        ("m1", lambda name, module: "head." in name or "last_block" in name),
        ("oap", lambda name, module: "head.classifier" in name),
        ("tent", lambda name, module: "Norm" in type(module).__name__),
    ],
)
def test_step_updates_only_copied_trainable_weights(source, method, learns):
    model, _, batch = source
    before = copy.deepcopy(model.network.state_dict())
    adapter = create_adapter(source, method, **{"oap": {"confidence": 0.5}, "m1": {"learns": "head"}}.get(method, {}))
    assert adapter.step(batch).updated
    after = adapter.model().network
    changed = [name for name, weight in after.state_dict().items() if not torch.equal(weight, before[name])]
    assert changed
    assert all(learns(name, after.get_submodule(name.rpartition(".")[0])) for name in changed)
    assert all(torch.equal(weight, before[name]) for name, weight in model.network.state_dict().items())


@pytest.mark.parametrize(("threshold", "learns"), [(0.001, True), (0.5, False), (0.999, True)])
def test_oap_updates_only_on_confident_faces(source, threshold, learns):
    model, engine, batch = source
    assert create_adapter((replace(model, threshold=threshold), engine), "oap").step(batch).updated == learns


@pytest.mark.parametrize("weight", [0, 2])
def test_zero_loss_weight_disables_update(source, weight):
    adapter = create_adapter(source, "m1", learns="head", liveness_weight=weight)
    assert torch.equal(*(adapter.step(source[2]).log_odds for _ in range(2))) == (weight == 0)


def test_anti_forgetting_loss_uses_previous_bank_and_first_update_is_skipped(source):
    batch, adapter = source[2], create_adapter(source, "3a", learns="head", selection=False, pseudo_labels="score")
    first = adapter.step(batch)
    assert (set(first.losses), first.updated) == ({"liveness", "contrastive"}, False)
    second = adapter.step(replace(batch, positions=[4, 5, 6, 7]))
    assert second.updated and second.losses["anti_forgetting"] == pytest.approx(first.losses["liveness"])


def test_bank_features_drift_only_when_bank_holds_maps(source):
    def measure_drift(bank_holds):
        adapter = create_adapter(source, "m4", learns="head", bank_holds=bank_holds, skip_undefined=False, bank_size=8)
        first, second = (adapter.step(replace(source[2], positions=list(range(start, start + 4)))) for start in (0, 4))
        rows = [[*chain(*second.banks)].index(position) for position in chain(*first.banks)]
        return (second.bank_outputs[1][rows] - first.bank_outputs[1]).abs().max()

    assert measure_drift("maps") > 1e-4
    if source[0].network.head.signed_activation:
        with pytest.raises(UsageError, match="needs a ResNet"):
            measure_drift("features")
    else:
        assert measure_drift("features") == 0


def test_residual_classifier_is_bounded_and_requires_both_classes(source):
    def score_last_batch(stream):
        adapter = create_adapter(source, "3a", learns="added")
        return [adapter.step(batch) for batch in iter_batches(stream, 6)][-1].log_odds.tolist()

    uncertain = [(-0.5, LIVE_FEATURES), (0.5, SPOOF_FEATURES)]
    assert score_last_batch([(4, LIVE_FEATURES), (-4, SPOOF_FEATURES)] * 3 + uncertain) == pytest.approx([2.3, -2.3])
    assert score_last_batch([(4, LIVE_FEATURES), (4, SPOOF_FEATURES)] * 3 + uncertain) == [-0.5, 0.5]
