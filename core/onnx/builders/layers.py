"""Transformer layers as ONNX operators. Each function mirrors the torch module whose weights it takes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from spooflens.core.onnx.graph_builder import GraphValue
from spooflens.core.onnx.quantization import apply_int8_linear
from spooflens.core.onnx.weights import LazyWeights

HEAD_WIDTH = 64

LinearBuilder = Callable[[GraphValue, NDArray, NDArray], GraphValue]
ActivationBuilder = Callable[[GraphValue], GraphValue]


def apply_gelu(x: GraphValue) -> GraphValue:
    """Add the exact GELU activation to the graph."""
    return x.graph.Gelu(x)


def apply_quick_gelu(x: GraphValue) -> GraphValue:
    """Add CLIP's sigmoid approximation of GELU to the graph."""
    return x * x.graph.Sigmoid(x * 1.702)


ACTIVATIONS = {"quick_gelu": apply_quick_gelu, "gelu": apply_gelu}


def apply_float_linear(x: GraphValue, weight: NDArray, bias: NDArray) -> GraphValue:
    """Add an unquantized linear layer. `weight` has PyTorch's layout, (outputs, inputs)."""
    return x @ weight.T + bias


def apply_linear(x: GraphValue, layer: LazyWeights, linear_builder: LinearBuilder = apply_float_linear) -> GraphValue:
    """Add a linear layer through `linear_builder`, or a float matrix product if `layer` has no bias."""
    return linear_builder(x, layer["weight"], layer["bias"]) if "bias" in layer else x @ layer["weight"].T


def apply_layer_norm(x: GraphValue, layer: LazyWeights) -> GraphValue:
    """Add layer normalization with the weight and bias of `layer`."""
    return x.graph.LayerNormalization(x, layer["weight"], layer["bias"], epsilon=1e-5)


def normalize_l2(x: GraphValue, epsilon: float = 1e-12) -> GraphValue:
    """Divide `x` by its L2 norm along the last axis, or by `epsilon` if that is larger."""
    return x / x.graph.Max(x.graph.ReduceL2(x, [-1]), epsilon)


def expand_to_batch(constant: NDArray, batch: GraphValue) -> GraphValue:
    """Repeat `constant` [...] to [B, ...], where B is the run-time batch size of `batch`."""
    graph = batch.graph
    return graph.Expand(constant[None], graph.Concat(graph.Shape(batch, end=1), [1] * constant.ndim, axis=0))


def apply_attention(
    query: GraphValue, key: GraphValue, value: GraphValue, width: int, mask: NDArray | None = None
) -> GraphValue:
    """Apply multi-head scaled dot-product attention to projected inputs [B, T, width]. `mask` is additive."""
    query, key, value = (tensor.reshape(0, 0, width // HEAD_WIDTH, -1) for tensor in (query, key, value))
    scores = query.transpose(0, 2, 1, 3) @ key.transpose(0, 2, 3, 1) * (width // (width // HEAD_WIDTH)) ** -0.5
    attention_weights = query.graph.Softmax(scores if mask is None else scores + mask)
    return (attention_weights @ value.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3).reshape(0, 0, width)


def apply_mlp(
    x: GraphValue, block: LazyWeights, activation: ActivationBuilder, linear_builder: LinearBuilder = apply_float_linear
) -> GraphValue:
    """Add the layer norm and two-layer MLP of a transformer block, without the residual connection."""
    hidden = apply_linear(apply_layer_norm(x, block / "ln_2"), block / "mlp.c_fc", linear_builder)
    return apply_linear(activation(hidden), block / "mlp.c_proj", linear_builder)


def apply_residual_block(
    tokens: GraphValue, block: LazyWeights, activation: ActivationBuilder, mask: NDArray | None = None
) -> GraphValue:
    """Apply one transformer block. These blocks account for nearly all computation, so only they are quantized."""
    linear_builder, bias = apply_int8_linear if tokens.graph.int8 else apply_float_linear, block["attn.in_proj_bias"]
    projected = linear_builder(apply_layer_norm(tokens, block / "ln_1"), block["attn.in_proj_weight"], bias)
    width = len(bias) // 3
    query, key, value = (projected[:, :, start : start + width] for start in range(0, 3 * width, width))
    tokens = tokens + apply_linear(
        apply_attention(query, key, value, width, mask), block / "attn.out_proj", linear_builder
    )
    return tokens + apply_mlp(tokens, block, activation, linear_builder)


def apply_multihead_attention(queries: GraphValue, sources: GraphValue, layer: LazyWeights) -> GraphValue:
    """Add attention from `queries` to `sources`, with the weights of a `torch.nn.MultiheadAttention`."""
    weights, biases = np.split(layer["in_proj_weight"], 3), np.split(layer["in_proj_bias"], 3)
    query, key, value = map(apply_float_linear, (queries, sources, sources), weights, biases)
    return apply_linear(apply_attention(query, key, value, len(biases[0])), layer / "out_proj")
