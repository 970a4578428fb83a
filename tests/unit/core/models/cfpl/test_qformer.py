"""The Q-Former against a NumPy reference."""

import math

import numpy as np
import torch
from scipy.special import erf, softmax

from spooflens.core.models.cfpl.qformer import QFormer
from tests.helpers.random_weights import assert_close


def test_qformer_equals_equation_2_in_numpy():
    qformer = QFormer(visual_width=6, width=128, length=3, depth=1).double()
    for weight in qformer.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    w = {name.removeprefix("blocks.0."): value.numpy() for name, value in qformer.state_dict().items()}

    def apply_linear(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def apply_layer_norm(x, name):
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return standard * w[f"{name}.weight"] + w[f"{name}.bias"]

    def apply_attention(x, y, name):
        matrices, biases = np.split(w[f"{name}.in_proj_weight"], 3), np.split(w[f"{name}.in_proj_bias"], 3)
        q, k, v = (source @ m.T + b for source, m, b in zip((x, y, y), matrices, biases, strict=True))
        heads = [softmax(q[:, h] @ k[:, h].T / 8, axis=1) @ v[:, h] for h in (slice(0, 64), slice(64, 128))]
        return apply_linear(np.hstack(heads), f"{name}.out_proj")

    visual = np.random.default_rng(0).normal(size=(5, 6))
    q = w["queries"]
    q = q + apply_attention(apply_layer_norm(q, "self_norm"), apply_layer_norm(q, "self_norm"), "self_attention")
    q = q + apply_attention(
        apply_layer_norm(q, "query_norm"),
        apply_layer_norm(apply_linear(visual, "project"), "visual_norm"),
        "cross_attention",
    )
    hidden = apply_linear(apply_layer_norm(q, "mlp_norm"), "mlp.0")
    assert_close(
        qformer(torch.tensor(visual)[None])[0], q + apply_linear(hidden * (1 + erf(hidden / math.sqrt(2))) / 2, "mlp.2")
    )
