"""The pretrained models that are bundled with the package. Locating one needs no workspace."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from spooflens.core.utils.hashing import compute_content_hash

STARTER, SWIFT = "starter", "swift"
PRETRAINED_MODELS = (STARTER, SWIFT)


@dataclass(frozen=True)
class ModelRef:
    """A reference to a model file: its name, content hash and path."""

    name: str
    hash: str
    file: Path


def get_pretrained_path(name: str) -> Path:
    """Return the path of the packaged model file for `name`."""
    return Path(__file__).with_name(f"{name}.safetensors")


@cache
def get_pretrained_model(name: str = STARTER) -> ModelRef:
    """Return a reference to the bundled model `name`."""
    return ModelRef(name, compute_content_hash(get_pretrained_path(name)), get_pretrained_path(name))
