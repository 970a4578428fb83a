"""The orders in which a dataset can be streamed. Labels determine the order, and are not passed to the adapters."""

from collections.abc import Callable

import numpy as np

from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.core.utils.labels import LIVE, SPOOF

ORDERS = {
    "shuffled": "Shuffled",
    "recorded": "As recorded",
    "live-first": "Live first, then attacks",
    "spoof-first": "Attacks first, then live",
    "rare-spoof": "One attack in ten",
    "live-only": "Live only",
    "spoof-only": "Attacks only",
    "creeping": "100 live, then attacks from the most live-looking down",
}
CREEPING_LIVE_FRAMES = 100


def build_stream_order(
    labels: np.ndarray, order: str, seed: int, compute_scores: Callable[[np.ndarray], np.ndarray], length: int = 0
) -> np.ndarray:
    """Return indices into `labels`, in stream order.

    Args:
        labels: The label of each face.
        order: A key of `ORDERS`.
        seed: Seeds the shuffling.
        compute_scores: Maps indices to live scores. Only the order `creeping` calls it.
        length: The minimum length. A shorter stream is extended by repeating faces.

    Raises:
        UsageError: `order` is unknown.
        SpooflensError: `order` needs a class that `labels` does not contain.
    """
    if order not in ORDERS:
        raise UsageError(f"unknown order {order!r}; choose from {', '.join(ORDERS)}")
    rng = np.random.default_rng(seed)

    def sample_cyclically(indices: np.ndarray, count: int) -> np.ndarray:
        """Draw `count` indices, using each one once before any is repeated."""
        return np.concatenate([rng.permutation(indices) for _ in range(count // len(indices) + 1)])[:count]

    def get_class_indices(label: str) -> np.ndarray:
        if not (indices := np.flatnonzero(labels == label)).size:
            raise SpooflensError(f"the order {order!r} needs faces labelled {label}; choose shuffled or recorded")
        return indices

    total = max(len(labels), length)
    if order == "recorded":
        return np.arange(total) % len(labels)
    if order == "shuffled":
        return sample_cyclically(np.arange(len(labels)), total)
    if order in ("live-first", "spoof-first"):
        first = get_class_indices(order.removesuffix("-first"))
        indices = sample_cyclically(np.arange(len(labels)), total)
        return indices[np.argsort(~np.isin(indices, first), kind="stable")]
    if order in ("live-only", "spoof-only"):
        indices = get_class_indices(order.removesuffix("-only"))
        return sample_cyclically(indices, max(len(indices), length))
    live, spoof = get_class_indices(LIVE), get_class_indices(SPOOF)
    if order == "rare-spoof":
        spoof_count = max(len(spoof), length // 10)  # all attacks; live faces are repeated to make up 90%
        return rng.permutation(
            np.concatenate([sample_cyclically(spoof, spoof_count), sample_cyclically(live, 9 * spoof_count)])
        )
    scores = dict(zip(spoof, compute_scores(spoof), strict=True))
    spoof_indices = sample_cyclically(spoof, max(len(spoof), length - CREEPING_LIVE_FRAMES))
    return np.concatenate(
        [sample_cyclically(live, CREEPING_LIVE_FRAMES), sorted(spoof_indices, key=lambda index: -scores[index])]
    )
