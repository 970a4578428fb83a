"""The interface of a network that is converted to ONNX, and the conversion by a graph builder, which needs no torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pkgutil import resolve_name

from spooflens.core.checkpoints.architectures import get_architecture
from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.onnx.graph_builder import GraphBuilder, GraphValues
from spooflens.core.onnx.quantization import generate_calibration_crops
from spooflens.core.onnx.session import INPUT_PREFIX
from spooflens.core.onnx.weights import LazyWeights
from spooflens.core.utils.progress import ProgressCallback, null_progress

PROGRESS_LABEL = "Converting the model"


class BaseConversion(ABC):
    """A converted network, which can be serialized by stage or as a single model with the same operators."""

    @abstractmethod
    def serialize_stages(self) -> dict[str, bytes]:
        """Return separate ONNX models for `trunk`, `neck` and `head`."""

    @abstractmethod
    def serialize_model(self, metadata: Mapping[str, str]) -> bytes:
        """Return one ONNX model from `crops` to `p_live` and `logits`, with `metadata` as its properties."""


class OnnxConversion(BaseConversion):
    """A graph that the architecture's `NetworkGraph` builds directly from the weights.

    Args:
        config: The model's configuration.
        weights: The model's weights, under their torch names.
        int8: Whether to quantize the transformer blocks.
        progress: Called before each stage.

    Raises:
        ValueError: The architecture has no graph builder.
    """

    def __init__(
        self, config: ModelConfig, weights: LazyWeights, int8: bool = True, progress: ProgressCallback = null_progress
    ) -> None:
        if (name := get_architecture(config.arch).graph) is None:
            raise ValueError(f"config.arch={config.arch!r} has no graph builder")
        network, self._graph = resolve_name(name)(config, weights), GraphBuilder(int8)
        self._stage_values: list[GraphValues] = [
            {"crops": self._graph.add_input(generate_calibration_crops(config.crop_size))}
        ]
        stages = (lambda inputs: network.build_trunk(inputs["crops"]), network.build_neck, network.build_head)
        for stage_index, stage in enumerate(stages):
            progress(PROGRESS_LABEL, stage_index, 3)
            self._stage_values.append(stage(self._stage_values[-1]))
        self._graph.evaluate(self._stage_values[-1]["logits"])  # raises if a weight has the wrong shape

    def serialize_stages(self) -> dict[str, bytes]:
        return {
            stage: self._graph.serialize({INPUT_PREFIX + name: value for name, value in inputs.items()}, outputs)
            for stage, inputs, outputs in zip(
                ("trunk", "neck", "head"), self._stage_values, self._stage_values[1:], strict=False
            )
        }

    def serialize_model(self, metadata: Mapping[str, str]) -> bytes:
        logits = self._stage_values[-1]["logits"]
        p_live = self._graph.Sigmoid(logits[:, 1] - logits[:, 0])
        return self._graph.serialize(self._stage_values[0], {"p_live": p_live, "logits": logits}, metadata=metadata)
