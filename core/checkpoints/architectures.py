"""The registry of architectures. It holds import paths, so reading it does not import torch."""

from typing import NamedTuple

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.checkpoints.model_info import Capability
from spooflens.core.utils.errors import UsageError


class Architecture(NamedTuple):
    """An entry of `ARCHITECTURES`.

    Attributes:
        title: The display name.
        network: The import path of its `Network` subclass, as `module:class`.
        graph: The import path of its `NetworkGraph`. With one, it converts to ONNX without torch, and runs as int8
            by default on a CPU. Without one, it runs on torch by default, and converts through torch's exporter.
        backbone: The required backbone, or None if any CLIP backbone is accepted.
        backbone_suffix: Appended to the backbone's name to select other weights of the same shape.
        config_fields: The `ModelConfig` fields that it uses, in addition to the backbone and the crop spec.
        capabilities: What it supports in addition to `features` and `gradients`.
    """

    title: str
    network: str
    graph: str | None = None
    backbone: str | None = None
    backbone_suffix: str = ""
    config_fields: tuple[str, ...] = ()
    capabilities: tuple[Capability, ...] = ("attention",)


CFPL_FIELDS = ("queries", "depth", "prompts", "matching", "style_mixing", "gate", "statistic_layers")
CFPL_PATHS = ("spooflens.core.models.cfpl.network:Cfpl", "spooflens.core.onnx.builders.cfpl:CfplGraph")
BASELINES = "spooflens.core.models.baselines"

ARCHITECTURES = {
    "cfpl": Architecture("CFPL", *CFPL_PATHS, config_fields=CFPL_FIELDS),
    "resnet18": Architecture("ResNet-18", f"{BASELINES}.resnet:ResNet18", backbone="resnet18", capabilities=()),
    "vit": Architecture("ViT", f"{BASELINES}.transformers:Vit", backbone_suffix="-imagenet"),
    "clip-v": Architecture("CLIP-V", f"{BASELINES}.transformers:ClipV"),
    "clip": Architecture("CLIP", f"{BASELINES}.transformers:Clip"),
    "coop": Architecture("CoOp", f"{BASELINES}.transformers:CoOp", config_fields=("queries",)),
    "cocoop": Architecture("CoCoOp", f"{BASELINES}.transformers:CoCoOp", config_fields=("queries",)),
}


def get_architecture(name: str) -> Architecture:
    """Return the architecture `name`, or raise `UsageError` if it is not registered."""
    if name not in ARCHITECTURES:
        raise UsageError(f"unknown architecture {name!r}; choose from {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[name]


def get_capabilities(config: ModelConfig) -> frozenset[Capability]:
    """Return the capabilities of a network that is built from `config`."""
    architecture = get_architecture(config.arch)
    optional: dict[Capability, bool] = {
        "content prompt": "prompts" in architecture.config_fields and config.prompts != "style",
        "style prompt": "prompts" in architecture.config_fields and config.prompts != "content",
        "gate": "gate" in architecture.config_fields and config.gate,
    }
    return frozenset(
        {
            "features",
            "gradients",
            *architecture.capabilities,
            *(name for name, is_supported in optional.items() if is_supported),
        }
    )
