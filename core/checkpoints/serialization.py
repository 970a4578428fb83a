"""Serialize model files from NumPy arrays, without torch."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from spooflens.core.checkpoints.metadata import (
    CHECKSUM_PLACEHOLDER,
    FORMAT_VERSION,
    METADATA_KEY,
    CheckpointMetadata,
    embed_checksum,
    read_verified_metadata,
)


def serialize_checkpoint(tensors: dict[str, NDArray], metadata: CheckpointMetadata) -> bytes:
    """Return the bytes of a model file in the current format, with its checksum."""
    return embed_checksum(
        save(
            tensors,
            {
                METADATA_KEY: metadata.with_changes(
                    format=FORMAT_VERSION, checksum=CHECKSUM_PLACEHOLDER
                ).model_dump_json()
            },
        )
    )


def serialize_with_metadata(path: Path, **changes: Any) -> bytes:
    """Return the bytes of the model file `path`, with the metadata fields in `changes` replaced."""
    metadata = read_verified_metadata(path).with_changes(**changes)
    return serialize_checkpoint(load_file(path), metadata)
