"""Batch iteration with progress reports."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from spooflens.core.utils.progress import ProgressCallback, null_progress

Items = TypeVar("Items", bound=Sequence[Any] | np.ndarray)


def iter_batches(
    items: Items,
    batch_size: int,
    progress: ProgressCallback = null_progress,
    stage: str = "Scoring",
    *,
    shard: slice = slice(None),
) -> Iterator[Items]:
    """Yield consecutive slices of `items`, and report progress before each.

    Args:
        items: A sequence or an array.
        batch_size: The length of every batch but the last.
        progress: Receives `stage`, the batch's start index and `len(items)`.
        stage: The stage name for `progress`.
        shard: Selects the batches to yield, by batch index. It does not change their boundaries.
    """
    for start in range(0, len(items), batch_size)[shard]:
        progress(stage, start, len(items))
        yield cast(Items, items[start : start + batch_size])
