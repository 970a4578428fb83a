"""The metadata in a model file's safetensors header. Reading it loads no weights, and does not import torch."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, field_serializer
from safetensors import SafetensorError, safe_open

from spooflens.core.checkpoints.architectures import get_capabilities
from spooflens.core.checkpoints.external_onnx_config import ExternalOnnxConfig
from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.utils.config import Settings
from spooflens.core.utils.errors import SpooflensError

FORMAT_VERSION = 2
METADATA_KEY = "spooflens"
CHECKSUM_PLACEHOLDER = "0" * 64
EXTERNAL_ONNX_ARCH = "onnx"  # the value of `ModelConfig.arch` for an external ONNX model
LEGACY_DIGESTS_KEY = "seen"
"""In the provenance of older files: digests of training files, mixed with digests of subjects' names."""


class CheckpointMetadata(Settings):
    """The JSON document that a model file stores under `METADATA_KEY`. Its field names are part of the file format."""

    format: int = FORMAT_VERSION
    checksum: str | None = None
    """The SHA-256 of the file with `CHECKSUM_PLACEHOLDER` in this field. Format 1 has none."""
    spec: ModelConfig
    threshold: float = Field(default=0.5, gt=0, lt=1)
    backbone_fingerprint: str
    backbone_sha256: str | None = None
    provenance: dict[str, Any] = Field(default_factory=dict)
    """The model's history: training data, settings, and the source of its threshold."""
    graph: ExternalOnnxConfig | None = None
    """Set if the file contains an external ONNX graph instead of network weights."""

    @field_serializer("provenance", when_used="json")
    def _drop_legacy_digests(self, provenance: dict[str, Any]) -> dict[str, Any]:
        """Omit legacy digests from every written file, since a digest can confirm a guessed subject name."""
        return {key: value for key, value in provenance.items() if key != LEGACY_DIGESTS_KEY}

    @property
    def model_info(self) -> ModelInfo:
        """The crop spec, threshold, capabilities and provenance that this metadata implies."""
        if self.graph:
            crop_spec = replace(self.spec.crop_spec, height=self.graph.crop_height)
            return ModelInfo(crop_spec, self.threshold, provenance=self.provenance)
        return ModelInfo(self.spec.crop_spec, self.threshold, get_capabilities(self.spec), self.provenance)


def read_metadata(path: Path) -> CheckpointMetadata:
    """Return the metadata of the model file `path`, without verifying its checksum.

    Raises:
        SpooflensError: The file is missing, truncated, not a model file, or in a newer format.
    """
    try:
        with safe_open(path, framework="numpy") as file:
            fields = json.loads((file.metadata() or {})[METADATA_KEY])
        if fields["format"] > FORMAT_VERSION:
            raise SpooflensError(f"{path.name} has model format {fields['format']}; upgrade spooflens to open it")
        return CheckpointMetadata.model_validate(fields)
    except FileNotFoundError:
        raise SpooflensError(f"{path}: no such file") from None
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RecursionError):
        raise SpooflensError(f"{path.name} is not a spooflens model file, or it is truncated") from None


def embed_checksum(content: bytes) -> bytes:
    """Return the serialized model file `content` with `CHECKSUM_PLACEHOLDER` replaced by its checksum."""
    return content.replace(CHECKSUM_PLACEHOLDER.encode(), hashlib.sha256(content).hexdigest().encode(), 1)


def read_verified_metadata(path: Path) -> CheckpointMetadata:
    """Return the metadata of the model file `path`, after reading the entire file to verify its checksum.

    Raises:
        SpooflensError: The checksum does not match, or `read_metadata` fails.
    """
    metadata = read_metadata(path)
    if (metadata.format, metadata.checksum) != (1, None) and metadata.checksum != _compute_checksum(
        path, metadata.checksum or CHECKSUM_PLACEHOLDER
    ):
        raise SpooflensError(f"{path.name} is damaged: it does not match its checksum; get a new copy")
    return metadata


def _compute_checksum(path: Path, stored_checksum: str) -> str:
    with path.open("rb") as file:
        length = file.read(8)
        header = file.read(int.from_bytes(length, "little")).replace(
            stored_checksum.encode(), CHECKSUM_PLACEHOLDER.encode(), 1
        )
        return hashlib.file_digest(file, lambda: hashlib.sha256(length + header)).hexdigest()
