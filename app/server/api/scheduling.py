"""Admission and worker threads for score requests."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import IO

import anyio
from anyio.to_thread import run_sync
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from spooflens.app.server.api.request_body import open_request_file
from spooflens.app.services.scoring.served_models import ServedModels
from spooflens.core.media.boxes import Box
from spooflens.core.media.video.frame_reader import is_video_file
from spooflens.core.scoring.results import Result
from spooflens.core.utils.cancellation import cancellation_scope
from spooflens.core.utils.parallel import count_usable_cores

SHUTDOWN_UPLOAD_SECONDS = 5  # Docker kills a container 10 seconds after SIGTERM
VIDEO_QUEUE_FRACTION = 0.75


class _BoundedQueue:
    """Counts the requests in progress, and refuses those past `capacity`."""

    def __init__(self, capacity: int, item_name: str) -> None:
        self.size, self._capacity, self._item_name = 0, capacity, item_name

    @contextmanager
    def hold_slot(self) -> Iterator[None]:
        if self.size >= self._capacity:
            raise _build_unavailable_error(f"the queue of {self._capacity} {self._item_name} is full")
        self.size += 1
        try:
            yield
        finally:
            self.size -= 1


class RequestScheduler:
    """Runs score requests so that an image waits neither for videos nor for another model to load.

    Args:
        models: The models to score with.
        queue_size: The maximum number of requests that are uploading, waiting or being scored.
    """

    def __init__(self, models: ServedModels, queue_size: int) -> None:
        self.is_stopping = False
        self._models = models
        self._requests = _BoundedQueue(queue_size, "requests")
        self._videos = _BoundedQueue(max(int(queue_size * VIDEO_QUEUE_FRACTION), 1), "videos")
        self._upload_timeouts: set[asyncio.Timeout] = set()
        # One more than the cores, so that none is idle while a response is sent.
        self._image_workers = anyio.CapacityLimiter(count_usable_cores() + 1)
        self._video_workers = anyio.CapacityLimiter(count_usable_cores())
        self._model_loaders = anyio.CapacityLimiter(queue_size)

    @property
    def request_count(self) -> int:
        """The requests that are uploading, waiting or being scored."""
        return self._requests.size

    def begin_shutdown(self) -> None:
        """Refuse new requests, and give unfinished uploads `SHUTDOWN_UPLOAD_SECONDS` to arrive."""
        self.is_stopping = True
        for timeout in self._upload_timeouts:
            timeout.reschedule(asyncio.get_running_loop().time() + SHUTDOWN_UPLOAD_SECONDS)

    async def score_request(self, request: Request, model_name: str, box: Box | None) -> list[Result]:
        """Receive the file in `request` and score it.

        Raises:
            HTTPException: The queue is full, the server is stopping, or the upload is invalid.
            ClientDisconnect: The client left while its request was uploading or waiting.
            CancelledError: The client left while its file was being scored.
        """
        if self.is_stopping:
            raise _build_unavailable_error("the server is stopping")
        with self._requests.hold_slot():
            async with self._receive_file(request) as file, _cancel_on_disconnect(request):
                pipeline = await run_sync(self._models.load_pipeline, model_name, limiter=self._model_loaders)

                def score_file() -> list[Result]:
                    return pipeline.score(file, box=box).results

                if not await run_sync(is_video_file, file, limiter=self._image_workers):
                    return await run_sync(score_file, limiter=self._image_workers)
                with self._videos.hold_slot():
                    return await run_sync(score_file, limiter=self._video_workers)

    @asynccontextmanager
    async def _receive_file(self, request: Request) -> AsyncIterator[IO[bytes]]:
        async with AsyncExitStack() as stack:
            timeout = asyncio.timeout(None)
            self._upload_timeouts.add(timeout)
            try:
                async with timeout:
                    file = await stack.enter_async_context(open_request_file(request))
            except TimeoutError:
                raise _build_unavailable_error("the server is stopping") from None
            finally:
                self._upload_timeouts.remove(timeout)
            yield file


@asynccontextmanager
async def _cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    """Cancel the block when the client disconnects. The body of `request` must have been read.

    The cancel scope ends a wait for a worker. It does not interrupt a running thread, which holds its worker and its
    file until its next `raise_if_canceled`.
    """
    disconnected, scope = threading.Event(), anyio.CancelScope()

    async def watch_connection() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        disconnected.set()
        scope.cancel()

    watcher = asyncio.create_task(watch_connection())
    try:
        with scope, cancellation_scope(disconnected):
            yield
    finally:
        watcher.cancel()
    if scope.cancelled_caught:
        raise ClientDisconnect


def _build_unavailable_error(reason: str) -> HTTPException:
    return HTTPException(503, f"{reason}; try again", {"Retry-After": "1"})
