"""The losses of test-time adaptation, with 3A-TTA's equation numbers. Class 1 is live."""

import torch
import torch.nn.functional as F
from torch import Tensor


def compute_liveness_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the binary cross-entropy of `logits`: eq. 3 on the batch, and eq. 5 on the memory bank."""
    return F.binary_cross_entropy_with_logits(logits, labels.to(logits))


def compute_entropy(logits: Tensor) -> Tensor:
    """Return the mean binary entropy of the predictions, in nats."""
    p_live = logits.sigmoid()
    return -(p_live * F.logsigmoid(logits) + (1 - p_live) * F.logsigmoid(-logits)).mean()


def find_nearest(anchors: Tensor, candidates: Tensor, count: int, skip: int = 0) -> Tensor:
    """Return the indices [A, <= count] of the `candidates` nearest to each anchor by Euclidean distance.

    The `skip` nearest candidates are left out.
    """
    return torch.cdist(anchors.detach(), candidates.detach()).argsort(dim=1, stable=True)[:, skip : skip + count]


def compute_info_nce(anchors: Tensor, positives: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """Return the mean InfoNCE loss over cosine similarities.

    Args:
        anchors: [A, D].
        positives: [A, D], one for each anchor.
        negatives: [A, M, D], or [1, M, D] if all anchors share them.
        temperature: Divides the similarities.
    """
    anchors, positives, negatives = (F.normalize(vectors, dim=-1) for vectors in (anchors, positives, negatives))
    cosines = torch.cat(
        [(anchors * positives).sum(dim=1, keepdim=True), torch.einsum("ad,amd->am", anchors, negatives)], 1
    )
    return -(cosines / temperature).log_softmax(dim=1)[:, 0].mean()


def compute_asymmetric_contrastive_loss(
    features: Tensor,
    labels: Tensor,
    live_bank: Tensor,
    spoof_bank: Tensor,
    *,
    k: int,
    skip: int,
    temperature: float,
    min_terms: int = 2,
) -> Tensor | None:
    """Return the asymmetric prototype contrastive loss (eq. 6).

    Live anchors are pulled toward one global prototype. Each spoof anchor is pulled toward the mean of its nearest
    spoof entries only, because attack types differ from each other.

    Args:
        features: [B, D], the anchors.
        labels: [B], their pseudo-labels.
        live_bank: The features of the live queue.
        spoof_bank: The features of the spoof queue.
        k: The number of nearest spoof entries to use.
        skip: The number of nearest entries that a spoof anchor skips.
        temperature: The InfoNCE temperature.
        min_terms: How many of the two terms, live and spoof, must be defined.

    Returns:
        The sum of the defined terms, or None if there are fewer than `min_terms`.
    """
    live, spoof = features[labels == 1], features[labels == 0]
    terms = []
    if len(live) and len(live_bank) and len(spoof_bank):
        prototype = live_bank.mean(dim=0).expand_as(live)
        terms.append(compute_info_nce(live, prototype, spoof_bank[find_nearest(live, spoof_bank, k)], temperature))
    if len(spoof) and len(live_bank) and len(spoof_bank) > skip:
        local_prototypes = spoof_bank[find_nearest(spoof, spoof_bank, k, skip)].mean(dim=1)
        terms.append(compute_info_nce(spoof, local_prototypes, live_bank[None], temperature))
    return torch.stack(terms).sum() if len(terms) >= min_terms else None


def compute_supervised_contrastive_loss(
    features: Tensor, labels: Tensor, live_bank: Tensor, spoof_bank: Tensor, *, temperature: float
) -> Tensor | None:
    """Return the supervised contrastive loss (Khosla et al. 2020) of ablation M6, or None if a queue is empty.

    Every bank entry of the anchor's class is a positive.
    """
    if not (len(live_bank) and len(spoof_bank)):
        return None
    keys = F.normalize(torch.cat([spoof_bank, live_bank]), dim=1)
    log_probabilities = (F.normalize(features, dim=1) @ keys.T / temperature).log_softmax(dim=1)
    as_spoof, as_live = (
        class_columns.mean(dim=1) for class_columns in log_probabilities.split([len(spoof_bank), len(live_bank)], dim=1)
    )
    return -torch.where(labels == 1, as_live, as_spoof).mean()
