"""A file with a few corrupted bytes is either read or rejected with a SpooflensError."""

import zipfile

import numpy as np
import pytest

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.importers.archives import unpack_archive
from spooflens.data_catalog.importers.entries import ImportEntry, ImportSource
from spooflens.data_catalog.importers.formats.csv_list import CSV_LIST
from spooflens.data_catalog.importers.pixels.arrays import iter_array_frames


def write_zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("live/a.jpg"), "abc" * 20, zipfile.ZIP_DEFLATED)


READERS = {
    "a.zip": (write_zip, lambda path: unpack_archive(path, path.parent), 300),
    "a.npy": (
        lambda path: np.save(path, np.zeros((2, 2, 2, 3), np.uint8)),
        lambda path: list(iter_array_frames(ImportEntry(path, storage="npy", row=1), 1)),
        300,
    ),
    "a.csv": (
        lambda path: path.write_text("path,label,split\na.jpg,live,train\nb.jpg,spoof,test\n"),
        lambda path: list(CSV_LIST.iter_entries(ImportSource(path))),
        20,
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_corrupt_file_raises_single_line_error(name, tmp_path):
    (write, read, trials), path, rng = READERS[name], tmp_path / name, np.random.default_rng(0)
    write(path)
    read(path)
    valid_bytes, reasons = np.fromfile(path, np.uint8), []
    for _ in range(trials):
        damaged = valid_bytes.copy()
        damaged[rng.integers(len(valid_bytes), size=2)] = rng.integers(128, size=2)
        damaged.tofile(path)
        try:
            read(path)
        except SpooflensError as error:
            reasons.append(str(error))
    assert reasons
    assert not any("\n" in reason for reason in reasons)
