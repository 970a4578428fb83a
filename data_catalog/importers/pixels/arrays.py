"""Read images stored as arrays: rows of .npy and Parquet files, and the HDF5 videos of 3DMAD and WMCA."""

import math
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import h5py
import numpy as np
from PIL import Image

from spooflens.core.media.video.frame_sampling import Frame, select_evenly
from spooflens.core.utils.errors import UnreadableFileError
from spooflens.core.utils.limits import MAX_VIDEO_PIXELS
from spooflens.data_catalog.importers.entries import ImportEntry
from spooflens.data_catalog.importers.limits import MAX_ROWS
from spooflens.data_catalog.importers.pixels.parquet import read_parquet_image

MAX_READ_BYTES = 128 << 20
"""Maximum size of one frame, and of one HDF5 chunk, which is decompressed at once. An 8K RGB uint8 frame fits."""


def iter_array_frames(entry: ImportEntry, count: int) -> Iterator[Frame]:
    """Yield the image in `entry.row`, or up to `count` evenly spaced frames of an HDF5 video."""
    if entry.row is not None:
        is_table = entry.path.suffix.lower() == ".parquet"
        image = read_parquet_image(entry.path, entry.row) if is_table else _to_image(open_npy(entry.path)[entry.row])
        yield Frame(entry.row, 0.0, image)
        return
    try:
        with h5py.File(entry.path) as file:
            frames = _list_3dmad_frames(file) if entry.storage == "3dmad" else _list_wmca_frames(file)
            if not frames:
                raise UnreadableFileError("the HDF5 file holds no color frames")
            for index in select_evenly(len(frames), count):
                array, array_index = frames[index]
                _check_read_size("a frame", array.shape[-3:], array.dtype)
                _check_read_size("an HDF5 chunk", array.chunks or (), array.dtype)
                yield Frame(index, 0.0, _to_image(np.moveaxis(array[array_index], 0, -1)))
    except (OSError, KeyError, RuntimeError) as error:
        raise UnreadableFileError("not an HDF5 file, or it is truncated") from error


def _list_3dmad_frames(file: h5py.File) -> list[tuple[h5py.Dataset, Any]]:
    video = _find_color_arrays(file, dimensions=4).get("Color_Data")
    return [] if video is None else [(video, index) for index in range(min(len(video), 1_000_000))]


def _list_wmca_frames(file: h5py.File) -> list[tuple[h5py.Dataset, Any]]:
    arrays = _find_color_arrays(file, dimensions=3)
    return [(arrays[name], ()) for name in sorted(arrays, key=lambda name: (len(name), name))]  # Frame_9, Frame_10


def _find_color_arrays(file: h5py.File, dimensions: int) -> dict[str, h5py.Dataset]:
    """Return the RGB arrays stored in `file` itself, excluding references to external files."""
    items: dict[str, Any] = {}
    file.visititems(items.__setitem__)
    return {
        name: item
        for name, item in items.items()
        if isinstance(item, h5py.Dataset)
        and not (item.external or item.is_virtual)
        and item.ndim == dimensions
        and item.shape[-3] == 3
        and _is_valid_image(item.shape[-2:], item.dtype)
    }


def open_npy(path: Path) -> np.ndarray:
    """Memory-map an array of shape (count, height, width, 3), or raise UnreadableFileError."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, TokenError) as error:
        raise UnreadableFileError("not an array of numbers, or it is truncated") from error
    if array.ndim != 4 or array.shape[3] != 3 or not _is_valid_image(array.shape[1:3], array.dtype):
        raise UnreadableFileError(f"the array's shape is {array.shape}; expected (count, height, width, 3)")
    if len(array) > MAX_ROWS:
        raise UnreadableFileError(f"the array has {len(array):,} rows, and the limit is {MAX_ROWS:,}; shard it")
    _check_read_size("a frame", array.shape[1:], array.dtype)
    return array


def _check_read_size(description: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if math.prod(shape) * dtype.itemsize > MAX_READ_BYTES:
        raise UnreadableFileError(f"{description} of shape {shape} is larger than {MAX_READ_BYTES >> 20} MiB")


def _is_valid_image(size: tuple[int, ...], dtype: np.dtype) -> bool:
    return 0 < size[0] * size[1] <= MAX_VIDEO_PIXELS and dtype.kind in "uif"


def _to_image(pixels: np.ndarray) -> Image.Image:
    """Convert to an 8-bit image. The range of floats may be [0, 255], [0, 1] or [-1, 1]."""
    if pixels.dtype == np.uint8:
        return Image.fromarray(np.array(pixels, order="C"))
    values: np.ndarray = np.nan_to_num(pixels.astype(np.float32))
    if pixels.dtype.kind == "f" and values.max() <= 1:
        values = 255 * (values if values.min() >= 0 else (values + 1) / 2)
    return Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
