"""The steps that `calibrate` and `improve` share: score, check the labels, cross-validate, fit and store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from spooflens.app.services.calibration.result import CalibrationResult, ErrorComparison
from spooflens.app.services.models.files import store_model_bytes
from spooflens.app.services.models.leakage import add_training_digests, upgrade_provenance
from spooflens.core.calibration.anchor_samples import AnchorSet
from spooflens.core.calibration.calibrator import MAX_THRESHOLD, Calibrator, IntArray
from spooflens.core.calibration.model_outputs import BoolArray
from spooflens.core.checkpoints.serialization import serialize_with_metadata
from spooflens.core.evaluation.holdout import NO_FOLD
from spooflens.core.evaluation.prediction_table import summarize_predictions
from spooflens.core.inference.model_loader import LoadedModel
from spooflens.core.metrics.error_rates import REVERSED_AUC
from spooflens.core.scoring.corrected_checkpoint import serialize_with_correction
from spooflens.core.scoring.correction import Correction
from spooflens.core.scoring.scorer import sigmoid
from spooflens.core.utils.arrays import Floats
from spooflens.core.utils.errors import Parameter, SpooflensError
from spooflens.core.utils.progress import ProgressCallback
from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.runs.records import RunRecorder
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class CalibrationPlan:
    """The inputs in which `calibrate` and `improve` differ.

    Attributes:
        kind: The kind of the run.
        base: The model to correct.
        datasets: The datasets that the samples come from, if any.
        run_settings: Stored with the run.
        provenance: Added to the base model's provenance.
        fitted_rows: The catalog rows of the final fit, whose digests the new model records.
        samples: One row for each of the calibrator's samples, with the columns of a prediction table.
        fold_ids: The fold of each sample, or `NO_FOLD`.
        train_mask: The samples of the final fit.
        held_out: What the folds consist of, or None if there are none.
        build_calibrator: Scores the faces, and returns a calibrator without anchors.
        simulate_anchors: Called only if the labels pass their check and the model exposes features.

    The remaining fields are copied to the `CalibrationResult`.
    """

    kind: str
    base: LoadedModel
    datasets: Sequence[Dataset]
    run_settings: dict[str, Any]
    provenance: dict[str, Any]
    fitted_rows: pd.DataFrame
    samples: pd.DataFrame
    fold_ids: IntArray
    train_mask: BoolArray
    held_out: str | None
    build_calibrator: Callable[[], Calibrator]
    simulate_anchors: Callable[[], AnchorSet]
    leaked_count: int
    notes: list[str]
    dropped_count: int = 0
    skipped: list[tuple[str, str]] = field(default_factory=list)


def run_calibration(
    workspace: Workspace,
    plan: CalibrationPlan,
    name: str,
    *,
    trust_labels: bool,
    replace: bool,
    progress: ProgressCallback,
) -> CalibrationResult:
    """Execute `plan` as a recorded run, and store the new model. The other arguments are those of `calibrate`."""
    base, test_mask = plan.base, plan.fold_ids != NO_FOLD
    with RunRecorder(workspace, plan.kind, plan.run_settings, datasets=plan.datasets) as run:
        calibrator = plan.build_calibrator()
        before, after = _build_predictions(plan, calibrator.compute_margins()), None
        if not trust_labels:
            _check_labels_not_swapped(before, base)
        if base.model_info.supports("features"):
            progress("Simulating", 0, 0)
            calibrator = replace_fields(calibrator, anchors=plan.simulate_anchors())
        if plan.held_out:
            margins = calibrator.cross_validate(plan.fold_ids, progress)
            before, after = before[test_mask], _build_predictions(plan, margins)[test_mask]
        change = ErrorComparison.from_predictions(base.ref.name, name, before, after)

        provenance = add_training_digests(upgrade_provenance(workspace, base.model_info.provenance), plan.fitted_rows)
        content, threshold = _serialize_model(base, *calibrator.fit(plan.train_mask), provenance | plan.provenance)
        run.model = store_model_bytes(workspace, name, content, replace)
        result = CalibrationResult(
            run=run.id,
            model=name,
            threshold=threshold,
            live=int(calibrator.is_live[plan.train_mask].sum()),
            spoof=int((~calibrator.is_live[plan.train_mask]).sum()),
            faces_trained=calibrator.count_faces(plan.train_mask),
            faces_held_out=calibrator.count_faces(test_mask),
            held_out=plan.held_out,
            change=change,
            leaked_count=plan.leaked_count,
            dropped_count=plan.dropped_count,
            skipped=plan.skipped,
            notes=plan.notes,
        )
        run.metrics = result.to_metrics()
    return result


def _build_predictions(plan: CalibrationPlan, margins: Floats) -> pd.DataFrame:
    model_info = plan.base.model_info
    return plan.samples.assign(p_live=sigmoid(margins + model_info.threshold_logit), threshold=model_info.threshold)


def _check_labels_not_swapped(predictions: pd.DataFrame, base: LoadedModel) -> None:
    auc = summarize_predictions(predictions, base.model_info.threshold).rates.auc
    if auc is not None and auc < REVERSED_AUC:
        raise SpooflensError(
            f"the classes look swapped: {base.ref.name} finds the spoof captures more live than the live ones;"
            " exchange them or, if they are right, trust the labels",
            Parameter("trust_labels"),
        )


def _serialize_model(
    base: LoadedModel, correction: Correction, threshold: float, provenance: dict[str, Any]
) -> tuple[bytes, float]:
    """Return the new model file and its threshold. Without features, the scores stay and the threshold shifts."""
    if base.model_info.supports("features"):
        content = serialize_with_correction(base.ref.file, correction, threshold=threshold, provenance=provenance)
        return content, threshold
    threshold = float(np.clip(expit(logit(threshold) - correction.bias), np.finfo(float).tiny, MAX_THRESHOLD))
    return serialize_with_metadata(base.ref.file, threshold=threshold, provenance=provenance), threshold
