import numpy as np
import open_clip
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from spooflens.core.checkpoints.backbone_weights import fetch_backbone
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.cfpl.matching import CAPTIONS
from spooflens.core.models.factory import build_network
from spooflens.core.training.config import resolve_preset
from spooflens.core.utils.errors import UsageError

CROPS = list(np.random.default_rng(0).integers(256, size=(3, 256, 256, 3), dtype=np.uint8))


@pytest.fixture(scope="module")
def reference_clip(tiny_backbone):
    vision = {"width": 128, "layers": 3, "patch_size": 16, "image_size": 64}
    clip = open_clip.CLIP(64, vision, {"width": 64, "layers": 2, "heads": 1}, quick_gelu=True)
    clip.load_state_dict(load_file(fetch_backbone(tiny_backbone)))
    return clip.eval().requires_grad_(False)


def build_baseline(arch, **changes):
    return build_network(resolve_preset("quick", arch, backbone="tiny", **{"queries": 4} | changes)[0])


def test_vit_features_match_reference_implementation(reference_vit):
    pixels = F.interpolate(torch.tensor(np.stack(CROPS)).permute(0, 3, 1, 2).float(), 64, mode="bicubic") / 127.5 - 1
    assert torch.allclose(
        Engine(build_baseline("vit"), "fp32").predict(CROPS).feature, reference_vit(pixels), atol=1e-3
    )


@pytest.mark.parametrize("arch", ["clip", "coop"])
def test_word_prompt_reproduces_clip_zero_shot_logits(reference_clip, arch):
    network, tokens = build_baseline(arch), open_clip.tokenize(CAPTIONS)
    if arch == "coop":
        network.context.data = reference_clip.token_embedding(tokens[0, 1:5])  # "a photo of a"
    engine = Engine(network, "fp32")
    images = reference_clip.encode_image(engine.network.preprocess_crops(CROPS), normalize=True)
    expected = reference_clip.logit_scale.exp() * images @ reference_clip.encode_text(tokens, normalize=True).T
    assert torch.allclose(engine.predict(CROPS).logits, expected, atol=1e-4)


@pytest.mark.parametrize(("arch", "prompts"), [("coop", 2), ("cocoop", 6)])
def test_only_cocoop_encodes_prompts_for_each_face(tiny_backbone, arch, prompts):
    network, encoded = build_baseline(arch), []
    if arch == "cocoop":
        network.meta_net[0].bias.data.fill_(1)  # random weights may leave all four of its ReLUs inactive
    network.text.register_forward_hook(lambda _, inputs, output: encoded.append(len(output)))
    texts = Engine(network, "fp32").encode(CROPS)["texts"]
    assert encoded == [prompts]
    assert torch.equal(texts[0], texts[1]) == (arch == "coop")


def test_coop_rejects_context_longer_than_text_encoder_allows(tiny_backbone):
    with pytest.raises(UsageError, match="at most 72"):
        build_baseline("coop", queries=73)
