"""Errors for an action whose upload or session state the server no longer has."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from gradio.utils import get_upload_folder

from spooflens.core.utils.errors import SpooflensError

UPLOAD_LIFETIME = "uploads are deleted after an hour and when the server stops"
STATE_EXPIRED = (
    "the server no longer has this result, because it restarted or lost its connection to this page; reload the page"
)

Value = TypeVar("Value")


def require_state(value: Value | None) -> Value:
    """Return the value of a `gr.State` that a visible result has set.

    Args:
        value: The state's value. Its default must be falsy.

    Raises:
        SpooflensError: The state is back at its default, so the session has expired.
    """
    if not value:
        raise SpooflensError(STATE_EXPIRED)
    return value


def require_upload(file: Path) -> Path:
    """Return `file` if it still exists.

    Raises:
        SpooflensError: The upload has been deleted.
    """
    if not file.exists():
        raise SpooflensError(f"{file.name} is no longer on the server ({UPLOAD_LIFETIME}); upload it again")
    return file


def check_uploaded_inputs(values: Iterable[Any]) -> None:
    """Apply `require_upload` to each `gr.File` value among an event's inputs. Its files may have expired."""
    upload_directory = Path(get_upload_folder())
    for value in values:
        for item in value if isinstance(value, list) else [value]:
            # gr.File passes a str subclass with a `name`, unlike a Textbox that holds a path.
            if isinstance(item, str) and hasattr(item, "name") and Path(item).is_relative_to(upload_directory):
                require_upload(Path(item))
