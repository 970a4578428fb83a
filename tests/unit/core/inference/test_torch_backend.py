"""Each engine against the network's own forward pass."""

import numpy as np
import pytest
import torch

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.factory import build_network
from spooflens.core.utils.engine_options import ENGINES
from tests.helpers.random_weights import run_reference_forward

CROPS = [np.random.default_rng(top).integers(0, top, (256, 256, 3), dtype=np.uint8) for top in (256, 128, 64)]


@pytest.mark.parametrize("name", ENGINES)
def test_engine_matches_network_without_modifying_it(tiny_backbone, name):
    """The error is relative to the variation between faces, so that swapping two faces fails."""
    network = build_network(ModelConfig(backbone=tiny_backbone, queries=4))
    expected = run_reference_forward(network, CROPS).feature
    error = (Engine(network, name).predict(CROPS).feature - expected).norm() / (expected - expected.mean(dim=0)).norm()
    assert error < (1e-4 if name == "fp32" else 0.1)
    assert torch.equal(run_reference_forward(network, CROPS).feature, expected)
