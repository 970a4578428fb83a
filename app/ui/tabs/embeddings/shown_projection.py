"""The identity of what the Embeddings tab displays."""

from typing import Self

from pydantic import BaseModel

from spooflens.app.services.embeddings.projection import ProjectionRequest


class ShownProjection(BaseModel):
    """The plotted request. The browser holds it and sends it with each click, so it outlives the session."""

    request: ProjectionRequest
    model_hash: str
    """The hash of the source model, whose name may change while it is plotted."""

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """Return the instance that `text` serializes, or None if nothing is plotted."""
        return cls.model_validate_json(text) if text else None
