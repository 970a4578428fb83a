"""A small file that decodes to a large size is rejected, or is read in bounded memory."""

import io
import struct
import tracemalloc
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from spooflens.core.utils.errors import CanceledError, SpooflensError
from spooflens.core.utils.progress import null_progress
from spooflens.data_catalog.importers.archives import unpack_archive
from spooflens.data_catalog.importers.csv_rows import read_cells
from spooflens.data_catalog.importers.entries import ImportEntry
from spooflens.data_catalog.importers.limits import MAX_ROWS
from spooflens.data_catalog.importers.pixels.arrays import iter_array_frames, open_npy
from spooflens.data_catalog.importers.pixels.parquet import read_parquet_image
from spooflens.data_catalog.importers.source_scanner import ImportOptions, SourceScanner

MIB = 1 << 20
METHODS = [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


def scan_source(path):
    return SourceScanner(path, ImportOptions(), None, excluded_directory=path / "workspace").scan(null_progress)


def encode_image(shade):
    Image.new("RGB", (4, 4), (shade, 0, 0)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def repeat_value(value, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int8), [value])


def write_archive(directory, content, method):
    with zipfile.ZipFile(path := directory / "a.zip", "w", method) as archive:
        archive.writestr("a.jpg", content)
    return path


@pytest.fixture
def get_peak_bytes():
    """The peak of Python's heap, which holds decompressed data and decoded cells."""
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [0, 1, MIB + 5])
def test_archive_member_round_trips(method, size, tmp_path):
    content = np.random.default_rng(0).bytes(size)
    unpack_archive(write_archive(tmp_path, content, method), tmp_path)
    assert (tmp_path / "a.jpg").read_bytes() == content


@pytest.mark.parametrize("method", METHODS)
def test_member_with_understated_size_is_refused_in_bounded_memory(method, tmp_path, get_peak_bytes):
    path = write_archive(tmp_path, bytes(32 * MIB), method)
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 32 * MIB), struct.pack("<I", 1000)))
    tracemalloc.reset_peak()
    with pytest.raises(SpooflensError, match="not a zip archive that can be read"):
        unpack_archive(path, tmp_path)
    assert get_peak_bytes() < 8 * MIB


@pytest.mark.parametrize("method", METHODS)
def test_unpacking_can_be_canceled_within_a_member(method, tmp_path):
    def cancel_once_started(*_):
        if (tmp_path / "a.jpg").exists():
            raise CanceledError

    with pytest.raises(CanceledError):
        unpack_archive(write_archive(tmp_path, bytes(4 * MIB), method), tmp_path, cancel_once_started)
    assert (tmp_path / "a.jpg").stat().st_size <= MIB


def test_table_with_too_many_rows_is_refused(tmp_path):
    pq.write_table(pa.table({"image": repeat_value(b"a", MAX_ROWS + 1)}), path := tmp_path / "a.parquet")
    with pytest.raises(SpooflensError, match="2,000,001 rows"):
        scan_source(path)
    with pytest.raises(SpooflensError, match="2,000,001 rows"):
        next(read_cells(path))


def test_table_over_expansion_limit_is_refused(tmp_path):
    table = pa.table({"image": [bytes(70 * MIB)]})
    pq.write_table(table, tmp_path / "a.parquet", compression="zstd", write_statistics=False)
    with pytest.raises(SpooflensError, match="200 times"):
        scan_source(tmp_path)


def test_dictionary_encoded_images_are_not_expanded_at_once(tmp_path, get_peak_bytes):
    images = repeat_value(encode_image(7) + bytes(MIB), 600)
    pq.write_table(pa.table({"image": images}), path := tmp_path / "a.parquet", store_schema=False)
    arrow_bytes = pa.total_allocated_bytes()
    assert read_parquet_image(path, 300).getpixel((0, 0)) == (7, 0, 0)
    assert pa.total_allocated_bytes() - arrow_bytes + get_peak_bytes() < 300 * MIB


def test_oversized_dictionary_encoded_label_is_refused_in_bounded_memory(tmp_path, get_peak_bytes):
    table = pa.table({"image": [b"a"] * 600, "label": repeat_value("live" + " " * MIB, 600)})
    pq.write_table(table, tmp_path / "a.parquet", store_schema=False)
    with pytest.raises(SpooflensError, match="longer than 256 characters"):
        scan_source(tmp_path)
    assert get_peak_bytes() < 200 * MIB


def test_table_rows_can_be_read_in_any_order(tmp_path):
    images = [{"bytes": encode_image(shade), "path": "a.png"} for shade in range(100)]
    pq.write_table(pa.table({"image": images}), path := tmp_path / "a.parquet", row_group_size=40)
    order = np.random.default_rng(0).permutation(100).tolist()
    assert [read_parquet_image(path, row).getpixel((0, 0))[0] for row in order] == order
    with pytest.raises(SpooflensError, match="row 100 is out of range"):
        read_parquet_image(path, 100)


def test_array_with_too_many_rows_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((MAX_ROWS + 1, 1, 1, 3), np.uint8))
    with pytest.raises(SpooflensError, match="2,000,001 rows"):
        open_npy(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("shape", "chunks", "cause"),
    [((1000, 3, 480, 640), (1000, 3, 480, 640), "an HDF5 chunk"), ((1, 3, 4000, 4000), (1, 1, 9, 9), "a frame")],
)
def test_oversized_hdf5_read_is_refused(shape, chunks, cause, tmp_path):
    with h5py.File(path := tmp_path / "a.hdf5", "w") as file:
        file.create_dataset("Color_Data", shape, np.float32, chunks=chunks, compression="gzip")
    with pytest.raises(SpooflensError, match=f"{cause} .* larger than 128 MiB"):
        next(iter_array_frames(ImportEntry(path, storage="3dmad"), 1))
