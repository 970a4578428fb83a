"""Synthetic inputs with a known answer: crops with a red square, networks that detect it, and feature clusters."""

from functools import cache

import numpy as np
import torch

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import select_rows
from spooflens.core.models.factory import build_network
from spooflens.core.models.trained_model import TrainedModel
from spooflens.explain.attribution.probe import AttributionProbe
from spooflens.explain.attribution.rollout_config import RolloutSettings

PATCH_SIZE = 64  # one of the tiny backbone's 4 x 4 patches
PATCH_POSITIONS = [(0, 3), (2, 1), (3, 0)]  # none on the diagonal, so a transposed map fails
PATCH_CLASSIFIER_CONFIGS = {
    "prompts": {"queries": 2},
    "statistics": {"queries": 2, "statistic_layers": (1, 2)},
    "baseline": {"arch": "clip-v"},
}


def generate_crop(rng, position=None):
    crop = rng.normal(rng.uniform(100, 150), 12, (16, 16, 3)).astype(np.uint8).repeat(16, 0).repeat(16, 1)
    if position is not None:
        crop[PATCH_SIZE * position[0] :, PATCH_SIZE * position[1] :][:PATCH_SIZE, :PATCH_SIZE] = (230, 40, 40)
    return crop


def create_probe(network, crop, threshold=0.5, **rollout):
    scorer = Engine(network, "fp32", model_info=TrainedModel(network, threshold).model_info)
    return AttributionProbe(scorer, network, crop, RolloutSettings(**rollout))


def create_planted_probe(network, position=PATCH_POSITIONS[0], **options):
    return create_probe(network, generate_crop(np.random.default_rng(1), position), **options)


@cache
def train_patch_classifier(kind):
    rng = np.random.default_rng(0)
    crops = [generate_crop(rng, position) for cell in [*range(16)] * 3 for position in (divmod(cell, 4), None)]
    torch.manual_seed(0)
    network = build_network(ModelConfig(backbone="tiny", matching="off", **PATCH_CLASSIFIER_CONFIGS[kind]))
    outputs = Engine(network, "fp32").run_trunk(crops)
    with torch.no_grad():
        network.fit_normalization(outputs)
    network.head.requires_grad_(True)
    optimizer = torch.optim.Adam(network.head.parameters(), 0.002)
    for rows in torch.randint(len(crops), (80, 16)):
        optimizer.zero_grad()
        network.compute_losses(select_rows(outputs, rows), rows % 2)["classification"].backward()
        optimizer.step()
    return network.requires_grad_(False)


def generate_two_clusters(count, width=16):
    labels = np.arange(count) % 2
    features = np.eye(width)[labels] + np.random.default_rng(0).normal(0, 0.05, (count, width))
    return (features / np.linalg.norm(features, axis=1, keepdims=True)).astype(np.float16), labels
