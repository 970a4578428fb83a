"""Selection of a model's threshold, saved as a new model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spooflens.app.services.evaluation.compare_models import score_with_models
from spooflens.app.services.evaluation.result import Evaluation
from spooflens.app.services.evaluation.sample_selection import get_split_mask, read_run_samples, record_scores
from spooflens.app.services.evaluation.threshold_choice import choose_threshold
from spooflens.app.services.models.leakage import add_training_digests, find_leakage, upgrade_provenance
from spooflens.app.services.models.model_store import open_model
from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.core.checkpoints.pretrained import STARTER, ModelRef
from spooflens.core.checkpoints.serialization import serialize_with_metadata
from spooflens.core.evaluation.prediction_table import EvaluationSummary, aggregate_by_file, summarize_predictions
from spooflens.core.inference.model_loader import verify_model_file
from spooflens.core.metrics.requirements import Requirement, RequirementCheck
from spooflens.core.utils.errors import Parameter, SpooflensError, UsageError
from spooflens.core.utils.labels import CLASSES
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import build_fallback_notes, load_samples
from spooflens.data_catalog.datasets.records import find_datasets, list_datasets
from spooflens.data_catalog.runs.records import Run, RunRecorder, find_run
from spooflens.data_catalog.storage.models import check_model_name, find_model, find_model_by_hash, register_model
from spooflens.data_catalog.storage.workspace import Workspace

ADJUSTABLE_RUNS = ("evaluate", "threshold", "train")  # not "adapt": its model changes during the run


@dataclass(frozen=True)
class ThresholdResult:
    """A model that was saved with a new threshold, and the evidence for that threshold."""

    model: str
    threshold: float
    base_model: str
    base_threshold: float
    selection_summary: EvaluationSummary | None = None
    """The rates on the samples that selected the threshold. They are optimistically biased."""
    target_check: RequirementCheck | None = None
    """Whether the confidence interval on those samples meets the target rate."""
    test_evaluation: Evaluation | None = None
    """The evaluation on the test split, if there is one that was not used for the selection."""
    notes: tuple[str, ...] = ()
    unsupported_threshold: float | None = None
    sufficient_limit: float | None = None
    """See `ThresholdChoice` for this field and `unsupported_threshold`."""


def set_threshold(
    workspace: Workspace,
    name: str,
    *,
    model: str = STARTER,
    data: Sequence[str] = (),
    split: str | None = None,
    max_apcer: float | None = None,
    max_bpcer: float | None = None,
    at: float | None = None,
    replace: bool = False,
    progress: ProgressCallback = null_progress,
) -> ThresholdResult:
    """Save a copy of a model with a new threshold, either selected on `data` or given by `at`.

    Without `max_apcer` and `max_bpcer`, the selected threshold is the equal error rate threshold.

    Args:
        workspace: The workspace that holds the model and datasets.
        name: The name of the new model.
        model: The name of the base model.
        data: The names of the datasets to select the threshold on.
        split: The split to select on. By default, each dataset's dev split, or else all but its test split.
        max_apcer: The target APCER, as a fraction.
        max_bpcer: The target BPCER, as a fraction.
        at: The threshold itself. It excludes `data`, `split` and the targets.
        replace: Whether to replace an existing model called `name`.
        progress: Called with the stage, the completed count and the total.

    Raises:
        UsageError: If the arguments conflict, or a target or the threshold is out of range.
        SpooflensError: If the selected samples lack a class.
    """
    limits = [
        Requirement(rate, limit) for rate, limit in (("apcer", max_apcer), ("bpcer", max_bpcer)) if limit is not None
    ]
    if len(limits) > 1 or (bool(data or limits or split) if at is not None else not data):
        raise UsageError("give datasets with at most one target rate, or else the threshold itself", Parameter("at"))
    if not all(0 <= target.limit < 1 for target in limits):
        raise UsageError(
            f"max_{limits[0].rate} must be a fraction in [0, 1), such as 0.01 for 1%; got {limits[0].limit:g}"
        )
    name, base = check_model_name(workspace, name, replace), find_model(workspace, model)
    if at is not None:
        metadata = read_metadata(base.file)
        provenance = upgrade_provenance(workspace, metadata.provenance) | {"threshold_from": "given"}
        store_with_threshold(workspace, base, name, at, provenance, replace)
        return ThresholdResult(name, at, base.name, metadata.threshold)
    return _fit_threshold(workspace, name, base, data, split, next(iter(limits), None), replace, progress)


def _fit_threshold(
    workspace: Workspace,
    name: str,
    base: ModelRef,
    data: Sequence[str],
    split: str | None,
    target: Requirement | None,
    replace: bool,
    progress: ProgressCallback,
) -> ThresholdResult:
    datasets = find_datasets(workspace, data)
    loaded = open_model(workspace, base, progress)
    settings = {"base": base.name, "base_hash": base.hash, "split": split, "engine": loaded.scorer.engine}
    with RunRecorder(workspace, "threshold", settings | (vars(target) if target else {}), datasets=datasets) as run:
        samples = load_samples(workspace, datasets, loaded.crop_spec, progress)
        is_test = samples["split"].isin(["test"]).to_numpy()
        is_selection = (get_split_mask(samples, split) if split else _get_default_selection_mask(samples)) & samples[
            "label"
        ].notna().to_numpy()
        if missing := sorted(set(CLASSES) - set(samples["label"][is_selection & (samples["status"] == "ok")])):
            raise SpooflensError(
                f"the split that selects the threshold has no {' or '.join(missing)} faces; it needs both"
            )
        samples = samples.assign(choosing=is_selection)[is_selection | is_test].reset_index(drop=True)
        samples["p_live"] = score_with_models([loaded], [samples], "Scoring", progress)[0][0]
        selection_samples, test_samples = samples[samples["choosing"]], samples[~samples["choosing"]]
        choice = choose_threshold(aggregate_by_file(selection_samples), target, loaded.model_info.threshold)
        threshold, notes = choice.threshold, build_fallback_notes(selection_samples["crop_file"])
        if find_leakage(workspace, loaded.model_info.provenance, selection_samples, datasets, progress).files.any():
            notes.append(f"{base.name} was fitted on faces that chose this threshold, so it may not suit new ones.")
        origin = {"threshold_from": f"{split or 'a'} part of {', '.join(dataset.name for dataset in datasets)}"}
        provenance = (
            add_training_digests(upgrade_provenance(workspace, loaded.model_info.provenance), selection_samples)
            | origin
        )
        run.model = store_with_threshold(workspace, base, name, threshold, provenance, replace)
        evaluated_samples = test_samples if len(test_samples) else selection_samples
        leakage = find_leakage(workspace, provenance, evaluated_samples, datasets, progress)
        evaluation = record_scores(run, evaluated_samples, evaluated_samples["p_live"].tolist(), threshold, leakage)
    return ThresholdResult(
        name,
        threshold,
        base.name,
        loaded.model_info.threshold,
        selection_summary=summarize_predictions(selection_samples, threshold),
        target_check=choice.check,
        test_evaluation=evaluation if len(test_samples) else None,
        notes=tuple(notes),
        unsupported_threshold=choice.unsupported_threshold,
        sufficient_limit=choice.sufficient_limit,
    )


def _get_default_selection_mask(samples: pd.DataFrame) -> np.ndarray:
    is_dev = samples["split"].isin(["dev"])
    has_dev = samples["dataset"].isin(samples["dataset"][is_dev])
    return (is_dev | ~(has_dev | samples["split"].isin(["test"]))).to_numpy()


def is_adjustable(run: Run) -> bool:
    """Return whether a new threshold can be saved from the scores of `run`."""
    return run.kind in ADJUSTABLE_RUNS and run.status == "finished" and run.model_hash is not None


def save_run_threshold(
    workspace: Workspace, run: int, threshold: float, name: str, replace: bool = False
) -> ThresholdResult:
    """Save the model of `run` as `name`, with a `threshold` that was selected on that run's scores.

    The run's samples are added to the new model's training provenance.
    """
    if not is_adjustable(record := find_run(workspace, run)):
        raise SpooflensError(f"run {run} is not a finished evaluation of a model, so it has no threshold to change")
    name, base = check_model_name(workspace, name, replace), find_model_by_hash(workspace, record.model_hash or "")
    metadata = read_metadata(base.file)
    provenance = upgrade_provenance(workspace, metadata.provenance)
    for samples in read_run_samples(workspace, record).values():
        provenance = add_training_digests(provenance, samples)
    store_with_threshold(
        workspace, base, name, threshold, provenance | {"threshold_from": f"the slider of run {run}"}, replace
    )
    notes = (f"The faces of run {run} chose it, so measure it on others.",)
    return ThresholdResult(name, threshold, base.name, metadata.threshold, notes=notes)


def resolve_run_inputs(workspace: Workspace, run: int) -> tuple[str, list[str]]:
    """Return the current names of the model and the datasets that `run` used, found by hash and by ID."""
    record = find_run(workspace, run)
    dataset_names = {dataset.id: dataset.name for dataset in list_datasets(workspace)}
    if not set(record.dataset_ids) <= set(dataset_names):
        raise SpooflensError(f"a dataset that run {run} used has been deleted or replaced; evaluate the model again")
    model = find_model_by_hash(workspace, record.model_hash or "")
    return model.name, [dataset_names[dataset_id] for dataset_id in record.dataset_ids]


def store_with_threshold(
    workspace: Workspace,
    base: ModelRef,
    name: str,
    threshold: float,
    provenance: dict[str, Any],
    replace: bool = False,
) -> ModelRef:
    """Register a copy of `base`, which may be any kind of model, that differs only in `threshold` and `provenance`."""
    if not 0 < threshold < 1:
        raise UsageError(f"a threshold must lie between 0 and 1, and this one would be {threshold:.4g}")
    verify_model_file(base)
    with workspace.create_scratch_directory() as directory:
        (copy := directory / "model").write_bytes(
            serialize_with_metadata(base.file, threshold=threshold, provenance=provenance)
        )
        return register_model(workspace, name, copy, replace)
