"""Look up the runs of `calibrate` and `improve`, which store the error rates before and after."""

import sys

from spooflens.data_catalog.runs.records import Run, list_runs
from spooflens.data_catalog.storage.models import find_model
from spooflens.data_catalog.storage.workspace import Workspace

RUN_KINDS = ("improve", "calibrate")


def has_before_after_rates(run: Run) -> bool:
    """Return whether `run` is a finished run of one of `RUN_KINDS` that stored its rates."""
    return run.kind in RUN_KINDS and run.status == "finished" and bool(run.metrics.get("estimates_before"))


def list_calibration_runs(workspace: Workspace, kind: str, limit: int = sys.maxsize) -> list[Run]:
    """Return those of the latest `limit` runs of `kind` that have before/after rates, newest first."""
    return list(filter(has_before_after_rates, list_runs(workspace, kind, limit)))


def find_calibration_run(workspace: Workspace, model: str) -> Run | None:
    """Return the run that created `model`, if any. It is matched by hash, so a rename does not affect it.

    Raises:
        SpooflensError: No model has this name.
    """
    with workspace.session():
        model_hash = find_model(workspace, model).hash
        runs = (run for kind in RUN_KINDS for run in list_calibration_runs(workspace, kind))
        return next((run for run in runs if run.model_hash == model_hash), None)
