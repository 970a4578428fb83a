"""Load the faces for a calibration from files or datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import pandas as pd

from spooflens.app.services.models.leakage import create_file_sample
from spooflens.core.media.boxes import Crop
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.media.video.frame_sampling import select_evenly
from spooflens.core.scoring.face_extraction import extract_faces
from spooflens.core.utils.errors import SpooflensError, UnreadableFileError, format_error
from spooflens.core.utils.file_search import find_files
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.core.utils.labels import CLASSES, Label
from spooflens.core.utils.progress import ProgressCallback
from spooflens.data_catalog.crops.crop_store import load_samples, read_crop
from spooflens.data_catalog.datasets.duplicate_groups import find_duplicate_groups, hash_crop
from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.storage.workspace import Workspace

MAX_CAPTURES_PER_CLASS = 100  # with more, `improve` is more accurate
FACES_PER_VIDEO = 8

Item = TypeVar("Item")


class CalibrationFace(NamedTuple):
    """A face crop and the capture that it comes from."""

    crop: Crop
    capture_index: int
    """Index into `CalibrationSet.labels`."""


@dataclass
class CalibrationSet:
    """The captures (photos and videos) of a calibration, and their face crops."""

    labels: list[Label] = field(default_factory=list)
    """The label of each capture."""
    faces: list[CalibrationFace] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    _samples: list[pd.DataFrame] = field(default_factory=list)

    @property
    def samples(self) -> pd.DataFrame:
        """The sample rows that identify the captures. The column `capture` holds each row's capture index."""
        return pd.concat(self._samples, ignore_index=True)

    def build_capture_table(self) -> pd.DataFrame:
        """Return one row for each capture. Rows with the same `scene` are near-duplicates, and not independent."""
        rows = pd.concat([samples[:1] for samples in self._samples], ignore_index=True).assign(label=self.labels)
        if "scene" not in rows:
            perceptual_hashes = {face.capture_index: hash_crop(face.crop) for face in self.faces}
            files = rows.assign(
                id=rows.index, dataset="", looks=list(perceptual_hashes.values()), video=None, frame=None
            )
            rows["scene"] = find_duplicate_groups(files)
        return rows.reindex(columns=["dataset", "label", "attack", "subject", "scene"]).assign(status="ok")

    def add(self, label: Label, crops: Sequence[Crop], samples: pd.DataFrame) -> None:
        """Append one capture, with its face crops and its sample rows."""
        self._samples.append(samples.assign(capture=len(self.labels)))
        self.faces += [CalibrationFace(crop, len(self.labels)) for crop in crops]
        self.labels.append(label)

    def validate(self) -> "CalibrationSet":
        """Return self, or raise `SpooflensError` if a class is missing or a crop appears under both labels."""
        if missing := [label for label in CLASSES if label not in self.labels]:
            example = "".join(f" ({name}: {reason})" for name, reason in self.skipped[:1])
            raise SpooflensError(f"no {' or '.join(missing)} capture shows a face{example}; calibration needs both")
        live, spoof = (
            {face.crop.tobytes() for face in self.faces if self.labels[face.capture_index] == label}
            for label in CLASSES
        )
        if live & spoof:
            raise SpooflensError("the same image is labeled both live and spoof; remove it from one class")
        return self


def load_captures_from_files(
    paths: Mapping[Label, Sequence[Path]], crop_spec: CropSpec, progress: ProgressCallback
) -> CalibrationSet:
    """Load the largest face of each file. Files that are unreadable or have no face are listed in `skipped`."""
    labeled_files = [
        (label, file)
        for label, label_paths in paths.items()
        for file in _select_subset(_expand_paths(label_paths), MAX_CAPTURES_PER_CLASS)
    ]
    captures = CalibrationSet()
    for completed_count, (label, file) in enumerate(labeled_files):
        progress("Finding faces", completed_count, len(labeled_files))
        try:
            if tracks := extract_faces(file, [crop_spec], 2 * FACES_PER_VIDEO).tracks:
                crops = [face.crop for face in _select_subset(tracks[0], FACES_PER_VIDEO)]
                captures.add(label, crops, create_file_sample(compute_content_hash(file)).assign(path=str(file)))
            else:
                captures.skipped.append((str(file), "no face"))
        except (UnreadableFileError, OSError) as error:
            captures.skipped.append((str(file), format_error(error)))
    return captures.validate()


def load_captures_from_datasets(
    workspace: Workspace, datasets: Sequence[Dataset], crop_spec: CropSpec, progress: ProgressCallback
) -> CalibrationSet:
    """Load the labeled photos and videos of `datasets`. As in training, test splits are excluded."""
    samples = load_samples(workspace, datasets, crop_spec, progress)
    samples = samples[(samples["status"] == "ok") & (samples["split"] != "test")]
    captures = CalibrationSet()
    for label in CLASSES:
        faces = samples[samples["label"] == label]
        recordings = faces.groupby(["dataset", faces["video"].fillna(faces["id"].astype(str))], sort=False)
        for rows in _select_subset(list(recordings.indices.values()), MAX_CAPTURES_PER_CLASS):
            frames = faces.iloc[rows]
            captures.add(
                label, [read_crop(file) for file in _select_subset(list(frames["crop_file"]), FACES_PER_VIDEO)], frames
            )
    return captures.validate()


def _expand_paths(paths: Sequence[Path]) -> list[Path]:
    if missing := [path for path in paths if not path.exists()]:
        raise SpooflensError(f"no such file or directory: {missing[0]}")
    return list(dict.fromkeys(file for path in paths for file in (find_files(path) if path.is_dir() else [path])))


def _select_subset(items: Sequence[Item], max_count: int) -> list[Item]:
    return [items[index] for index in select_evenly(len(items), max_count)]
