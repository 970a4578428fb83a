"""Measure the coverage of the 95% confidence intervals, and the paired test's false positive rate and power, by
simulation.

python -m benchmarks.accuracy.intervals [--trials 2000]
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from spooflens.core.metrics.rate_estimates import estimates
from spooflens.core.metrics.significance import run_paired_test

RATES = ("bpcer", "apcer", "hter", "auc", "eer", "bpcer_at_apcer_10")
TRUE_ERROR_RATES = (0.02, 0.2)


@dataclass(frozen=True)
class Scenario:
    """A simulated dataset with normally distributed scores.

    Attributes:
        subject_count: The number of subjects. With 1, subjects are unnamed and the groups are independent.
        group_count: The number of near-duplicate groups for each subject and class.
        max_frames: The maximum number of samples in a group.
        subject_variance: The fraction of the score's variance that the subject explains.
        group_variance: The fraction that the group explains.
    """

    subject_count: int
    group_count: int
    max_frames: int = 1
    subject_variance: float = 0.0
    group_variance: float = 0.0

    def sample_design(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the label, group index and subject index of each sample."""
        count = 2 * self.subject_count * self.group_count
        groups = np.repeat(np.arange(count), rng.integers(1, self.max_frames + 1, count))
        return np.where(groups % 2, "live", "spoof"), groups, groups // (2 * self.group_count)

    def get_subject_names(self, subjects: np.ndarray) -> list[int] | None:
        return subjects.tolist() if self.subject_count > 1 else None

    def sample_noise(self, rng: np.random.Generator, groups: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        components = {"subject_variance": subjects, "group_variance": groups}
        shared = sum(
            getattr(self, name) ** 0.5 * rng.normal(size=len(indices))[indices] for name, indices in components.items()
        )
        return shared + (1 - self.subject_variance - self.group_variance) ** 0.5 * rng.normal(size=len(groups))


SCENARIOS = {
    "12 photos of each class": Scenario(12, 1),
    "300 photos": Scenario(300, 1),
    "20 scenes of up to 30 near-duplicates": Scenario(1, 20, 30, group_variance=0.9),
    "20 people who are alike, 20 photos each": Scenario(20, 20),
    "20 people who differ": Scenario(20, 20, subject_variance=0.5),
    "5 people who differ": Scenario(5, 40, subject_variance=0.5),
    "3 people who differ": Scenario(3, 40, subject_variance=0.5),
    "8 people who differ, with near-duplicates": Scenario(8, 5, 10, 0.4, 0.5),
    "20 people who differ greatly": Scenario(20, 20, subject_variance=0.9),
}


def measure_coverage(scenario: Scenario, error: float, trial_count: int) -> dict[str, float]:
    """Return how often each rate's interval contains the true value.

    A subject's effect makes both classes harder or easier, which is the worst case for HTER.
    """
    rng, gap, is_covered = np.random.default_rng(0), -ndtri(error), []
    true_rates = dict.fromkeys(RATES, error) | {
        "auc": ndtr(gap * 2**0.5),
        "bpcer_at_apcer_10": ndtr(ndtri(0.9) - 2 * gap),
    }
    for _ in range(trial_count):
        labels, groups, subjects = scenario.sample_design(rng)
        scores = np.where(labels == "live", 1, -1) * (gap + scenario.sample_noise(rng, groups, subjects))
        intervals = estimates(
            scores, labels.tolist(), 0, scenes=groups.tolist(), subjects=scenario.get_subject_names(subjects)
        )
        is_covered.append([intervals[name].low <= true_rates[name] <= intervals[name].high for name in RATES])
    return dict(zip(RATES, np.mean(is_covered, axis=0).tolist(), strict=True))


def measure_rejection_rate(scenario: Scenario, errors: tuple[float, float], trial_count: int) -> float:
    """Return the fraction of trials in which the paired test separates two models with the error rates `errors`."""
    rng, rejection_count = np.random.default_rng(0), 0
    for _ in range(trial_count):
        labels, groups, subjects = scenario.sample_design(rng)
        shared_noise = scenario.sample_noise(rng, groups, subjects)
        is_error = [
            (shared_noise + scenario.sample_noise(rng, groups, subjects)) / 2**0.5 < ndtri(error) for error in errors
        ]
        names = scenario.get_subject_names(subjects)
        rejection_count += run_paired_test(
            *is_error, labels.tolist(), scenes=groups.tolist(), subjects=names
        ).significant
    return rejection_count / trial_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    print("captures | true error", *RATES, "false alarms | found at half the error", sep=" | ")
    for title, scenario in SCENARIOS.items():
        for error in TRUE_ERROR_RATES:
            fractions = [*measure_coverage(scenario, error, trials).values()]
            fractions += [measure_rejection_rate(scenario, (error, other), trials) for other in (error, error / 2)]
            print(title, *(f"{fraction:.1%}" for fraction in [error, *fractions]), sep=" | ", flush=True)
