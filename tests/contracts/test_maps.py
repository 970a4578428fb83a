"""The contract of every registered attribution method."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from spooflens.core.checkpoints.architectures import ARCHITECTURES
from spooflens.core.utils.errors import UsageError
from spooflens.explain.attribution.registry import METHODS, compute_attribution, list_supported_methods
from tests.helpers.planted_signal import (
    PATCH_CLASSIFIER_CONFIGS,
    PATCH_POSITIONS,
    create_planted_probe,
    create_probe,
    train_patch_classifier,
)
from tests.helpers.random_weights import CROPS, build_perturbed_network

pytestmark = pytest.mark.usefixtures("reference_vit")
CLASS_AGNOSTIC_METHODS = ("rollout", "queries", "gate")


def get_patch_positions(method):
    return PATCH_POSITIONS[:1] if METHODS[method].slow else PATCH_POSITIONS


def find_peak_cell(values):
    cells = F.adaptive_avg_pool2d(torch.from_numpy(values)[None], 4)
    return divmod(int(cells.argmax()), 4)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_supported_methods_produce_maps_and_others_raise(arch):
    probe = create_probe(build_perturbed_network(arch).requires_grad_(False), CROPS[0])
    for method in list_supported_methods(probe.model_info):
        maps = compute_attribution(probe, method).maps
        values = np.stack(list(maps.values()))
        assert (values.ndim, values.min(), values.max()) == (3, 0, 1), method
        assert (set(maps) == {"live", "spoof"}) == (method not in CLASS_AGNOSTIC_METHODS)
    for method in METHODS.keys() - list_supported_methods(probe.model_info):
        with pytest.raises(UsageError, match="choose from evidence, gradcam"):
            compute_attribution(probe, method)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in CLASS_AGNOSTIC_METHODS])
@pytest.mark.parametrize("kind", PATCH_CLASSIFIER_CONFIGS)
def test_spoof_map_peaks_on_planted_patch(kind, method):
    for position in get_patch_positions(method):
        probe = create_planted_probe(train_patch_classifier(kind), position)
        assert probe.compute_logits([probe.crop]) < 0
        attribution = compute_attribution(probe, method)
        assert find_peak_cell(attribution.maps["spoof"]) == position
        assert attribution.maps["spoof"].max() == 1 > attribution.maps["live"].max()


@pytest.mark.parametrize("method", METHODS)
def test_map_changes_when_weights_are_randomized(method):
    randomized = copy.deepcopy(trained := train_patch_classifier("statistics"))
    torch.manual_seed(1)
    for weight in randomized.parameters():
        weight.data = weight.flatten()[torch.randperm(weight.numel())].view_as(weight)

    def compute_centered_maps(network):
        maps = np.ravel(
            [
                compute_attribution(create_planted_probe(network, position), method).compute_support("spoof")
                for position in get_patch_positions(method)
            ]
        )
        return torch.from_numpy(maps - maps.mean())

    assert (trained_values := compute_centered_maps(trained)).any()
    assert F.cosine_similarity(trained_values, compute_centered_maps(randomized), dim=0) < 0.7


@pytest.mark.parametrize("method", METHODS)
def test_attribution_is_thread_safe_and_does_not_mutate_network(method):
    network = train_patch_classifier("statistics")

    def get_module_state():
        return [(name, dict(vars(module)), len(module._forward_hooks)) for name, module in network.named_modules()]

    def compute_spoof_support(position):
        return compute_attribution(create_planted_probe(network, position), method).compute_support("spoof")

    before, weights = get_module_state(), copy.deepcopy(network.state_dict())
    with ThreadPoolExecutor(2) as pool:
        concurrent_maps = list(pool.map(compute_spoof_support, PATCH_POSITIONS[:2]))
    np.testing.assert_allclose(concurrent_maps[0], compute_spoof_support(PATCH_POSITIONS[0]), atol=1e-5)
    torch.testing.assert_close(network.state_dict(), weights, atol=0, rtol=0)
    assert get_module_state() == before
