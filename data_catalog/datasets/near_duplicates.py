"""Perceptual hashing, and an O(n log n) search for resized or recompressed copies of an image."""

import cv2
import numpy as np
from numpy.typing import NDArray

HASH_BYTES = 32
MAX_DISTANCE = 28  # bits of 256; unrelated images differ in about half
NEIGHBOR_OFFSETS = np.arange(-2, 2)

Hashes = NDArray[np.uint8]
"""[N, HASH_BYTES]."""


def compute_perceptual_hash(gray: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return 256 packed bits: whether each of the 16 × 16 lowest DCT coefficients is above their median."""
    small = cv2.resize(gray, (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
    lowest = cv2.dct(small)[:16, :16]
    return np.packbits(lowest > np.median(lowest))


def find_near_duplicates(hashes: Hashes, reference_hashes: Hashes) -> NDArray[np.intp]:
    """Return, for each hash, the index of a close one in `reference_hashes`, or -1.

    Close hashes share long runs of bits. So the references are sorted once for each byte at which a run can start, and
    each hash is compared only with its neighbors in those orders.
    """
    best = np.full(len(hashes), -1)
    min_distances = np.full(len(hashes), MAX_DISTANCE + 1)
    for start in range(HASH_BYTES if len(reference_hashes) else 0):
        keys = _build_sort_keys(reference_hashes, start)
        order = np.argsort(keys)
        positions = np.searchsorted(keys[order], _build_sort_keys(hashes, start))
        for step in NEIGHBOR_OFFSETS:
            candidates = order[(positions + step).clip(0, len(order) - 1)]
            distance = compute_hamming_distances(hashes, reference_hashes[candidates])
            closer = distance < min_distances
            best[closer], min_distances[closer] = candidates[closer], distance[closer]
    return best


def find_close_pairs(hashes: Hashes) -> NDArray[np.intp]:
    """Return the [2, N] indices of close hashes, by the search of `find_near_duplicates`."""
    pairs = []
    for start in range(HASH_BYTES):
        order = np.argsort(_build_sort_keys(hashes, start), kind="stable")
        close = compute_hamming_distances(hashes[order[:-1]], hashes[order[1:]]) <= MAX_DISTANCE
        pairs.append(np.array([order[:-1][close], order[1:][close]]))
    return np.hstack(pairs)


def compute_hamming_distances(first: Hashes, second: Hashes) -> NDArray[np.integer]:
    """Return the number of differing bits in each pair of rows."""
    return np.bitwise_count(first ^ second).sum(axis=1)


def _build_sort_keys(hashes: Hashes, start: int) -> NDArray[np.uint64]:
    window = hashes.take(range(start, start + 8), axis=1, mode="wrap")
    return np.ascontiguousarray(window).view(">u8").ravel().astype(np.uint64)
