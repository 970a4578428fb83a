"""ONNX graphs of MTCNN's three networks (Zhang et al. 2016), with the authors' weights from the `mtcnn` package."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import distribution

import joblib
import numpy as np
from numpy.typing import NDArray

from spooflens.core.onnx.graph_builder import GraphBuilder, GraphValue

# The max-pooling kernel size after each convolution, or 0 for no pooling.
POOL_SIZES = {"pnet": (2, 0, 0), "rnet": (3, 3, 0), "onet": (3, 3, 2, 0)}
CHANNEL_BLOCK_SIZE = 8


def build_detector_graphs() -> dict[str, bytes]:
    """Return the serialized P-Net, R-Net, O-Net and non-maximum suppression graphs.

    The graphs' keys and their input and output names are stored in exported models.
    """
    return {
        "propose": _build_proposal_graph(),
        "refine": _build_refinement_graph("rnet", 24),
        "output": _build_refinement_graph("onet", 48),
        "thin": _build_nms_graph(),
    }


def _build_proposal_graph() -> bytes:
    """Build P-Net: pixels [1, H, W, 3] to each window's box offsets [1, 4, h, w] and face probability [1, h, w]."""
    graph, weights = GraphBuilder(), _load_weights("pnet")
    pixels = graph.add_input(np.zeros((1, 12, 12, 3), np.uint8))
    maps = _build_convolutions(_normalize_pixels(pixels), weights, POOL_SIZES["pnet"])
    shifts, shift_bias, logits, logit_bias = weights
    filters = np.concatenate([shifts, np.diff(logits)], axis=3).transpose(3, 2, 0, 1)
    combined = graph.Conv(maps, filters, np.concatenate([shift_bias, np.diff(logit_bias)]))
    outputs = {"shifts": combined[:, :4], "chances": graph.Sigmoid(combined[:, 4])}
    return graph.serialize({"pixels": pixels}, outputs, {1: None, 2: None, 3: None})


def _build_refinement_graph(name: str, side: int) -> bytes:
    """Build R-Net or O-Net: pixels and square boxes [N, 4] to each box's offsets [N, 4] and face probability [N]."""
    graph, weights = GraphBuilder(), _load_weights(name)
    pixels, squares = graph.add_input(np.zeros((1, 12, 12, 3), np.uint8)), graph.add_input(np.zeros((1, 4), np.float32))
    batch_indices = graph.Expand([0], graph.Shape(squares, end=1))
    patches = graph.RoiAlign(
        _normalize_pixels(pixels), squares, batch_indices, output_height=side, output_width=side, sampling_ratio=2
    )
    flat = _build_convolutions(patches, weights, POOL_SIZES[name]).transpose(0, 3, 2, 1).reshape(0, -1)
    hidden = graph.PRelu(flat @ next(weights) + next(weights), next(weights))
    shifts, *_, logits = (hidden @ matrix + next(weights) for matrix in weights)
    outputs = {"shifts": shifts, "chances": graph.Sigmoid(logits[:, 1] - logits[:, 0])}
    return graph.serialize({"pixels": pixels, "squares": squares}, outputs, dict.fromkeys(range(3)))


def _build_nms_graph() -> bytes:
    """Build non-maximum suppression, which returns the indices of the retained boxes by descending probability."""
    graph, shapes = GraphBuilder(), {"corners": (1, 4), "chances": (1,), "overlap": (1,)}
    inputs = {name: graph.add_input(np.ones(shape, np.float32)) for name, shape in shapes.items()}
    selected = graph.NonMaxSuppression(
        inputs["corners"][None], inputs["chances"][None, None], [2**31], inputs["overlap"]
    )
    return graph.serialize(inputs, {"kept": selected[:, 2]}, {0: None})


def _normalize_pixels(pixels: GraphValue) -> GraphValue:
    return (pixels.graph.Cast(pixels.transpose(0, 3, 1, 2), to=1) - 127.5) * (1 / 128)


def _build_convolutions(maps: GraphValue, weights: Iterator[NDArray], pool_sizes: tuple[int, ...]) -> GraphValue:
    """Build the convolution, PReLU and pooling layers.

    ONNX Runtime is fastest on complete channel blocks that only convolutions and pooling operate on. So channels are
    padded to `CHANNEL_BLOCK_SIZE`, and each PReLU is the sum of two depthwise 1×1 convolutions.
    """
    graph = maps.graph
    for pool_size in pool_sizes:
        filters, bias, slopes = next(weights).transpose(3, 2, 0, 1), next(weights), next(weights).reshape(-1, 1, 1, 1)
        width = -(-len(bias) // CHANNEL_BLOCK_SIZE) * CHANNEL_BLOCK_SIZE
        maps = graph.Conv(maps, _pad_to(filters, width, maps.sample.shape[1]), _pad_to(bias, width))
        scaled = partial(graph.Conv, group=width)
        maps = scaled(graph.Relu(maps), _pad_to(1 - slopes, width)) + scaled(maps, _pad_to(slopes, width))
        if pool_size:
            maps = graph.MaxPool(maps, kernel_shape=[pool_size] * 2, strides=[2, 2], ceil_mode=1)
    return maps


def _pad_to(array: NDArray, *lengths: int) -> NDArray:
    shape = (*lengths, *array.shape[len(lengths) :])
    return np.pad(array, [(0, new - old) for new, old in zip(shape, array.shape, strict=True)])


def _load_weights(name: str) -> Iterator[NDArray]:
    """Return the weights in layer order, without importing the `mtcnn` package, which needs TensorFlow."""
    return iter(joblib.load(distribution("mtcnn").locate_file(f"mtcnn/assets/weights/{name}.lz4")))
