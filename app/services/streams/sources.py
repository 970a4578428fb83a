"""The sources of a stream's faces: ordered datasets, a video, or webcam frames."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from spooflens.app.services.streams.batch_encoder import BatchEncoder
from spooflens.core.adaptation.stream_order import build_stream_order
from spooflens.core.evaluation.prediction_table import to_name_array
from spooflens.core.media.boxes import Crop
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.scoring.face_extraction import extract_faces, extract_faces_from_image
from spooflens.core.scoring.scorer import BATCH_SIZE
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.datasets.records import Dataset

MAX_VIDEO_FRAMES = 200


@dataclass
class DatasetSource:
    """The samples of one or more datasets. Those without a face are in `unscored`."""

    datasets: Sequence[Dataset]
    faces: pd.DataFrame
    """The samples that have a face, in stream order."""
    unscored: pd.DataFrame
    settings: dict[str, Any]
    consumed_count: int = 0

    @property
    def length(self) -> int:
        return len(self.faces)

    def read_batch(self, batch_size: int) -> tuple[pd.DataFrame, list[Crop]]:
        """Consume up to `batch_size` faces, and return their rows and crops."""
        samples = self.faces.iloc[self.consumed_count : self.consumed_count + batch_size]
        self.consumed_count += len(samples)
        return samples, [read_crop(file) for file in samples["crop_file"]]


def create_dataset_source(
    encoder: BatchEncoder,
    datasets: Sequence[Dataset],
    samples: pd.DataFrame,
    order: str = "shuffled",
    seed: int = 0,
    length: int = 0,
    mixed: bool = False,
) -> DatasetSource:
    """Order `samples` as a stream.

    Args:
        encoder: Scores the attacks for the order `creeping`.
        datasets: The datasets that `samples` belong to.
        samples: The rows to stream, with their crop files.
        order: A key of `stream_order.ORDERS`.
        seed: Seeds the order.
        length: Repeat each dataset until it has at least this many faces.
        mixed: Order all datasets as one, instead of streaming them one after another.

    Raises:
        SpooflensError: No sample has a face.
    """
    has_face = samples["status"] == "ok"
    if not has_face.any():
        raise SpooflensError("the data has no faces to stream")

    def sort_faces(faces: pd.DataFrame) -> pd.DataFrame:
        def compute_logits(indices: np.ndarray) -> np.ndarray:
            chunks = np.array_split(faces["crop_file"].to_numpy()[indices], len(indices) // BATCH_SIZE + 1)
            return np.concatenate([encoder.encode_batch([], list(map(read_crop, chunk))).log_odds for chunk in chunks])

        return faces.iloc[build_stream_order(to_name_array(faces["label"]), order, seed, compute_logits, length)]

    chunks = [samples[has_face]] if mixed else [chunk for _, chunk in samples[has_face].groupby("dataset", sort=False)]
    faces = pd.concat(map(sort_faces, chunks), ignore_index=True)
    unscored = samples[~has_face]
    if order.endswith("-only"):
        unscored = unscored[unscored["label"] == order.removesuffix("-only")]
    unscored = unscored.set_axis(range(len(faces), len(faces) + len(unscored)))
    settings = {"source": "datasets", "order": order, "seed": seed, "length": length, "mixed": mixed}
    return DatasetSource(datasets, faces, unscored, settings)


@dataclass
class FrameSource:
    """Faces from a video or webcam. They belong to no dataset, and stay in memory until the stream consumes them."""

    settings: dict[str, Any]
    crop_spec: CropSpec
    length: int | None = None  # unknown for a webcam
    consumed_count: int = 0
    pending_faces: deque[tuple[Crop, str | None]] = field(default_factory=deque)

    def add_frame(self, image: Image.Image, label: str | None = None) -> bool:
        """Queue the largest face in `image`, and return whether there is one."""
        tracks = extract_faces_from_image(image, [self.crop_spec]).tracks
        self.pending_faces.extend((track[0].crop, label) for track in tracks[:1])
        return bool(tracks)

    def read_batch(self, batch_size: int) -> tuple[pd.DataFrame, list[Crop]]:
        """Consume up to `batch_size` faces, and return their rows and crops. A webcam returns a full batch or none."""
        if self.length is None and len(self.pending_faces) < batch_size:  # wait for more frames
            batch_size = 0
        faces = [self.pending_faces.popleft() for _ in range(min(batch_size, len(self.pending_faces)))]
        columns = {"label": [label for _, label in faces], "status": "ok", "domain": self.settings["source"]}
        samples = pd.DataFrame(columns, index=range(self.consumed_count, self.consumed_count + len(faces)))
        self.consumed_count += len(faces)
        return samples, [crop for crop, _ in faces]


def create_webcam_source(crop_spec: CropSpec, record: bool = False) -> FrameSource:
    """Return an empty source of unknown length. If `record` is true, the stream stores its crops."""
    return FrameSource({"source": "webcam", "record": record}, crop_spec)


def create_video_source(path: Path, crop_spec: CropSpec, label: str | None = None, record: bool = False) -> FrameSource:
    """Return a source of the first face track in the video at `path`, whose ground truth is `label`.

    Raises:
        SpooflensError: The file is an image, or contains no face.
    """
    extracted = extract_faces(path, [crop_spec], MAX_VIDEO_FRAMES)
    if not extracted.is_video or not extracted.tracks:
        raise SpooflensError("no face was found in the video" if extracted.is_video else "that is a photo, not a video")
    faces = deque((face.crop, label) for face in extracted.tracks[0])
    settings = {"source": "video", "record": record, "content_hash": compute_content_hash(path)}
    return FrameSource(settings, crop_spec, len(faces), pending_faces=faces)
