"""The status of the latest training run, which the UI polls. This module does not import torch."""

from dataclasses import dataclass

import pandas as pd

from spooflens.data_catalog.runs.curves import get_checkpoint_path, read_training_curves
from spooflens.data_catalog.runs.records import Run, list_runs
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class TrainingStatus:
    """A training run, its curves, and whether it can be resumed."""

    run: Run
    curves: pd.DataFrame
    resumable: bool


def get_latest_training(workspace: Workspace) -> TrainingStatus | None:
    """Return the latest training run with its loss curves, or None if the workspace has none."""
    with workspace.session():
        for run in list_runs(workspace, "train", limit=1):
            return TrainingStatus(run, read_training_curves(workspace, run.id), is_resumable(workspace, run))
    return None


def is_resumable(workspace: Workspace, run: Run) -> bool:
    """Return whether a training run has stopped early and left a checkpoint."""
    stopped = run.status not in ("running", "finished") and bool(run.settings.get("request"))
    return stopped and get_checkpoint_path(workspace, run.id).exists()
