"""Read the file in a request body into memory or, if it is large, into an anonymous temporary file."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from time import monotonic
from typing import IO

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from spooflens.core.utils.limits import MAX_VIDEO_BYTES

IN_MEMORY_BYTES = 16 << 20
IDLE_TIMEOUT_SECONDS = 30  # a stalled upload must release its queue slot
MIN_BYTES_PER_SECOND = 1024  # the average after IDLE_TIMEOUT_SECONDS, so that a slow upload cannot hold a slot
FILE_FIELD = "file"
MAX_TEXT_FIELDS = 8  # parsed only so that the error can name them
OPENAPI_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "properties": {FILE_FIELD: {"type": "string", "format": "binary"}},
                "required": [FILE_FIELD],
            }
        },
    },
}


class _SpoolingParser(MultiPartParser):
    spool_max_size = IN_MEMORY_BYTES


@asynccontextmanager
async def open_request_file(request: Request) -> AsyncIterator[IO[bytes]]:
    """Yield the uploaded file, which is either the raw body or the multipart field `file`.

    Raises:
        HTTPException: The form is invalid (400), the upload is too slow (408), or the file is too large (413).
    """
    _check_size(int(request.headers.get("content-length", 0)))
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        with SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
            upload = UploadFile(file)  # type: ignore[arg-type]
            async for chunk in _iter_chunks(request):
                await upload.write(chunk)
            yield file
        return
    try:
        form = await _SpoolingParser(
            request.headers, _iter_chunks(request), max_files=1, max_fields=MAX_TEXT_FIELDS
        ).parse()
    except MultiPartException as error:
        raise HTTPException(
            400, f"send one file as the field `{FILE_FIELD}`, and nothing else ({error.message})"
        ) from None
    try:
        if not isinstance(part := form.get(FILE_FIELD), UploadFile):
            raise HTTPException(400, f"send the file as the field `{FILE_FIELD}`, or as the whole body")
        if extra_names := [name for name, value in form.multi_items() if value is not part]:
            raise HTTPException(
                400,
                f"unexpected form field {extra_names[0]!r}; send only `{FILE_FIELD}`, with options in the query string",
            )
        yield part.file
    finally:
        await form.close()


async def _iter_chunks(request: Request) -> AsyncGenerator[bytes, None]:
    stream, size, start_time = request.stream(), 0, monotonic()
    while True:
        try:
            async with asyncio.timeout(IDLE_TIMEOUT_SECONDS):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise HTTPException(408, f"nothing arrived for {IDLE_TIMEOUT_SECONDS} seconds") from None
        if chunk is None:
            return
        _check_size(size := size + len(chunk))
        if monotonic() - start_time > IDLE_TIMEOUT_SECONDS + size / MIN_BYTES_PER_SECOND:
            raise HTTPException(408, f"the upload is slower than {MIN_BYTES_PER_SECOND} bytes per second")
        yield chunk


def _check_size(size: int) -> None:
    if size > MAX_VIDEO_BYTES:
        raise HTTPException(413, f"the file is larger than {MAX_VIDEO_BYTES >> 30} GiB")
