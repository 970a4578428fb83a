"""The base class for building a `Network`'s trunk, neck and head as an ONNX graph, from the same weights."""

import numpy as np

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.onnx.builders.layers import ACTIVATIONS, ActivationBuilder, normalize_l2
from spooflens.core.onnx.graph_builder import GraphValue, GraphValues
from spooflens.core.onnx.weights import LazyWeights
from spooflens.core.utils.arrays import MIN_NORM


class NetworkGraph:
    """Adds one architecture's inference operators to a graph. Each method mirrors one of the torch `Network`.

    Args:
        config: The model's configuration.
        weights: The model's weights, under their torch names.
    """

    def __init__(self, config: ModelConfig, weights: LazyWeights) -> None:
        self.config, self.weights = config, weights

    @property
    def activation(self) -> ActivationBuilder:
        """The activation function that the backbone was pretrained with."""
        return ACTIVATIONS[self.config.activation]

    def build_trunk(self, crops: GraphValue) -> GraphValues:
        """Return the trunk's outputs for uint8 `crops` [B, H, W, 3]. Preprocessing is included."""
        raise NotImplementedError

    def build_neck(self, trunk_outputs: GraphValues) -> GraphValues:
        """Return the head's inputs. The default is the identity."""
        return trunk_outputs

    def build_classifier(self, inputs: GraphValues) -> tuple[GraphValue, GraphValue]:
        """Return the class logits before any correction, and the features that corrections take as input."""
        raise NotImplementedError

    def build_head(self, inputs: GraphValues) -> GraphValues:
        """Return the corrected `logits` and the `features`."""
        logits, features = self.build_classifier(inputs)
        for index in range(len(self.config.corrections)):
            term = self.weights / "head.corrections" / index
            is_normalized = "normalised" not in term or term["normalised"]  # format 1 omits it
            shift = (normalize_l2(features, MIN_NORM) if is_normalized else features) @ term["direction"][:, None]
            logits = logits + features.graph.Clip(shift + term["bias"], *term["bounds"]) * np.array([-0.5, 0.5])
        return {"logits": logits, "features": features}
