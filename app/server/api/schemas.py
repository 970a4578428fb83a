"""The response bodies of the HTTP API, which also define its OpenAPI schema."""

from typing import Literal

from pydantic import BaseModel, Field


class FaceResult(BaseModel):
    """The result for one face."""

    status: Literal["ok", "no_face"]
    verdict: Literal["live", "spoof"] | None = Field(description="live when p_live >= threshold")
    p_live: float | None
    threshold: float | None
    box: tuple[int, int, int, int] | None = Field(description="x, y, width and height in the upright picture")
    error: None
    warnings: list[str]
    warning_codes: list[str] = Field(description="the stable identifier of each warning")


class ScoreResponse(BaseModel):
    """The results for one image or video."""

    model: str
    results: list[FaceResult] = Field(description="one for each face, largest first; one for a video or no face")


class ServedModel(BaseModel):
    """A model that the server scores with, and its threshold."""

    name: str
    threshold: float


class ModelsResponse(BaseModel):
    """The served models, and the one that is used when a request names none."""

    default: str
    models: list[ServedModel]


class HealthResponse(BaseModel):
    """The state of the server and its number of active requests."""

    status: Literal["ok", "loading", "failed", "stopping"]
    requests: int = Field(description="those that are arriving, waiting or being scored")
    error: str | None = None


class ErrorResponse(BaseModel):
    """The reason why a request failed."""

    error: str
