"""The loops that load, score and report faces in batches. Only `score_batches` needs torch."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from spooflens.core.media.boxes import Crop
from spooflens.core.scoring.scorer import BATCH_SIZE, CropScorer
from spooflens.core.utils.arrays import Floats
from spooflens.core.utils.batching import iter_batches
from spooflens.core.utils.parallel import map_in_parallel
from spooflens.core.utils.progress import ProgressCallback

Output = TypeVar("Output")


def predict_batches(
    predict: Callable[[list[Crop]], Output],
    faces: Sequence[Any],
    load_crop: Callable[[Any], Crop],
    progress: ProgressCallback,
    stage: str = "Scoring",
    *,
    parallel: bool = False,
) -> list[Output]:
    """Load the crops of `faces` one batch at a time, and return the output of `predict` for each batch, in order.

    Args:
        predict: Runs a model on one batch of crops.
        faces: Any items that `load_crop` accepts, such as crop files.
        load_crop: Returns the crop of an item.
        progress: Called once for each batch, with the number of faces that are complete.
        stage: The stage name for `progress`.
        parallel: Whether to run one batch on each core, instead of one batch at a time.
    """

    def predict_batch(batch: Sequence[Any]) -> Output:
        return predict([load_crop(face) for face in batch])

    reported_batches = iter_batches(faces, BATCH_SIZE, progress, stage)
    if not parallel:
        return [predict_batch(batch) for batch in reported_batches]
    # The workers read ahead, so they get their own iterator, and progress follows the completed batches.
    return [
        output
        for _, output in zip(
            reported_batches, map_in_parallel(predict_batch, iter_batches(faces, BATCH_SIZE)), strict=True
        )
    ]


def predict_logits_and_features(
    scorer: CropScorer,
    faces: Sequence[Any],
    load_crop: Callable[[Any], Crop],
    progress: ProgressCallback,
    stage: str = "Scoring",
    *,
    parallel: bool = False,
) -> tuple[Floats, Floats]:
    """Run `scorer` on one or more faces. The other parameters are those of `predict_batches`.

    Returns:
        The logits [faces], and the float32 features [faces, width]. The width is 0 if the model exposes no features.
    """

    def predict(crops: list[Crop]) -> tuple[Floats, Floats]:
        if not scorer.model_info.supports("features"):
            return scorer.compute_logits(crops), np.empty((len(crops), 0), np.float32)
        logits, features = scorer.compute_logits_and_features(crops)
        return logits, features.astype(np.float32)

    logits, features = zip(*predict_batches(predict, faces, load_crop, progress, stage, parallel=parallel), strict=True)
    return np.concatenate(logits), np.concatenate(features)


def score_batches(
    compute_p_live: Callable[[pd.DataFrame], list[float]], samples: pd.DataFrame, progress: ProgressCallback
) -> list[float]:
    """Return `p_live` for each row of `samples`, or NaN where its status is not `ok`.

    Under torchrun, complete batches are distributed round-robin, so each batch is the same as in a single process.

    Args:
        compute_p_live: Scores one batch of rows.
        samples: The rows to score.
        progress: Called before each batch.
    """
    from spooflens.core.inference.distributed import gather_objects, get_shard_slice

    scores = np.full(len(samples), np.nan)
    face_rows = np.flatnonzero(samples["status"] == "ok")
    for batch in iter_batches(face_rows, BATCH_SIZE, progress, shard=get_shard_slice()):
        scores[batch] = compute_p_live(samples.iloc[batch])
    return np.fmax.reduce(gather_objects(scores)).tolist()
