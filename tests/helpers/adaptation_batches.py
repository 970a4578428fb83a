"""Synthetic stream batches with given logits and features."""

import torch

from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.registry import find_method

LIVE_FEATURES, SPOOF_FEATURES, OTHER_FEATURES = torch.eye(3).tolist()
FEATURE_MAP = torch.tensor([[1.0, 1.2], [1.4, 1.1]])


def iter_batches(stream, batch_size=1):
    """Yield batches from `stream`, a list with one (logit, features) pair for each face."""
    for start in range(0, len(stream), batch_size):
        logits, features = (
            torch.tensor(column).float() for column in zip(*stream[start : start + batch_size], strict=True)
        )
        maps = FEATURE_MAP.expand(len(features), -1, -1)
        attribution = logits[:, None, None] * maps / FEATURE_MAP.sum()
        yield StreamBatch(list(range(start, start + len(features))), [], {}, logits, features, maps, attribution)


def compute_guarded_scores(stream, **changes):
    method = find_method("guarded", **changes)
    adapter = method.adapter(None, None, method.settings)
    return [adapter.step(batch).log_odds.item() for batch in iter_batches(stream)]


MIXED_STREAM = [(4, LIVE_FEATURES), (-4, SPOOF_FEATURES)] * 5
