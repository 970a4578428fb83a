"""Convert import entries to samples in batches, reusing the results of a previous import."""

import hashlib
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.core.checkpoints.pretrained import STARTER, get_pretrained_path
from spooflens.core.detection.detector import get_default_detector
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.utils.errors import UnreadableFileError, format_error
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.core.utils.limits import MAX_VIDEO_BYTES
from spooflens.core.utils.parallel import MAX_WORKERS, map_in_parallel
from spooflens.core.utils.progress import ProgressCallback
from spooflens.data_catalog.datasets import imports
from spooflens.data_catalog.datasets.crop_files import write_crop
from spooflens.data_catalog.datasets.deletion import remove_unused_files
from spooflens.data_catalog.datasets.duplicate_groups import hash_crop
from spooflens.data_catalog.datasets.imports import SampleRow
from spooflens.data_catalog.datasets.records import Dataset, get_crop_path
from spooflens.data_catalog.datasets.source_availability import SourceAvailability
from spooflens.data_catalog.importers.entries import ImportEntry, SkippedEntry
from spooflens.data_catalog.importers.pixels.face_crops import CroppedFace, crop_faces
from spooflens.data_catalog.storage.workspace import Workspace

BATCH_SIZE = 500
SAVE_INTERVAL_SECONDS = 5
COPIED_FIELDS = ("label", "attack", "subject", "split", "role")


class _UnreachableFileError(UnreadableFileError):
    """A file of the source cannot be opened. Its content may be intact."""


class _ReadResult(NamedTuple):
    outcome: str
    rows: list[SampleRow]
    stored: list[SampleRow]
    """The file's rows from a previous import."""
    directory: Path | None
    """The file's directory, or None if the file could not be opened."""


class SampleImporter:
    """Crops the faces of a source's entries, and synchronizes a dataset's sample rows with them."""

    def __init__(self, workspace: Workspace, dataset: Dataset, name: str, can_read: Callable[[Path], bool]) -> None:
        self.workspace, self.dataset, self.name = workspace, dataset, name
        self.file_counts: Counter[str] = Counter()
        """Files by outcome: `read`, `unchanged`, `removed` and `out_of_reach`."""
        self.update_counts: Counter[str] = Counter()
        """Files that were `added` or `modified`, counted only if the dataset already had samples."""
        self._can_read, self._availability = can_read, SourceAvailability(workspace, dataset)
        self._crop_specs = get_import_crop_specs(dataset)
        self._directories: set[Path] = set()
        self._last_existing_id = imports.get_last_sample_id(workspace, dataset)
        self._retained_ids = array("q")
        self._outdated_ids: list[int] = []
        self._sample_rows: list[SampleRow] = []
        self._skipped_rows: list[SampleRow] = []
        self._last_save_time = time.monotonic()
        self._compute_hash = lru_cache(2 * MAX_WORKERS)(compute_content_hash)  # an array's rows are consecutive

    def run(self, entries: Iterable[ImportEntry | SkippedEntry], total: int, progress: ProgressCallback) -> None:
        """Import `entries`, of which there are `total`, then remove the samples of files that left the source."""
        indexed_entries = enumerate(entries)
        while batch := list(islice(indexed_entries, BATCH_SIZE)):
            keys = {(str(entry.path), entry.row) for _, entry in batch if isinstance(entry, ImportEntry)}
            stored = imports.read_stored_rows(self.workspace, self.dataset, keys) if self._last_existing_id else {}
            results = map_in_parallel(partial(self._read_entry, stored), [entry for _, entry in batch])
            try:
                with closing(results):
                    for index, _ in batch:
                        progress(f"Importing {self.name}", index, total)
                        self._record_result(next(results))
                        if time.monotonic() - self._last_save_time > SAVE_INTERVAL_SECONDS:
                            self._flush()
            finally:
                self._flush()
        if self._last_existing_id:
            self._remove_missing_files()

    def _remove_missing_files(self) -> None:
        is_csv_list = self.dataset.layout == "csv"  # an unlisted file is removed even if unreachable
        for path, samples in imports.find_unvisited_files(
            self.workspace, self.dataset, self._last_existing_id, self._retained_ids
        ).items():
            if not self._can_read(Path(path)) or (not is_csv_list and self._availability.is_unreachable(Path(path))):
                self.file_counts["out_of_reach"] += 1
            else:
                self.file_counts["removed"] += 1
                self._outdated_ids += samples
        self._flush()
        remove_unused_files(self.workspace, self.dataset)

    def _flush(self) -> None:
        batch = self._outdated_ids, self._sample_rows, self._skipped_rows
        self._outdated_ids, self._sample_rows, self._skipped_rows = [], [], []
        if any(batch):
            imports.save_batch(self.workspace, *batch)
        self._availability.record_mounts(self._directories)
        self._directories, self._last_save_time = set(), time.monotonic()

    def _read_entry(
        self, existing_rows: Mapping[tuple[str, int | None], list[SampleRow]], entry: ImportEntry | SkippedEntry
    ) -> _ReadResult | SkippedEntry:
        """Read one entry. This runs on a worker thread, so it writes only the entry's own crops."""
        if isinstance(entry, SkippedEntry):
            return entry
        stored = existing_rows.get((str(entry.path), entry.row), [])
        metadata = self._get_row_key(entry) | {name: getattr(entry, name) for name in COPIED_FIELDS}
        metadata |= {"domain": entry.domain or self.name, "array_row": entry.row, "cropped": entry.cropped}
        try:
            metadata["content_hash"] = self._hash_entry(entry)
            if stored and all(self._is_current(row, entry, metadata["content_hash"]) for row in stored):
                outcome, results = "unchanged", stored
            else:
                outcome, results = "read", self._extract_rows(entry, metadata["content_hash"])
        except UnreadableFileError as error:
            if isinstance(error, _UnreachableFileError) and any(row["status"] != "error" for row in stored):
                outcome, results = "out_of_reach", stored
            else:
                outcome, results = "read", [{"status": "error", "error": format_error(error)}]
        rows = [result | metadata | {"video": self._get_video_id(entry, result)} for result in results]
        return _ReadResult(outcome, rows, stored, entry.path.parent if "content_hash" in metadata else None)

    def _record_result(self, result: _ReadResult | SkippedEntry) -> None:
        if isinstance(result, SkippedEntry):
            self._skipped_rows.append(self._get_row_key(result) | {"reason": result.reason})
            return
        self.file_counts[result.outcome] += 1
        if self._last_existing_id and not result.stored:
            self.update_counts["added"] += 1
        elif result.stored and result.directory and result.rows[0]["content_hash"] != result.stored[0]["content_hash"]:
            self.update_counts["modified"] += 1
        if result.directory:
            self._directories.add(result.directory)
        if result.outcome != "read":
            self._retained_ids.extend(row["id"] for row in result.stored)
        if result.rows != result.stored:
            self._outdated_ids += [row["id"] for row in result.stored]
            self._sample_rows += result.rows

    def _get_row_key(self, entry: ImportEntry | SkippedEntry) -> SampleRow:
        return {"dataset_id": self.dataset.id, "path": str(entry.path)}

    def _get_video_id(self, entry: ImportEntry, result: SampleRow) -> str | None:
        """Return the video ID. A file with frame indices is a video, even if its suffix is an image's."""
        return entry.video or (str(entry.path) if result.get("frame") is not None and entry.row is None else None)

    def _hash_entry(self, entry: ImportEntry) -> str:
        try:
            if not entry.path.is_file():
                raise _UnreachableFileError("no such file")
            if not (size := entry.path.stat().st_size):
                raise UnreadableFileError("the file is empty")
            if size > MAX_VIDEO_BYTES and entry.storage == "media":
                raise UnreadableFileError(f"the file is larger than {MAX_VIDEO_BYTES >> 30} GiB")
            return self._compute_hash(entry.path)
        except OSError as error:
            raise _UnreachableFileError(error.strerror) from error

    def _is_current(self, row: SampleRow, entry: ImportEntry, digest: str) -> bool:
        if row["status"] == "no_face":
            return row["content_hash"] == digest and entry.box is None
        return (
            row["crop"] == _build_crop_name(entry, digest, row["frame"]) and self._get_crop_path(row["crop"]).exists()
        )

    def _extract_rows(self, entry: ImportEntry, digest: str) -> list[SampleRow]:
        faces = crop_faces(entry, self._crop_specs, self.dataset.frames)
        return [self._store_crops(face, _build_crop_name(entry, digest, face.frame)) for face in faces] or [
            {"status": "no_face"}
        ]

    def _store_crops(self, face: CroppedFace, crop: str) -> SampleRow:
        for crop_spec, pixels in face.crops.items():
            write_crop(pixels, get_crop_path(self.workspace, self.dataset.id, crop, crop_spec))
        box = {f"box_{side}": value for side, value in face.box._asdict().items()}
        perceptual_hash = hash_crop(face.crops[self.dataset.crop_spec])
        return {
            "status": "ok",
            "frame": face.frame,
            "crop": crop,
            "turn": face.rotation_degrees,
            "looks": perceptual_hash,
            **box,
        }

    def _get_crop_path(self, crop: str) -> Path:
        return get_crop_path(self.workspace, self.dataset.id, crop, self.dataset.crop_spec)


def get_import_crop_specs(dataset: Dataset) -> list[CropSpec]:
    """Return the crop specs that an import stores: the dataset's, and the default model's, so it needs no originals."""
    return list(dict.fromkeys([dataset.crop_spec, read_metadata(get_pretrained_path(STARTER)).spec.crop_spec]))


def _build_crop_name(entry: ImportEntry, digest: str, frame: int | None) -> str:
    """Return the cache key of a crop. It covers every input that determines the pixels, except the crop spec."""
    annotation = (entry.cropped, entry.box and tuple(entry.box), entry.box_grid, entry.rotations)
    annotation_suffix = (
        ""
        if annotation == (False, None, None, (0,))
        else f"-{hashlib.sha256(repr(annotation).encode()).hexdigest()[:8]}"
    )
    detector = None if entry.cropped or entry.box else get_default_detector().name
    return f"{digest}-{frame or 0}{annotation_suffix}" + (f"-{detector}" if detector else "")
