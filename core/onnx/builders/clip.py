"""ONNX graph builders for the modules in `core.models.backbones.clip`."""

import numpy as np
from numpy.typing import NDArray

from spooflens.core.checkpoints.model_config import CLIP_MEAN, CLIP_STD
from spooflens.core.onnx.builders.layers import (
    HEAD_WIDTH,
    ActivationBuilder,
    apply_layer_norm,
    apply_linear,
    apply_mlp,
    apply_residual_block,
    expand_to_batch,
)
from spooflens.core.onnx.graph_builder import GraphValue, GraphValues
from spooflens.core.onnx.weights import LazyWeights

VARIANCE_FLOOR = 1e-6
BICUBIC_COEFFICIENT = -0.75  # PyTorch's bicubic kernel


def build_image_trunk(crops: GraphValue, image: LazyWeights, activation: ActivationBuilder) -> GraphValues:
    """Mirror `ImageTrunk`, including its preprocessing of uint8 `crops`."""
    tokens, statistics = _embed_patches(crops, image, image["positions"]), []
    for block in (image / "blocks").list_children():
        tokens = apply_residual_block(tokens, block, activation)
        statistics.append(build_patch_statistics(tokens)[:, None])
    return {"tokens": tokens, "statistics": crops.graph.Concat(*statistics, axis=1)}


def build_patch_statistics(tokens: GraphValue) -> GraphValue:
    """Return the per-channel mean and std of the patch tokens, concatenated: [B, 1 + N, C] to [B, 2C]."""
    graph, patches = tokens.graph, tokens[:, 1:]
    mean = patches.mean(1, keepdims=True)
    centered = patches - mean
    return graph.Concat(mean[:, 0], graph.Sqrt((centered * centered).mean(1) + VARIANCE_FLOOR), axis=1)


def build_class_token_readout(tokens: GraphValue, readout: LazyWeights, activation: ActivationBuilder) -> GraphValue:
    """Mirror `ClassTokenReadout`. The head axis is moved first, so that each head needs one matmul for the batch."""
    graph, block = tokens.graph, readout / "block"
    to_query, to_key, to_value = np.split(block["attn.in_proj_weight"], 3)
    query_bias, _, value_bias = np.split(block["attn.in_proj_bias"], 3)
    width = len(query_bias)
    head_shape = (width // HEAD_WIDTH, -1, width)
    normed = apply_layer_norm(tokens, block / "ln_1")
    query = (normed[:, 0] @ to_query.T + query_bias).reshape(0, head_shape[0], -1) * (width // head_shape[0]) ** -0.5
    probe = (query.transpose(1, 0, 2) @ to_key.reshape(head_shape)).transpose(1, 0, 2)
    pooled = graph.Softmax(probe @ normed.transpose(0, 2, 1)) @ normed
    values = (pooled.transpose(1, 0, 2) @ to_value.reshape(head_shape).transpose(0, 2, 1)).transpose(1, 0, 2)
    token = tokens[:, 0] + apply_linear(values.reshape(0, width) + value_bias, block / "attn.out_proj")
    token = token + apply_mlp(token, block, activation)
    return apply_layer_norm(token, readout / "norm") @ readout["projection"]


def build_text_encoder(prompts: GraphValue, text: LazyWeights, activation: ActivationBuilder) -> GraphValue:
    """Encode prompts [B, N, W] to text features [B, D]."""
    length = prompts.sample.shape[1] + 2
    start, end = (expand_to_batch(word[None].copy(), prompts) for word in text["words.weight"][-2:])
    tokens = prompts.graph.Concat(start, prompts, end, axis=1) + text["positions"][:length]
    causal = np.triu(np.full((length, length), -np.inf, np.float32), 1)
    for block in (text / "blocks").list_children():
        tokens = apply_residual_block(tokens, block, activation, causal)
    return apply_layer_norm(tokens[:, -1], text / "norm") @ text["projection"]


def _embed_patches(crops: GraphValue, image: LazyWeights, positions: NDArray) -> GraphValue:
    """Embed the patches with one matmul, which equals a convolution whose windows do not overlap."""
    graph, filters = crops.graph, image["patches.weight"]
    grid, patch = round((len(positions) - 1) ** 0.5), filters.shape[-1]
    pixels = _resize_bicubic(graph.Cast(crops, to=1), crops.sample.shape[1], grid * patch)
    windows = pixels.reshape(0, grid, patch, grid, 3 * patch).transpose(0, 1, 3, 2, 4).reshape(0, grid * grid, -1)
    mean, std = (255 * np.tile(values, patch * patch) for values in (CLIP_MEAN, CLIP_STD))
    patches = (windows - mean) / std @ filters.transpose(2, 3, 1, 0).reshape(-1, len(filters))
    tokens = graph.Concat(expand_to_batch(image["class_embedding"][None], crops), patches, axis=1) + positions
    return apply_layer_norm(tokens, image / "norm")


def _resize_bicubic(pixels: GraphValue, old_size: int, new_size: int) -> GraphValue:
    """Resize [B, H, W, 3] with two matmuls, which is several times faster than the Resize operator."""
    for _ in range(2 if old_size != new_size else 0):
        rows = pixels.graph.MatMul(compute_bicubic_matrix(old_size, new_size), pixels.reshape(0, old_size, -1))
        pixels = rows.reshape(0, new_size, -1, 3).transpose(0, 2, 1, 3)
    return pixels


def compute_bicubic_matrix(old_size: int, new_size: int) -> NDArray[np.float32]:
    """Return the matrix [new_size, old_size] that bicubic `torch.nn.functional.interpolate` applies along one axis."""
    centers = (np.arange(new_size)[:, None] + 0.5) * old_size / new_size - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    distance = np.abs(centers - taps)
    near, far = (
        ((BICUBIC_COEFFICIENT + 2) * distance - (BICUBIC_COEFFICIENT + 3)) * distance**2 + 1,
        BICUBIC_COEFFICIENT * (((distance - 5) * distance + 8) * distance - 4),
    )
    matrix = np.zeros((new_size, old_size), np.float32)
    np.add.at(matrix, (np.arange(new_size)[:, None], taps.clip(0, old_size - 1)), np.where(distance <= 1, near, far))
    return matrix
