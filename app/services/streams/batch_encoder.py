"""Encode crops as stream batches, with an optional cache that several streams can share."""

import hashlib
from collections.abc import Sequence
from typing import BinaryIO

from safetensors.torch import load, save

from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.inference.model_loader import LoadedModel
from spooflens.core.media.boxes import Crop
from spooflens.core.models.base import Tensors, concatenate_tensors


class BatchEncoder:
    """Runs the source model on crops.

    Args:
        loaded: The source model, which must support gradients.
        cache_file: A temporary file for the trunk and neck outputs, which are too large to cache in memory. With it,
            each distinct crop is encoded once.
    """

    def __init__(self, loaded: LoadedModel, cache_file: BinaryIO | None = None) -> None:
        loaded.model_info.require("gradients", "adaptation")
        self.loaded, self._cache_file = loaded, cache_file
        self._cache_index: dict[bytes, tuple[int, int]] = {}

    def encode_batch(self, positions: list[int], crops: Sequence[Crop]) -> StreamBatch:
        """Return the batch of `crops`, whose indices in the stream are `positions`."""
        inputs = (
            self.loaded.engine.encode(crops)
            if self._cache_file is None
            else self._encode_with_cache(crops, self._cache_file)
        )
        return StreamBatch.from_head_inputs(self.loaded.model, positions, crops, inputs)

    def _encode_with_cache(self, crops: Sequence[Crop], cache_file: BinaryIO) -> Tensors:
        keys = [hashlib.sha256(crop.tobytes()).digest() for crop in crops]
        if uncached := {key: crop for key, crop in zip(keys, crops, strict=True) if key not in self._cache_index}:
            inputs = self.loaded.engine.encode(list(uncached.values()))
            for row, key in enumerate(uncached):
                content = save({name: tensor[[row]].cpu().contiguous() for name, tensor in inputs.items()})
                self._cache_index[key] = cache_file.seek(0, 2), cache_file.write(content)
        rows = []
        for start, length in map(self._cache_index.__getitem__, keys):
            cache_file.seek(start)
            rows.append(load(cache_file.read(length)))
        return {name: tensor.to(self.loaded.model.network.device) for name, tensor in concatenate_tensors(rows).items()}
