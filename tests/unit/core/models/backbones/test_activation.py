import json

import open_clip
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

from spooflens.app.services.training.trainer import TrainingPlan
from spooflens.core.checkpoints.backbone_weights import CLIP_FILES, fetch_backbone
from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.inference.onnx_conversion import convert_file
from spooflens.core.models.backbones.activation import find_activation
from spooflens.core.models.factory import build_network
from spooflens.core.models.trained_model import TrainedModel, load_model, save_model
from spooflens.core.training.config import resolve_preset
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.hashing import compute_cached_sha256
from tests.helpers.random_weights import assert_same_outputs, build_perturbed_network

VISION = {"width": 128, "layers": 3, "patch_size": 16, "image_size": 64}
TEXT = {"width": 64, "layers": 2, "heads": 1}


@pytest.fixture
def checkpoint(tiny_backbone, tmp_path, monkeypatch):
    """The backbone `pretrained`: `tiny` with a trained model's logit scale."""
    weights = load_file(fetch_backbone(tiny_backbone)) | {"logit_scale": torch.tensor(4.6)}
    save_file(weights, path := tmp_path / "pretrained.safetensors")
    monkeypatch.setenv("SPOOFLENS_WEIGHTS", str(tmp_path))
    return path


def get_planned_config():
    return TrainingPlan([], pd.DataFrame(), "quick", *resolve_preset(arch="clip-v", backbone="pretrained")).config


@pytest.mark.parametrize("quick_gelu", [False, True])
@torch.no_grad()
def test_new_model_has_the_features_of_open_clip(checkpoint, quick_gelu):
    config = {"vision_cfg": VISION, "text_cfg": TEXT} | ({"quick_gelu": True} if quick_gelu else {})
    checkpoint.with_suffix(".json").write_text(json.dumps({"model_cfg": config}))
    reference, pixels = open_clip.CLIP(64, **config), torch.randn(2, 3, 64, 64)
    reference.load_state_dict(load_file(checkpoint))
    network = build_network(get_planned_config())
    features, _ = network.head.readout(network.trunk(pixels)["tokens"])
    torch.testing.assert_close(features, reference.encode_image(pixels), atol=1e-4, rtol=0)


@pytest.mark.parametrize("arch", ["cfpl", "clip-v", "cocoop"])
def test_gelu_model_file_converts_to_an_equal_graph(tiny_backbone, tmp_path, arch):
    network = build_perturbed_network(arch, activation="gelu")
    assert not any(isinstance(module, open_clip.transformer.QuickGELU) for module in network.modules())
    save_model(TrainedModel(network), tmp_path / "model.safetensors")
    assert_same_outputs(convert_file(tmp_path / "model.safetensors", int8=False), network)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (None, r"GELU or QuickGELU; save its open_clip_config.json as .*pretrained\.json"),
        ("{", "neither an open_clip configuration"),
        ('{"hidden_act": "quick_gelu"}', "neither an open_clip configuration"),
        ('{"vision_cfg": {"head_width": 80}}', "head_width to 80, but only 64"),
        ('{"quick_gelu": false, "preprocess_cfg": {"mean": [0.5, 0.5, 0.5]}}', "sets mean"),
    ],
)
def test_unknown_or_unsupported_configuration_is_refused(checkpoint, config, cause):
    if config:
        checkpoint.with_suffix(".json").write_text(config)
    with pytest.raises(UsageError, match=cause):
        get_planned_config()


def test_renamed_openai_checkpoint_needs_no_configuration(checkpoint, monkeypatch):
    monkeypatch.setitem(
        CLIP_FILES, "ViT-B-32", CLIP_FILES["ViT-B-32"]._replace(sha256=compute_cached_sha256(checkpoint))
    )
    assert find_activation("pretrained") == "quick_gelu"


def test_model_file_without_an_activation_keeps_quick_gelu(checkpoint, tmp_path):
    save_model(TrainedModel(build_network(ModelConfig(arch="clip-v", backbone="pretrained"))), file := tmp_path / "old")
    assert b"activation" not in file.read_bytes()
    checkpoint.with_suffix(".json").write_text('{"quick_gelu": false}')
    assert isinstance(load_model(file).network.image.blocks[0].mlp.gelu, open_clip.transformer.QuickGELU)
