"""Activation similarities and prototypes against reference values."""

import math

import pytest
import torch
import torch.nn.functional as F

from spooflens.core.adaptation.pseudo_labels import ClassPrototypes, compute_similarity


def test_row_wise_and_flattened_similarity_match_reference_values():
    feature, cam = torch.tensor([[[2.0, 4.0], [4.0, 4.0]]]), torch.tensor([[[0.0, 5.0], [5.0, 0.0]]])
    assert compute_similarity(feature, cam, by_rows=True).item() == pytest.approx((1 + 1 / math.sqrt(2)) / 2)
    assert compute_similarity(feature, cam, by_rows=False).item() == pytest.approx(40 / math.sqrt(52 * 50))


def test_row_wise_similarity_matches_authors_resize_round_trip():
    feature, cam = torch.rand(2, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    feature[0, 0, :2], cam[0, 2:] = torch.tensor([0, 1]), 0
    resized = F.interpolate(F.interpolate(cam[None], 256, mode="bilinear"), 8, mode="bilinear")[0]
    expected = F.cosine_similarity(feature, resized, dim=2).mean().item()
    assert compute_similarity(feature, cam, by_rows=True).item() == pytest.approx(expected, abs=1e-5)
    assert expected > F.cosine_similarity(feature, cam, dim=2).mean() + 0.05


def test_prototypes_assign_nearest_class():
    features = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1], [0, 1], [1, 0.1]])
    assert ClassPrototypes().assign_labels(features, torch.tensor([1, 1, 0, 0, 0, 0])).tolist() == [1, 1, 0, 0, 0, 1]
