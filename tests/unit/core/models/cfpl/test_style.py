"""Content and style features against analytic values."""

import torch

from spooflens.core.models.backbones.clip import compute_patch_statistics
from spooflens.core.models.cfpl import style
from tests.helpers.random_weights import assert_close

# A class token, which must be ignored, and two patches with two channels.
TOKENS = torch.tensor([[[99.0, 99.0], [1.0, 10.0], [3.0, 16.0]]])


def test_statistics_and_content_are_per_channel_over_patches():
    statistics = compute_patch_statistics(TOKENS)
    assert_close(statistics, [[2, 13, 1, 3]])
    assert_close(style.compute_content_feature(TOKENS, statistics), [[[-1, -1], [1, 1]]])


def test_style_is_one_token_averaged_over_layers():
    assert_close(style.compute_style_feature(torch.tensor([[[2.0, 1.0], [4.0, 5.0]]])), [[[3, 3]]])


def test_mixing_uses_one_weight_and_partner_for_all_layers():
    statistics = torch.tensor([[[0.0], [10.0]], [[4.0], [30.0]]])
    assert_close(
        style.mix_styles(statistics, torch.tensor([1, 0]), torch.tensor([0.25, 1.0])), [[[3], [25]], [[4], [30]]]
    )
