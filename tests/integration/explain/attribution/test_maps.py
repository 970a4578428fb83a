"""Individual attribution methods. Their shared contract is tested in tests/contracts."""

import numpy as np
import pytest
import torch
from captum.attr import LayerGradCam

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import compute_live_logit
from spooflens.core.models.factory import build_network
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.utils.errors import UsageError
from spooflens.explain.attribution.faithfulness import FaithfulnessEvaluator, compute_curve_area
from spooflens.explain.attribution.registry import METHODS, compute_attribution, list_supported_methods
from tests.helpers.planted_signal import PATCH_CLASSIFIER_CONFIGS, create_planted_probe, train_patch_classifier
from tests.helpers.random_weights import build_perturbed_network

pytestmark = pytest.mark.usefixtures("tiny_backbone")


def test_default_map_outperforms_random_and_reversed_maps():
    probe = create_planted_probe(train_patch_classifier("statistics"))
    evaluator, attribution = FaithfulnessEvaluator(probe), compute_attribution(probe)
    reversed_attribution = type(attribution)(
        "evidence", dict(zip(("spoof", "live"), attribution.maps.values(), strict=True)), 0, 1
    )
    deletion = evaluator.compute_map_curve(attribution, "deletion")
    assert evaluator.verdict == "spoof"
    assert deletion[0] > 0.5 > deletion[1]
    assert (
        compute_curve_area(deletion)
        < compute_curve_area(evaluator.compute_random_curve("deletion"))
        < compute_curve_area(evaluator.compute_map_curve(reversed_attribution, "deletion"))
    )
    assert compute_curve_area(evaluator.compute_map_curve(attribution, "insertion")) > compute_curve_area(
        evaluator.compute_random_curve("insertion")
    )


@torch.no_grad()
def estimate_ablation_cost(probe, block, step=0.05):
    """Estimate by central differences the drop in the logit as each patch token moves toward the baseline's."""
    moves = step * torch.cat([-torch.eye(17)[1:], torch.eye(17)[1:], torch.zeros(1, 17)])[..., None]
    with block.register_forward_hook(lambda _, inputs, tokens: tokens.lerp(tokens[-1], moves)):
        logits = compute_live_logit(probe.network(probe.network.preprocess_crops([probe.crop] * 32 + [probe.baseline])))
    return (logits[:16] - logits[16:32]).view(4, 4) / (2 * step)


@pytest.mark.parametrize(("changes", "layers"), [({}, [0, 1]), ({"statistic_layers": (2, 3)}, [1])])
def test_layer_attribution_matches_finite_differences(changes, layers):
    network = build_perturbed_network("cfpl", **changes).requires_grad_(False)
    probe = create_planted_probe(network, threshold=0.8)
    costs = np.mean([estimate_ablation_cost(probe, network.image.blocks[layer]).numpy() for layer in layers], axis=0)
    expected = costs - costs.mean() + probe.compute_logits([probe.crop]).item() / costs.size
    attribution = compute_attribution(probe)
    actual = attribution.compute_support("live") * (attribution.peak - attribution.floor)
    np.testing.assert_allclose(actual, expected, atol=0.05 * costs.std())


@pytest.mark.parametrize("kind", PATCH_CLASSIFIER_CONFIGS)
def test_tracing_preserves_logits(kind):
    probe = create_planted_probe(build_perturbed_network(**{"arch": "cfpl"} | PATCH_CLASSIFIER_CONFIGS[kind]))
    expected = Engine(probe.network, "fp32").predict([probe.crop]).logits
    torch.testing.assert_close(probe.trace.head_output.logits, expected, atol=1e-3, rtol=0)


def test_rollout_follows_its_settings():
    network = build_perturbed_network("clip-v")
    class_row = create_planted_probe(network).trace.attention[-1][0][0, :, 0, 1:].mean(dim=0).detach().numpy()
    one_layer = compute_attribution(create_planted_probe(network, first_layer=3), "rollout")
    assert (one_layer.floor, one_layer.peak) == pytest.approx((class_row.min() / 2, class_row.max() / 2))
    changes = [{}, {"fusion": "max"}, {"fusion": "min"}, {"discard": 0.8}, {"last_layer": 2}]
    assert len(
        {compute_attribution(create_planted_probe(network, **change), "rollout").peak for change in changes}
    ) == len(changes)
    with pytest.raises(UsageError, match="layers 1 to 3"):
        compute_attribution(create_planted_probe(network, first_layer=4), "rollout")


def test_supported_methods_depend_on_model_capabilities(tiny_backbone):
    assert list_supported_methods(TrainedModel(build_perturbed_network("cfpl")).model_info) == list(METHODS)
    assert set(METHODS) - set(list_supported_methods(TrainedModel(build_perturbed_network("clip-v")).model_info)) == {
        "queries",
        "gate",
    }
    assert "queries" not in list_supported_methods(
        TrainedModel(build_network(ModelConfig(backbone=tiny_backbone, prompts="style"))).model_info
    )


def test_resnet_has_no_attention_methods_and_grad_cam_matches_captum():
    network = build_network(ModelConfig(arch="resnet18", backbone="resnet18")).requires_grad_(False)
    probe = create_planted_probe(network)
    assert list_supported_methods(TrainedModel(network).model_info) == [
        "evidence",
        "gradcam",
        "integrated",
        "occlusion",
    ]
    assert compute_attribution(probe).maps["live"].shape == (8, 8)
    actual, pixels = (
        compute_attribution(probe, "gradcam"),
        probe.network.preprocess_crops([probe.crop]).requires_grad_(),
    )
    for target, label in enumerate(("spoof", "live")):
        expected = LayerGradCam(network, network.head.layer4).attribute(pixels, target, relu_attributions=True)
        np.testing.assert_allclose(actual.maps[label] * actual.peak, expected[0, 0].detach(), atol=1e-6)
