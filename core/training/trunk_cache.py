"""Augmentation of training crops, and an on-disk cache of the trunk's outputs."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file, save

from spooflens.core.checkpoints.backbone_weights import compute_backbone_fingerprint
from spooflens.core.inference.torch_backend import Engine, to_probabilities
from spooflens.core.media.boxes import Crop
from spooflens.core.models.base import Tensors, compute_live_logit, concatenate_tensors
from spooflens.core.utils.atomic_io import atomic_write

MIN_CROP_FRACTION = 0.7  # the smallest side of a random crop, as a fraction of the image


def _decode_crop(file: Path) -> Crop:
    return np.array(Image.open(file).convert("RGB"))


@dataclass(frozen=True)
class TrainingExample:
    """A labeled face crop on disk."""

    crop_file: Path
    """Its file name identifies the content and the crop settings, and serves as the cache key."""
    label: int
    """Index into CLASSES."""
    domain: str
    cache_directory: Path
    """The directory for its cached trunk outputs."""
    load_crop: Callable[[Path], Crop] = _decode_crop


AugmentedSample = tuple[TrainingExample, int]


def render_augmented_crop(example: TrainingExample, augmentation_index: int) -> Crop:
    """Load and augment a crop deterministically.

    Index 0 is the original crop. Any other index seeds the paper's random resized crop and horizontal flip.
    """
    image = Image.fromarray(example.load_crop(example.crop_file))
    if augmentation_index:
        rng = np.random.default_rng([zlib.crc32(example.crop_file.name.encode()), augmentation_index])
        width, height = rng.uniform(MIN_CROP_FRACTION, 1) * rng.uniform(0.9, 1, 2) * image.size
        left, top = rng.uniform(0, 1, 2) * (image.width - width, image.height - height)
        image = image.resize(image.size, Image.Resampling.BICUBIC, (left, top, left + width, top + height))
        image = ImageOps.mirror(image) if rng.random() < 0.5 else image
    return np.array(image)


class TrunkCache:
    """Caches trunk outputs in one memory-mapped file for each augmented crop, written on first use.

    The trunk must have the backbone's original weights. After `free_bytes` have been written, further outputs are
    recomputed on each use, and rounded to float16 like the cached ones.
    """

    def __init__(self, engine: Engine, free_bytes: float = math.inf) -> None:
        config = engine.network.config
        self._engine, self._free_bytes = engine, free_bytes
        self._key = f"{config.backbone}-{compute_backbone_fingerprint(config.backbone)}-{engine.name}"
        self._key += (f"-{config.grid}" if config.grid else "") + "-imagenet" * config.imagenet_pixels
        self._key += "-gelu" * (config.activation == "gelu")

    def get_outputs(self, samples: Sequence[AugmentedSample]) -> Tensors:
        """Return the batched trunk outputs of `samples`, and compute those that are not cached."""
        paths = [
            example.cache_directory / self._key / f"{example.crop_file.stem}-{item}.safetensors"
            for example, item in samples
        ]
        computed = self._compute_outputs(
            {path: item for path, item in zip(paths, samples, strict=True) if not path.exists()}
        )
        outputs = concatenate_tensors([computed.get(path) or load_file(path) for path in paths])
        return {name: tensor.to(self._engine.network.device).float() for name, tensor in outputs.items()}

    @torch.no_grad()
    def predict_p_live(self, examples: Sequence[TrainingExample]) -> list[float]:
        """Return `p_live` for each example. It equals the engine's score, up to the cache's float16 rounding."""
        inputs = self._engine.run_neck(self.get_outputs([(example, 0) for example in examples]))
        return to_probabilities(compute_live_logit(self._engine.network.head(inputs).logits))

    def _compute_outputs(self, samples: dict[Path, AugmentedSample]) -> dict[Path, Tensors]:
        if not samples:
            return {}
        outputs = self._engine.run_trunk([render_augmented_crop(*sample) for sample in samples.values()])
        computed = {}
        for row, path in enumerate(samples):
            computed[path] = {name: tensor[row, None].half().cpu().contiguous() for name, tensor in outputs.items()}
            if len(content := save(computed[path])) <= self._free_bytes:
                with atomic_write(path) as temporary_path:
                    self._free_bytes -= temporary_path.write_bytes(content)
        return computed
