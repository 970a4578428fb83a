"""Deterministic 2-D projections of feature vectors."""

import numpy as np
from numpy.typing import NDArray

from spooflens.core.utils.errors import UsageError

PROJECTION_METHODS = {"umap": "UMAP", "tsne": "t-SNE", "pca": "PCA"}
MIN_MANIFOLD_POINTS = 10  # with fewer, UMAP and t-SNE fail or return noise
REDUCED_WIDTH = 50
SEED = 0

Points = NDArray[np.float32]


def resolve_projection_method(point_count: int, method: str) -> str:
    """Return `method`, or `pca` if `point_count` is too small for it.

    Raises:
        UsageError: `method` is not a key of `PROJECTION_METHODS`.
    """
    if method not in PROJECTION_METHODS:
        raise UsageError(f"unknown layout {method!r}; choose from {', '.join(PROJECTION_METHODS)}")
    return method if point_count >= MIN_MANIFOLD_POINTS else "pca"


def deduplicate_rows(features: NDArray) -> tuple[NDArray, NDArray[np.intp]]:
    """Return the distinct rows of `features` in their original order, and each row's index among them."""
    first_indices: dict[bytes, int] = {}
    representatives = [first_indices.setdefault(row.tobytes(), index) for index, row in enumerate(features)]
    distinct_indices, inverse = np.unique(representatives, return_inverse=True)
    return features[distinct_indices], inverse


def project_features(features: NDArray, method: str) -> Points:
    """Map `features` from [N, D] to [N, 2]. Equal rows get equal coordinates, which UMAP and t-SNE do not ensure."""
    distinct, inverse = deduplicate_rows(features)
    return _project_distinct(distinct, resolve_projection_method(len(distinct), method))[inverse]


def _project_distinct(features: NDArray, method: str) -> Points:
    if len(features) == 1:
        return np.zeros((1, 2), np.float32)
    if method == "pca":
        return _compute_pca(features, 2)
    reduced = _compute_pca(features, REDUCED_WIDTH)
    if method == "tsne":
        from sklearn.manifold import TSNE

        return TSNE(perplexity=min(30, (len(features) - 1) / 3), random_state=SEED).fit_transform(reduced)
    from umap import UMAP  # the first import compiles for about a minute, and numba caches the result

    neighbor_count = min(15, len(features) - 1)
    return UMAP(neighbor_count, random_state=SEED, n_jobs=1, compatibility_layout=True).fit_transform(reduced)


def _compute_pca(features: NDArray, width: int) -> Points:
    from sklearn.decomposition import PCA

    pca = PCA(min(width, *features.shape), random_state=SEED, copy=False)
    return pca.fit_transform(features.astype(np.float32))


def project_query_point(
    feature: NDArray, features: NDArray, points: Points, neighbor_count: int
) -> tuple[Points, NDArray, NDArray]:
    """Position a new vector in an existing projection, at a distance-weighted mean of its nearest neighbors.

    Args:
        feature: [D], L2-normalized.
        features: [N, D], the L2-normalized vectors that were projected.
        points: [N, 2], their coordinates.
        neighbor_count: The number of neighbors to use.

    Returns:
        The coordinates, the neighbors' indices and their cosine similarities, nearest first.
    """
    cosines = features.astype(np.float32) @ feature.astype(np.float32)
    indices = np.argsort(-cosines, kind="stable")[:neighbor_count]
    weights = np.maximum(1 - cosines[indices], 1e-4) ** -2.0
    return np.average(points[indices], axis=0, weights=weights), indices, cosines[indices]
