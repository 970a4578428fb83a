"""Networks with randomly perturbed trainable weights, so that no initial value, such as zero, hides a bug."""

import numpy as np
import torch

from spooflens.core.checkpoints.architectures import ARCHITECTURES
from spooflens.core.models.factory import build_network
from spooflens.core.onnx.onnx_network import OnnxNetwork
from spooflens.core.training.config import resolve_preset

CROPS = [np.random.default_rng(top).integers(0, top, (96, 96, 3), dtype=np.uint8) for top in (256, 128, 64)]


@torch.no_grad()
def build_perturbed_network(arch, **changes):
    torch.manual_seed(0)
    config = resolve_preset("quick", arch, **{} if ARCHITECTURES[arch].backbone else {"backbone": "tiny"})[0]
    network = build_network(config.with_changes(**{"queries": 4, "crop_size": len(CROPS[0])} | changes))
    trainable = (weight for weight in network.parameters() if weight.requires_grad)
    for weight in {*network.head.parameters(), *trainable}:
        weight.data = weight + 0.01 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(weight.numel()))
    if network.config.captions:
        network.head.captions.vectors.normal_()
        network.head.captions.scale.fill_(2)
    network.fit_normalization(network.trunk(network.preprocess_crops(CROPS)))
    return network


@torch.no_grad()
def assert_same_outputs(conversion, network):
    inputs = network.neck(network.trunk(network.preprocess_crops(CROPS)))
    head_output = network.head(inputs)
    expected_outputs = {"logits": head_output.logits, "features": network.head.get_features(inputs, head_output)}
    actual = OnnxNetwork(conversion.serialize_stages()).run({"crops": np.stack(CROPS)})
    for name, expected in expected_outputs.items():
        assert np.linalg.norm(actual[name] - expected.numpy()) < 2e-3 * (expected - expected.mean(dim=0)).norm(), name


@torch.no_grad()
def run_reference_forward(network, crops):
    return network.head(network.neck(network.trunk(network.preprocess_crops(crops))))


def assert_close(tensor, expected, tolerance=1e-5):
    np.testing.assert_allclose(tensor.detach().numpy(), np.asarray(expected), atol=tolerance)
