"""An addition to CFPL: CLIP's zero-shot similarity of an image to captions of live people and of attacks.

It is not trained on simulated data, so its errors differ from those of the other logit terms.
"""

import open_clip
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spooflens.core.models.backbones.clip import TextEncoder

CAPTION_LOGIT_SCALE = 20  # with CLIP's scale of 100, the nearest caption alone would decide
SUBJECTS = (
    "a person",
    "a man",
    "a woman",
    "a young man",
    "a young woman",
    "an old person",
    "a black person",
    "an asian person",
)
SPOOF_TEMPLATES = (
    "a hand holding a phone that shows a photo of {}.",
    "a picture of {} on a smartphone screen.",
    "a video of {} playing on a phone.",
    "a photo of {} displayed on a tablet.",
    "a computer monitor showing {}.",
    "a television screen showing {}.",
    "a photo of a laptop screen with {} on it.",
    "hands holding up a printed photo of {}.",
    "someone holding a photo of {} in front of their face.",
    "a sheet of paper with the face of {} printed on it.",
    "an identity card with a photo of {}.",
    "a poster of {}.",
    "a framed photograph of {}.",
    "a magazine page with a picture of {}.",
    "a paper mask of the face of {}.",
    "a cardboard cut-out of the face of {}.",
    "a plastic mannequin head of {}.",
    "a wax figure of {}.",
    "a realistic silicone mask of {}.",
    "a rigid plastic face mask of {} with eye holes.",
)
LIVE_TEMPLATES = (
    "a photo of {}.",
    "a selfie of {}.",
    "a portrait of {}.",
    "a studio headshot of {}.",
    "a round profile picture of {}.",
    "a close-up of the face of {}.",
    "a webcam picture of {} in a room.",
    "a dark, grainy picture of {} at home.",
    "an overexposed photo of {}.",
    "{} sitting in front of a computer.",
    "{} in an office, looking at the camera.",
    "{} with a group of people.",
    "{} standing outdoors.",
    "{} in front of a wall.",
    "{} with a hand on their face.",
    "{} wearing glasses.",
    "{} wearing sunglasses.",
    "{} wearing a surgical mask.",
    "{} wearing headphones.",
    "{} wearing a headscarf.",
)


class CaptionClassifier(nn.Module):
    """A zero-shot logit term. The caption vectors are saved in the model file, so inference needs no text encoder."""

    vectors: Tensor
    scale: Tensor

    def __init__(self, caption_count: int, width: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(2, caption_count, width))
        self.register_buffer("scale", torch.zeros(()))

    def encode_captions(self, text_encoder: TextEncoder) -> None:
        """Set `vectors` from the spoof and live templates."""
        vectors = [
            torch.stack([_encode_template(text_encoder, template) for template in templates])
            for templates in (SPOOF_TEMPLATES, LIVE_TEMPLATES)
        ]
        self.vectors = CAPTION_LOGIT_SCALE * torch.stack(vectors)

    def forward(self, image_feature: Tensor) -> Tensor:
        logits = torch.einsum("bd,knd->bkn", F.normalize(image_feature, dim=1), self.vectors).logsumexp(dim=2)
        return self.scale * (logits - logits.mean(dim=1, keepdim=True))


def _encode_template(text_encoder: TextEncoder, template: str) -> Tensor:
    """Return the template's text feature, averaged over `SUBJECTS` to remove most of the subject's identity."""
    captions = [template.format(subject) for subject in SUBJECTS]
    words, ends = text_encoder.embed(captions), open_clip.tokenize(captions).argmax(dim=1)
    features = torch.cat([text_encoder(words[ends == end, 1:end]) for end in ends.unique()])
    return F.normalize(F.normalize(features, dim=1).mean(dim=0), dim=0)
