"""The `tta-fas` format: the .npy files of TTA-FAS. Each dataset is a domain."""

import re

from spooflens.core.utils.errors import UnreadableFileError
from spooflens.core.utils.file_search import find_files
from spooflens.data_catalog.importers.entries import (
    DatasetFormat,
    EntryIterator,
    ImportEntry,
    ImportSource,
    SkippedEntry,
)
from spooflens.data_catalog.importers.formats.public.path_format import get_attack_fields
from spooflens.data_catalog.importers.pixels.arrays import open_npy

FILE_NAME = re.compile(r"(?P<set>.+?)_(?:images_(?P<label>live|spoof)|(?P<attack>print|replay)_images)\.npy")


def _iter_entries(source: ImportSource) -> EntryIterator:
    for path in find_files(source.path, frozenset({".npy"})):
        try:
            if not (match := FILE_NAME.fullmatch(path.name)):
                raise UnreadableFileError("not named like an array of TTA-FAS")
            count = len(open_npy(path))
        except UnreadableFileError as error:
            yield SkippedEntry(path, str(error))
            continue
        fields = get_attack_fields("mask" if match["label"] == "spoof" else match["attack"])
        for row in range(count):
            yield ImportEntry(path, domain=match["set"], cropped=True, storage="npy", row=row, **fields)


TTA_FAS = DatasetFormat(
    "tta-fas",
    "TTA-FAS arrays",
    lambda _, files: any(FILE_NAME.fullmatch(path.name) for path in files),
    _iter_entries,
)
