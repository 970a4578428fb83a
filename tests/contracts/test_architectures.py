"""The contract that every registered architecture must meet."""

import copy

import numpy as np
import pytest
import torch
from scipy.special import logit

from spooflens.core.calibration.model_outputs import compute_model_outputs
from spooflens.core.checkpoints.architectures import ARCHITECTURES
from spooflens.core.inference.onnx_conversion import get_network_weights
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import concatenate_tensors
from spooflens.core.models.trained_model import TrainedModel, load_model, save_model
from spooflens.core.onnx.conversion import OnnxConversion
from spooflens.core.scoring.corrected_checkpoint import serialize_with_correction
from spooflens.core.scoring.correction import Correction
from spooflens.core.training.batches import TrainingBatch
from spooflens.core.training.config import TrainingSettings
from spooflens.core.training.loop import Trainer
from spooflens.core.training.trunk_cache import TrainingExample
from tests.helpers.random_weights import CROPS, assert_same_outputs, build_perturbed_network

pytestmark = pytest.mark.usefixtures("reference_vit")
CONFIG_OVERRIDES = {name: {"arch": name} for name in ARCHITECTURES} | {
    "statistics": {"arch": "cfpl", "statistic_layers": (1, 2)}
}


@pytest.fixture(params=CONFIG_OVERRIDES)
def network(request):
    return build_perturbed_network(**CONFIG_OVERRIDES[request.param])


def compute_scores(network):
    return Engine(network, "fp32").compute_p_live(CROPS)


def save_and_reload(network, directory):
    save_model(TrainedModel(network), directory / "model.safetensors")
    return load_model(directory / "model.safetensors").network


def test_score_is_batch_invariant(network):
    engine = Engine(network, "fp32")
    unbatched = concatenate_tensors([engine.encode([crop]) for crop in CROPS])
    torch.testing.assert_close(engine.encode(CROPS), unbatched, atol=1e-4, rtol=1e-4)
    assert engine.compute_p_live(CROPS * 6) == pytest.approx(
        [engine.compute_p_live([crop])[0] for crop in CROPS] * 6, abs=1e-5
    )
    assert len(set(compute_scores(network))) == len(CROPS)


def test_training_updates_new_weights_only_and_round_trips(network, tmp_path):
    """The trunk's outputs are cached, so they must not depend on a trainable weight."""
    new = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    cached, before = Engine(network, "fp32").run_trunk(CROPS), compute_scores(network)
    batch = TrainingBatch([(TrainingExample(tmp_path, label, "", tmp_path), 0) for label in (0, 1, 1)], torch_seed=0)
    Trainer(network, TrainingSettings(tune="tail", warm_up=0)).step(1, batch, cached)
    without_gradient = [name for name, weight in new.items() if not weight.grad.any()]
    assert new and all(
        "style.blocks.0.query_norm" in name for name in without_gradient
    )  # attention over one key ignores the query
    torch.testing.assert_close(Engine(network.eval(), "fp32").run_trunk(CROPS), cached, atol=0, rtol=0)
    assert (
        compute_scores(save_and_reload(network, tmp_path)) == pytest.approx(compute_scores(network), abs=1e-6) != before
    )


def test_adapted_head_round_trips_without_changing_source(network, tmp_path):
    before, adapted = compute_scores(network), network.with_head(copy.deepcopy(network.head))
    for weight in adapted.head.parameters():
        weight.data *= 1.1
    assert (
        compute_scores(save_and_reload(adapted, tmp_path)) == pytest.approx(compute_scores(adapted), abs=1e-6) != before
    )
    assert compute_scores(network) == before


def test_corrections_round_trip_without_changing_base_model(network, tmp_path):
    def compute_outputs(model):
        return compute_model_outputs(Engine(model.network, "fp32", model_info=model.model_info), CROPS)

    before = compute_outputs(old := TrainedModel(network, threshold=0.7))
    assert before.margins == pytest.approx(logit(compute_scores(network)) - logit(0.7), abs=1e-4)
    direction = np.random.default_rng(0).normal(size=before.features.shape[1])
    unbounded, normalized = Correction(direction, 1.5), Correction(direction, 0, normalised=True)
    bounded = Correction(direction, 1e3, (-1, 0.25))
    save_model(old.corrected(normalized), tmp_path / "new")
    for correction in (unbounded, bounded):
        (tmp_path / "new").write_bytes(serialize_with_correction(tmp_path / "new", correction))
    expected = before.apply_correction(unbounded) + normalized(before.features) + 0.25
    assert compute_outputs(load_model(tmp_path / "new")).margins == pytest.approx(expected, abs=1e-3)
    assert compute_outputs(old).margins.tolist() == before.margins.tolist()


@pytest.mark.parametrize("arch", [name for name, kind in ARCHITECTURES.items() if kind.graph])
def test_onnx_graph_matches_torch_network(arch):
    network = build_perturbed_network(arch)
    assert_same_outputs(OnnxConversion(network.config, get_network_weights(network), int8=False), network)
