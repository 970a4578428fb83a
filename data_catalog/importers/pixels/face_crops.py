"""Crop the faces of an import entry."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from PIL import Image

from spooflens.core.detection.detector import detect_faces
from spooflens.core.media.boxes import Box, Crop
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.media.image_io import read_image
from spooflens.core.media.letterbox import remove_border
from spooflens.core.media.video.face_tracking import DetectedFace
from spooflens.core.media.video.frame_reader import is_video_file, read_frames, read_frames_at
from spooflens.core.media.video.frame_sampling import MIN_SAMPLES, Frame
from spooflens.core.scoring.face_extraction import DETECTION_SIDE, extract_faces, extract_faces_from_frames
from spooflens.core.utils.errors import UnreadableFileError, UsageError
from spooflens.data_catalog.importers.entries import ImportEntry
from spooflens.data_catalog.importers.pixels.arrays import iter_array_frames

STILL_IMAGE_INDEX = -1  # the frame index of a file that is not a video


@dataclass(frozen=True)
class CroppedFace:
    """One face's crops by crop spec. `box` is in the image after rotation by `rotation_degrees`."""

    crops: Mapping[CropSpec, Crop]
    box: Box
    frame: int | None
    rotation_degrees: int = 0


def crop_faces(entry: ImportEntry, crop_specs: Sequence[CropSpec], frame_count: int) -> list[CroppedFace]:
    """Crop the largest face of an image, or the main subject in each sampled frame of a video.

    Args:
        entry: The file, with any annotated box.
        crop_specs: The crops to produce for each face.
        frame_count: The number of frames to sample from a video, or 0 to choose it by duration.

    Returns:
        The cropped faces, or an empty list if none is detected.

    Raises:
        UnreadableFileError: The file cannot be decoded, or its box is outside the image.
    """
    if entry.box and not (entry.cropped or entry.box_grid or is_video_file(entry.path)):
        try:
            extracted = extract_faces(
                entry.path, crop_specs, box=entry.box, verify_box=False
            )  # an annotation is trusted
        except UsageError:
            raise UnreadableFileError("its box is outside the image") from None
        return [_to_cropped_face(extracted.tracks[0][0], 0, extracted.decoded.original_size)]
    if entry.cropped or entry.box:
        return [
            _crop_frame(entry, frame, _get_annotated_box(entry, frame.image), crop_specs)
            for frame in _sample_frames(entry, frame_count, 0)
        ]
    for rotation_degrees in entry.rotations:
        if entry.storage == "media" and rotation_degrees == 0:
            extracted = extract_faces(entry.path, crop_specs, frame_count)
        else:
            extracted = extract_faces_from_frames(_sample_frames(entry, frame_count, rotation_degrees), crop_specs)
        cropped_faces = [
            _to_cropped_face(face, rotation_degrees, extracted.decoded.original_size)
            for track in extracted.tracks[:1]
            for face in track
        ]
        if cropped_faces and (
            len(entry.rotations) == 1
            or all(cropped_face.rotation_degrees == rotation_degrees % 360 for cropped_face in cropped_faces)
        ):  # if the dataset format lists several rotations, accept only those
            return cropped_faces
    return []


def _to_cropped_face(face: DetectedFace, rotation_degrees: int, size: tuple[int, int]) -> CroppedFace:
    """Convert a detected face, transforming its box into the rotated image."""
    return CroppedFace(
        face.crops,
        face.box.rotate(face.rotation_degrees, size),
        face.frame,
        (rotation_degrees + face.rotation_degrees) % 360,
    )


def recrop_faces(
    entry: ImportEntry, boxes: Mapping[int | None, Box], crop_specs: Sequence[CropSpec], frame_count: int
) -> list[CroppedFace]:
    """Crop previously imported faces to other `crop_specs`. `boxes` maps frame indices (None for an image) to boxes."""
    stored_frames = _rotate_frames(_read_stored_frames(entry, boxes, frame_count), entry.rotations[0])
    cropped_faces = [
        _recrop_frame(entry, frame, boxes[_get_frame_index(frame)], crop_specs)
        for frame in stored_frames
        if _get_frame_index(frame) in boxes
    ]
    if {cropped_face.frame for cropped_face in cropped_faces} != boxes.keys():
        raise UnreadableFileError("some of its frames can no longer be read")
    return cropped_faces


def _recrop_frame(entry: ImportEntry, frame: Frame, box: Box, crop_specs: Sequence[CropSpec]) -> CroppedFace:
    """Crop with the same pixels as `extract_faces`, which crops a large image from a downscaled copy."""
    if frame.index == STILL_IMAGE_INDEX and max(frame.image.size) >= 2 * DETECTION_SIDE:
        for cropped_face in crop_faces(replace(entry, rotations=(0,)), crop_specs, 1):
            if cropped_face.box == box:
                return replace(cropped_face, frame=None)
    return _crop_frame(
        entry, frame, box if frame.aspect_scale == (1, 1) else _resolve_legacy_box(frame, box), crop_specs
    )


def _resolve_legacy_box(frame: Frame, box: Box) -> Box:
    """Return `box`, rescaled if that fits a detected face better: version 0.1 stored it before aspect correction."""
    scaled_box = Box(*(round(value * factor) for value, factor in zip(box, frame.aspect_scale * 2, strict=True)))
    faces = detect_faces(frame.image)
    return max(box, scaled_box, key=lambda candidate: max(map(candidate.compute_iou, faces), default=0))


def _crop_frame(entry: ImportEntry, frame: Frame, box: Box, crop_specs: Sequence[CropSpec]) -> CroppedFace:
    """Crop `box`. An image that is already a face crop is never cropped more tightly."""
    effective_specs = {
        crop_spec: replace(crop_spec, margin=max(crop_spec.margin, 1)) if entry.cropped else crop_spec
        for crop_spec in crop_specs
    }
    image, face = (frame.image, box) if entry.cropped else remove_border(frame.image, box)
    return CroppedFace(
        {crop_spec: effective_specs[crop_spec].crop(image, face) for crop_spec in crop_specs},
        box,
        _get_frame_index(frame),
    )


def _get_frame_index(frame: Frame) -> int | None:
    return None if frame.index == STILL_IMAGE_INDEX else frame.index


def _get_annotated_box(entry: ImportEntry, image: Image.Image) -> Box:
    if entry.cropped or entry.box is None:
        return Box(0, 0, *image.size)
    grid = (entry.box_grid,) * 2 if entry.box_grid else image.size
    left, top, right, bottom = (
        min(max(round(corner * side / units), 0), side)
        for corner, side, units in zip(entry.box.corners, image.size * 2, grid * 2, strict=True)
    )
    if right <= left or bottom <= top:
        raise UnreadableFileError("its box is outside the image")
    return Box(left, top, right - left, bottom - top)


def _sample_frames(entry: ImportEntry, count: int, rotation_degrees: int) -> Iterator[Frame]:
    if entry.storage != "media":  # arrays have no timestamps
        return _rotate_frames(iter_array_frames(entry, count or MIN_SAMPLES), rotation_degrees)
    return _rotate_frames(
        read_frames(entry.path, count) if is_video_file(entry.path) else [_read_still_frame(entry)], rotation_degrees
    )


def _read_stored_frames(entry: ImportEntry, indices: Iterable[int | None], count: int) -> Iterable[Frame]:
    """Read frames by their stored indices, so that the result is independent of the sampling policy."""
    if entry.storage != "media":
        return _sample_frames(entry, count, 0)
    frame_indices = [index for index in indices if index is not None]
    return read_frames_at(entry.path, frame_indices) if frame_indices else [_read_still_frame(entry)]


def _read_still_frame(entry: ImportEntry) -> Frame:
    return Frame(STILL_IMAGE_INDEX, 0.0, read_image(entry.path).image)


def _rotate_frames(frames: Iterable[Frame], rotation_degrees: int) -> Iterator[Frame]:
    for frame in frames:
        yield replace(frame, image=frame.image.rotate(rotation_degrees, expand=True)) if rotation_degrees else frame
