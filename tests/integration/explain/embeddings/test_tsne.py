import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from spooflens.explain.embeddings.projection import project_features
from tests.helpers.planted_signal import generate_two_clusters


@pytest.mark.parametrize(("method", "count"), [("pca", 50_000), ("tsne", 40)])
def test_projection_is_deterministic_and_separates_clusters(method, count):
    features, labels = generate_two_clusters(count)
    points = project_features(features, method)
    np.testing.assert_array_equal(points, project_features(features, method))
    assert silhouette_score(points[:200], labels[:200]) > 0.7


def test_duplicate_rows_get_the_coordinates_of_their_originals():
    features, _ = generate_two_clusters(20)
    expected = project_features(features, "tsne")
    points = project_features(np.concatenate([features, features[::-1]]), "tsne")
    np.testing.assert_array_equal(points, np.concatenate([expected, expected[::-1]]))
