"""`gradio_client` treats every object with a string `path` as a file, and tries to download it."""

from typing import Any


def drop_path_key(row: dict[str, Any]) -> dict[str, Any]:
    """Return `row` without its `path`, for the response of an API endpoint."""
    return {name: value for name, value in row.items() if name != "path"}
