"""The HTTP API: `POST /v1/score`, `GET /v1/health` and `GET /v1/models`."""

from importlib.metadata import version
from typing import Annotated, Any

import anyio
from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from spooflens.app.server.api.request_body import OPENAPI_BODY
from spooflens.app.server.api.scheduling import RequestScheduler
from spooflens.app.server.api.schemas import ErrorResponse, HealthResponse, ModelsResponse, ScoreResponse, ServedModel
from spooflens.app.services.scoring.model_lookup import UnknownModelError
from spooflens.app.services.scoring.served_models import ServedModels
from spooflens.core.media.array_input import parse_box
from spooflens.core.utils.errors import CanceledError, SpooflensError, UnreadableFileError, UsageError, format_error

STATUS_BY_EXCEPTION = {
    UsageError: 400,
    ClientDisconnect: 400,
    CanceledError: 400,
    UnknownModelError: 404,
    UnreadableFileError: 422,
    SpooflensError: 500,
    OSError: 500,
}
ERROR_DESCRIPTIONS = {
    400: "The request is wrong",
    404: "No such model",
    408: "The upload stalled or is too slow",
    413: "The file is too large",
    422: "The file cannot be read",
    429: "Too many failed logins; see Retry-After",
    503: "The queue is full, or the server is stopping; see Retry-After",
}


class ScoringService:
    """The FastAPI application, in `app`, and its request handlers.

    Args:
        models: The models to serve.
        queue: The maximum number of score requests in progress. Further requests get 503.
    """

    def __init__(self, models: ServedModels, queue: int) -> None:
        self.models, self.scheduler = models, RequestScheduler(models, queue)
        self._health_worker = anyio.CapacityLimiter(1)  # not the default threads, which the UI can exhaust
        self.app = FastAPI(
            title="spooflens",
            version=version("spooflens"),
            openapi_url="/v1/openapi.json",
            docs_url=None,
            redoc_url=None,
        )
        error_responses: dict[int | str, Any] = {
            code: {"model": ErrorResponse, "description": description}
            for code, description in ERROR_DESCRIPTIONS.items()
        }
        self.app.post("/v1/score", responses=error_responses, openapi_extra={"requestBody": OPENAPI_BODY})(self.score)
        self.app.get("/v1/health", responses={503: {"model": HealthResponse}}, response_model_exclude_none=True)(
            self.health
        )
        self.app.get("/v1/models")(self.list_models)
        for exception_type in (HTTPException, *STATUS_BY_EXCEPTION):
            self.app.add_exception_handler(exception_type, _build_error_response)

    async def score(
        self,
        request: Request,
        model: Annotated[str | None, Query(description="one of /v1/models")] = None,
        box: Annotated[str | None, Query(description="x,y,width,height of the face, if you have found it")] = None,
    ) -> ScoreResponse:
        """Score a photo or a video. It is not stored."""
        _check_parameters(request, "model", "box")
        name, face_box = model or self.models.default, None if box is None else parse_box(box.split(","))
        results = await self.scheduler.score_request(request, name, face_box)
        if results[0].error:
            raise UnreadableFileError(results[0].error)
        return ScoreResponse.model_validate({"model": name, "results": [result.as_dict() for result in results]})

    async def health(self, response: Response) -> HealthResponse:
        """200 while the default model is available."""
        status, error = await anyio.to_thread.run_sync(self.models.check_health, limiter=self._health_worker)
        health = HealthResponse(
            status="stopping" if self.scheduler.is_stopping else status,
            requests=self.scheduler.request_count,
            error=error,
        )
        response.status_code = 200 if health.status == "ok" else 503
        return health

    def list_models(self, request: Request) -> ModelsResponse:
        _check_parameters(request)
        models = [
            ServedModel(name=name, threshold=model_info.threshold)
            for name, model_info in self.models.iter_model_infos()
        ]
        return ModelsResponse(default=self.models.default, models=models)


def _check_parameters(request: Request, *allowed_names: str) -> None:
    """Reject unknown and repeated query parameters, which FastAPI would silently ignore."""
    for name in request.query_params:
        if name not in (*allowed_names, "token"):  # AuthMiddleware reads the token
            allowed = " and ".join(allowed_names) or "no parameters"
            raise UsageError(f"unknown query parameter {name!r}; {request.url.path} takes {allowed}")
        if len(request.query_params.getlist(name)) > 1:
            raise UsageError(f"query parameter {name!r} is given more than once")


async def _build_error_response(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    status = next(status for exception_type, status in STATUS_BY_EXCEPTION.items() if isinstance(error, exception_type))
    return JSONResponse({"error": format_error(error).encode(errors="backslashreplace").decode()}, status)
