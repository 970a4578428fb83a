"""Read the steps of a stored stream, and rebuild its model at any step. Reading a step runs no model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams.batch_encoder import BatchEncoder
from spooflens.app.services.streams.image_store import DiskImageStore, ImageStore
from spooflens.core.adaptation.adaptation_session import AdaptationSession
from spooflens.core.adaptation.registry import METHODS, find_method
from spooflens.core.checkpoints.pretrained import ModelRef
from spooflens.core.evaluation.prediction_table import aggregate_by_file, build_estimator
from spooflens.core.inference.model_loader import LoadedModel
from spooflens.core.media.boxes import Crop
from spooflens.core.metrics.rate_estimates import Estimates
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW
from spooflens.core.models.trained_model import TrainedModel, save_model
from spooflens.core.utils.errors import Parameter, SpooflensError
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.core.utils.labels import CLASSES
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import load_samples, read_crop
from spooflens.data_catalog.datasets.records import find_crop_paths, list_datasets
from spooflens.data_catalog.runs.records import Run, find_run
from spooflens.data_catalog.runs.streams import (
    count_steps,
    find_group_runs,
    has_model_updates,
    read_both_predictions,
    read_extent,
    read_losses,
    read_step,
    read_stream_curves,
    read_stream_faces,
    read_user_labels,
)
from spooflens.data_catalog.storage.models import find_model_by_hash
from spooflens.data_catalog.storage.workspace import Workspace

RowDict = dict[str, Any]


@dataclass(frozen=True)
class StepSnapshot:
    """The data that the Stream tab displays for one step.

    Attributes:
        run: The stream's run.
        step: The row of the view `stream_steps`.
        batch: This step's rows of the view `stream_faces`.
        bank: The `stream_faces` rows in each queue of the memory bank, by label.
        evicted: The rows that this step evicted from each queue.
        maps: uint8 [B, 2, H, W], live then spoof, if the method produces maps.
        crops: By stream position. None if the face was not recorded, or its dataset is deleted.
        extent: The x and y ranges of the feature projection.
        curves: The running metrics of each method on this stream.
        losses: Indexed by step, with one column for each loss.
        user_label_rows: The rows of the view `stream_answers`, up to those given right after this step.
        cumulative_rates: The unadapted and the adapted error rates, over the faces up to this step.
        updated: Whether any step up to this one changed the model.
        query_position: The stream position of the face whose label is queried.
        remaining_queries: The unused label budget, including the pending query.
        accepts_labels: Whether this is the latest step of an open stream.
    """

    run: Run
    step: RowDict
    batch: list[RowDict]
    bank: dict[str, list[RowDict]]
    evicted: dict[str, list[RowDict]]
    maps: np.ndarray | None
    crops: dict[int, Path | Crop | None]
    extent: tuple[list[float], list[float]]
    curves: dict[str, pd.DataFrame]
    losses: pd.DataFrame
    user_label_rows: list[RowDict]
    cumulative_rates: list[Estimates]
    updated: bool
    query_position: int | None = None
    remaining_queries: int = 0
    accepts_labels: bool = False

    @property
    def user_labels(self) -> dict[int, str | None]:
        """The latest user label of each face, by stream position. None if the user evicted the face."""
        return {label_row["position"]: label_row["label"] for label_row in self.user_label_rows}

    @property
    def user_label_count(self) -> int:
        return sum(label is not None for label in self.user_labels.values())


def load_step_snapshot(
    workspace: Workspace, run_id: int, step: int, image_store: ImageStore | None = None
) -> StepSnapshot:
    """Read one step of a stream from the catalog.

    Args:
        workspace: Holds the run.
        run_id: The stream's run.
        step: The step, counted from 1.
        image_store: The store of an open stream that is not recorded. The default is the run's directory.

    Raises:
        SpooflensError: The run has no such step.
    """
    with workspace.session():
        run = find_run(workspace, run_id)
        steps, faces = read_step(workspace, run_id, step)
        run_ids = find_group_runs(workspace, run.settings.get("group", ""))
        curves = dict(zip(run_ids, read_stream_curves(workspace, list(run_ids.values()), step), strict=True))
        extent, losses = read_extent(workspace, run_id, step), read_losses(workspace, run_id, step)
        user_label_rows, prediction_tables = (
            read_user_labels(workspace, run_id, step),
            read_both_predictions(workspace, run_id),
        )
        updated = has_model_updates(workspace, run_id, step)
        files = find_crop_paths(workspace, [face["sample"] for face in faces if face["sample"] is not None])
    if not steps or steps[-1]["step"] != step:
        raise SpooflensError(f"run {run_id} has no step {step}")
    faces_by_position = {face["position"]: face for face in faces}
    previous_banks, current_banks = (
        {label: row[f"{label}_bank"] for label in CLASSES} for row in (steps[0], steps[-1])
    )
    file_tables = [
        aggregate_by_file(rows[rows["position"] <= max(faces_by_position)], run.video_score or WORST_WINDOW)
        for rows in prediction_tables
    ]
    image_store = image_store or DiskImageStore(workspace.get_run_directory(run_id))
    return StepSnapshot(
        run,
        steps[-1],
        batch=[face for face in faces if face["step"] == step],
        bank={label: [faces_by_position[position] for position in current_banks[label]] for label in CLASSES},
        evicted={
            label: [
                faces_by_position[position]
                for position in previous_banks[label]
                if position not in current_banks[label]
            ]
            for label in CLASSES
        },
        maps=image_store.get_maps(step),
        crops={
            position: files.get(face["sample"]) or image_store.get_crop(position)
            for position, face in faces_by_position.items()
        },
        extent=extent,
        curves=curves,
        losses=losses,
        user_label_rows=user_label_rows,
        cumulative_rates=[build_estimator(files).estimate_at(files["threshold"].max()) for files in file_tables],
        updated=updated,
    )


def get_bank_sample_ids(workspace: Workspace, run_id: int, step: int | None = None) -> dict[str, list[int]]:
    """Return the sample IDs in each queue of the memory bank after `step`, which defaults to the last."""
    bank = load_step_snapshot(workspace, run_id, step or count_steps(workspace, run_id)).bank
    return {label: [face["sample"] for face in faces if face["sample"] is not None] for label, faces in bank.items()}


def load_model_at_step(
    workspace: Workspace,
    run_id: int,
    step: int | None = None,
    progress: ProgressCallback = null_progress,
    live_model: TrainedModel | None = None,
) -> LoadedModel:
    """Load the adapted model after a step. The run's directory caches the most recently requested model.

    Args:
        workspace: Holds the run.
        run_id: The stream's run.
        step: The step, counted from 1. The default is the last.
        progress: Receives progress updates.
        live_model: The model at `step`, if the caller has it. Otherwise `rebuild_model` computes it.
    """
    run, step = find_run(workspace, run_id), step or count_steps(workspace, run_id)
    file = (
        workspace.get_run_directory(run_id)
        / f"model-{step}-{len(read_user_labels(workspace, run_id, step))}.safetensors"
    )
    with workspace.lock(f"rebuild-{run_id}"):
        if not file.exists():
            model = live_model or rebuild_model(workspace, run, step, progress)
            for stale_file in file.parent.glob("model-[0-9]*-[0-9]*.safetensors"):
                stale_file.unlink()
            save_model(model, file)
        model_ref = ModelRef(f"{run.model} after step {step}", compute_content_hash(file), file)
        return open_model(workspace, model_ref, progress, run.settings["engine"])


def rebuild_model(
    workspace: Workspace, run: Run, last_step: int, progress: ProgressCallback = null_progress
) -> TrainedModel:
    """Replay the batches and user labels of `run` up to `last_step`, and return the adapted model.

    Adaptation is deterministic, so the result equals the model that the stream had at that step.

    Raises:
        SpooflensError: `run` is not a stream, its method is not built in, or its faces are unavailable.
    """
    if run.kind != "adapt" or not run.model_hash:
        raise SpooflensError(f"run {run.id} is not a stream")
    if (name := run.settings["method"]) not in METHODS:
        raise SpooflensError(
            f"{name} is not built in, so its model cannot be rebuilt; save it as it runs", Parameter("save")
        )
    loaded = open_model(workspace, find_model_by_hash(workspace, run.model_hash), progress, run.settings["engine"])
    method = find_method(name)
    method = method.with_changes(**method.settings.LEGACY_VALUES | run.settings["adaptation"])
    encoder, session = BatchEncoder(loaded), AdaptationSession(loaded.model, loaded.engine, [method])
    datasets = [dataset for dataset in list_datasets(workspace) if dataset.id in run.dataset_ids]
    samples = load_samples(workspace, datasets, loaded.crop_spec, with_excluded=True) if datasets else None
    files = pd.Series() if samples is None else samples.set_index("id")["crop_file"]
    image_store = DiskImageStore(workspace.get_run_directory(run.id))

    def load_crop(sample: int, position: int) -> Crop:
        crop_file = image_store.get_crop(position) if pd.isna(sample) else files.get(sample)
        if crop_file is None:
            raise SpooflensError(
                "this stream's faces were not recorded, or are deleted, so its model cannot be rebuilt"
            )
        return read_crop(crop_file)

    faces, user_label_rows = read_stream_faces(workspace, run.id), read_user_labels(workspace, run.id, last_step)
    for completed_count, (step, batch) in enumerate(faces[faces["step"] <= last_step].groupby("step")):
        progress("Running the stream again", completed_count, last_step)
        crops = list(map(load_crop, batch["sample"], batch["position"]))
        session.step(encoder.encode_batch(batch["position"].tolist(), crops))
        for label_row in user_label_rows:
            if label_row["step"] == step:
                session.set_user_label(label_row["position"], label_row["label"])
    return session.build_model(name)
