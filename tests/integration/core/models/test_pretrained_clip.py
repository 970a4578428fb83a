"""CFPL's encoders against open_clip, on pretrained weights."""

import numpy as np
import open_clip
import pytest
import torch

from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.factory import build_network
from tests.helpers.random_weights import assert_close


@pytest.mark.parametrize("backbone", ["ViT-B-32", "ViT-B-16"])
@torch.no_grad()
def test_encoders_match_open_clip_on_pretrained_weights(backbone, portraits):
    network = build_network(ModelConfig(backbone=backbone))
    reference = open_clip.create_model(f"{backbone}-quickgelu", pretrained="openai").eval()
    engine, crop = Engine(network, "fp32"), np.array(portraits["collins"].resize((256, 256)))
    assert_close(
        engine.predict([crop]).image_feature, reference.encode_image(engine.network.preprocess_crops([crop])), 1e-4
    )
    words = network.text.embed(["a photo of a live face."])[:, 1:8]
    assert_close(network.text(words), reference.encode_text(open_clip.tokenize(["a photo of a live face."])), 1e-4)
