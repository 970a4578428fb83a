"""Paired comparisons of models on the same files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import pandas as pd

from spooflens.core.evaluation.prediction_table import compare_files
from spooflens.core.metrics.significance import SIGNIFICANCE_LEVEL, apply_holm_correction


@dataclass(frozen=True)
class ModelDifference:
    """The paired test between two models on one dataset. Its fields are stored as JSON."""

    dataset: str | None
    """None for all datasets pooled."""
    better: str
    worse: str
    hter_gap: float
    only_better_wrong: int
    only_worse_wrong: int
    p_value: float
    """Holm-corrected for the number of model pairs."""
    significant: bool
    unit: str
    """The independent unit of the test: "subject" or "scene"."""
    unit_count: int | None = None
    """The number of independent units. None in older runs."""


def iter_model_differences(dataset: str | None, files: Mapping[str, pd.DataFrame]) -> Iterator[ModelDifference]:
    """Yield the paired test of each pair of models, or nothing if no scored file has a label.

    Args:
        dataset: The name to record in each result.
        files: The result of `aggregate_by_file` for each model name.
    """
    if not any((rows["label"].notna() & rows["p_live"].notna()).any() for rows in files.values()):
        return
    tests = {pair: compare_files(*(files[model] for model in pair)) for pair in combinations(files, 2)}
    for ((first, second), test), p_value in zip(
        tests.items(), apply_holm_correction([result.p_value for result in tests.values()]), strict=True
    ):
        if test.difference > 0:
            first, second, test = second, first, replace(test, only_first=test.only_second, only_second=test.only_first)
        counts, units = (test.only_first, test.only_second), (test.unit, test.unit_count)
        yield ModelDifference(
            dataset, first, second, abs(test.difference), *counts, p_value, p_value < SIGNIFICANCE_LEVEL, *units
        )
