"""The scorer for an external ONNX graph, and the trial runs that complete its configuration."""

from collections.abc import Sequence

import numpy as np

from spooflens.core.checkpoints.external_onnx_config import ExternalOnnxConfig, OutputKind
from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.media.boxes import Crop
from spooflens.core.scoring.external_onnx.graph import ExternalOnnxGraph
from spooflens.core.scoring.external_onnx.outputs import select_output
from spooflens.core.scoring.scorer import CropScorer
from spooflens.core.utils.arrays import Floats
from spooflens.core.utils.errors import Parameter, SpooflensError, UsageError

MAX_ABS_LOGIT = 30.0  # for probabilities that were rounded to 0 or 1; it still gives a p_live below 1
PROBABILITY_TOLERANCE = 0.01  # allows for float16 rounding


class ExternalOnnxScorer(CropScorer):
    """Converts a graph's logits or probabilities to the live logit. Every class except `live_index` counts as spoof."""

    engine = "onnx"

    def __init__(self, graph: ExternalOnnxGraph, config: ExternalOnnxConfig, model_info: ModelInfo) -> None:
        self._graph, self._config, self.model_info = graph, config, model_info

    def compute_logits(self, crops: Sequence[Crop]) -> Floats:
        values = self._graph.run(crops, self._config)
        live, others = values[:, self._config.live_index], np.delete(values, self._config.live_index, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self._config.output_kind == "probabilities":
                rest = others.sum(axis=1) if others.size else 1 - live
                logits = (np.log(live.clip(0)) - np.log(rest.clip(0))).clip(-MAX_ABS_LOGIT, MAX_ABS_LOGIT)
            else:
                logits = np.where(live == np.inf, np.nan, live - (np.logaddexp.reduce(others, 1) if others.size else 0))
        return -logits if self._config.spoof_score else logits


def resolve_config(
    graph: ExternalOnnxGraph, config: ExternalOnnxConfig, crops: Sequence[Crop], output_kind: OutputKind | None = None
) -> ExternalOnnxConfig:
    """Validate `config` against `graph`, and return it with `output` and `output_kind` filled in.

    Args:
        graph: The external graph.
        config: The user's settings.
        crops: Example crops, on which the output and its kind are detected.
        output_kind: Overrides the detected kind.

    Raises:
        UsageError: The normalization, the output name or the live index does not match the graph.
        SpooflensError: The graph has no score output, or returns non-finite values.
    """
    _check_normalization(graph, config)
    config = config.with_changes(output=_find_output(graph, config, crops))
    values = graph.run(crops, config)
    if not np.isfinite(values).all():
        raise SpooflensError(f"{graph.name} gives values that are not finite; check scale, mean and std")
    _check_classes(graph.name, config, values.shape[1])
    in_range = bool(((values >= -PROBABILITY_TOLERANCE) & (values <= 1 + PROBABILITY_TOLERANCE)).all())
    sum_to_one = values.shape[1] > 1 and np.allclose(values.sum(axis=1), 1, atol=PROBABILITY_TOLERANCE)
    detected_kind = (
        "probabilities" if in_range and (sum_to_one or graph.has_probability_activation(config.output)) else "logits"
    )
    return config.with_changes(output_kind=output_kind or detected_kind)


def _check_normalization(graph: ExternalOnnxGraph, config: ExternalOnnxConfig) -> None:
    if {len(config.mean), len(config.std)} - {1, graph.channels}:
        raise UsageError(f"mean and std need one value, or one for each of the model's {graph.channels} channels")
    if graph.pixel_type == np.uint8 and (config.scale, {*config.mean}, {*config.std}) != (1, {0}, {1}):
        raise UsageError(f"{graph.name} takes raw uint8 pixels, so scale, mean and std must not be set")
    if config.scale > 1:
        raise UsageError(
            "the scale multiplies pixels of 0 to 255: give 1/255 for 0 to 1, or 1 to leave them", Parameter("scale")
        )
    if max(config.mean) > 255 * config.scale:
        raise UsageError(
            f"the mean {max(config.mean):g} is subtracted from scaled pixels, whose maximum is"
            f" {255 * config.scale:g}; give a scale of 1",
            Parameter("scale"),
            ", or a smaller mean",
        )


def _find_output(graph: ExternalOnnxGraph, config: ExternalOnnxConfig, crops: Sequence[Crop]) -> str:
    names = graph.list_score_outputs()
    if not names:
        raise SpooflensError(f"{graph.name} has no output with one score, or one row of scores, for each face")
    if not config.output:
        return select_output(graph.name, {name: graph.run(crops, config.with_changes(output=name)) for name in names})
    if config.output not in names:
        raise UsageError(
            f"{graph.name} has no output of scores named {config.output!r}; choose from {', '.join(names)}"
        )
    return config.output


def _check_classes(name: str, config: ExternalOnnxConfig, class_count: int) -> None:
    if class_count == 1 and config.live_index:
        raise UsageError(
            f"{name} gives one number, so the live index is 0; if it is high for attacks, say so",
            Parameter("spoof_score"),
        )
    if config.live_index >= class_count:
        raise UsageError(f"{name} gives {class_count} classes, so the live index is from 0 to {class_count - 1}")
    if class_count > 1 and config.spoof_score:
        raise UsageError(f"{name} gives {class_count} classes, not one score for attacks; give only the live index")
