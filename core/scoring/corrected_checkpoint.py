"""Adds a `Correction` to a checkpoint, without torch."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from spooflens.core.checkpoints.metadata import read_verified_metadata
from spooflens.core.checkpoints.serialization import serialize_checkpoint
from spooflens.core.scoring.correction import Correction


def serialize_with_correction(path: Path, correction: Correction, **changes: Any) -> bytes:
    """Return the bytes of a checkpoint with one more correction, stored as the tensors of a `CorrectionLayer`.

    Args:
        path: The checkpoint to extend. It is not modified.
        correction: The correction to append.
        **changes: Metadata fields to replace.
    """
    metadata = read_verified_metadata(path)
    existing_widths = metadata.spec.corrections
    tensors = {
        f"head.corrections.{len(existing_widths)}.{name}": np.array(value, bool if name == "normalised" else np.float32)
        for name, value in vars(correction).items()
    }
    config = metadata.spec.with_changes(corrections=(*existing_widths, len(correction.direction)))
    return serialize_checkpoint(load_file(path) | tensors, metadata.with_changes(spec=config, **changes))
