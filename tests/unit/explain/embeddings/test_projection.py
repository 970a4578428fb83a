"""PCA projections and query points."""

import numpy as np
import pytest

from spooflens.explain.embeddings.projection import PROJECTION_METHODS, project_features, project_query_point
from tests.helpers.planted_signal import generate_two_clusters


@pytest.mark.parametrize("method", PROJECTION_METHODS)
@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_few_points_fall_back_to_pca(count, method):
    features, _ = generate_two_clusters(count)
    points = project_features(features, method)
    assert points.shape == (count, 2)
    assert np.isfinite(points).all()
    np.testing.assert_array_equal(points, project_features(features, "pca"))


def test_identical_features_project_to_origin():
    assert not project_features(np.ones((20, 8)), "umap").any()


def test_query_point_is_projected_near_its_neighbors():
    features, labels = generate_two_clusters(40)
    points = project_features(features, "pca")
    point, indices, cosines = project_query_point(features[7], features, points, 5)
    assert indices[0] == 7
    assert set(labels[indices]) == {labels[7]}
    assert list(cosines) == sorted(cosines, reverse=True)
    np.testing.assert_allclose(point, points[7], atol=0.01)
