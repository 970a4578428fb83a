"""Recognition of a raw MJPEG stream, which starts exactly as a JPEG photo does."""

import io
import re
from typing import IO

from spooflens.core.media.image_io import open_image
from spooflens.core.utils.errors import UnreadableFileError

START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
MAX_SCANNED_BYTES = 32 << 20  # more than one frame of any stream
MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")  # not a stuffed byte, a fill byte or a restart marker
# Cameras pad their frames, and a recording of an HTTP stream has multipart headers between them.
NEXT_FRAME = re.compile(rb"[\0\s]*+(?:--[ -~\r\n]{1,1000})?(?=\xff\xd8\xff)")


def is_mjpeg_stream(file: IO[bytes]) -> bool:
    """Return whether a JPEG image is directly followed by another of the same size.

    The extra images of a photo do not count: an MPO file or a gain map is declared in an MPF segment, a preview is
    smaller, and a motion photo continues with an MP4 file.
    """
    file.seek(0)
    if file.read(2) != START_OF_IMAGE:
        return False
    data, position = START_OF_IMAGE + file.read(MAX_SCANNED_BYTES), 2
    while (marker := MARKER.search(data, position)) and marker[0] != END_OF_IMAGE:
        if data.startswith(b"MPF\0", marker.end() + 2):
            return False
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    if not marker or not (gap := NEXT_FRAME.match(data, marker.end())):
        return False
    try:
        with open_image(io.BytesIO(data)) as first, open_image(io.BytesIO(data[gap.end() :])) as second:
            return first.size == second.size
    except UnreadableFileError:
        return False
