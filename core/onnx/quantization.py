"""Int8 quantization of a transformer's linear layers. Scales are per token, so results are batch-invariant."""

import random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from spooflens.core.onnx.graph_builder import GraphValue

INT8_MAX, ZERO_POINT = 127, np.uint8(128)  # x86 is fast on unsigned inputs only
EPSILON = 1e-12


def apply_int8_linear(tokens: GraphValue, weight: NDArray, bias: NDArray) -> GraphValue:
    """Add a quantized linear layer for `tokens` [B, T, C], calibrated on the graph's sample inputs.

    CLIP has a few outlier channels, which would leave the others very few quantization levels. So each channel is
    centered, and part of its scale is moved into the weights, as in SmoothQuant (Xiao et al. 2023). The first token
    (class or start) has a different distribution, and is centered on its own mean.
    """
    graph, sample = tokens.graph, tokens.sample
    means = np.stack([sample[:, 0].mean(axis=0), sample[:, 1:].mean(axis=(0, 1))])
    mean_indices = np.arange(sample.shape[1]).clip(max=1)
    smoothing_factors = np.sqrt(
        (np.sqrt(np.einsum("oi,oi->i", weight, weight)) + EPSILON) / _compute_channel_scales(sample[:, 1:] - means[1])
    )
    quantized_weight, weight_scales = _quantize_weight(weight / smoothing_factors)

    smoothed = tokens * smoothing_factors - graph.Gather(means * smoothing_factors, mean_indices)
    token_scales = graph.ReduceMax(graph.Abs(smoothed), [-1]) + EPSILON
    quantized_tokens = graph.QuantizeLinear(smoothed / token_scales, 1 / INT8_MAX, ZERO_POINT)
    products = graph.MatMulIntegerToFloat(
        quantized_tokens, quantized_weight, 1 / INT8_MAX, weight_scales, ZERO_POINT, domain="com.microsoft"
    )
    return products * token_scales + graph.Gather(bias + means @ weight.T, mean_indices)


def _compute_channel_scales(centered: NDArray) -> NDArray:
    directions = centered / (np.linalg.norm(centered, axis=2, keepdims=True) + EPSILON)  # some tokens are outliers too
    scales = np.sqrt(np.square(directions).sum(axis=(0, 1)))
    return scales + scales.mean() / 4 + EPSILON  # a channel that is small in the sample may be larger at run time


def _quantize_weight(weight: NDArray) -> tuple[NDArray, NDArray]:
    """Return the int8 weights [in, out], and the scale of each output.

    Without VNNI, x86 sums the products of two adjacent inputs in 16 bits. The scale also keeps the sum of each pair of
    weights in the int8 range, which prevents overflow, so that every processor gives the same result.
    """
    pairs = weight[:, ::2] + weight[:, 1::2]
    weight_scales = (np.maximum(np.abs(weight).max(axis=1), np.abs(pairs).max(axis=1)) + EPSILON) / INT8_MAX
    return np.ascontiguousarray(np.rint(weight / weight_scales[:, None]).astype(np.int8).T), weight_scales


def generate_calibration_crops(side: int) -> NDArray[np.uint8]:
    """Return two synthetic dead-leaves images, one sharp and one blurred. They calibrate as well as photos do."""
    return np.stack(
        [np.asarray(_draw_dead_leaves(seed).resize((side, side), Image.Resampling.BICUBIC)) for seed in range(2)]
    )


def _draw_dead_leaves(seed: int) -> Image.Image:
    """Draw overlapping, weakly saturated shapes whose sizes follow a power law."""
    uniform, image = random.Random(seed).random, Image.new("RGB", (256, 256), "gray")
    draw = ImageDraw.Draw(image)
    for index in range(300):
        size, x, y, gray = 200 / (1 + index) ** 0.6, 256 * uniform(), 256 * uniform(), 200 * uniform()
        corners = (x - size, y - size * uniform(), x + size * uniform(), y + size)
        (draw.ellipse if index % 2 else draw.rectangle)(corners, tuple(int(gray + 55 * uniform()) for _ in "RGB"))
    return image.filter(ImageFilter.GaussianBlur(1 + seed))
