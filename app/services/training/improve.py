"""Fit a correction to an existing model on whole datasets, as `train --from` does."""

from collections.abc import Sequence
from dataclasses import replace as replace_fields
from typing import Any

import numpy as np
import pandas as pd

from spooflens.app.services.calibration.result import CalibrationResult
from spooflens.app.services.calibration.workflow import CalibrationPlan, run_calibration
from spooflens.app.services.datasets.demo import get_public_portraits
from spooflens.app.services.models.leakage import find_leakage
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.training.samples import select_training_faces
from spooflens.core.calibration.anchor_samples import AnchorSet, simulate_dataset_anchors
from spooflens.core.calibration.calibrator import Calibrator
from spooflens.core.calibration.correction_fit import DATASET_REGULARIZATION
from spooflens.core.calibration.model_outputs import compute_model_outputs
from spooflens.core.checkpoints.pretrained import STARTER
from spooflens.core.evaluation.holdout import DEV_SPLIT, NO_FOLD, assign_folds
from spooflens.core.media.video.frame_sampling import select_evenly
from spooflens.core.simulator.portraits import read_portrait
from spooflens.core.training.config import ImprovementSettings
from spooflens.core.utils.labels import LIVE
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import build_fallback_notes, load_samples, read_crop
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.storage.models import check_model_name
from spooflens.data_catalog.storage.workspace import Workspace

MAX_FACES_PER_CLASS = 20_000  # the features of all faces are held in memory


def improve(
    workspace: Workspace,
    data: Sequence[str],
    name: str,
    model: str = STARTER,
    *,
    trust_labels: bool = False,
    replace: bool = False,
    progress: ProgressCallback = null_progress,
    **changes: Any,
) -> CalibrationResult:
    """Fit a model to the faces of some datasets, and store it as a new model with the same threshold.

    Args:
        workspace: The workspace that holds the datasets and receives the model.
        data: The names of the datasets. Their test splits are excluded.
        name: The name of the new model.
        model: The name of the base model, which must expose features.
        trust_labels: Continue even if the base model's scores suggest that the classes are swapped.
        replace: Overwrite an existing model named `name`.
        progress: Called with the stage, the completed count and the total.
        **changes: Overrides for the fields of `ImprovementSettings`: `caution`, `hold_out` and `seed`.

    Returns:
        The error rates before and after, on the dev split or else cross-validated by group.

    Raises:
        UsageError: A setting is unknown or invalid.
        SpooflensError: `name` is in use, the model exposes no features, a class has no face, or the classes look
            swapped.
    """
    settings = ImprovementSettings().with_changes(**changes)
    name, datasets = check_model_name(workspace, name, replace), find_datasets(workspace, data)
    base = open_model(workspace, model, progress)
    base.model_info.require("features", "going on from it")
    all_faces = select_training_faces(load_samples(workspace, datasets, base.crop_spec, progress))
    faces = _limit_class_sizes(all_faces)
    crop_files, is_live = faces["crop_file"].tolist(), faces["label"].eq(LIVE).to_numpy()
    held_out, fold_ids = assign_folds(faces, settings.seed, settings.hold_out)
    test_mask = fold_ids != NO_FOLD
    train_mask = ~test_mask if held_out == DEV_SPLIT else np.ones_like(test_mask)
    run_settings = {
        "base": base.ref.name,
        "base_hash": base.ref.hash,
        "held_out": held_out,
        "faces_trained": int(train_mask.sum()),
        "faces_held_out": int(test_mask.sum()),
        **settings.model_dump(),
    }

    def build_calibrator() -> Calibrator:
        l2_strength = DATASET_REGULARIZATION.l2_strength * settings.caution
        return Calibrator(
            compute_model_outputs(base.scorer, crop_files, progress, read_crop),
            is_live,
            threshold=base.model_info.threshold,
            balance_groups=faces.groupby(["label", "domain"], dropna=False).ngroup().to_numpy(),
            regularization=replace_fields(DATASET_REGULARIZATION, l2_strength=l2_strength),
            limit_increase=True,
        )

    def simulate_anchors() -> AnchorSet:
        portraits = list(map(read_portrait, get_public_portraits().values()))
        rows = np.flatnonzero(train_mask & is_live)
        return simulate_dataset_anchors(base.scorer, rows, lambda row: read_crop(crop_files[row]), portraits, progress)

    plan = CalibrationPlan(
        kind="improve",
        base=base,
        datasets=datasets,
        run_settings=run_settings,
        provenance={"improved": run_settings | {"datasets": [dataset.name for dataset in datasets]}},
        fitted_rows=faces[train_mask],
        samples=faces,
        fold_ids=fold_ids,
        train_mask=train_mask,
        held_out=held_out,
        build_calibrator=build_calibrator,
        simulate_anchors=simulate_anchors,
        leaked_count=int(find_leakage(workspace, base.model_info.provenance, faces[test_mask], datasets).files.sum()),
        notes=build_fallback_notes(crop_files),
        dropped_count=len(all_faces) - len(faces),
    )
    return run_calibration(workspace, plan, name, trust_labels=trust_labels, replace=replace, progress=progress)


def _limit_class_sizes(faces: pd.DataFrame) -> pd.DataFrame:
    """Select at most `MAX_FACES_PER_CLASS` evenly spaced rows of each class."""
    class_rows = faces.groupby("label").indices.values()
    selected = np.concatenate([rows[select_evenly(len(rows), MAX_FACES_PER_CLASS)] for rows in class_rows])
    return faces.iloc[np.sort(selected)].reset_index(drop=True)
