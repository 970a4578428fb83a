"""Load Google's ImageNet ViT into open_clip's modules, so that `ImageTrunk` and `ClassTokenReadout` serve both."""

from functools import partial

import torch
from open_clip.transformer import VisionTransformer
from safetensors.torch import load_file
from torch import nn

from spooflens.core.checkpoints.backbone_weights import fetch_backbone
from spooflens.core.checkpoints.model_config import CLIP_HEAD_WIDTH
from spooflens.core.models.base import Tensors

VIT_PIXEL_MEAN = 127.5  # these weights expect pixels from -1 to 1
BLOCK_NAME_MAP = {
    "ln_1.": ["layernorm_before"],
    "attn.in_proj_": [f"attention.attention.{part}" for part in ("query", "key", "value")],
    "attn.out_proj.": ["attention.output.dense"],
    "ln_2.": ["layernorm_after"],
    "mlp.c_fc.": ["intermediate.dense"],
    "mlp.c_proj.": ["output.dense"],
}


def load_imagenet_vit(backbone: str) -> VisionTransformer:
    """Return the frozen ViT with the weights of the checkpoint `backbone`."""
    state_dict = {name.removeprefix("vit."): tensor for name, tensor in load_file(fetch_backbone(backbone)).items()}
    patches = state_dict["embeddings.patch_embeddings.projection.weight"]
    width, _, _, patch_size = patches.shape
    layer_count = sum(name.endswith("layernorm_before.bias") for name in state_dict)
    positions = state_dict["embeddings.position_embeddings"][0].clone()
    positions[1:] += state_dict["embeddings.patch_embeddings.projection.bias"]  # CLIP's patch layer has no bias
    weights = {
        "conv1.weight": patches,
        "class_embedding": state_dict["embeddings.cls_token"].flatten(),
        "positional_embedding": positions,
        "ln_post.weight": state_dict["layernorm.weight"],
        "ln_post.bias": state_dict["layernorm.bias"],
        "proj": torch.eye(width),
    }
    with torch.device("meta"):
        visual = VisionTransformer(
            image_size=round((len(positions) - 1) ** 0.5) * patch_size,
            patch_size=patch_size,
            width=width,
            layers=layer_count,
            heads=width // CLIP_HEAD_WIDTH,
            mlp_ratio=4,
            output_dim=width,
            no_ln_pre=True,
            norm_layer=partial(nn.LayerNorm, eps=1e-12),
        )
    visual.load_state_dict(weights | _convert_block_weights(state_dict, layer_count), assign=True)
    return visual.requires_grad_(False)


def _convert_block_weights(state_dict: Tensors, layer_count: int) -> Tensors:
    weights = {}
    for layer in range(layer_count):
        for target_prefix, source_names in BLOCK_NAME_MAP.items():
            for kind in ("weight", "bias"):
                parts = [state_dict[f"encoder.layer.{layer}.{name}.{kind}"] for name in source_names]
                weights[f"transformer.resblocks.{layer}.{target_prefix}{kind}"] = (
                    torch.cat(parts) if parts[1:] else parts[0]
                )
    return weights
