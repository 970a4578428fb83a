"""The int8 linear layer."""

import numpy as np
import pytest

from spooflens.core.onnx.graph_builder import GraphBuilder
from spooflens.core.onnx.quantization import apply_int8_linear
from spooflens.core.onnx.session import open_session


def run_int8_linear(sample, inputs, weight, bias):
    graph = GraphBuilder()
    tokens = graph.add_input(sample)
    model = graph.serialize({"tokens": tokens}, {"out": apply_int8_linear(tokens, weight, bias)})
    return open_session(model).run(None, {"tokens": inputs})[0]


def test_int8_linear_tolerates_outlier_channels_and_first_token():
    weight, bias, tokens = map(np.random.default_rng(0).standard_normal, [(64, 256), 64, (2, 8, 50, 256)], ["f"] * 3)
    tokens[..., :2] += 300
    tokens[:, :, 0, 5] -= 500
    error = run_int8_linear(*tokens, weight, bias) - (tokens[1] @ weight.T + bias)
    assert error.std() < 0.02 * 256**0.5  # of what the small channels add


def test_int8_linear_does_not_overflow_at_maximum_products():
    ones = np.ones((1, 3, 64), np.float32)
    actual = run_int8_linear(
        ones * np.float32([[0], [1], [-1]]), ones, np.ones((4, 64), np.float32), np.zeros(4, np.float32)
    )
    assert actual == pytest.approx(np.full((1, 3, 4), 64), rel=0.02)
