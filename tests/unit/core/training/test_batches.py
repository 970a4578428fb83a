"""Batch sampling."""

from collections import Counter

import pytest

from spooflens.core.training.batches import BalancedSampler
from spooflens.core.training.trunk_cache import TrainingExample


def test_sampler_balances_classes_and_domains(tmp_path):
    groups = {(0, "a"): 90, (0, "b"): 2, (1, "a"): 8}
    faces = [TrainingExample(tmp_path, *group, tmp_path) for group, count in groups.items() for _ in range(count)]
    drawn = Counter((face.label, face.domain) for face, _ in BalancedSampler(faces, 3, 0).sample_batch(1, 4000).samples)
    assert [drawn[group] / 4000 for group in groups] == pytest.approx([0.25, 0.25, 0.5], abs=0.03)
