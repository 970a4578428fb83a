"""Build a network from its configuration."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from spooflens.core.checkpoints.architectures import get_architecture
from spooflens.core.checkpoints.model_config import ModelConfig

if TYPE_CHECKING:
    from spooflens.core.models.base import Network


def build_network(config: ModelConfig) -> "Network":
    """Return an untrained network on its pretrained backbone, in evaluation mode."""
    return resolve_name(get_architecture(config.arch).network)(config).eval()
