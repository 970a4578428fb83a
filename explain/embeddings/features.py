"""Extract the feature vectors that the Embeddings tab projects."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.inference.torch_backend import Engine, to_probabilities
from spooflens.core.media.boxes import Crop
from spooflens.core.models.base import Network, Tensors, compute_live_logit

FEATURE_KINDS = {"final": "final", "image": "image", "content": "content prompt", "style": "style prompt"}
RANDOM_PROJECTION_WIDTH = 512

FeatureArrays = dict[str, NDArray]
"""L2-normalized vectors by feature kind, and `p_live`. Each array has one row for each face."""


def list_feature_kinds(model_info: ModelInfo) -> list[str]:
    """Return the keys of `FEATURE_KINDS` that the model provides."""
    model_info.require("features", "a projection")
    return [
        "final",
        "image",
        *(kind for kind in ("content", "style") if FEATURE_KINDS[kind] in model_info.capabilities),
    ]


def has_same_encoder(first: Network, second: Network) -> bool:
    """Return whether two networks differ only in their heads, as they do after most adaptation methods."""
    first_state, second_state = (
        {name: tensor for name, tensor in network.state_dict().items() if not name.startswith("head.")}
        for network in (first, second)
    )
    return first_state.keys() == second_state.keys() and all(
        torch.equal(first_state[name], second_state[name]) for name in first_state
    )


@torch.no_grad()
def extract_features(
    engines: Sequence[Engine], crops: Sequence[Crop], same_encoder: bool = False
) -> list[FeatureArrays]:
    """Return the features of `crops` for each engine. If `same_encoder` is true, the trunk and neck run only once."""
    inputs = [engines[0].encode(crops)] * len(engines) if same_encoder else [engine.encode(crops) for engine in engines]
    return [
        _compute_features(engine.network, engine_inputs) for engine, engine_inputs in zip(engines, inputs, strict=True)
    ]


def _compute_features(network: Network, inputs: Tensors) -> FeatureArrays:
    head_output = network.head(inputs)
    vectors = network.get_embeddings(inputs, head_output)
    if (statistics := vectors.pop("statistics", None)) is not None:  # also an input of the classifier
        projected = statistics @ _get_random_projection(statistics.shape[1]).to(statistics.device)
        vectors["final"] = torch.cat([F.normalize(head_output.feature), F.normalize(projected)], dim=1)
    features = {kind: F.normalize(vector).half().cpu().numpy() for kind, vector in vectors.items()}
    return features | {"p_live": np.array(to_probabilities(compute_live_logit(head_output.logits)))}


@cache
def _get_random_projection(width: int) -> Tensor:
    """Return a fixed Gaussian matrix, which reduces `width` while approximately preserving distances."""
    return torch.randn(width, RANDOM_PROJECTION_WIDTH, generator=torch.Generator().manual_seed(0))
