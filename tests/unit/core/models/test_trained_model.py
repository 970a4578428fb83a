"""Saving, loading and validating model files."""

import json

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from spooflens.core.checkpoints.backbone_weights import fetch_backbone
from spooflens.core.checkpoints.metadata import FORMAT_VERSION
from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.factory import build_network
from spooflens.core.models.trained_model import TrainedModel, load_model, save_model
from spooflens.core.utils.errors import SpooflensError
from tests.helpers.random_weights import CROPS


@pytest.fixture
def saved_model(tmp_path, tiny_backbone):
    network = build_network(ModelConfig(backbone=tiny_backbone))
    network.last_block.ln_2.bias.data = network.last_block.ln_2.bias + 0.5
    save_model(TrainedModel(network, 0.7, {"datasets": ["ünï"]}), tmp_path / "model.safetensors")
    return network, tmp_path / "model.safetensors"


def rewrite_as_format_1(file, weights=None, **changes):
    """Write a modified copy of `file` in format 1, which has no checksum, and return its path."""
    with safe_open(file, "pt") as opened:
        metadata = json.loads(opened.metadata()["spooflens"]) | {"format": 1, "checksum": None} | changes
    save_file(weights or load_file(file), file.with_name("other.safetensors"), {"spooflens": json.dumps(metadata)})
    return file.with_name("other.safetensors")


def test_model_round_trips_and_stores_only_changed_weights(saved_model):
    network, file = saved_model
    model = load_model(file)
    assert (model.threshold, model.provenance) == (0.7, {"datasets": ["ünï"]})
    assert Engine(model.network, "fp32").compute_p_live(CROPS) == pytest.approx(
        Engine(network, "fp32").compute_p_live(CROPS), abs=1e-6
    )
    clip_weight_names = [
        name for name in load_file(file) if name.startswith(("image.", "text.", "last_block.", "head.readout."))
    ]
    assert clip_weight_names == ["last_block.ln_2.bias"]


def test_load_model_rejects_invalid_files(saved_model):
    _, file = saved_model
    for changes, cause in [
        ({"format": FORMAT_VERSION + 1}, "upgrade spooflens"),
        ({"format": 2}, "damaged"),
        ({"backbone_fingerprint": "other"}, "not the tiny checkpoint"),
        ({"spec": {"backbone": "../tiny"}}, "not a spooflens model"),
        ({"weights": {"head.classifier.bias": torch.zeros(2)}}, "does not fit"),
    ]:
        with pytest.raises(SpooflensError, match=cause):
            load_model(rewrite_as_format_1(file, **changes))
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(SpooflensError, match="truncated"):
        load_model(file)


def test_checksum_covers_weights_and_metadata(saved_model):
    _, file = saved_model
    content = file.read_bytes()
    for damaged in (
        content[:-64] + bytes(64),
        content.replace(b":0.7,", b":0.1,"),
        content.replace(b'format\\":2', b'format\\":1'),
    ):
        file.write_bytes(damaged)
        with pytest.raises(SpooflensError, match="is damaged"):
            load_model(file)


def test_load_model_rejects_corrupt_local_backbone(saved_model, tmp_path, monkeypatch):
    content = fetch_backbone("tiny").read_bytes()
    monkeypatch.setenv("SPOOFLENS_WEIGHTS", str(tmp_path))
    for damaged in (content[:-64] + bytes(64), content[:-64]):
        (tmp_path / "tiny.safetensors").write_bytes(damaged)
        with pytest.raises(SpooflensError, match=r"tiny\.safetensors is damaged"):
            load_model(saved_model[1])


def test_format_1_correction_uses_l2_normalized_features(saved_model):
    network, file = saved_model
    logits, features = Engine(network, "fp32").compute_logits_and_features(CROPS)
    term = {"direction": torch.ones(64), "bias": torch.tensor(0.5), "bounds": torch.tensor([-9.0, 9])}
    weights = load_file(file) | {f"head.corrections.0.{name}": tensor for name, tensor in term.items()}
    old = load_model(
        rewrite_as_format_1(file, weights, spec=network.config.with_changes(corrections=[64]).model_dump())
    )
    expected = logits + features.sum(axis=1) / np.linalg.norm(features, axis=1) + 0.5
    assert Engine(old.network, "fp32").compute_logits(CROPS).tolist() == pytest.approx(expected, abs=1e-4)
