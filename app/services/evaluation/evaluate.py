"""Evaluation of one model on datasets."""

from collections.abc import Sequence

import pandas as pd

from spooflens.app.services.distributed_samples import broadcast_samples
from spooflens.app.services.evaluation.distributed_run import open_distributed_run
from spooflens.app.services.evaluation.result import Evaluation
from spooflens.app.services.evaluation.sample_selection import (
    record_scores,
    select_evaluation_samples,
    validate_evaluation_options,
)
from spooflens.app.services.models.leakage import find_leakage
from spooflens.app.services.models.model_store import open_model
from spooflens.core.checkpoints.pretrained import STARTER
from spooflens.core.inference.batch_prediction import score_batches
from spooflens.core.inference.distributed import run_on_rank_zero
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW, Pooling
from spooflens.core.scoring.scorer import CropScorer
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.storage.models import find_model
from spooflens.data_catalog.storage.workspace import Workspace


def evaluate(
    workspace: Workspace,
    data: Sequence[str],
    model: str = STARTER,
    progress: ProgressCallback = null_progress,
    *,
    split: str | None = None,
    video_score: Pooling = WORST_WINDOW,
) -> Evaluation:
    """Measure a model's error rates at its threshold, and store the predictions as a run.

    Args:
        workspace: The workspace that holds the model and datasets, and stores the run.
        data: Dataset names.
        model: The model name.
        progress: Called with the stage, the completed count and the total.
        split: "train", "dev", "test" or "all". By default, the test split of each dataset that the model was fitted on,
            and all samples of the others.
        video_score: The rule that pools the frames of a video: "worst_stretch" or "mean".

    Raises:
        UsageError: If `split` or `video_score` is invalid.
        SpooflensError: If the model, a dataset or the split does not exist.
    """
    validate_evaluation_options(split, video_score)
    datasets = run_on_rank_zero(find_datasets, workspace, data)
    loaded = open_model(workspace, run_on_rank_zero(find_model, workspace, model), progress)
    with open_distributed_run(
        workspace, "evaluate", {"engine": loaded.scorer.engine, "split": split}, loaded.ref, datasets, video_score
    ) as run:
        samples = broadcast_samples(workspace, datasets, loaded.crop_spec, progress)
        leakage = run_on_rank_zero(find_leakage, workspace, loaded.model_info.provenance, samples, datasets, progress)
        selected, narrowed = select_evaluation_samples(samples, split, leakage.files)
        notes = [f"The model was fitted on {name}, so only its test split is scored." for name in narrowed]
        samples, leakage = samples[selected], leakage.select(selected)
        scores = score_samples(loaded.scorer, samples, progress)
        return record_scores(run, samples, scores, loaded.model_info.threshold, leakage, notes)


def score_samples(scorer: CropScorer, samples: pd.DataFrame, progress: ProgressCallback = null_progress) -> list[float]:
    """Return one `p_live` per row of `samples`, with NaN where there is no face."""
    return score_batches(
        lambda faces: scorer.compute_p_live([read_crop(f) for f in faces["crop_file"]]), samples, progress
    )
