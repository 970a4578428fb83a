"""A forward pass that records the intermediate tensors for attribution, without modifying the shared network."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spooflens.core.models.backbones.clip import ClassTokenReadout, ImageTrunk
from spooflens.core.models.base import HeadOutput, Network
from spooflens.core.models.cfpl.network import Gate
from spooflens.core.models.cfpl.qformer import QFormerBlock

ModuleT = TypeVar("ModuleT", bound=nn.Module)


@dataclass(frozen=True)
class ForwardTrace:
    """The recorded tensors. Each is part of the autograd graph of the logits."""

    head_output: HeadOutput
    layers: list[Tensor]
    """The output of each transformer block in the trunk, or of a ResNet's last layer, as [B, C, H, W]."""
    attention: list[list[Tensor]]
    """For each transformer block, its attention weights [B, heads, T, T] from each call. CFPL calls its last block
    twice.
    """
    queries: list[Tensor]
    """For each block of CFPL's content Q-Former, its cross-attention weights [B, queries, N]."""
    gate: Tensor | None
    """The factors of CFPL's gate: [B, D]."""


def find_module(network: Network, module_type: type[ModuleT]) -> ModuleT | None:
    """Return the first submodule of type `module_type`, or None."""
    return next((module for module in network.modules() if isinstance(module, module_type)), None)


def get_content_blocks(network: Network) -> list[QFormerBlock]:
    """Return the blocks of CFPL's content Q-Former, which other architectures do not have."""
    modules = network.named_modules()
    return [
        module for name, module in modules if name.startswith("qformers.content.") and isinstance(module, QFormerBlock)
    ]


def trace_forward(shared_network: Network, crops: Tensor) -> ForwardTrace:
    """Run `crops` [B, H, W, 3] through a hooked copy of `shared_network`, which shares its weights."""
    network = shared_network.copy_with_shared_weights()
    layers, attention = _record_layers(network), _record_attention(network)
    cross_attention_outputs = _record_outputs(block.cross_attention for block in get_content_blocks(network))
    gates = _record_outputs(module for module in network.modules() if isinstance(module, Gate))
    pixels = network.preprocess(crops).requires_grad_()
    head_output = network.head(network.neck(network.trunk(pixels)))
    return ForwardTrace(
        head_output,
        layers or [head_output.activation],
        attention,
        [weights for _, weights in cross_attention_outputs],
        next(iter(gates), None),
    )


def _record_layers(network: Network) -> list[Tensor]:
    layers: list[Tensor] = []

    def record_feature_map(module: nn.Module, inputs: tuple, tokens: Tensor) -> Tensor:
        side = round((tokens.shape[1] - 1) ** 0.5)
        layers.append(tokens[:, 1:].transpose(1, 2).unflatten(2, (side, side)))
        return torch.cat([tokens[:, :1], layers[-1].flatten(2).transpose(1, 2)], dim=1)

    if trunk := find_module(network, ImageTrunk):
        for block in trunk.blocks:
            block.register_forward_hook(record_feature_map)
    return layers


class _RecordingAttention(nn.Module):
    """An unfused equivalent of the attention module, which records the weights that the fused kernel discards."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.fused = attention
        self.weights: list[Tensor] = []

    def forward(self, tokens: Tensor, **unused: None) -> Tensor:
        projected = F.linear(tokens, self.fused.in_proj_weight, self.fused.in_proj_bias)
        query, key, value = projected.unflatten(2, (3, self.fused.num_heads, -1)).permute(2, 0, 3, 1, 4)
        self.weights.append((query * self.fused.scale @ key.transpose(2, 3)).softmax(dim=-1))
        return self.fused.out_proj((self.weights[-1] @ value).transpose(1, 2).flatten(2))


def _record_attention(network: Network) -> list[list[Tensor]]:
    trunk, readout = find_module(network, ImageTrunk), find_module(network, ClassTokenReadout)
    blocks = [*(trunk.blocks if trunk else ()), *([readout.block] if readout else ())]
    for block in blocks:
        block.attn = _RecordingAttention(block.attn)
    if readout:  # its class-token fast path does not compute the full attention matrix
        readout._attend = lambda normed: readout.block.attn(normed)[:, 0]  # type: ignore[method-assign]
    return [block.attn.weights for block in blocks]


def _record_outputs(modules: Iterable[nn.Module]) -> list[Any]:
    outputs: list[Any] = []
    for module in modules:
        module.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    return outputs
