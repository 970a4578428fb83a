"""The baselines of the CFPL paper: ViT, CLIP-V, CLIP, CoOp (Zhou et al., IJCV 2022) and CoCoOp (CVPR 2022)."""

import copy

import open_clip
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.models.backbones.clip import ClassTokenReadout, ImageTrunk, TextEncoder, load_clip
from spooflens.core.models.backbones.imagenet import VIT_PIXEL_MEAN, load_imagenet_vit
from spooflens.core.models.base import Head, HeadOutput, Network, Tensors
from spooflens.core.models.cfpl.matching import CAPTIONS
from spooflens.core.models.cfpl.qformer import WORD_EMBEDDING_STD
from spooflens.core.utils.errors import UsageError

CLASS_NAMES = ["fake face.", "live face."]  # in the order of the classes
META_NET_REDUCTION = 16


class LinearHead(Head):
    """A linear classifier on the image feature."""

    signed_activation = True

    def __init__(self, readout: ClassTokenReadout) -> None:
        super().__init__()
        self.readout = readout
        self.classifier = nn.Linear(readout.projection.shape[1], 2)

    def forward(self, inputs: Tensors) -> HeadOutput:
        feature, patch_map = self.readout(inputs["tokens"])
        return HeadOutput(self.classifier(feature), feature, feature, patch_map)


class CosineClassifier(nn.Module):
    """The scaled cosine similarity of an image feature [B, D] to the class text features [B, 2, D]."""

    def __init__(self, log_scale: Tensor) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(log_scale.clone())

    def forward(self, feature: Tensor, texts: Tensor) -> Tensor:
        with torch.autocast(feature.device.type, enabled=False):  # the two cosines differ by less than float16 resolves
            return self.log_scale.exp() * F.cosine_similarity(feature[:, None].float(), texts.float(), dim=-1)


class TextHead(Head):
    """A cosine classifier on the image feature and the class text features."""

    signed_activation = True

    def __init__(self, readout: ClassTokenReadout, log_scale: Tensor) -> None:
        super().__init__()
        self.readout = readout
        self.classifier = CosineClassifier(log_scale)

    def forward(self, inputs: Tensors) -> HeadOutput:
        feature, patch_map = self.readout(inputs["tokens"])
        return HeadOutput(self.classifier(feature, inputs["texts"]), feature, feature, patch_map)


class TransformerNetwork(Network):
    """The base class of the baselines whose trunk is a vision transformer."""

    head: LinearHead | TextHead

    def __init__(self, config: ModelConfig, visual: nn.Module) -> None:
        super().__init__(config)
        self.image = ImageTrunk(visual)

    def preprocess(self, crops: Tensor) -> Tensor:
        return self.image.preprocess(crops)

    def trunk(self, pixels: Tensor) -> Tensors:
        return self.image(pixels)

    def neck(self, trunk_outputs: Tensors) -> Tensors:
        return {"tokens": trunk_outputs["tokens"]}

    def get_image_encoder_modules(self) -> tuple[nn.Module, nn.Module]:
        return self.image, self.head.readout


class Vit(TransformerNetwork):
    """A linear classifier on a ViT that was pretrained on ImageNet, without language."""

    def __init__(self, config: ModelConfig) -> None:
        visual = load_imagenet_vit(config.backbone)
        super().__init__(config, visual)
        self.image.mean.fill_(VIT_PIXEL_MEAN)
        self.image.std.fill_(VIT_PIXEL_MEAN)
        self.head = LinearHead(ClassTokenReadout(visual))


class ClipV(TransformerNetwork):
    """A linear classifier on CLIP's image encoder."""

    def __init__(self, config: ModelConfig) -> None:
        visual = load_clip(config.backbone, activation=config.activation).visual
        super().__init__(config, visual)
        self.head = LinearHead(ClassTokenReadout(visual))


class TextNetwork(TransformerNetwork):
    """The base class of the baselines whose classifier weights are the classes' text features."""

    def __init__(self, config: ModelConfig, clip: open_clip.CLIP) -> None:
        super().__init__(config, clip.visual)
        self.head = TextHead(ClassTokenReadout(clip.visual), clip.logit_scale)

    def encode_classes(self, tokens: Tensor) -> Tensor:
        """Return the class text features: [B, 2, D], or [2, D] if they do not depend on `tokens`."""
        raise NotImplementedError

    def neck(self, trunk_outputs: Tensors) -> Tensors:
        tokens = trunk_outputs["tokens"]
        return {"tokens": tokens, "texts": self.encode_classes(tokens).expand(tokens.shape[0], -1, -1)}


class Clip(TextNetwork):
    """CLIP with two fixed captions. Only the image encoder and the logit scale are trainable."""

    texts: Tensor

    def __init__(self, config: ModelConfig) -> None:
        clip = load_clip(config.backbone, activation=config.activation)
        super().__init__(config, clip)
        text = TextEncoder(clip)
        self.register_buffer("texts", text(embed_phrases(text, CAPTIONS)), persistent=False)

    def encode_classes(self, tokens: Tensor) -> Tensor:
        return self.texts


class CoOp(TextNetwork):
    """CLIP with learned context vectors before each class name."""

    names: Tensor

    def __init__(self, config: ModelConfig) -> None:
        clip = load_clip(config.backbone, activation=config.activation)
        super().__init__(config, clip)
        self.text = TextEncoder(clip)
        self.register_buffer("names", embed_phrases(self.text, CLASS_NAMES), persistent=False)
        if config.queries > (max_queries := len(self.text.positions) - self.names.shape[1] - 2):
            raise UsageError(f"queries must be at most {max_queries} for {config.arch}, not {config.queries}")
        self.context = nn.Parameter(WORD_EMBEDDING_STD * torch.randn(config.queries, self.text.width))

    def encode_contexts(self, contexts: Tensor) -> Tensor:
        """Append each class name to `contexts` [B, N, W], and return the text features [B, 2, D]."""
        names = self.names.expand(contexts.shape[0], -1, -1, -1)
        prompts = torch.cat([contexts[:, None].expand(-1, 2, -1, -1), names], dim=2)
        return self.text(prompts.flatten(0, 1)).unflatten(0, (-1, 2))

    def encode_classes(self, tokens: Tensor) -> Tensor:
        return self.encode_contexts(self.context[None])[0]


class CoCoOp(CoOp):
    """CoOp with a meta-network that shifts the context vectors according to the image feature."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.readout = copy.deepcopy(self.head.readout) if config.adapted else self.head.readout
        width = self.readout.projection.shape[1]
        hidden = width // META_NET_REDUCTION
        self.meta_net = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, self.text.width))

    def encode_classes(self, tokens: Tensor) -> Tensor:
        shift = self.meta_net(F.normalize(self.readout(tokens)[0], dim=-1))
        return self.encode_contexts(self.context + shift[:, None])


def embed_phrases(text_encoder: TextEncoder, phrases: list[str]) -> Tensor:
    """Return the token embeddings [T, N, W] of `phrases`, which have equal lengths, without start and end tokens."""
    end_index = int(open_clip.tokenize(phrases[0]).argmax())
    return text_encoder.embed(phrases)[:, 1:end_index]
