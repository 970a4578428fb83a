"""Select the output of an external ONNX graph that holds its class scores."""

from collections.abc import Mapping

import numpy as np

from spooflens.core.scoring.scorer import sigmoid
from spooflens.core.utils.arrays import Floats
from spooflens.core.utils.errors import Parameter, UsageError

MAX_CLASS_COUNT = 16  # a wider output is taken for an embedding; SiW-M, with live and 14 attack types, fits
TOLERANCE = 2e-3  # allows for float16 rounding


def select_output(graph_name: str, outputs: Mapping[str, Floats]) -> str:
    """Return the name of the output with the class scores.

    Args:
        graph_name: The graph's name in error messages.
        outputs: The candidates in the graph's order, each with a row for each example.

    Raises:
        UsageError: All outputs are too wide, or several could be the scores and they differ.
    """
    candidates = [name for name, values in outputs.items() if values.shape[1] <= MAX_CLASS_COUNT]
    description = ", ".join(f"{name!r} ({values.shape[1]} values)" for name, values in outputs.items())
    if not candidates:
        raise UsageError(
            f"{graph_name} has only outputs that look like embeddings: {description}; export it with its classifier,"
            " or name the output that holds class scores",
            Parameter("output"),
        )
    first, *others = (outputs[name] for name in candidates)
    if not all(_is_derived(first, other) or _is_derived(other, first) for other in others):
        raise UsageError(
            f"{graph_name} has several outputs that could be its scores: {description}; name one", Parameter("output")
        )
    return candidates[0]


def _is_derived(values: Floats, logits: Floats) -> bool:
    """Return whether each column of `values` is a column of `logits`, as it is or as a probability."""
    with np.errstate(invalid="ignore"):
        log_probabilities = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    forms = np.hstack([logits, log_probabilities, np.exp(log_probabilities), sigmoid(logits)])
    matches = np.isclose(values[:, :, None], forms[:, None, :], atol=TOLERANCE).all(axis=0)
    return bool(matches.any(axis=1).all())
