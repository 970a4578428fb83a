"""Titles and messages for stored streams."""

from spooflens.core.adaptation.registry import METHODS, find_method
from spooflens.data_catalog.runs.records import Run

STATUS_LABELS = {"finished": "", "cancelled": "stopped"}


def format_stream_title(run: Run) -> str:
    """Return a title such as `guarded on starter, lobby, shuffled, seed 2, alpha=0.9`."""
    settings = run.settings
    parts = [f"{settings['method']} on {run.model_title}", " + ".join(run.datasets) or settings["source"]]
    if run.datasets:
        parts += [settings["order"], f"seed {settings['seed']}"]
        parts += ["mixed"] * settings["mixed"] + [f"{settings['length']} frames"] * bool(settings["length"])
    defaults = find_method(settings["method"]).settings.model_dump() if settings["method"] in METHODS else {}
    parts += [f"{name}={value}" for name, value in settings["adaptation"].items() if defaults.get(name) != value]
    return ", ".join(parts)


def format_stream_run_title(run: Run) -> str:
    """Return the stream's title with the run's ID, label count and status, for the list of stored runs."""
    label_count = run.metrics.get("asked", 0)
    notes = [f"{label_count} {'answer' if label_count == 1 else 'answers'}"] * bool(label_count)
    notes += ["no update"] * (run.metrics.get("updated") is False) + [STATUS_LABELS.get(run.status, run.status)]
    return ", ".join(filter(None, [f"Run {run.id}: {format_stream_title(run)}", *notes]))


def format_no_update(method: str, reason: str | None) -> str:
    """Return the message for a stream on which `method` never changed the model. `reason` is its last step's note."""
    message = f"The model was not adapted: {method} made no update, so every score is the source model's."
    return f"{message} Last step: {reason}." if reason else message
