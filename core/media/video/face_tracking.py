"""Grouping of the faces in a video's frames into one track for each person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from spooflens.core.media.boxes import Box, Crop
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.media.letterbox import BorderCrop
from spooflens.core.media.video.frame_sampling import MAJORITY_SAMPLES

MIN_FRAME_FRACTION = 0.2
MIN_IOU = 0.1
BACKGROUND_WIDTH_RATIO = 0.5  # of the subject's face width


@dataclass(frozen=True)
class DetectedFace:
    """One face in one image or frame.

    Attributes:
        crops: The face's crop for each requested `CropSpec`.
        frame: The frame index, or None in a photo.
        seconds: The frame's time, or None in a photo.
    """

    box: Box
    """The face, in pixels of the upright original."""
    crops: Mapping[CropSpec, Crop]
    frame: int | None = None
    seconds: float | None = None
    border_crop: BorderCrop | None = None
    """The transform that was applied to the original before cropping."""
    motion: float | None = None
    """How much the pixels in `box` differ from the previous frame's, by `measure_motion`."""

    @property
    def rotation_degrees(self) -> int:
        return self.border_crop.rotation_degrees if self.border_crop else 0

    @property
    def crop(self) -> Crop:
        """The crop of the first requested `CropSpec`."""
        return next(iter(self.crops.values()))


Track = list[DetectedFace]
"""One person's face: once for a photo, or once for each sampled video frame that shows it."""


def build_tracks(samples: Sequence[Sequence[DetectedFace]]) -> list[Track]:
    """Group the faces of the sampled frames into tracks.

    The subject is the face with the largest total area and, in frames where that one is absent, the largest face. So a
    face that briefly replaces the subject is scored as part of the subject's track.

    Args:
        samples: Each sampled frame's faces, largest first.

    Returns:
        The subject's track, then those of the other faces. Empty if under `MIN_FRAME_FRACTION` of the samples have a
        face.
    """
    tracklets = sorted(
        _match_faces(samples), key=lambda tracklet: sum(face.box.area for face in tracklet.values()), reverse=True
    )
    subject = []
    for index, faces in enumerate(samples):
        if faces:
            # Not simply the next in order: that could be a poster, behind a face that shows only briefly.
            tracklet = (
                tracklets[0]
                if index in tracklets[0]
                else next(tracklet for tracklet in tracklets if tracklet.get(index) is faces[0])
            )
            subject.append(tracklet.pop(index))
    if len(subject) < MIN_FRAME_FRACTION * len(samples):
        return []
    return [
        subject,
        *(list(tracklet.values()) for tracklet in tracklets if len(tracklet) >= min(MAJORITY_SAMPLES, len(samples))),
    ]


def is_background(track: Track, subject: Track) -> bool:
    """Return whether `track` is too small, relative to `subject`, to be authenticating: a passer-by or a poster."""
    width, subject_width = (median(face.box.width for face in faces) for faces in (track, subject))
    return width < BACKGROUND_WIDTH_RATIO * subject_width


def _match_faces(samples: Sequence[Sequence[DetectedFace]]) -> list[dict[int, DetectedFace]]:
    """Match faces between samples by IoU, and return each person's faces by sample index."""
    tracklets: list[dict[int, DetectedFace]] = []
    for index, faces in enumerate(samples):
        unmatched = list(tracklets)
        for face in faces:
            ious = [face.box.compute_iou(tracklet[max(tracklet)].box) for tracklet in unmatched]
            # Samples are far apart in time, so a single face may have moved any distance.
            if ious and (max(ious) >= MIN_IOU or len(tracklets) == len(faces) == 1):
                unmatched.pop(ious.index(max(ious)))[index] = face
            else:
                tracklets.append({index: face})
    return tracklets
