import numpy as np
import pytest
import torch
import torchvision

from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.baselines.tta_fas import load_tta_fas_checkpoint
from spooflens.core.models.factory import build_network
from spooflens.core.training.config import resolve_preset

CROPS = list(
    np.random.default_rng(0).integers(0, 256, (3, 256, 256, 3), dtype=np.uint8) // np.uint8([[[[1]]], [[[2]]], [[[4]]]])
)


def test_tta_fas_checkpoint_matches_reference_network(tmp_path):
    net, tta_fas_network = torchvision.models.resnet18().eval(), torch.nn.Module()
    tta_fas_network.layer0 = torch.nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool)
    (
        tta_fas_network.layer1,
        tta_fas_network.layer2,
        tta_fas_network.layer3,
        tta_fas_network.layer4,
        tta_fas_network.fc,
    ) = *list(net.children())[4:8], net.fc
    sizes = {"classifier_layer": (512, 128), "classifier_layer2": (128, 64), "classifier_layer3": (64, 2)}
    tta_fas_network.classifier = torch.nn.ModuleDict({name: torch.nn.Linear(*size) for name, size in sizes.items()})
    unused = {f"layer4.1.{name}": torch.ones(1) for name in ("base_mask1", "learnable_mask2", "theta1")}
    torch.save(tta_fas_network.state_dict() | unused, tmp_path / "OCM.tar")
    net.fc = torch.nn.Sequential(*tta_fas_network.classifier.values())
    scaled = torch.stack([torch.tensor(crop / crop.max()).permute(2, 0, 1).float() for crop in CROPS])
    model = load_tta_fas_checkpoint(tmp_path / "OCM.tar")
    assert Engine(model.network, "fp32").compute_p_live(CROPS) == pytest.approx(
        net(scaled).softmax(1)[:, 1].tolist(), abs=1e-5
    )


def test_new_resnet_uses_imagenet_normalization():
    network = build_network(resolve_preset(arch="resnet18")[0])
    reference_transform = torchvision.models.ResNet18_Weights.DEFAULT.transforms(
        crop_size=len(CROPS[0]), resize_size=len(CROPS[0])
    )
    torch.testing.assert_close(
        network.preprocess_crops(CROPS), reference_transform(torch.tensor(np.stack(CROPS)).permute(0, 3, 1, 2))
    )
