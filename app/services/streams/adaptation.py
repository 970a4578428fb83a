"""Run test-time adaptation on datasets, from the first batch to the stored result."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from spooflens.app.services.models.leakage import add_stream_digests
from spooflens.app.services.models.model_store import open_model, store_model
from spooflens.app.services.streams.batch_encoder import BatchEncoder
from spooflens.app.services.streams.method_loader import MethodReference, resolve_method
from spooflens.app.services.streams.sources import DatasetSource, create_dataset_source
from spooflens.app.services.streams.stream import AdaptationStream
from spooflens.core.adaptation.adapter import Adapter
from spooflens.core.adaptation.registry import DEFAULT_METHOD
from spooflens.core.checkpoints.pretrained import STARTER
from spooflens.core.evaluation.prediction_table import EvaluationSummary
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import build_fallback_notes, load_samples
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.runs.streams import has_model_updates
from spooflens.data_catalog.storage.models import check_model_name
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class AdaptationResult:
    """The result of one method on one stream.

    Attributes:
        run: The ID of the stored run.
        method: The method's name.
        samples: The number of samples.
        seconds: The duration of the stream.
        unadapted: The source model's error rates.
        adapted: The error rates with adaptation.
        asked: The number of labels used.
        notes: Warnings about the data.
        updated: False if no step changed the model, in which case `adapted` holds the source model's rates.
        no_update_reason: The method's note on its last step, if it made no update.
    """

    run: int
    method: str
    samples: int
    seconds: float
    unadapted: EvaluationSummary
    adapted: EvaluationSummary
    asked: int = 0
    notes: Sequence[str] = ()
    updated: bool = True
    no_update_reason: str | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return the fields, with the unadapted and adapted results as nested dictionaries."""
        return vars(self) | {"unadapted": self.unadapted.as_dict(), "adapted": self.adapted.as_dict()}


def adapt(
    workspace: Workspace,
    data: Sequence[str],
    model: str = STARTER,
    method: MethodReference = DEFAULT_METHOD,
    *,
    order: str = "shuffled",
    seed: int = 0,
    length: int = 0,
    mixed: bool = False,
    ask: int = 0,
    samples: pd.DataFrame | None = None,
    save: str | None = None,
    replace: bool = False,
    progress: ProgressCallback = null_progress,
    **changes: Any,
) -> AdaptationResult:
    """Stream datasets through a model, adapt it without labels, and store the run.

    Args:
        workspace: Holds the datasets and receives the run.
        data: The names of the datasets.
        model: The name or path of the source model, which is not modified.
        method: A registered name, `FILE.py:CLASS`, or an `Adapter` subclass.
        order: The order of the faces in each dataset; a key of `stream_order.ORDERS`.
        seed: Seeds the order.
        length: Repeat each dataset until it has at least this many faces.
        mixed: Order all datasets as one, instead of streaming them one after another.
        ask: The maximum number of labels that the model may query from the datasets.
        samples: The rows of the datasets to stream. The default is all of them.
        save: The name under which to store the adapted model.
        replace: Overwrite an existing model named `save`.
        progress: Receives progress updates.
        **changes: Overrides for the method's settings.

    Returns:
        The error rates with and without adaptation.

    Raises:
        UsageError: An argument is invalid, or `save` is given for an adapter that does not override `model`.
        SpooflensError: The data has no faces, or lacks the labels that `order` or `ask` needs.
    """
    adaptation_method = resolve_method(method).with_changes(**changes)
    save = check_model_name(workspace, save, replace) if save is not None else None
    if save and adaptation_method.adapter is not Adapter and adaptation_method.adapter.model is Adapter.model:
        raise UsageError(f"{adaptation_method.name} defines no model(), so its adapted model cannot be saved")
    datasets = find_datasets(workspace, data)
    encoder = BatchEncoder(open_model(workspace, model, progress))
    if samples is None:
        samples = load_samples(workspace, datasets, encoder.loaded.crop_spec, progress)
    source = create_dataset_source(encoder, datasets, samples, order, seed, length, mixed)
    check_labels_available(source, ask)
    stream = AdaptationStream(workspace, encoder, source, [adaptation_method], label_budget=ask)
    (result,) = run_stream(stream, progress)
    if save:
        store_adapted_model(
            workspace, stream.session.build_model(adaptation_method.name), result.run, stream.step_count, save, replace
        )
    return result


def check_labels_available(source: DatasetSource, label_budget: int) -> None:
    """Raise `SpooflensError` if `label_budget` is positive and `source` has no labels."""
    if label_budget and source.faces["label"].isna().all():
        raise SpooflensError("the data has no labels to answer with; give the answers yourself on the Stream tab")


def run_stream(stream: AdaptationStream, progress: ProgressCallback = null_progress) -> list[AdaptationResult]:
    """Run a stream of datasets to its end, answering its queries from the datasets' labels.

    Args:
        stream: An open stream with a `DatasetSource`. It is closed on return.
        progress: Called after each step.

    Returns:
        One result for each method.
    """
    assert isinstance(stream.source, DatasetSource)
    start_time, faces = time.perf_counter(), stream.source.faces
    with stream:
        while stream.step():
            while (position := stream.get_query_position()) is not None:
                if pd.isna(label := faces["label"][position]):
                    stream.skip_query(position)
                else:
                    stream.set_user_label(position, label)
            progress("Adapting", stream.step_count, stream.total_steps or 0)
        seconds, label_count = time.perf_counter() - start_time, len(stream.session.user_labels)
        notes = build_fallback_notes(faces["crop_file"].unique())
        results = []
        for method, (unadapted, adapted) in stream.close().items():
            run = stream.runs[method]
            updated = run.recorder.metrics["updated"]
            reason = None if updated else run.last_note
            results.append(
                AdaptationResult(
                    run.recorder.id,
                    method,
                    adapted.samples,
                    seconds,
                    unadapted,
                    adapted,
                    label_count,
                    notes,
                    updated,
                    reason,
                )
            )
        return results


def store_adapted_model(
    workspace: Workspace, model: TrainedModel, run_id: int, step: int, name: str, replace: bool = False
) -> None:
    """Store `model`, the result of run `run_id` after `step`. With no update it keeps the source model's provenance."""
    provenance = model.provenance
    if has_model_updates(workspace, run_id, step):
        provenance = add_stream_digests(provenance, workspace, run_id, step) | {
            "adapted": {"run": run_id, "step": step}
        }
    store_model(workspace, TrainedModel(model.network, model.threshold, provenance), name, replace)
