"""Temporal pooling of a camera's frames into a stable verdict, by the same rule as for a video."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.media.image_quality import measure_motion
from spooflens.core.media.video.face_tracking import DetectedFace, build_tracks
from spooflens.core.media.video.frame_sampling import MAJORITY_SAMPLES, MIN_ATTACK_SECONDS, MIN_SAMPLES
from spooflens.core.metrics.temporal_pooling import WINDOW_SIZE
from spooflens.core.scoring.face_extraction import ExtractedFaces
from spooflens.core.scoring.results import Result, ScoredFile, ScoredTrack, build_results
from spooflens.core.utils.labels import LIVE


class FrameWindow:
    """A sliding window of frames that are scored as one video. `live` also requires that the newest frame is live.

    Args:
        model_info: Supplies the threshold and the crop spec.
        length: The number of frames in the window.
        idle_timeout: The seconds without a frame after which the window is cleared.
        clock: Returns the time in seconds.
    """

    def __init__(
        self,
        model_info: ModelInfo,
        length: int = MIN_SAMPLES,
        idle_timeout: float = MIN_ATTACK_SECONDS,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._model_info, self._idle_timeout, self._clock = model_info, idle_timeout, clock
        self._frames: deque[list[tuple[DetectedFace, float]]] = deque(maxlen=max(length, WINDOW_SIZE))
        self._previous_extracted: ExtractedFaces | None = None
        self._missed_frame_count, self._start_time = 0, clock()
        self._idle_since, self._lock = self._start_time, threading.Lock()

    def add_frame(self, score_frame: Callable[[], ScoredFile]) -> Result:
        """Call `score_frame`, add its faces to the window, and return the pooled result.

        The time spent in `score_frame` does not count toward the idle timeout.
        """
        with self._lock:
            if (now := self._clock()) - self._idle_since > self._idle_timeout:
                self._frames.clear()
            if not self._frames:
                self._start_time = now
            try:
                return self._build_result(score_frame(), now - self._start_time)
            finally:
                self._idle_since = self._clock()

    def reset(self) -> None:
        """Clear the window."""
        with self._lock:
            self._frames.clear()

    def _build_result(self, frame: ScoredFile, seconds: float) -> Result:
        frame_result = frame.results[0]
        self._missed_frame_count = 0 if frame.tracks else self._missed_frame_count + 1
        if self._missed_frame_count >= MAJORITY_SAMPLES:
            self._frames.clear()
        if not frame.tracks or frame.extracted is None:
            return frame_result
        self._append_frame(frame.extracted, frame.tracks, seconds)
        box = self._frames[-1][0][0].box
        if len(self._frames) < WINDOW_SIZE:  # a single frame must not produce a `live` verdict
            return Result(frame_result.path, "waiting", box=box)
        scores = {id(face): score for faces in self._frames for face, score in faces}
        tracks = build_tracks([[face for face, _ in faces] for faces in self._frames])
        scored = [ScoredTrack(track, [scores[id(face)] for face in track]) for track in tracks]
        video = replace(frame.extracted, is_video=True)
        (pooled,) = build_results(frame_result.path, video, scored, self._model_info).results
        (newest,) = build_results(frame_result.path, video, list(frame.tracks), self._model_info).results
        # Pooling ignores a single low score, which would accept the first frame of an attack.
        return newest if pooled.verdict == LIVE and newest.verdict != LIVE else replace(pooled, box=newest.box)

    def _append_frame(self, extracted: ExtractedFaces, tracks: Sequence[ScoredTrack], seconds: float) -> None:
        previous_image = self._previous_extracted.decoded.image if self._previous_extracted and self._frames else None
        faces = []
        for track in tracks:
            motion = measure_motion(
                previous_image, extracted.decoded.image, track.face.box.scale(extracted.decoded.scale)
            )
            faces.append((replace(track.face, seconds=seconds, motion=motion), track.p_live))
        self._frames.append(faces)
        self._previous_extracted = extracted
