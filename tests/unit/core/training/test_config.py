"""Training presets."""

import pytest

from spooflens.core.training import loop
from spooflens.core.training.config import resolve_preset


def test_paper_preset_uses_epochs_unless_steps_are_given():
    config, settings = resolve_preset("paper")
    assert (config.backbone, config.queries, config.depth, config.matching) == ("ViT-B-16", 16, 1, "linear")
    assert (settings.tune, settings.weight_decay, settings.final_learning_rate) == ("all", 0.05, 1e-6)
    assert settings.resolve_steps(120).steps == 5000
    assert resolve_preset("paper", steps=7)[1].resolve_steps(120).steps == 7
    rates = [loop.compute_learning_rate(step, 1e-3, settings.resolve_steps(120)) for step in (250, 500, 2750, 5000)]
    assert rates == pytest.approx([5e-4, 1e-3, (1e-3 + 1e-6) / 2, 1e-6])
