"""Negative mining and the matching loss."""

import math

import pytest
import torch

from spooflens.core.models.cfpl.matching import PromptTextMatching, build_prompt_text_pairs, mine_negatives
from tests.helpers.random_weights import assert_close


def test_mine_negatives_samples_other_class_by_similarity():
    labels = torch.tensor([1, 1, 0, 0])
    similarity = torch.tensor([[1.0, 1.0, 0.07 * math.log(3), 0.0]]).expand(4, -1)
    draws = torch.stack([mine_negatives(similarity, labels) for _ in range(800)])
    assert (labels[draws] != labels).all()
    assert (draws[:, 0] == 2).float().mean() == pytest.approx(0.75, abs=0.05)


def test_pairs_match_exactly_when_their_classes_do():
    labels = torch.tensor([0, 1, 1, 0, 1])
    signs = 2.0 * labels - 1
    prompts, texts, matched = build_prompt_text_pairs(
        signs.view(5, 1, 1).expand(5, 3, 2), signs.view(5, 1).expand(5, 2), labels
    )
    assert matched.tolist() == [1] * 5 + [0] * 10
    assert torch.equal(prompts[:, 0, 0] == texts[:, 0], matched.bool())
    assert build_prompt_text_pairs(prompts[:2], texts[:2], torch.tensor([1, 1]))[2].tolist() == [1, 1]


def test_matching_loss_equals_equation_4_by_hand():
    matching = PromptTextMatching(torch.tensor([[[-2.0], [0.0]], [[1.0], [3.0]]]), product=False)  # means −1 and 2
    matching.classifier.weight.data, matching.classifier.bias.data = torch.tensor([[0.0, 0], [1, 1]]), torch.zeros(2)
    loss = matching(torch.tensor([[[0.0], [2.0]], [[3.0], [5.0]]]), torch.tensor([0, 1]))  # means 1 and 4
    matched = math.log1p(math.exp(-(1 - 1))) + math.log1p(math.exp(-(4 + 2)))
    unmatched = math.log1p(math.exp(4 - 1)) + math.log1p(math.exp(1 + 2))  # each is mined twice
    assert_close(loss, (matched + 2 * unmatched) / 6)
