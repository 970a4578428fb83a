"""TODO"""

import numpy as np
import pandas as pd
import pytest

from spooflens.app.presentation.results.messages import describe_threshold_result
from spooflens.app.services.evaluation.threshold_choice import choose_threshold
from spooflens.app.services.evaluation.thresholds import ThresholdResult
from spooflens.core.evaluation.prediction_table import aggregate_by_file
from spooflens.core.metrics.requirements import Requirement


def make_files(attack_count, highest_attack_score):
    spoof = np.linspace(0.001, highest_attack_score, attack_count)
    scores = [*spoof, *np.linspace(0.01, 0.999, 2000)]
    return aggregate_by_file(pd.DataFrame({"label": ["spoof"] * attack_count + ["live"] * 2000, "p_live": scores}))


def describe_choice(choice):
    result = ThresholdResult("new", choice.threshold, "base", 0.5, target_check=choice.check)
    extras = {name: getattr(choice, name) for name in ("unsupported_threshold", "sufficient_limit")}
    return " ".join(describe_threshold_result(ThresholdResult(**vars(result) | extras)))


def test_max_apcer_keeps_the_base_threshold_when_attacks_are_too_few():
    choice = choose_threshold(make_files(40, 0.2), Requirement("apcer", 0.01), base_threshold=0.5)
    assert (choice.threshold, choice.sufficient_limit) == (0.5, None)
    assert choice.unsupported_threshold == pytest.approx(0.2, abs=0.01)
    assert "the same as base's 0.5" in describe_choice(choice) and "328 more" in describe_choice(choice)


def test_max_apcer_lowers_the_threshold_only_as_far_as_its_upper_bound_allows():
    choice = choose_threshold(make_files(2000, 0.2), Requirement("apcer", 0.01), base_threshold=0.5)
    assert choice.unsupported_threshold < choice.threshold < 0.21 and choice.check.estimate.high <= 0.01
    assert "laxer than base's 0.5" in describe_choice(choice)


@pytest.mark.parametrize("rate", ["apcer", "bpcer"])
def test_sufficient_limit_meets_target(rate):
    files = make_files(2000, 0.9)
    choice = choose_threshold(files, Requirement(rate, 0.05), base_threshold=0.5)
    assert not choice.check.met and f"limit of {100 * choice.sufficient_limit:g}%" in describe_choice(choice)
    advised = choose_threshold(files, Requirement(rate, choice.sufficient_limit), base_threshold=0.5)
    assert advised.check.estimate.high <= 0.05
