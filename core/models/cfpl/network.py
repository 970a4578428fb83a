"""CFPL: Class Free Prompt Learning (Liu et al., CVPR 2024). docs/models/methods.md lists the deviations."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.models.backbones.clip import (
    ClassTokenReadout,
    ImageTrunk,
    TextEncoder,
    compute_patch_statistics,
    load_clip,
)
from spooflens.core.models.base import Head, HeadOutput, Network, Tensors
from spooflens.core.models.cfpl.captions import CaptionClassifier
from spooflens.core.models.cfpl.matching import CAPTIONS, PromptTextMatching
from spooflens.core.models.cfpl.qformer import QFormer
from spooflens.core.models.cfpl.statistics import CloseExpert, StatisticsClassifier
from spooflens.core.models.cfpl.style import compute_content_feature, compute_style_feature, mix_styles_randomly
from spooflens.core.utils.errors import UsageError

GATE_REDUCTION = 16


class Gate(nn.Sequential):
    """The modulation gate w = sigmoid(W₂ relu(W₁ t)) (eq. 6), where t concatenates the text features [B, K, D]."""

    def __init__(self, width: int, prompt_count: int) -> None:
        super().__init__(
            nn.Flatten(),
            nn.Linear(prompt_count * width, width // GATE_REDUCTION, bias=False),
            nn.ReLU(),
            nn.Linear(width // GATE_REDUCTION, width, bias=False),
            nn.Sigmoid(),
        )


class CfplHead(Head):
    """The classifier on the modulated image feature, plus the optional statistics and caption logit terms."""

    signed_activation = True

    def __init__(self, readout: ClassTokenReadout, config: ModelConfig) -> None:
        super().__init__()
        token_width, width = readout.projection.shape
        self.readout = readout
        self.gate = Gate(width, 2 if config.prompts == "both" else 1) if config.gate else None
        self.classifier = nn.Linear(width, 2)
        layer_count = len(config.statistic_layers)
        self.statistics = StatisticsClassifier(2 * token_width * layer_count) if layer_count else None
        self.close = CloseExpert(2 * token_width * layer_count) if layer_count and config.close_expert else None
        self.captions = CaptionClassifier(config.captions, width) if config.captions else None

    def compute_modulation(self, texts: Tensor) -> Tensor:
        """Return the factors [B, D] for the image feature: the gate's output, or else the mean text feature."""
        return texts.mean(dim=1) if self.gate is None else self.gate(texts)

    def get_features(self, inputs: Tensors, head_output: HeadOutput) -> Tensor:
        return head_output.feature if self.statistics is None else self.statistics.standardize(inputs["statistics"])

    def forward(self, inputs: Tensors) -> HeadOutput:
        image_feature, patch_map = self.readout(inputs["tokens"])
        feature = self.compute_modulation(inputs["texts"]) * image_feature
        logits = self.classifier(feature)
        if self.statistics is not None:
            term = self.statistics(inputs["statistics"])
            if self.close is not None:
                term = self.close(self.statistics.standardize(inputs["statistics"]), term)
            logits = logits + term
        if self.captions is not None:
            logits = logits + self.captions(image_feature)
        return HeadOutput(logits, feature, image_feature, patch_map)


class Cfpl(Network):
    """CLIP with a content and a style Q-Former, whose prompts modulate the image feature."""

    head: CfplHead

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        clip = load_clip(config.backbone, config.grid, config.activation)
        self.image = ImageTrunk(clip.visual)
        self.last_block = clip.visual.transformer.resblocks[-1]
        self.text = TextEncoder(clip)
        last_layer = len(self.image.blocks) + (not config.shortcut)
        if not all(1 <= layer <= last_layer for layer in config.statistic_layers):
            raise UsageError(f"statistic_layers: {config.backbone} has layers 1 to {last_layer}")

        token_width = len(self.image.class_embedding)
        widths = {"content": token_width, "style": 2 * token_width}
        self.qformers = nn.ModuleDict(
            {
                kind: QFormer(width, self.text.width, config.queries, config.depth)
                for kind, width in widths.items()
                if config.prompts in (kind, "both")
            }
        )
        self.shortcuts = None
        if config.shortcut:
            self.shortcuts = nn.ModuleDict({kind: nn.Linear(*self.text.projection.shape) for kind in self.qformers})
        self.matching = None
        if config.matching != "off" and "content" in self.qformers:
            self.matching = PromptTextMatching(self.text.embed(CAPTIONS), product=config.matching == "product")
        self.head = CfplHead(ClassTokenReadout(clip.visual, copy_block=config.adapted), config)

    def preprocess(self, crops: Tensor) -> Tensor:
        return self.image.preprocess(crops)

    def trunk(self, pixels: Tensor) -> Tensors:
        return self.image(pixels)

    def get_image_encoder_modules(self) -> tuple[nn.Module, nn.Module]:
        return self.image, self.head.readout

    def get_prompt_modules(self) -> list[nn.Module]:
        return [self.qformers, *filter(None, [self.head.gate])]

    def get_embeddings(self, inputs: Tensors, head_output: HeadOutput) -> Tensors:
        prompts = dict(zip(self.qformers, inputs["texts"].unbind(dim=1), strict=True))
        statistics_features = (
            {} if self.head.statistics is None else {"statistics": self.head.get_features(inputs, head_output)}
        )
        return super().get_embeddings(inputs, head_output) | prompts | statistics_features

    def neck(self, trunk_outputs: Tensors) -> Tensors:
        return self._run_prompt_branch(trunk_outputs)[0]

    def generate_prompts(self, trunk_outputs: Tensors) -> tuple[Tensors, Tensor]:
        """Return each Q-Former's prompt [B, N, W], and the patch statistics [B, L, 2C] that they were computed from."""
        tokens, statistics = trunk_outputs["tokens"], trunk_outputs["statistics"]
        if not self.config.shortcut:
            tokens = self.last_block(tokens)
            statistics = torch.cat([statistics, compute_patch_statistics(tokens)[:, None]], dim=1)
        styles = mix_styles_randomly(statistics) if self.training and self.config.style_mixing else statistics
        visual = {"content": compute_content_feature(tokens, statistics[:, -1]), "style": compute_style_feature(styles)}
        return {kind: qformer(visual[kind]) for kind, qformer in self.qformers.items()}, statistics

    def _encode_prompts(self, prompts: Tensors) -> Tensor:
        """Return the text features [B, K, D], in the order of `qformers`."""
        if self.shortcuts is not None and not self.training:
            return torch.stack([self.shortcuts[kind](prompt.mean(dim=1)) for kind, prompt in prompts.items()], dim=1)
        return self.text(torch.stack(list(prompts.values()), dim=1).flatten(0, 1)).unflatten(0, (-1, len(prompts)))

    def _run_prompt_branch(self, trunk_outputs: Tensors) -> tuple[Tensors, Tensors]:
        """Return the head's inputs and the prompts."""
        prompts, statistics = self.generate_prompts(trunk_outputs)
        inputs = {"tokens": trunk_outputs["tokens"], "texts": self._encode_prompts(prompts)}
        if self.config.statistic_layers:
            inputs["statistics"] = statistics[:, [layer - 1 for layer in self.config.statistic_layers]].flatten(1)
        return inputs, prompts

    def fit_normalization(self, trunk_outputs: Tensors) -> None:
        if self.head.statistics is not None:
            self.head.statistics.fit_scale(self.neck(trunk_outputs)["statistics"])

    def compute_losses(self, trunk_outputs: Tensors, labels: Tensor) -> Tensors:
        """Return the classification and matching losses (eq. 7)."""
        inputs, prompts = self._run_prompt_branch(trunk_outputs)
        losses = {"classification": F.cross_entropy(self.head(inputs).logits, labels)}
        if self.matching is not None:
            losses["matching"] = self.matching(prompts["content"], labels)
        return losses
