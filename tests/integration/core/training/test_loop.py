from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image

from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.devices import select_device
from spooflens.core.models.factory import build_network
from spooflens.core.training import loop
from spooflens.core.training.config import resolve_preset
from spooflens.core.training.trunk_cache import TrainingExample, TrunkCache
from spooflens.core.utils.errors import SpooflensError


@pytest.fixture
def examples(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(6):
        Image.fromarray(rng.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(tmp_path / f"{index}.png")
    return [TrainingExample(tmp_path / f"{index}.png", index % 2, "a", tmp_path / "cache") for index in range(6)]


@pytest.fixture
def create_training(tiny_backbone, monkeypatch):
    monkeypatch.setattr(loop, "PREPARATION_FACE_COUNT", 4)

    def build_network_and_settings(preset="quick", **changes):
        config, settings = resolve_preset(
            preset, **{"backbone": tiny_backbone, "crop_size": 64, "queries": 2, "steps": 6, "batch_size": 4} | changes
        )
        torch.manual_seed(0)
        return build_network(config).to(select_device()), settings

    return build_network_and_settings


def copy_weights(network):
    return {name: tensor.cpu().clone() for name, tensor in network.state_dict().items()}


def find_changed_weights(before, network):
    return {name for name, tensor in copy_weights(network).items() if not torch.equal(tensor, before[name])}


@pytest.mark.parametrize("preset", ["quick", "paper"])
def test_killed_run_resumes_to_same_weights(create_training, examples, tmp_path, preset):
    uninterrupted, settings = create_training(preset, checkpoint_seconds=0, statistic_layers=[2])
    steps, file = loop.train(uninterrupted, examples, settings, tmp_path / "whole.pt"), tmp_path / "killed.pt"
    list(islice(steps, 3))
    file.write_bytes((tmp_path / "whole.pt").read_bytes())  # the checkpoint of a run killed after step 3
    remaining_steps = list(steps)

    resumed, _ = create_training(preset, statistic_layers=[2])
    resumed_steps = list(loop.train(resumed, examples, settings, file))
    assert [step.step for step in resumed_steps] == [4, 5, 6]
    tolerance = 0 if select_device().type == "cpu" else 2e-3  # GPU reductions are nondeterministic
    assert resumed_steps[-1].losses == pytest.approx(remaining_steps[-1].losses, rel=10 * tolerance, abs=0)
    torch.testing.assert_close(copy_weights(resumed), copy_weights(uninterrupted), rtol=0, atol=tolerance)


def test_corrupt_checkpoint_error_suggests_restart(create_training, examples, tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"PK\x03\x04 cut short")
    network, settings = create_training()
    with pytest.raises(SpooflensError, match="`restart`"):
        next(loop.train(network, examples, settings, tmp_path / "checkpoint.pt"))


@pytest.mark.parametrize(
    ("tune", "trunk", "last_block"), [("none", False, False), ("tail", False, True), ("all", True, True)]
)
def test_tune_selects_trainable_layers(create_training, examples, tune, trunk, last_block):
    network, settings = create_training(tune=tune, steps=2)
    before = copy_weights(network)
    list(loop.train(network, examples, settings))
    module_names = {name.split(".")[0] for name in find_changed_weights(before, network)}
    assert ("image" in module_names, "last_block" in module_names) == (trunk, last_block)
    assert "qformers" in module_names and "text" not in module_names


def test_parameter_groups_use_separate_learning_rates(create_training, examples):
    """Adam's first step moves a weight by the rate itself."""
    rates = {"learning_rate": 1e-2, "prompt_rate": 0.1, "encoder_learning_rate": 1e-4}
    network, settings = create_training(steps=1, warm_up=1, weight_decay=0, **rates)
    before = copy_weights(network)
    list(loop.train(network, examples, settings))
    names = ("head.classifier.weight", "qformers.style.queries", "last_block.ln_2.bias")
    updates = [(copy_weights(network)[name] - before[name]).abs().max().item() for name in names]
    assert updates == pytest.approx([1e-2, 1e-3, 1e-4], rel=0.02)


def test_frozen_trunk_keeps_batch_norm_statistics(create_training, examples):
    network, settings = create_training(arch="resnet18", backbone="resnet18", steps=2)
    before = copy_weights(network)
    list(loop.train(network, examples, settings))
    assert {name.split(".")[0] for name in find_changed_weights(before, network)} == {"head"}


def test_non_finite_loss_stops_training(create_training, examples):
    network, settings = create_training()
    network.head.classifier.bias.data.fill_(torch.nan)
    with pytest.raises(SpooflensError, match="no longer finite at step 1"):
        list(loop.train(network, examples, settings))


def test_full_cache_computes_same_outputs(create_training, examples, tmp_path):
    engine = Engine(create_training()[0], "fp32")
    expected = TrunkCache(engine).get_outputs([(example, 1) for example in examples])
    size = next((tmp_path / "cache").glob("*/*")).stat().st_size
    capped, samples = (
        TrunkCache(engine, 2.5 * size),
        [(replace(example, cache_directory=tmp_path / "capped"), 1) for example in examples],
    )
    for _ in range(2):
        torch.testing.assert_close(capped.get_outputs(samples), expected, rtol=2e-3, atol=2e-3)
        assert len(list((tmp_path / "capped").glob("*/*"))) == 2
