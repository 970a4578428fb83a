"""Train a model on datasets, and select its threshold on held-out faces."""

import hashlib
import json
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from spooflens.app.services.distributed_samples import broadcast_samples
from spooflens.app.services.evaluation.distributed_run import open_distributed_run
from spooflens.app.services.formatting import format_rate
from spooflens.app.services.models.leakage import add_training_digests
from spooflens.app.services.models.model_store import store_model
from spooflens.app.services.training.cache import build_examples, get_cache_free_bytes, score_with_trunk_cache
from spooflens.app.services.training.samples import select_training_faces
from spooflens.core.checkpoints.backbone_weights import fetch_backbone
from spooflens.core.checkpoints.model_config import INTERNAL_CONFIG_FIELDS, ModelConfig
from spooflens.core.evaluation.holdout import select_holdout
from spooflens.core.evaluation.prediction_table import EvaluationSummary, compute_eer_threshold, summarize_predictions
from spooflens.core.inference.distributed import run_on_rank_zero
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW, Pooling
from spooflens.core.models.backbones.activation import find_activation
from spooflens.core.models.devices import select_device
from spooflens.core.models.factory import build_network
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.training import loop
from spooflens.core.training.config import FINGERPRINT_EXCLUDED_SETTINGS, TrainingSettings, resolve_preset
from spooflens.core.utils.atomic_io import replace_file
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import build_fallback_notes, list_fallback_crops
from spooflens.data_catalog.datasets.records import Dataset, find_datasets
from spooflens.data_catalog.runs.curves import copy_steps, find_resumable_runs, get_checkpoint_path
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows, find_run
from spooflens.data_catalog.storage.models import check_model_name
from spooflens.data_catalog.storage.workspace import Workspace

FLUSH_INTERVAL_SECONDS = 1.5
THRESHOLD_EPSILON = 1e-15  # keeps the threshold's logit finite
IDENTIFYING_COLUMNS = ["crop", "status", "label", "attack", "subject", "split", "domain", "video"]


@dataclass(frozen=True)
class TrainingResult:
    """The outcome of `train`."""

    run: int
    model: str
    threshold: float
    held_out: str | None
    """`dev split`, `domains`, `subjects` or `clips`. None when nothing was held out; the threshold is then 0.5."""
    validation: EvaluationSummary | None
    resumed: int | None = None
    """The ID of the run whose checkpoint this run resumed from."""
    faces_trained: int = 0
    faces_held_out: int = 0
    notes: Sequence[str] = ()

    @property
    def messages(self) -> list[str]:
        resumed = f", going on from run {self.resumed}" if self.resumed else ""
        return [
            f"Trained {self.model} in run {self.run}{resumed}. Threshold {self.threshold:.4g}.",
            f"{self.faces_trained:,} faces trained it, and {self.faces_held_out:,} were held out.",
            f"HTER per {self.validation.unit} on the held-out {self.held_out} that set the threshold:"
            f" {format_rate(self.validation.estimates.get('hter'))}."
            if self.validation
            else "No domain, subject or clip was held out, so there is no validation error.",
            *self.notes,
        ]


@dataclass(frozen=True)
class TrainingPlan:
    """The resolved inputs of a training run."""

    datasets: Sequence[Dataset]
    faces: pd.DataFrame
    """The training faces and the faces to be held out."""
    preset: str
    config: ModelConfig
    settings: TrainingSettings
    request: dict[str, Any] | None = None
    """The arguments of `train`, for resuming. None if the plan is a protocol's."""
    engine: str | None = None
    """The backend for the frozen trunk and for validation. None selects the fastest."""
    video_score: Pooling = WORST_WINDOW

    def __post_init__(self) -> None:
        """Set the activation from the backbone. Every new model's configuration passes through here."""
        object.__setattr__(self, "config", self.config.with_changes(activation=find_activation(self.config.backbone)))

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for plans that produce the same model."""
        settings = self.settings.model_dump(exclude=FINGERPRINT_EXCLUDED_SETTINGS)
        return compute_fingerprint(self.faces, self.config.model_dump(), settings, self.engine)


def compute_fingerprint(samples: pd.DataFrame, *settings: Any) -> str:
    """Hash the identifying columns of `samples`, their fallback crops, and JSON-serializable `settings`."""
    text = samples[IDENTIFYING_COLUMNS].to_csv(index=False, lineterminator="\n") + json.dumps(settings, sort_keys=True)
    return hashlib.sha256("".join([text, *list_fallback_crops(samples["crop_file"])]).encode()).hexdigest()[:16]


def train(
    workspace: Workspace,
    data: Sequence[str],
    name: str,
    *,
    arch: str = "cfpl",
    preset: str = "quick",
    replace: bool = False,
    restart: bool = False,
    progress: ProgressCallback = null_progress,
    **changes: Any,
) -> TrainingResult:
    """Train a model from its backbone, and store it in the workspace.

    An unfinished run with the same faces and settings resumes from its checkpoint.

    Args:
        workspace: The workspace that holds the datasets and receives the model.
        data: The names of the datasets. Their test splits are excluded.
        name: The name of the new model.
        arch: The architecture.
        preset: The default settings, `quick` or `paper`.
        replace: Overwrite an existing model named `name`.
        restart: Delete a matching checkpoint instead of resuming from it.
        progress: Called with the stage, the completed count and the total.
        **changes: Overrides for fields of `ModelConfig` or `TrainingSettings`.

    Returns:
        The run's ID, the threshold and the validation metrics.

    Raises:
        UsageError: A setting is unknown or invalid.
        SpooflensError: `name` is in use, a dataset is unknown, or a class has no faces.
    """
    config, settings = resolve_preset(preset, arch, **changes)
    name, datasets = (
        run_on_rank_zero(check_model_name, workspace, name, replace),
        run_on_rank_zero(find_datasets, workspace, data),
    )
    samples = broadcast_samples(workspace, datasets, config.crop_spec, progress)
    faces = select_training_faces(samples)
    request = {"name": name, "preset": preset, "replace": replace, **config.model_dump(), **settings.model_dump()}
    plan = TrainingPlan(datasets, faces, preset, config, settings, request)
    return run_training_plan(workspace, plan, name, replace, restart, progress)


def resume_training(workspace: Workspace, run: int, progress: ProgressCallback = null_progress) -> TrainingResult:
    """Repeat the call of `train` that started a run, which resumes from the run's checkpoint.

    Args:
        workspace: The workspace that holds the run.
        run: The run's ID.
        progress: Called with the stage, the completed count and the total.

    Raises:
        SpooflensError: The run was not started by `train`.
    """
    previous_run = find_run(workspace, run)
    if not previous_run.settings.get("request"):
        raise SpooflensError(f"run {run} was not started by `train`; repeat the command that started it")
    request = {
        name: value for name, value in previous_run.settings["request"].items() if name not in INTERNAL_CONFIG_FIELDS
    }
    return train(workspace, previous_run.datasets, progress=progress, **request)


def run_training_plan(
    workspace: Workspace, plan: TrainingPlan, name: str, replace: bool, restart: bool, progress: ProgressCallback
) -> TrainingResult:
    """Train the model of `plan`, select its threshold, and store it. The other arguments are those of `train`."""
    held_out, held_out_mask = select_holdout(plan.faces, plan.settings.seed, plan.settings.hold_out)
    counts = {"faces_trained": int((~held_out_mask).sum()), "faces_held_out": int(held_out_mask.sum())}
    settings = plan.settings.resolve_steps(counts["faces_trained"])
    run_settings = {
        "preset": plan.preset,
        "held_out": held_out,
        **counts,
        **plan.config.model_dump(),
        **settings.model_dump(),
    }
    training_fingerprint = compute_fingerprint(
        plan.faces[~held_out_mask], plan.fingerprint
    )  # no checkpoint may have seen a held-out face
    resume_settings = {"fingerprint": training_fingerprint, "request": plan.request}
    fetch_backbone(plan.config.backbone, progress)
    progress("Preparing the network", 0, 0)
    torch.manual_seed(settings.seed)
    network = build_network(plan.config).to(select_device())
    engine = Engine(network, plan.engine)  # converts the weights on first use, after training
    run_settings["engine"] = engine.name
    with open_distributed_run(
        workspace, "train", run_settings | resume_settings, None, plan.datasets, plan.video_score
    ) as run:
        resumed = run_on_rank_zero(_acquire_checkpoint, run, training_fingerprint, restart)
        _fit_network(run, engine, plan.faces[~held_out_mask], settings, resumed, progress)
        threshold, validation = _select_threshold(run, engine, plan.faces[held_out_mask], settings, progress)
        progress("Saving the model", 0, 0)
        names = [dataset.name for dataset in plan.datasets]
        provenance = {"datasets": names, "training": run_settings, "threshold_from": held_out}
        model = TrainedModel(network, threshold, add_training_digests(provenance, plan.faces))
        run.model = run_on_rank_zero(store_model, workspace, model, name, replace)
        run_on_rank_zero(get_checkpoint_path(workspace, run.id).unlink, missing_ok=True)
    notes = build_fallback_notes(plan.faces["crop_file"])
    return TrainingResult(run.id, name, threshold, held_out, validation, resumed, **counts, notes=notes)


def _acquire_checkpoint(run: RunRecorder, fingerprint: str, restart: bool) -> int | None:
    """Move a matching unfinished run's checkpoint to `run` and return its ID, or with `restart` delete it."""
    for previous_run in find_resumable_runs(run.workspace, fingerprint):
        file = get_checkpoint_path(run.workspace, previous_run)
        if restart:
            file.unlink(missing_ok=True)
        elif file.exists():
            replace_file(file, get_checkpoint_path(run.workspace, run.id))
            return previous_run
    return None


def _fit_network(
    run: RunRecorder,
    engine: Engine,
    faces: pd.DataFrame,
    settings: TrainingSettings,
    resumed: int | None,
    progress: ProgressCallback,
) -> None:
    workspace, last_flush_time = run.workspace, time.monotonic()
    examples, free_bytes = build_examples(workspace, faces), get_cache_free_bytes(workspace, settings)
    checkpoint = get_checkpoint_path(workspace, run.id)
    rows: list[dict[str, Any]] = []
    try:
        with closing(loop.train(engine.network, examples, settings, checkpoint, free_bytes, engine.name)) as steps:
            for count, step in enumerate(steps):
                if resumed and not count:
                    run_on_rank_zero(copy_steps, workspace, resumed, run.id, before=step.step)
                values = step.losses | {"learning_rate": step.learning_rate}
                rows += [{"step": step.step, "name": name, "value": value} for name, value in values.items()]
                progress("Training", step.step, settings.steps)
                if time.monotonic() - last_flush_time > FLUSH_INTERVAL_SECONDS:
                    run.add(training_steps=rows)
                    rows, last_flush_time = [], time.monotonic()
    finally:
        run.add(training_steps=rows)


def _select_threshold(
    run: RunRecorder, engine: Engine, faces: pd.DataFrame, settings: TrainingSettings, progress: ProgressCallback
) -> tuple[float, EvaluationSummary | None]:
    """Return the equal-error threshold on the held-out `faces` and their metrics, and record the predictions."""
    if faces.empty:
        return 0.5, None
    scores = score_with_trunk_cache(run.workspace, engine, faces, settings, progress)
    equal_error = compute_eer_threshold(faces.assign(p_live=scores), run.video_score)
    threshold = float(np.clip(equal_error, THRESHOLD_EPSILON, 1 - THRESHOLD_EPSILON))
    predictions = build_prediction_rows(faces, scores, threshold)
    summary = summarize_predictions(predictions, threshold, run.video_score)
    run.add(predictions=predictions)
    run.metrics = summary.as_dict()
    return threshold, summary
