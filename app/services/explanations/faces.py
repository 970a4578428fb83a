"""Loading the face to explain, together with the upright image that contains it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from spooflens.core.media.boxes import Box, Crop
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.media.image_io import DecodedImage, read_image
from spooflens.core.media.letterbox import remove_border
from spooflens.core.media.video.frame_reader import read_frames_at
from spooflens.core.media.video.frame_sampling import Frame
from spooflens.core.scoring.face_extraction import DETECTION_SIDE, extract_faces
from spooflens.core.scoring.results import ScoredFile
from spooflens.core.utils.errors import SpooflensError, UnreadableFileError
from spooflens.core.utils.hashing import matches_content_hash
from spooflens.data_catalog.crops.crop_generation import get_crop_paths
from spooflens.data_catalog.crops.crop_store import build_fallback_notes, read_crop
from spooflens.data_catalog.datasets.records import get_dataset
from spooflens.data_catalog.datasets.subsets import read_faces
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class FaceRef:
    """Identifies a face in a file or in a dataset, without holding pixels."""

    source: Path | int
    """A file path or a sample ID."""
    face_index: int = 0
    """The index among a photo's faces, largest first."""
    frame: int | None = None
    box: Box | None = None
    """The detected box. Together with `frame`, it locates a face in a video without running detection again."""
    rotation_degrees: int = 0


@dataclass(frozen=True)
class FaceContext:
    """A face's crop as the model receives it, and its position in the source image."""

    name: str
    crop: Crop
    crop_spec: CropSpec
    original: Image.Image | None = None
    """The upright source image, or None if only the crop is available."""
    box: Box | None = None
    """The face's box in `original`."""
    label: str | None = None
    face_count: int = 1
    """The number of faces in the source file."""

    @property
    def image(self) -> Image.Image:
        return self.original or Image.fromarray(self.crop)

    @property
    def region(self) -> Box:
        """The region of `image` that the crop covers."""
        return self.crop_spec.compute_region(self.box, self.image.size) if self.box else Box(0, 0, *self.image.size)

    def get_aspect_ratio(self, margin_factor: float = 1) -> float:
        """Return width / height of the region that `crop_with_margin(margin_factor)` covers, before resizing."""
        crop_spec = replace(self.crop_spec, margin=margin_factor * self.crop_spec.margin)
        region = self.region if margin_factor == 1 else crop_spec.compute_region(self._face_box, self.image.size)
        return region.width / region.height

    def crop_with_margin(self, margin_factor: float) -> Crop:
        """Crop again with the margin multiplied by `margin_factor`, within the bounds of the image."""
        crop_spec = replace(self.crop_spec, margin=margin_factor * self.crop_spec.margin)
        return self.crop if margin_factor == 1 else crop_spec.crop(self.image, self._face_box)

    @property
    def _face_box(self) -> Box:
        side = round(self.crop_spec.size / self.crop_spec.margin)
        return self.box or Box((self.crop_spec.size - side) // 2, (self.crop_spec.size - side) // 2, side, side)


def list_scored_faces(file: Path, scored: ScoredFile) -> list[FaceRef]:
    """Return a reference to the face that determined each verdict in `scored`."""
    faces = (track.face for track in scored.tracks)
    return [
        FaceRef(file, face_index, face.frame, face.box, face.rotation_degrees) for face_index, face in enumerate(faces)
    ]


def load_face_context(workspace: Workspace, face: FaceRef, crop_spec: CropSpec) -> FaceContext:
    """Load the referenced face, cropped according to `crop_spec`."""
    if not isinstance(path := face.source, Path):
        return load_sample_context(workspace, path, crop_spec)
    if face.frame is None or face.box is None:
        contexts = load_file_contexts(path, crop_spec)
        return replace(contexts[face.face_index], face_count=len(contexts))
    frame = _read_frame(path, face.frame)
    name = f"{path.name}, the deciding frame at {frame.seconds:.1f} s"
    image, box = remove_border(frame.image, face.box, face.rotation_degrees)
    return FaceContext(name, crop_spec.crop(image, box), crop_spec, image, box)


def read_upright_face(face: FaceRef) -> tuple[Image.Image, Box]:
    """Return the upright photo or video frame of a result of `list_scored_faces`, and the face's box in it."""
    assert isinstance(face.source, Path) and face.box is not None
    image = (read_image(face.source) if face.frame is None else _read_frame(face.source, face.frame)).image
    return image.rotate(face.rotation_degrees, expand=True), face.box.rotate(face.rotation_degrees, image.size)


def _read_frame(path: Path, index: int) -> Frame:
    for frame in read_frames_at(path, [index]):
        return frame
    raise UnreadableFileError(f"{path.name} has no frame {index}")


def load_file_contexts(path: Path, crop_spec: CropSpec) -> list[FaceContext]:
    """Load every face in a file, largest first. For a track in a video, use the frame where its face is largest.

    Raises:
        UnreadableFileError: `path` is a directory, is unreadable or contains no face.
    """
    if path.is_dir():
        raise UnreadableFileError(f"{path} is a directory; pass one image or video file")
    try:
        extracted = extract_faces(path, [crop_spec])
    except UnreadableFileError as error:
        raise UnreadableFileError(f"{path.name}: {error}") from error
    if not extracted.tracks:
        raise UnreadableFileError(f"{path.name}: no face was found, so there is nothing to explain")
    contexts = []
    for track in extracted.tracks:
        face = max(track, key=lambda face: face.box.area)
        name = _format_source_name(path, face.frame)
        image, box = remove_border(
            extracted.decoded.image, face.box.scale(extracted.decoded.scale), face.rotation_degrees
        )
        is_in_image = not extracted.is_video or np.array_equal(crop_spec.crop(image, box), face.crop)
        contexts.append(
            FaceContext(name, face.crop, crop_spec, image, box)
            if is_in_image
            else FaceContext(name, face.crop, crop_spec)
        )
    return contexts


def load_sample_context(workspace: Workspace, sample: int, crop_spec: CropSpec) -> FaceContext:
    """Load a sample's stored crop, with its source photo if that file is unchanged.

    Raises:
        SpooflensError: The sample has no face or no longer exists.
    """
    faces = read_faces(workspace, [sample])
    if faces.empty:
        raise SpooflensError(f"sample {sample} has no face, or its dataset has been deleted")
    row: dict = {name: None if pd.isna(value) else value for name, value in faces.iloc[0].items()}
    dataset = get_dataset(workspace, row["dataset"])
    (file,) = get_crop_paths(workspace, dataset, faces, crop_spec)
    crop, name = read_crop(file), f"{dataset.name}: {_format_source_name(Path(row['path']), row['frame'])}"
    if build_fallback_notes([file]):
        name += " (the original is gone, so the stored crop stands in)"
    if decoded := _read_unchanged_photo(row):
        box = Box(*(int(row[f"box_{side}"]) for side in Box._fields)).scale(decoded.scale)
        return FaceContext(name, crop, crop_spec, *remove_border(decoded.image, box), row["label"])
    return FaceContext(name, crop, crop_spec, label=row["label"])


def _read_unchanged_photo(sample: dict[Any, Any]) -> DecodedImage | None:
    if sample["frame"] is not None or sample["array_row"] is not None or sample["turn"]:
        return None
    path = Path(sample["path"])
    try:
        return read_image(path, DETECTION_SIDE) if matches_content_hash(path, sample["content_hash"]) else None
    except (OSError, UnreadableFileError):
        return None


def _format_source_name(path: Path, frame: int | None) -> str:
    return path.name if frame is None else f"{path.name}, frame {frame}"
