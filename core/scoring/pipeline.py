"""The scoring pipeline: bytes → frames → faces → crops → scores → verdicts. It does not depend on a workspace."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from PIL import Image

from spooflens.core.detection.detector import Detector, get_default_detector
from spooflens.core.media.boxes import Box, Crop
from spooflens.core.media.sources import MediaSource, describe_non_path
from spooflens.core.scoring.face_extraction import ExtractedFaces, extract_faces, extract_faces_from_image
from spooflens.core.scoring.results import Result, ScoredFile, ScoredTrack, build_results
from spooflens.core.scoring.scorer import BATCH_SIZE, CropScorer
from spooflens.core.utils.batching import iter_batches
from spooflens.core.utils.errors import UnreadableFileError, format_error
from spooflens.core.utils.parallel import map_in_parallel
from spooflens.core.utils.progress import ProgressCallback, null_progress, progress_scope, report_progress

FILES_PER_BATCH = 4

NamedExtraction = tuple[str, ExtractedFaces | str]
"""A source's name, and its faces or an error message."""


@dataclass(frozen=True)
class Pipeline:
    """A detector and a scorer. An unreadable file gives an `error` result instead of an exception."""

    scorer: CropScorer
    detector: Detector = field(default_factory=get_default_detector)

    def score(
        self, source: MediaSource, name: str = "", box: Box | None = None, progress: ProgressCallback = null_progress
    ) -> ScoredFile:
        """Score one image or video file.

        Args:
            source: The file.
            name: The `path` of the results.
            box: The face to score, instead of the detected ones.
            progress: Is called for each video frame, and can cancel by raising.

        Raises:
            UsageError: `box` lies outside the image, or is given for a video.
        """
        with progress_scope(progress):
            return self._score_extractions([self._read_source(source, name, box)])[0]

    def score_image(self, image: Image.Image, name: str = "", box: Box | None = None) -> ScoredFile:
        """Like `score`, for an upright RGB image in memory."""
        return self._score_extractions(
            [(name, extract_faces_from_image(image, [self.scorer.model_info.crop_spec], self.detector, box))]
        )[0]

    def score_files(self, files: Iterable[Path], progress: ProgressCallback = null_progress) -> Iterator[ScoredFile]:
        """Score files in parallel and yield them in order, reading only a few files ahead of the caller.

        Args:
            files: The image and video files.
            progress: Is called for each video frame, but only if all the files fit in one batch.
        """
        remaining = iter(files)
        batches = iter(lambda: list(islice(remaining, FILES_PER_BATCH)), [])
        first_batches = list(islice(batches, 2))
        if first_batches[1:]:
            return chain.from_iterable(map_in_parallel(self._score_batch, chain(first_batches, batches)))
        with progress_scope(progress):
            return iter(self._score_batch(first_batches[0] if first_batches else []))

    def _score_batch(self, files: Sequence[Path]) -> list[ScoredFile]:
        scored = self._score_extractions([self._read_source(file, str(file)) for file in files])
        return [replace(scored_file, file=file) for scored_file, file in zip(scored, files, strict=True)]

    def _read_source(self, source: MediaSource, name: str, box: Box | None = None) -> NamedExtraction:
        if isinstance(source, Path) and (non_path := describe_non_path(str(source))):
            return non_path
        try:
            if isinstance(source, Path) and os.path.isdir(source):  # noqa: PTH112 (Path.is_dir can raise)
                return name, "the directory contains no images or videos"
            return name, extract_faces(source, [self.scorer.model_info.crop_spec], detector=self.detector, box=box)
        except (UnreadableFileError, OSError) as error:
            return name, format_error(error)

    def _score_crops(self, crops: list[Crop]) -> Iterator[float]:
        progress = report_progress if len(crops) > BATCH_SIZE else null_progress
        for batch in iter_batches(crops, BATCH_SIZE, progress, "Scoring faces"):
            yield from self.scorer.compute_p_live(batch)

    def _score_extractions(self, extractions: list[NamedExtraction]) -> list[ScoredFile]:
        tracks = [
            track for _, extracted in extractions if isinstance(extracted, ExtractedFaces) for track in extracted.tracks
        ]
        scores = self._score_crops([face.crop for track in tracks for face in track])

        def build_scored_file(name: str, extracted: ExtractedFaces | str) -> ScoredFile:
            if isinstance(extracted, str):
                return ScoredFile([Result(name, "error", error=extracted)])
            scored = [ScoredTrack(track, list(islice(scores, len(track)))) for track in extracted.tracks]
            return build_results(name, extracted, scored, self.scorer.model_info)

        return [build_scored_file(*extraction) for extraction in extractions]
