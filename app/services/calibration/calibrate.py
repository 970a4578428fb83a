"""Calibrate a model on a few live and spoof captures from one camera."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spooflens.app.services.calibration.result import CalibrationResult
from spooflens.app.services.calibration.samples import load_captures_from_datasets, load_captures_from_files
from spooflens.app.services.calibration.workflow import CalibrationPlan, run_calibration
from spooflens.app.services.models.leakage import find_exact_leakage
from spooflens.app.services.models.model_store import open_model
from spooflens.core.calibration.anchor_samples import simulate_few_shot_anchors
from spooflens.core.calibration.calibrator import Calibrator, assign_stratified_folds
from spooflens.core.calibration.model_outputs import compute_model_outputs
from spooflens.core.checkpoints.pretrained import STARTER
from spooflens.core.evaluation.holdout import NO_FOLD
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.file_search import Paths, to_path_list
from spooflens.core.utils.labels import CLASSES, LIVE, SPOOF, Label
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import build_fallback_notes
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.storage.models import check_model_name
from spooflens.data_catalog.storage.workspace import Workspace


def calibrate(
    workspace: Workspace,
    name: str,
    *,
    live: Paths = (),
    spoof: Paths = (),
    data: Sequence[str] = (),
    model: str = STARTER,
    max_apcer: float | None = None,
    trust_labels: bool = False,
    replace: bool = False,
    progress: ProgressCallback = null_progress,
) -> CalibrationResult:
    """Fit a model to one camera from a few captures (photos or videos), and store it as a new model.

    Args:
        workspace: The workspace that receives the model.
        name: The name of the new model.
        live: Files and directories of live captures.
        spoof: Files and directories of attacks.
        data: Datasets to use instead of `live` and `spoof`. Their test splits are excluded.
        model: The name of the base model.
        max_apcer: Raise the threshold until at most this fraction of the attacks is accepted.
        trust_labels: Continue even if the base model's scores suggest that the classes are swapped.
        replace: Overwrite an existing model named `name`.
        progress: Called with the stage, the completed count and the total.

    Returns:
        The new model's threshold, and the error rates before and after. The latter are cross-validated by capture.

    Raises:
        UsageError: Neither or both of `data` and the files are given, or `max_apcer` is outside [0, 1).
        SpooflensError: `name` is in use, a class has no face, or the classes look swapped.
    """
    paths: dict[Label, list[Path]] = {LIVE: to_path_list(live), SPOOF: to_path_list(spoof)}
    if any(paths.values()) if data else not all(paths.values()):
        raise UsageError("give both live and spoof captures, or else a dataset")
    if max_apcer is not None and not 0 <= max_apcer < 1:
        raise UsageError(f"max_apcer must be a fraction from 0 to below 1, such as 0.01, but is {max_apcer}")
    name, datasets = check_model_name(workspace, name, replace), find_datasets(workspace, data) if data else []
    base = open_model(workspace, model, progress)
    if datasets:
        captures = load_captures_from_datasets(workspace, datasets, base.crop_spec, progress)
    else:
        captures = load_captures_from_files(paths, base.crop_spec, progress)
    rows, is_live = captures.samples, np.array(captures.labels) == LIVE
    live_crops = [face.crop for face in captures.faces if is_live[face.capture_index]]
    fold_ids = assign_stratified_folds(is_live)

    run_settings = {"base": base.ref.name, "base_hash": base.ref.hash, "max_apcer": max_apcer}
    label_counts = {label: captures.labels.count(label) for label in CLASSES}
    provenance: dict[str, Any] = {"calibration": run_settings | label_counts}
    if max_apcer is not None or not base.model_info.supports("features"):
        provenance["threshold_from"] = "calibration captures"

    def build_calibrator() -> Calibrator:
        return Calibrator(
            compute_model_outputs(base.scorer, [face.crop for face in captures.faces], progress),
            is_live,
            threshold=base.model_info.threshold,
            sample_indices=np.array([face.capture_index for face in captures.faces]),
            max_apcer=max_apcer,
        )

    plan = CalibrationPlan(
        kind="calibrate",
        base=base,
        datasets=datasets,
        run_settings=run_settings,
        provenance=provenance,
        fitted_rows=rows,
        samples=captures.build_capture_table(),
        fold_ids=fold_ids,
        train_mask=np.ones_like(is_live),
        held_out="captures" if (fold_ids != NO_FOLD).any() else None,
        build_calibrator=build_calibrator,
        simulate_anchors=lambda: simulate_few_shot_anchors(base.scorer, live_crops),
        leaked_count=rows["capture"][find_exact_leakage(base.model_info.provenance, rows, datasets).files].nunique(),
        notes=build_fallback_notes(rows.get("crop_file", ())),
        skipped=captures.skipped,
    )
    return run_calibration(workspace, plan, name, trust_labels=trust_labels, replace=replace, progress=progress)
