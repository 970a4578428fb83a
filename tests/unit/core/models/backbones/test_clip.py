"""The CLIP encoders on random weights."""

import torch

from spooflens.core.models.backbones.clip import TextEncoder, load_clip
from tests.helpers.random_weights import assert_close


def test_short_prompts_equal_padded_ones(tiny_backbone):
    encoder, prompts = TextEncoder(load_clip(tiny_backbone)), torch.randn(2, 16, 64)
    short = encoder(prompts)
    encoder.pad_to_full_length = True
    assert_close(short, encoder(prompts))
