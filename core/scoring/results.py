"""Result types, and the conversion of face scores to verdicts and warnings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any, Literal

from PIL import Image

from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.media.boxes import Box
from spooflens.core.media.image_quality import MIN_MOTION, check_face_quality, is_near_threshold
from spooflens.core.media.letterbox import BorderCrop
from spooflens.core.media.video.face_tracking import DetectedFace, Track, is_background
from spooflens.core.media.video.frame_reader import read_frames_at
from spooflens.core.metrics.temporal_pooling import WINDOW_SIZE, find_deciding_frame
from spooflens.core.scoring.face_extraction import ExtractedFaces
from spooflens.core.scoring.warning_codes import WARNING_MESSAGES
from spooflens.core.utils.labels import Label, get_verdict


@dataclass(frozen=True)
class Result:
    """The result for one face of a photo, for one video, or for one file without a verdict.

    Attributes:
        path: The file, or an empty string for an in-memory source.
        verdict: `live` if `p_live >= threshold`, or else `spoof`. None unless `status` is `ok`.
        p_live: The score, from 0 to 1.
        threshold: The model's decision threshold.
        box: The face's x, y, width and height, in pixels of the upright image.
        error: The message, if `status` is `error`.
        warnings: Messages about conditions that make the verdict less reliable.
    """

    path: str
    status: Literal["ok", "no_face", "error", "waiting"]
    """`waiting` occurs only in a camera session, for a face's first frames."""
    verdict: Label | None = None
    p_live: float | None = None
    threshold: float | None = None
    box: Box | None = None
    error: str | None = None
    warnings: tuple[str, ...] = ()
    warning_codes: tuple[str, ...] = ()
    """The stable identifier of each of `warnings`."""

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as a JSON-serializable dict."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()}


@dataclass(frozen=True)
class ScoredTrack:
    """A track, with the `p_live` of each of its faces."""

    faces: Track
    scores: list[float]

    @property
    def face(self) -> DetectedFace:
        """The face whose score is the pooled score."""
        return self.faces[find_deciding_frame(self.scores)]

    @property
    def p_live(self) -> float:
        return self.scores[find_deciding_frame(self.scores)]

    @property
    def is_static(self) -> bool:
        """Whether the face is motionless in most frames, or has frozen in the last ones."""
        motions = [face.motion for face in self.faces if face.motion is not None]
        return len(motions) >= WINDOW_SIZE - 1 and min(median(motions), max(motions[-WINDOW_SIZE:])) < MIN_MOTION


@dataclass(frozen=True)
class ScoredFile:
    """A file's results, with the faces and scores that they were computed from."""

    results: list[Result]
    extracted: ExtractedFaces | None = None
    tracks: Sequence[ScoredTrack] = ()
    """The track of each result that has a verdict."""
    file: Path | None = None

    def load_image(self) -> Image.Image | None:
        """Return the photo, or decode the video frame that determined the verdict."""
        if self.file and self.tracks and (index := self.tracks[0].face.frame) is not None:
            return next((frame.image for frame in read_frames_at(self.file, [index])), None)
        return self.extracted.decoded.image if self.extracted else None


def build_results(name: str, extracted: ExtractedFaces, tracks: list[ScoredTrack], model_info: ModelInfo) -> ScoredFile:
    """Convert scored tracks to results: one for each face of a photo, or one for a video.

    A video's result is that of its lowest-scoring foreground track.

    Args:
        name: The `path` of the results.
        extracted: The file's faces.
        tracks: The scored tracks, the subject's first.
        model_info: Supplies the threshold and the crop spec.
    """
    threshold = model_info.threshold

    def build_result(track: ScoredTrack, *extra_codes: str) -> Result:
        face, p_live = track.face, track.p_live
        border_crop = face.border_crop or BorderCrop(Box(0, 0, *extracted.decoded.original_size))
        codes = (
            *["near_threshold"] * is_near_threshold(p_live, threshold),
            *check_face_quality(face.crop, border_crop.to_cropped(face.box), border_crop.size, model_info.crop_spec),
            *["multiple_faces"] * (len(tracks) > 1),
            *["static_video"] * track.is_static,
            *extra_codes,
        )
        warnings = tuple(WARNING_MESSAGES[code].format(seconds=face.seconds) for code in codes)
        return Result(name, "ok", get_verdict(p_live, threshold), p_live, threshold, face.box, None, warnings, codes)

    if not tracks:
        return ScoredFile([Result(name, "no_face")], extracted)
    if any(map(math.isnan, chain.from_iterable(track.scores for track in tracks))):
        return ScoredFile([Result(name, "error", error="the model's score is not a number")], extracted)
    if not extracted.is_video:
        return ScoredFile([build_result(track) for track in tracks], extracted, tracks)
    foreground = [track for track in tracks if not is_background(track.faces, tracks[0].faces)]
    worst = min(foreground, key=lambda track: track.p_live)
    extra_codes = []
    if get_verdict(worst.p_live, threshold) == "spoof" and get_verdict(median(worst.scores), threshold) == "live":
        extra_codes.append("frames_disagree")
    if len({get_verdict(track.p_live, threshold) for track in tracks}) > 1:
        extra_codes.append("faces_disagree")
    return ScoredFile([build_result(worst, *extra_codes)], extracted, [worst])
