"""CLIP's image and text encoders (Radford et al. 2021), split into the modules that the networks use."""

import copy

import open_clip
import torch
import torch.nn.functional as F
from open_clip.transformer import VisionTransformer
from safetensors.torch import load_file
from torch import Tensor, nn

from spooflens.core.checkpoints.backbone_weights import fetch_backbone
from spooflens.core.checkpoints.model_config import CLIP_HEAD_WIDTH, Activation
from spooflens.core.checkpoints.position_embeddings import resize_position_embeddings
from spooflens.core.models.backbones.activation import find_activation
from spooflens.core.models.base import Tensors
from spooflens.core.utils.errors import UsageError

POSITION_EMBEDDING_KEY = "visual.positional_embedding"
EPSILON = 1e-6


def compute_patch_statistics(tokens: Tensor) -> Tensor:
    """Return the per-channel mean and std of the patch tokens, concatenated: [B, 1 + N, C] to [B, 2C]."""
    patches = tokens[:, 1:].float()
    mean = patches.mean(dim=1, keepdim=True)
    variance = (patches - mean).square().mean(dim=1)
    return torch.cat([mean[:, 0], (variance + EPSILON).sqrt()], dim=-1)


def load_clip(backbone: str, grid: int | None = None, activation: Activation | None = None) -> open_clip.CLIP:
    """Return the frozen CLIP. Its weights stay memory-mapped, so processes share them.

    Args:
        backbone: The checkpoint's name.
        grid: The number of patches along a side. The default is the checkpoint's.
        activation: The activation in a model's config. The default is detected from the checkpoint.
    """
    quick_gelu = (activation or find_activation(backbone)) == "quick_gelu"
    weights = {name: tensor.float() for name, tensor in load_file(fetch_backbone(backbone)).items()}
    if "visual.proj" not in weights:
        raise UsageError(f"this architecture needs a CLIP vision transformer, which {backbone} is not")
    width, _, _, patch_size = weights["visual.conv1.weight"].shape
    vocabulary_size, text_width = weights["token_embedding.weight"].shape
    if grid:
        weights[POSITION_EMBEDDING_KEY] = torch.from_numpy(
            resize_position_embeddings(weights[POSITION_EMBEDDING_KEY].numpy(), grid)
        )
    grid = round((len(weights[POSITION_EMBEDDING_KEY]) - 1) ** 0.5)

    def count_layers(prefix: str) -> int:
        return sum(name.startswith(prefix) and name.endswith("ln_1.bias") for name in weights)

    vision = {
        "width": width,
        "layers": count_layers("visual."),
        "patch_size": patch_size,
        "image_size": grid * patch_size,
    }
    text = {"width": text_width, "layers": count_layers("transformer."), "heads": text_width // CLIP_HEAD_WIDTH}
    with torch.device("meta"):
        clip = open_clip.CLIP(
            weights["visual.proj"].shape[1], vision, text | {"vocab_size": vocabulary_size}, quick_gelu=quick_gelu
        )
    clip.load_state_dict(weights, assign=True)
    return clip.requires_grad_(False)


class ImageTrunk(nn.Module):
    """The image encoder without its last block."""

    mean: Tensor
    std: Tensor

    def __init__(self, visual: VisionTransformer) -> None:
        super().__init__()
        self.size: int = visual.image_size[0]
        self.patches, self.norm = visual.conv1, visual.ln_pre
        self.class_embedding, self.positions = visual.class_embedding, visual.positional_embedding
        self.blocks = visual.transformer.resblocks[:-1]
        self.register_buffer("mean", 255 * torch.tensor(open_clip.OPENAI_DATASET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(open_clip.OPENAI_DATASET_STD).view(3, 1, 1), persistent=False)

    def preprocess(self, crops: Tensor) -> Tensor:
        pixels = F.interpolate(crops.permute(0, 3, 1, 2).float(), (self.size, self.size), mode="bicubic")
        return (pixels - self.mean) / self.std

    def embed_patches(self, pixels: Tensor) -> Tensor:
        """Return the normalized class token and patch tokens, with position embeddings added."""
        patches = self.patches(pixels).flatten(2).transpose(1, 2)
        class_token = self.class_embedding.expand(patches.shape[0], 1, -1)
        return self.norm(torch.cat([class_token, patches], dim=1) + self.positions)

    def forward(self, pixels: Tensor) -> Tensors:
        tokens = self.embed_patches(pixels)
        statistics = []
        for block in self.blocks:
            tokens = block(tokens)
            statistics.append(compute_patch_statistics(tokens))
        return {"tokens": tokens, "statistics": torch.stack(statistics, dim=1)}  # [B, 1 + N, C], [B, L - 1, 2C]


class ClassTokenReadout(nn.Module):
    """The image encoder's last block and projection, computed for the class token only.

    The result equals CLIP's image feature. With one query per head, the key and value matrices can be applied to that
    query and to the pooled tokens instead of to every token, which makes a forward pass over a memory bank of 120 faces
    cheap.
    """

    def __init__(self, visual: VisionTransformer, copy_block: bool = False) -> None:
        super().__init__()
        block = visual.transformer.resblocks[-1]
        self.block = copy.deepcopy(block) if copy_block else block
        self.norm, self.projection = visual.ln_post, visual.proj
        self.grid: tuple[int, int] = visual.grid_size
        self.patch_map = nn.Identity()  # gives attribution tools a layer with channels on axis 1

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the image feature [B, D], and the attention's input patch tokens as a map [B, C, H, W].

        Grad-CAM cannot use the block's output patch tokens, because no gradient reaches them.
        """
        normed = self.block.ln_1(tokens)
        patch_map = self.patch_map(normed[:, 1:].transpose(1, 2).unflatten(2, self.grid))
        normed = torch.cat([normed[:, :1], patch_map.flatten(2).transpose(1, 2)], dim=1)
        token = tokens[:, 0] + self._attend(normed)
        token = token + self.block.mlp(self.block.ln_2(token))
        return self.norm(token) @ self.projection, patch_map

    def _attend(self, normed: Tensor) -> Tensor:
        attention = self.block.attn
        to_query, to_key, to_value = attention.in_proj_weight.unflatten(0, (3, attention.num_heads, -1))
        query_bias, _, value_bias = attention.in_proj_bias.unflatten(0, (3, attention.num_heads, -1))
        query = torch.einsum("bc,hdc->bhd", normed[:, 0], to_query) + query_bias
        probe = torch.einsum("bhd,hdc->bhc", query * attention.scale, to_key)  # the key bias cancels in the softmax
        pooled = (probe @ normed.transpose(1, 2)).softmax(dim=-1) @ normed
        return attention.out_proj((torch.einsum("bhc,hdc->bhd", pooled, to_value) + value_bias).flatten(1))


class TextEncoder(nn.Module):
    """The frozen text encoder, with prompt vectors as input instead of token IDs. Gradients pass through it."""

    def __init__(self, clip: open_clip.CLIP) -> None:
        super().__init__()
        self.words, self.positions = clip.token_embedding, clip.positional_embedding
        self.blocks, self.norm, self.projection = clip.transformer.resblocks, clip.ln_final, clip.text_projection
        self.width: int = clip.token_embedding.embedding_dim
        self.pad_to_full_length = False
        """Attention is causal, so padding after the end token affects only the run time."""

    def embed(self, texts: list[str]) -> Tensor:
        """Return the token embeddings of `texts`, including start, end and padding tokens: [T, 77, W]."""
        return self.words(open_clip.tokenize(texts).to(self.positions.device))

    def forward(self, prompts: Tensor) -> Tensor:
        """Encode prompts [B, N, W] to text features [B, D]."""
        batch_size, end_index = prompts.shape[0], prompts.shape[1] + 1
        length = len(self.positions) if self.pad_to_full_length else end_index + 1
        padding, start_word, end_word = self.words.weight[0], self.words.weight[-2], self.words.weight[-1]
        parts = [start_word.expand(batch_size, 1, -1), prompts, end_word.expand(batch_size, 1, -1)]
        tokens = (
            torch.cat([*parts, padding.expand(batch_size, length - end_index - 1, -1)], dim=1) + self.positions[:length]
        )
        causal_mask = torch.ones(length, length, dtype=torch.bool, device=tokens.device).tril()
        for block in self.blocks:
            tokens = block(tokens, attn_mask=causal_mask)
        return self.norm(tokens[:, end_index]) @ self.projection
