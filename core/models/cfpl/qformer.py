"""CFPL's Q-Former (eq. 2): learned queries that turn visual features into a prompt."""

import torch
from torch import Tensor, nn

HEAD_WIDTH = 64
WORD_EMBEDDING_STD = 0.02  # of CLIP's token embeddings


class QFormerBlock(nn.Module):
    """Self-attention, cross-attention to the visual features and an MLP, each with pre-normalization and a residual."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.self_norm, self.query_norm, self.visual_norm, self.mlp_norm = (nn.LayerNorm(width) for _ in range(4))
        self.self_attention = nn.MultiheadAttention(width, width // HEAD_WIDTH, batch_first=True)
        self.cross_attention = nn.MultiheadAttention(width, width // HEAD_WIDTH, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, queries: Tensor, visual: Tensor) -> Tensor:
        normed = self.self_norm(queries)
        queries = queries + self.self_attention(normed, normed, normed)[0]
        visual = self.visual_norm(visual)
        queries = queries + self.cross_attention(self.query_norm(queries), visual, visual)[0]
        return queries + self.mlp(self.mlp_norm(queries))


class QFormer(nn.Module):
    """`depth` blocks that refine `length` learned queries into a prompt."""

    def __init__(self, visual_width: int, width: int, length: int, depth: int) -> None:
        super().__init__()
        self.queries = nn.Parameter(WORD_EMBEDDING_STD * torch.randn(length, width))
        self.project = nn.Linear(visual_width, width)  # not in the paper, but the two widths differ
        self.blocks = nn.ModuleList(QFormerBlock(width) for _ in range(depth))

    def forward(self, visual: Tensor) -> Tensor:
        """Map visual features [B, M, C] to a prompt [B, N, W]."""
        visual = self.project(visual)
        prompt = self.queries.expand(visual.shape[0], -1, -1)
        for block in self.blocks:
            prompt = block(prompt, visual)
        return prompt
