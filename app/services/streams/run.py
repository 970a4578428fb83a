"""Record the steps of one method on one stream as a run."""

from itertools import chain
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from spooflens.app.services.streams.image_store import ImageStore
from spooflens.core.adaptation.adapter import Outcome
from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.projection import FixedProjection
from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.evaluation.prediction_table import EvaluationSummary, summarize_predictions
from spooflens.core.scoring.scorer import sigmoid
from spooflens.core.utils.labels import CLASSES
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows
from spooflens.data_catalog.runs.streams import has_model_updates, read_both_predictions


class StreamRun:
    """Buffers the table rows of a run, and stores its crops and maps."""

    def __init__(self, recorder: RunRecorder, model_info: ModelInfo, image_store: ImageStore) -> None:
        self.recorder, self.image_store, self._model_info = recorder, image_store, model_info
        self.last_note: str | None = None
        self._projection: FixedProjection | None = None
        self._pending_rows: dict[str, list[pd.DataFrame]] = {}

    def add_step(self, step: int, batch: StreamBatch, samples: pd.DataFrame, outcome: Outcome) -> None:
        """Buffer the rows of `step`, and store its images. `samples` has one row for each face of `batch`."""
        self.last_note = outcome.note
        if "id" not in samples:  # a dataset's crops are already in the crop store
            self.image_store.put_crops(dict(zip(batch.positions, batch.crops, strict=True)), chain(*outcome.banks))
        if outcome.maps:
            maps = torch.stack(outcome.maps, dim=1).nan_to_num()
            maps = maps - maps.amin(dim=(2, 3), keepdim=True)  # as for eq. 2; confident maps look flat otherwise
            maps = 255 * maps / maps.amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12)
            self.image_store.put_maps(step, maps.round().byte().cpu().numpy())
        features = batch.features if outcome.features is None else outcome.features
        projection = self._projection = self._projection or FixedProjection(outcome.log_odds, features)
        faces = {"position": batch.positions, "step": step, "p_live_unadapted": self._compute_p_live(batch.log_odds)}
        faces |= dict(zip("xy", projection(outcome.log_odds, features), strict=True))
        self._enqueue_rows(
            predictions=build_prediction_rows(
                samples, self._compute_p_live(outcome.log_odds), self._model_info.threshold
            ),
            stream_faces=pd.DataFrame(faces | _build_face_columns(outcome)),
            stream_steps=pd.DataFrame([{"step": step} | _build_step_columns(batch, outcome, projection)]),
            stream_losses=pd.DataFrame(list(outcome.losses.items()), columns=["name", "value"]).assign(step=step),
        )

    def _compute_p_live(self, logits: Tensor) -> list[float]:
        return sigmoid(logits.double().numpy() + self._model_info.threshold_logit).tolist()

    def add_user_label(self, **row: Any) -> None:
        """Enqueue one user label for writing to `stream_answers`."""
        self._enqueue_rows(stream_answers=pd.DataFrame([row]))

    def add_unscored(self, samples: pd.DataFrame) -> None:
        """Buffer predictions without a score, for `samples` that have no face."""
        self._enqueue_rows(
            predictions=build_prediction_rows(samples, [float("nan")] * len(samples), self._model_info.threshold)
        )

    def _enqueue_rows(self, **tables: pd.DataFrame) -> None:
        for table, rows in tables.items():
            if len(rows):
                self._pending_rows.setdefault(table, []).append(rows)

    def save(self) -> None:
        """Write the buffered rows to the catalog."""
        if self._pending_rows:
            self.recorder.add(**{table: pd.concat(frames) for table, frames in self._pending_rows.items()})
            self._pending_rows = {}

    def summarize(self, label_count: int, step_count: int) -> tuple[EvaluationSummary, EvaluationSummary]:
        """Return the unadapted and the adapted summary of the saved steps, and set them as the run's metrics."""
        prediction_tables = read_both_predictions(self.recorder.workspace, self.recorder.id)
        unadapted, adapted = (
            summarize_predictions(rows, self._model_info.threshold, self.recorder.video_score)
            for rows in prediction_tables
        )
        updated = has_model_updates(self.recorder.workspace, self.recorder.id, step_count)
        stream_metrics = {"unadapted": unadapted.as_dict(), "asked": label_count, "updated": updated}
        self.recorder.metrics = adapted.as_dict() | stream_metrics
        return unadapted, adapted


def _build_face_columns(outcome: Outcome) -> dict[str, Any]:
    confidence = outcome.admission.confidence if outcome.admission else outcome.log_odds.sigmoid()
    columns: dict[str, Any] = {"confidence": confidence.tolist(), "neighbours": outcome.neighbors}
    if outcome.pseudo_labels is not None:
        columns["pseudo_label"] = [CLASSES[label] for label in outcome.pseudo_labels.tolist()]
    if outcome.similarities:
        columns |= {f"similarity_{name}": values.tolist() for name, values in outcome.similarities._asdict().items()}
    if outcome.admission:
        columns |= {"admitted": outcome.admission.admitted.tolist(), "reason": outcome.admission.reasons}
    return columns


def _build_step_columns(batch: StreamBatch, outcome: Outcome, projection: FixedProjection) -> dict[str, Any]:
    bank_x, bank_y = projection(*outcome.bank_outputs) if outcome.bank_outputs else ([], [])
    return {
        "seconds": outcome.seconds,
        "updated": outcome.updated,
        "note": outcome.note,
        "correction": (outcome.log_odds - batch.log_odds).abs().nanmean().item(),
        "spoof_bank": outcome.banks[0],
        "live_bank": outcome.banks[1],
        "bank_x": bank_x,
        "bank_y": bank_y,
    }
