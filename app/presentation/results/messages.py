"""Messages about error rates, release checks, thresholds and comparisons, shared by the CLI and the UI."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from spooflens.app.services.formatting import format_percent, format_rate, format_score

if TYPE_CHECKING:
    from spooflens.app.services.evaluation.comparison_report import ModelComparison
    from spooflens.app.services.evaluation.thresholds import ThresholdResult
    from spooflens.core.evaluation.model_comparison import ModelDifference
    from spooflens.core.evaluation.release_check import ReleaseCheck
    from spooflens.core.metrics.requirements import RequirementCheck

ALL_DATASETS_LABEL = "all together"
UNNAMED_SUBJECTS_NOTE = " No subjects are named, so this holds for these people only."
RATE_POPULATIONS = {"far": "attacks", "bpcer": "live faces"}
REQUIRED_SAMPLES = {
    "far": "attacks",
    "apcer": "attacks of each type",
    "bpcer": "live faces",
    "hter": "live faces, and as many attacks",
    "acer": "live faces, and as many attacks of each type",
    "bpnrr": "live faces",
    "apnrr": "attacks",
}
NON_RESPONSE_POPULATIONS = {"bpnrr": "live samples", "apnrr": "attacks"}


def describe_error_rates(estimates: Mapping[str, Any], prefix: str = "The model") -> str:
    """Return a sentence that starts with `prefix` and states FAR and BPCER, where `estimates` has them."""
    verbs = {"far": "accepts", "bpcer": "rejects"}
    errors = [
        f"{verbs[name]} {format_rate(estimates[name])} of {RATE_POPULATIONS[name]}"
        for name in verbs
        if name in estimates
    ]
    message = f"{prefix} {' and '.join(errors)}." if errors else "There are no labelled faces to measure on."
    unscored = [
        f"{rate.count:,} of {rate.total:,} {population}"
        for name, population in NON_RESPONSE_POPULATIONS.items()
        if (rate := estimates.get(name)) and rate.count
    ]
    return f"{message} It gives no verdict on {' and '.join(unscored)}." if unscored else message


def describe_effective_sizes(estimates: Mapping[str, Any]) -> Iterator[str]:
    """Yield a message for each class whose effective sample size is below its count, which widens its interval."""
    for name, population in RATE_POPULATIONS.items():
        if (rate := estimates.get(name)) and round(rate.independent) < rate.total:
            cause = "some are near-duplicates"
            if rate.subjects:
                cause = f"they repeat {rate.subjects:,} named {'subject' if rate.subjects == 1 else 'subjects'}"
            yield f"The {rate.total:,} {population} are worth {rate.independent:,.0f} independent, since {cause}."


def describe_requirement_check(check: "RequirementCheck") -> str:
    """Return a sentence that states one requirement and whether the samples demonstrate it."""
    requirement = f"{check.rate.upper()} at most {100 * check.limit:g}%"
    if check.estimate is None:
        return f"{requirement}: not shown, since a class that it needs has no sample with a verdict."
    measured = f"It is {format_rate(check.estimate)}."
    if check.unscored_live:
        measured += f" Live samples without a verdict count as rejected: {check.unscored_live:,}."
    if check.unscored_attack_types:
        measured += f" These attack types have no verdict at all: {', '.join(check.unscored_attack_types)}."
    if check.met:
        return f"{requirement}: met. {measured}"
    if check.more_captures is None:
        return f"{requirement}: not met. {measured} At this rate no number of captures would meet it."
    extra_samples = f"{check.more_captures:,} more independent captures of {REQUIRED_SAMPLES[check.rate]}"
    subject_note = ", from new people" if check.estimate.subjects else ""
    return f"{requirement}: not shown yet. {measured} At this rate it would take about {extra_samples}{subject_note}."


def describe_release_check(release_check: "ReleaseCheck") -> list[str]:
    """Return the outcome of a release check, followed by one message per requirement and caveat."""
    messages = [
        "The gate is passed." if release_check.passed else "The gate is not passed.",
        *map(describe_requirement_check, release_check.checks),
    ]
    if release_check.fitted_on:
        messages.append(f"The model was fitted on {release_check.fitted_on:,} of these samples. Test it on others.")
    return messages


def describe_threshold_result(result: "ThresholdResult") -> list[str]:
    """Return messages that state the saved threshold, its effect and any caveats."""
    messages = [f"Saved {result.model}, with the threshold {format_score(result.threshold)}.", _describe_change(result)]
    if result.unsupported_threshold is not None:
        messages.append(
            f"These samples meet the limit down to {format_score(result.unsupported_threshold)}, but are too few"
            " to show that a threshold so low is safe."
        )
    if result.selection_summary:
        messages.append(
            describe_error_rates(result.selection_summary.estimates, "On the part that chose the threshold, it")
        )
    if result.target_check and not result.target_check.met:
        messages.append(describe_requirement_check(result.target_check))
        if result.sufficient_limit is not None:
            messages.append(f"The threshold for a limit of {100 * result.sufficient_limit:g}% would show it.")
    if result.test_evaluation:
        messages += [
            describe_error_rates(
                result.test_evaluation.summary.estimates, "On the test split, which is the fair measure, it"
            ),
            *result.test_evaluation.notes,
        ]
    elif result.selection_summary:
        messages.append("No test split was left to measure it on. Split the dataset first, or evaluate on another.")
    return [*messages, *result.notes]


def _describe_change(result: "ThresholdResult") -> str:
    base = f"{result.base_model}'s {format_score(result.base_threshold)}"
    if result.threshold < result.base_threshold:
        return f"That is laxer than {base}: more attacks can pass."
    if result.threshold > result.base_threshold:
        return f"That is stricter than {base}: more live faces can be rejected."
    return f"That is the same as {base}."


def get_leakage_label(metrics: Mapping[str, Any]) -> str:
    """Return the badge text for rates with train/test leakage, or "". Older runs do not store `fitted_on`."""
    if not metrics.get("own_training_data"):
        return ""
    return "own training data" if metrics.get("fitted_on", True) else "known subjects"


def describe_differences(comparison: "ModelComparison") -> Iterator[str]:
    """Yield, for each dataset, a message that compares the best model with each other model."""
    for dataset, rows in comparison.group_by_dataset().items():
        dataset_differences = [difference for difference in comparison.differences if difference.dataset == dataset]
        beaten, leaked_models = (
            {difference.worse for difference in dataset_differences},
            {row["model"] for row in rows if get_leakage_label(row)},
        )
        for difference in dataset_differences:
            if difference.better not in beaten:
                leakage_note = f" But {difference.better} has met these faces or subjects before." * (
                    difference.better in leaked_models
                )
                yield f"On {dataset or 'all datasets together'}, {_describe_difference(difference)}{leakage_note}"


def _describe_difference(difference: "ModelDifference") -> str:
    from spooflens.core.metrics.significance import (
        MIN_SUBJECTS,  # `--help` imports this module, and must not load SciPy
    )

    if not difference.only_better_wrong + difference.only_worse_wrong:
        return f"{difference.better} and {difference.worse} give the same verdicts."
    verdict = f"{difference.better} is better than {difference.worse} by more than chance"
    if not difference.significant:
        verdict = f"the difference between {difference.better} and {difference.worse} could be chance"
    too_few_subjects = difference.unit == "subject" and (difference.unit_count or MIN_SUBJECTS) < MIN_SUBJECTS
    subject_note = f" It takes {MIN_SUBJECTS} subjects to show a difference, and this data has {difference.unit_count}."
    p_value = "p < 0.001" if difference.p_value < 0.001 else f"p = {difference.p_value:.2g}"
    return (
        f"{verdict} ({format_percent(difference.hter_gap).removesuffix('%')} points apart; {p_value})."
        f"{UNNAMED_SUBJECTS_NOTE * (difference.significant and difference.unit == 'scene')}"
        f"{subject_note * too_few_subjects}"
        f" Errors that the other does not make: {difference.better} {difference.only_better_wrong:,},"
        f" {difference.worse} {difference.only_worse_wrong:,}."
    )


def list_comparison_notes(comparison: "ModelComparison") -> list[str]:
    """Return the notes of each result, prefixed with its model and dataset, then those of the comparison."""
    notes = (f"{row['model']} on {row['dataset']}: {note}" for row in comparison.results for note in row["notes"])
    return [*notes, *comparison.notes]
