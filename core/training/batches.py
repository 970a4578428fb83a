"""Sample the batch of each training step. A batch depends only on the seed and the step number."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from spooflens.core.inference import distributed
from spooflens.core.media.boxes import Crop
from spooflens.core.training.trunk_cache import AugmentedSample, TrainingExample, render_augmented_crop
from spooflens.core.utils.parallel import map_with_prefetch

PREFETCH_STEPS = 4


class TrainingBatch(NamedTuple):
    """The samples of one step, and the seed for torch's random operations in that step."""

    samples: list[AugmentedSample]
    torch_seed: int

    def get_local_shard(self) -> "TrainingBatch":
        """Return this rank's part of the batch, with a rank-specific seed."""
        return TrainingBatch(self.samples[distributed.get_shard_slice()], self.torch_seed + distributed.get_rank())

    def get_labels(self, device: torch.device) -> torch.Tensor:
        """Return the labels of the samples as a tensor on `device`."""
        return torch.tensor([example.label for example, _ in self.samples], device=device)

    def render_crops(self) -> list[Crop]:
        """Render the augmented crop of each sample."""
        return [render_augmented_crop(*sample) for sample in self.samples]


class BalancedSampler:
    """Samples both classes with equal probability, and each domain equally within a class."""

    def __init__(self, examples: Sequence[TrainingExample], augmentation_count: int, seed: int) -> None:
        self._examples, self._augmentation_count, self._seed = examples, augmentation_count, seed
        group_sizes = Counter((example.label, example.domain) for example in examples)
        domain_counts = Counter(label for label, _ in group_sizes)
        weights = np.cumsum([1 / group_sizes[face.label, face.domain] / domain_counts[face.label] for face in examples])
        self._cumulative_weights = weights / weights[-1]

    def sample_batch(self, step: int, size: int) -> TrainingBatch:
        """Sample `size` examples with replacement, each with a random augmentation index."""
        rng = np.random.default_rng([self._seed, step])
        torch_seed = int(rng.integers(2**63))
        selected = [self._examples[index] for index in self._cumulative_weights.searchsorted(rng.random(size), "right")]
        return TrainingBatch(
            list(zip(selected, rng.integers(self._augmentation_count, size=size).tolist(), strict=True)), torch_seed
        )


def prefetch_crops(batches: Iterator[TrainingBatch]) -> Iterator[tuple[TrainingBatch, list[Crop]]]:
    """Yield each batch with its crops. Threads decode and augment `PREFETCH_STEPS` ahead, to keep a GPU busy."""
    return map_with_prefetch(lambda batch: (batch, batch.render_crops()), batches, PREFETCH_STEPS)
