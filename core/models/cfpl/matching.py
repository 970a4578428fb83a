"""CFPL's prompt-text matching (eq. 3 and 4)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CAPTIONS = ["a photo of a fake face.", "a photo of a live face."]  # in the order of the classes
MINING_TEMPERATURE = 0.07  # from ALBEF, whose negative mining the paper adopts


def mine_negatives(similarity: Tensor, labels: Tensor) -> Tensor:
    """Sample a hard negative for each row of `similarity`: a column of the other class, weighted by its similarity.

    There are only two captions, so a pair from the same class would be a match, not a negative.
    """
    same_class = labels[:, None] == labels[None, :]
    probabilities = (similarity.float() / MINING_TEMPERATURE).masked_fill(same_class, -torch.inf).softmax(dim=1)
    return torch.multinomial(probabilities, 1)[:, 0]


def build_prompt_text_pairs(prompts: Tensor, texts: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return prompts [3B, N, W], texts [3B, W] and their match labels (eq. 3).

    A batch with only one class has no negatives, and gives the B matching pairs.
    """
    matched = torch.ones_like(labels)
    if labels.min() == labels.max():
        return prompts, texts, matched
    with torch.no_grad():
        similarity = F.normalize(prompts.mean(dim=1), dim=-1) @ F.normalize(texts, dim=-1).T
    negative_prompts = prompts[mine_negatives(similarity.T, labels)]
    negative_texts = texts[mine_negatives(similarity, labels)]
    return (
        torch.cat([prompts, negative_prompts, prompts]),
        torch.cat([texts, texts, negative_texts]),
        torch.cat([matched, 1 - matched, 1 - matched]),
    )


class PromptTextMatching(nn.Module):
    """The matching head and its loss.

    The paper's head is linear in [prompt ‖ text]. With two captions, matching is an exclusive-or, which a linear head
    cannot learn. `product` adds a prompt × text term, which makes it learnable.
    """

    captions: Tensor

    def __init__(self, caption_words: Tensor, product: bool) -> None:
        super().__init__()
        self.register_buffer("captions", caption_words.mean(dim=1), persistent=False)
        self.product = product
        self.classifier = nn.Linear((3 if product else 2) * caption_words.shape[-1], 2)

    def compute_logits(self, prompts: Tensor, texts: Tensor) -> Tensor:
        """Return the match logits [B, 2] of `prompts` [B, N, W] and `texts` [B, W], averaged over the N queries."""
        texts = texts[:, None].expand_as(prompts)
        parts = [prompts, texts]
        if self.product:  # the captions differ in one token of 77, so subtract their mean, which would dominate
            difference = texts - self.captions.mean(dim=0)
            parts.append(prompts * F.layer_norm(difference, difference.shape[-1:], eps=1e-12))
        return self.classifier(torch.cat(parts, dim=-1)).mean(dim=1)

    def forward(self, prompts: Tensor, labels: Tensor) -> Tensor:
        """Return the matching loss (eq. 4)."""
        prompts, texts, matched = build_prompt_text_pairs(prompts, self.captions[labels], labels)
        return F.cross_entropy(self.compute_logits(prompts, texts), matched)
