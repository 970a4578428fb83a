"""The identity of what the Stream tab displays."""

from typing import Self

from pydantic import BaseModel


class ShownStep(BaseModel):
    """The displayed run and step. The browser holds it and sends it with each click, so it outlives the session."""

    run: int
    step: int
    form_key: str
    """See `StreamPlayer.form_key`."""
    is_open: bool
    """Whether the stream could still take steps when it was rendered."""

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """Return the instance that `text` serializes, or None if no step is displayed."""
        return cls.model_validate_json(text) if text else None
