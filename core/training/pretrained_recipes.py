"""The recipes of the pretrained models, and their training stages."""

from dataclasses import dataclass

import numpy as np
import torch

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.checkpoints.pretrained import STARTER, SWIFT
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import Tensors, concatenate_tensors
from spooflens.core.models.cfpl.captions import LIVE_TEMPLATES
from spooflens.core.models.cfpl.network import Cfpl
from spooflens.core.models.devices import select_device
from spooflens.core.simulator.captures import Attack
from spooflens.core.training.closed_form import HeadTermWeights, fit_shortcuts
from spooflens.core.training.config import TrainingSettings
from spooflens.core.training.loop import train
from spooflens.core.training.trunk_cache import TrainingExample, TrunkCache
from spooflens.core.utils.batching import iter_batches
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.progress import ProgressCallback

ATTACKS: tuple[Attack, ...] = ("screen", "print", "screen", "screen", "print", "screen", "mask")
WIDE, CLOSE = "wide", "close"
CLOSE_UP_INTERVAL = 3
SHORTCUT_FACE_COUNT = 256
FACES_PER_BATCH = 32
SETTINGS = TrainingSettings(steps=80, batch_size=16, learning_rate=5e-4, tune="none", views=1)


@dataclass(frozen=True)
class PretrainingRecipe:
    """The configuration that reproduces a pretrained model."""

    config: ModelConfig
    term_weights: HeadTermWeights
    """Tuned on real captures, as docs/models/model-card.md describes."""
    pairs_per_photo: int = 10
    """The number of simulated (live, attack) pairs for each source photo."""
    settings: TrainingSettings = SETTINGS


BASE_CONFIG = ModelConfig(
    shape="wide",
    margin=7,
    crop_size=224,
    queries=8,
    matching="product",
    statistic_layers=(7, 8, 9),
    shortcut=True,
    close_expert=True,
    captions=len(LIVE_TEMPLATES),
)
RECIPES = {
    STARTER: PretrainingRecipe(
        BASE_CONFIG, HeadTermWeights(wide=3.4, close=3, prompts=0.6, captions=4.5, wide_bias=0.15, close_bias=-1.5)
    ),
    SWIFT: PretrainingRecipe(
        BASE_CONFIG.with_changes(crop_size=96, grid=3, prompts="style", queries=2, matching="off"),
        HeadTermWeights(wide=2.6, close=3, prompts=0.3, captions=5, wide_bias=-0.7, close_bias=0, wide_penalty=0.02),
    ),
}


def get_recipe(name: str) -> PretrainingRecipe:
    """Return the recipe of a pretrained model, or raise `UsageError` if `name` has none."""
    if name not in RECIPES:
        raise UsageError(f"no pretrained model is named {name!r}; choose from {', '.join(RECIPES)}")
    return RECIPES[name]


def train_prompts(examples: list[TrainingExample], recipe: PretrainingRecipe, progress: ProgressCallback) -> Cfpl:
    """Train CFPL as in the paper, through the text encoder, with CLIP frozen and the additional logit terms at zero."""
    torch.manual_seed(recipe.settings.seed)
    network = Cfpl(recipe.config).eval().to(select_device())
    head = network.head
    assert head.statistics is not None and head.close is not None and head.captions is not None
    head.statistics.requires_grad_(False)
    head.close.requires_grad_(False)
    for step in train(network, examples, recipe.settings):
        progress("Training", step.step, recipe.settings.steps)
    sample = np.random.default_rng(0).permutation(len(examples))[:SHORTCUT_FACE_COUNT]
    fit_shortcuts(network, TrunkCache(Engine(network)).get_outputs([(examples[index], 0) for index in sample]))
    head.captions.encode_captions(network.text)
    return network


@torch.no_grad()
def compute_head_features(network: Cfpl, examples: list[TrainingExample], progress: ProgressCallback) -> Tensors:
    """Return the `gated` feature and the patch `statistics` of each example, for `fit_head`."""
    cache, batches = TrunkCache(Engine(network)), []
    for batch in iter_batches(examples, FACES_PER_BATCH, progress, "Fitting the classifiers"):
        inputs = network.neck(cache.get_outputs([(example, 0) for example in batch]))
        batches.append({"gated": network.head(inputs).feature, "statistics": inputs["statistics"]})
    return concatenate_tensors(batches)
