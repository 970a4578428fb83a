"""View models for the Score tab's cards: an image with its face boxes, and each face's verdict and maps."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spooflens.app.presentation.chart_utils import to_data_uri
from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.media.boxes import Box, Crop
from spooflens.core.media.letterbox import BorderCrop
from spooflens.core.scoring.results import Result, ScoredFile
from spooflens.core.utils.logits import logit

MAX_IMAGE_SIDE = 480
SCALE_HALF_LOGIT = 4  # the logit margin at which the marker is halfway from the threshold to the end of the scale


@dataclass(frozen=True)
class ScoreBatch:
    """The state of a batch of files. It holds no pixels, only what is needed to rescore, resume and export it."""

    files: Sequence[Path] = ()
    model: str = ""
    done_count: int = 0
    rows: Sequence[dict[str, Any]] = ()
    is_running: bool = False
    model_hash: str = ""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def pending_files(self) -> Sequence[Path]:
        return self.files[self.done_count :]

    @property
    def verdict_counts(self) -> Counter[str]:
        """The number of rows with each verdict, or with each status that has no verdict."""
        return Counter(row["verdict"] or row["status"] for row in self.rows)


@dataclass
class FaceCard:
    """The displayed data of one face."""

    result: Result
    crop: Crop
    aspect_ratio: float
    """Width / height of the crop's region, before resizing."""
    box: tuple[float, float, float, float]
    """Left, top, width and height, in percent of the image."""
    scale_position: float
    timeline: list[tuple[float, float, str]]
    """For a video, each sampled frame's x and y position in percent, and its caption."""
    maps: list[tuple[str, str]] = field(default_factory=list)
    face_id: str = ""
    """The ID in the `FaceRegistry`. Empty for a frame of continuous webcam capture."""

    def __post_init__(self) -> None:
        self.crop_uri = to_data_uri(self.crop)


@dataclass
class FileCard:
    """The displayed data of one file."""

    results: list[Result]
    image_uri: str | None
    faces: list[FaceCard]
    is_training_sample: bool = False


def compute_scale_position(p_live: float, threshold: float) -> float:
    """Map `p_live` to 0-100 with `threshold` at 50. Scores cluster near 0 and 1, so the scale is based on logits."""
    logit_margin = logit(p_live) - logit(threshold)
    return 50 + 50 * logit_margin / (abs(logit_margin) + SCALE_HALF_LOGIT)


def build_file_card(scored_file: ScoredFile, model_info: ModelInfo) -> FileCard:
    """Build the card of a scored file, without maps or face IDs."""
    threshold = model_info.threshold
    if (extracted := scored_file.extracted) is None or (image := scored_file.load_image()) is None:
        return FileCard(scored_file.results, None, [])
    width, height = extracted.decoded.original_size
    faces = []
    for result, track in zip(scored_file.results, scored_file.tracks, strict=False):
        face = track.face
        x, y, box_width, box_height = face.box
        box = (100 * x / width, 100 * y / height, 100 * box_width / width, 100 * box_height / height)
        duration = track.faces[-1].seconds or 1
        timeline = [
            (
                100 * frame.seconds / duration,
                compute_scale_position(p_live, threshold),
                f"{frame.seconds:.1f} s: {p_live:.3f}",
            )
            for frame, p_live in zip(track.faces, track.scores, strict=True)
            if frame.seconds is not None
        ]
        border_crop = face.border_crop or BorderCrop(Box(0, 0, width, height))
        region = model_info.crop_spec.compute_region(border_crop.to_cropped(face.box), border_crop.size)
        faces.append(
            FaceCard(
                result,
                face.crop,
                region.width / region.height,
                box,
                compute_scale_position(result.p_live or 0, threshold),
                timeline,
            )
        )
    return FileCard(scored_file.results, to_data_uri(image, MAX_IMAGE_SIDE), faces)
