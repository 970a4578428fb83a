"""Detection of truncated video files from the lengths that their containers declare.

Decoders stop without an error at the end of a truncated file, and skip over corrupt ranges.
"""

import os
from collections.abc import Callable
from typing import IO

from spooflens.core.media.sources import get_file_size
from spooflens.core.media.video.mjpeg import END_OF_IMAGE
from spooflens.core.utils.errors import UnreadableFileError

DAMAGED_MESSAGE = "the video is damaged or cut short, so it cannot be scored; copy or record it again"

EBML_SEGMENT, EBML_CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
MAX_BLOCK_HEADER_BYTES = 13  # an element's ID and length, and a block's track, time and flags
MAX_MJPEG_TRAILER_BYTES = 4096  # of padding or multipart headers
ASF_DATA = bytes.fromhex("3626b2758e66cf11a6d900aa0062ce6c")
TS_SYNC, TS_PACKETS = 0x47, {188: 0, 192: 4, 204: 0}  # the sync byte's offset, by packet length


def check_complete(file: IO[bytes], container: str) -> None:
    """Check that a file is not truncated. A format that declares no lengths always passes.

    Args:
        file: The video file.
        container: FFmpeg's name for the format.

    Raises:
        UnreadableFileError: The file is truncated.
    """
    is_complete = _CHECKS.get(container)
    if is_complete and not is_complete(file, get_file_size(file)):
        raise UnreadableFileError(DAMAGED_MESSAGE)


def _is_complete_mp4(file: IO[bytes], size: int) -> bool:
    while len(header := file.read(8)) == 8:
        start, length = file.tell() - 8, int.from_bytes(header[:4])
        length = int.from_bytes(file.read(8)) if length == 1 else length
        if length < 8:  # the last box may extend to the end of the file
            return True
        if start + length > size:
            return header[4:] not in (b"mdat", b"moof", b"moov")  # cameras append data of their own
        file.seek(start + length)
    return True


def _is_complete_matroska(file: IO[bytes], size: int) -> bool:
    """Parse into segments and clusters, since browsers record both with an unknown length.

    Until it is stopped, a MediaRecorder ends each chunk within the header of the next block. No frame is lost there.
    """
    end, is_recording = size, False
    while (start := file.tell()) < end:
        element_id, encoded_length = _read_ebml_integer(file), _read_ebml_integer(file)
        unknown = (1 << 7 * len(encoded_length)) - 1
        length = int.from_bytes(encoded_length) & unknown
        if not (element_id and encoded_length) or (length != unknown and file.tell() + length > size):
            return is_recording and size - start <= MAX_BLOCK_HEADER_BYTES
        is_recording |= element_id == EBML_SEGMENT and length == unknown
        if element_id == EBML_SEGMENT and length != unknown:
            end = file.tell() + length
        elif element_id not in (EBML_SEGMENT, EBML_CLUSTER):
            file.seek(min(length, size), os.SEEK_CUR)
    return True


def _read_ebml_integer(file: IO[bytes]) -> bytes:
    """Read a variable-length integer, whose first set bit encodes its length. Return `b""` if it is incomplete."""
    first = file.read(1)
    length = 9 - int.from_bytes(first).bit_length()
    number = first + file.read(length - 1)
    return number if len(number) == length <= 8 else b""


def _is_complete_avi(file: IO[bytes], size: int) -> bool:
    while (header := file.read(8)).startswith(b"RIFF"):
        if (length := int.from_bytes(header[4:], "little")) in (0, 0xFFFFFFFF):  # written to a pipe
            return True
        if file.tell() + length > size:
            return False
        file.seek(length + length % 2, os.SEEK_CUR)
    return True


def _is_complete_asf(file: IO[bytes], size: int) -> bool:
    start = file.seek(min(int.from_bytes(file.read(24)[16:], "little"), size))
    data = file.read(24)
    return data.startswith(ASF_DATA) and start + int.from_bytes(data[16:], "little") <= size


def _is_complete_transport_stream(file: IO[bytes], size: int) -> bool:
    for length, sync_offset in TS_PACKETS.items():
        file.seek(max(size - 3 * length, 0))
        if size % length == 0 and set(file.read()[sync_offset::length]) == {TS_SYNC}:
            return True
    return False


def _is_complete_flv(file: IO[bytes], size: int) -> bool:
    """Compare the last tag's header with the length that follows the tag."""
    file.seek(size - 4)
    length = int.from_bytes(file.read(4))
    file.seek(max(size - 4 - length, 0))
    return int.from_bytes(file.read(4)[1:]) + 11 == length


def _is_complete_mjpeg(file: IO[bytes], size: int) -> bool:
    file.seek(max(size - MAX_MJPEG_TRAILER_BYTES, 0))
    _, marker, trailer = file.read().rpartition(END_OF_IMAGE)
    return bool(marker) and trailer.isascii()


def _is_complete_gif(file: IO[bytes], size: int) -> bool:
    def skip_palette(flags: bytes) -> None:
        if (bits := int.from_bytes(flags)) & 0x80:
            file.seek(6 << (bits & 7), os.SEEK_CUR)

    skip_palette(file.read(13)[10:11])
    while (block_type := file.read(1)) not in (b";", b""):
        if block_type == b",":
            skip_palette(file.read(9)[8:])
        elif block_type != b"!":  # viewers skip stray bytes
            continue
        file.read(1)
        while length := int.from_bytes(file.read(1)):
            file.seek(length, os.SEEK_CUR)
    return block_type == b";"


_CHECKS: dict[str, Callable[[IO[bytes], int], bool]] = {
    "mov": _is_complete_mp4,
    "matroska": _is_complete_matroska,
    "avi": _is_complete_avi,
    "asf": _is_complete_asf,
    "mpegts": _is_complete_transport_stream,
    "flv": _is_complete_flv,
    "gif": _is_complete_gif,
    "mjpeg": _is_complete_mjpeg,
}
