"""Decompress a zip member in chunks of bounded size."""

import bz2
import copy
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

CHUNK_BYTES = 1 << 20
MAX_LZMA_MEMORY_BYTES = 300 << 20  # 7-Zip's largest preset has a dictionary of 256 MiB
MIN_LZMA_DICTIONARY_BYTES = 4096
SUPPORTED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


def iter_chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield the content of `member`, and never more than its declared `file_size`.

    `zipfile` bounds its output only for stored and deflated members. With bzip2 and LZMA it decompresses all the
    input that it has read, which can give gigabytes, and truncates afterwards.

    Raises:
        zipfile.BadZipFile: The content does not match the declared size and CRC.
    """
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with archive.open(member) as stream:
            yield from iter(lambda: stream.read(CHUNK_BYTES), b"")
        return
    raw_member = copy.copy(member)
    raw_member.compress_type, raw_member.file_size = zipfile.ZIP_STORED, member.compress_size
    del raw_member.CRC  # it is that of the decompressed content, and is checked below
    with archive.open(raw_member) as stream:
        is_bzip2 = member.compress_type == zipfile.ZIP_BZIP2
        decompressor = bz2.BZ2Decompressor() if is_bzip2 else _create_lzma_decompressor(stream, member.file_size)
        remaining, crc = member.file_size, 0
        while remaining and not decompressor.eof:
            needs_input = decompressor.needs_input
            data = stream.read(CHUNK_BYTES) if needs_input else b""
            chunk = decompressor.decompress(data, min(remaining, CHUNK_BYTES))
            if needs_input and not (data or chunk):
                break
            remaining, crc = remaining - len(chunk), zlib.crc32(chunk, crc)
            yield chunk
    if remaining or crc != member.CRC:
        raise zipfile.BadZipFile(f"{member.filename} does not match its declared size and CRC")


def _create_lzma_decompressor(stream: IO[bytes], file_size: int) -> lzma.LZMADecompressor:
    """Translate zip's LZMA header into that of the .lzma format, which, unlike a raw stream, takes a memory limit."""
    _version, _length, properties, dictionary_size = struct.unpack("<HHBI", stream.read(9))
    dictionary_size = max(min(dictionary_size, file_size), MIN_LZMA_DICTIONARY_BYTES)
    decompressor = lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=MAX_LZMA_MEMORY_BYTES)
    decompressor.decompress(struct.pack("<BIq", properties, dictionary_size, -1))  # -1: the size is unknown
    return decompressor
