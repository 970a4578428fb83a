"""`spooflens.Scorer`, the scoring API of the Python library."""

import io
import os
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from spooflens.app.services.scoring.files import load_pipeline, score_paths
from spooflens.app.services.scoring.model_lookup import locate_model
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS, STARTER, ModelRef
from spooflens.core.media.array_input import Pixels, convert_to_image, parse_box
from spooflens.core.media.sources import MediaSource
from spooflens.core.media.video.frame_sampling import MIN_ATTACK_SECONDS, MIN_SAMPLES
from spooflens.core.scoring.live_session import FrameWindow
from spooflens.core.scoring.pipeline import Pipeline
from spooflens.core.scoring.results import Result, ScoredFile
from spooflens.core.utils.errors import UnreadableFileError, UsageError, format_error
from spooflens.core.utils.parallel import map_in_parallel

if TYPE_CHECKING:
    from spooflens.data_catalog.storage.workspace import Workspace

ScorerInput = MediaSource | os.PathLike[str] | Pixels


class Scorer:
    """A loaded model that scores images and videos. It is thread-safe and can be pickled.

    Args:
        model: A pretrained model's name, a model file, or the name of a model in `workspace`.
        workspace: The workspace in which to look up `model`. The default is the one in SPOOFLENS_HOME.

    Attributes:
        model: The model's name.
        threshold: The verdict is `live` when `p_live >= threshold`.

    Raises:
        SpooflensError: The model does not exist or cannot be loaded.
    """

    def __init__(self, model: str | os.PathLike[str] = STARTER, workspace: "Workspace | None" = None) -> None:
        model_ref = locate_model(model, workspace)
        # A pretrained model is pickled by name, since its path differs between machines.
        self._model: str | ModelRef = (
            model_ref.name if isinstance(model, str) and model in PRETRAINED_MODELS else model_ref
        )
        self.model, self.threshold = model_ref.name, self._pipeline.scorer.model_info.threshold

    def score(self, source: ScorerInput, bgr: bool = False, box: Iterable[float] | None = None) -> list[Result]:
        """Score one image or video, or the files in a directory.

        Args:
            source: A path, bytes, a binary file object, a PIL image or a uint8 array.
            bgr: Whether an array is in OpenCV's BGR order rather than RGB.
            box: A face's x, y, width and height in the upright image, from another detector. If it contains no face,
                the status is `no_face`.

        Returns:
            A result for each face, largest first. A video, an image without a face and an unreadable file each give one
            result.

        Raises:
            UsageError: `source` has an unsupported type or shape, or `bgr` or `box` is invalid for it.
        """
        if isinstance(source, str | os.PathLike) and os.path.isdir(source) and box is None and not bgr:  # noqa: PTH112
            return list(score_paths(self._pipeline, [Path(source)]))
        return self._score_source(source, bgr, box).results

    def score_many(self, sources: Iterable[ScorerInput], bgr: bool = False) -> Iterator[list[Result]]:
        """Score sources in parallel, on all cores.

        Args:
            sources: Any iterable of the inputs that `score` accepts.
            bgr: Whether the arrays are in BGR order.

        Returns:
            An iterator over each source's results, in the order of `sources`.

        Raises:
            UsageError: `sources` is a single path or image.
        """
        is_single_image = isinstance(sources, np.ndarray) and sources.ndim in (2, 3)  # its rows look like images
        if is_single_image or isinstance(sources, str | bytes | os.PathLike | io.IOBase | Image.Image):
            raise UsageError("score_many takes a list; pass a single path or image to score instead")
        return map_in_parallel(partial(self.score, bgr=bgr), sources)

    def session(self, frames: int = MIN_SAMPLES, pause: float = MIN_ATTACK_SECONDS) -> "CameraSession":
        """Create a session that scores the frames of one camera.

        Args:
            frames: The number of recent frames that are pooled into a verdict.
            pause: The idle timeout in seconds, after which the earlier frames are discarded.
        """
        return CameraSession(self, FrameWindow(self._pipeline.scorer.model_info, frames, pause))

    def _score_source(self, source: ScorerInput, bgr: bool, box: Iterable[float] | None) -> ScoredFile:
        face_box = None if box is None else parse_box(box)
        if bgr and not isinstance(source, np.ndarray) and source is not None:
            raise UsageError("bgr=True is for arrays; files and PIL images define their own channel order")
        if isinstance(source, Pixels):
            try:
                return self._pipeline.score_image(convert_to_image(source, bgr), box=face_box)
            except UnreadableFileError as error:
                return ScoredFile([Result("", "error", error=format_error(error))])
        if isinstance(source, str | os.PathLike):
            return self._pipeline.score(Path(source), str(Path(source)), face_box)
        if isinstance(source, io.TextIOBase):
            raise UsageError("the file is open as text; open it with 'rb'")
        if isinstance(source, io.IOBase) and (source.closed or not source.readable()):
            raise UsageError("the file is closed, or open only for writing; open it with 'rb'")
        if not isinstance(source, bytes | bytearray | memoryview) and not hasattr(source, "read"):
            raise UsageError(
                f"cannot score {'None' if source is None else f'a {type(source).__name__}'};"
                " give a path, bytes, a file object, a PIL image or a uint8 array"
            )
        return self._pipeline.score(source, box=face_box)

    @cached_property
    def _pipeline(self) -> Pipeline:
        return load_pipeline(self._model)

    def __getstate__(self) -> dict[str, Any]:
        """Exclude the weights. An unpickled scorer loads them on first use."""
        return {name: value for name, value in vars(self).items() if name != "_pipeline"}

    def __repr__(self) -> str:
        return f"Scorer({self.model!r})"


class CameraSession:
    """Scores the frames of one camera, one at a time. `Scorer.session` creates it."""

    def __init__(self, scorer: Scorer, frame_window: FrameWindow) -> None:
        self._scorer, self._frame_window = scorer, frame_window

    def score(self, frame: ScorerInput, bgr: bool = False, box: Iterable[float] | None = None) -> Result:
        """Add a frame, and return the verdict on the recent frames with the newest frame's box.

        Args:
            frame: An image in any form that `Scorer.score` accepts.
            bgr: Whether an array is in BGR order.
            box: The face's x, y, width and height, from another detector.

        Returns:
            The result. Its status is `waiting` for a face's first two frames, and `no_face` if `frame` has no face. Its
            verdict is `live` only if `frame` alone is also live.
        """
        return self._frame_window.add_frame(partial(self._scorer._score_source, frame, bgr, box))

    def reset(self) -> None:
        """Discard the earlier frames, for example before the next person."""
        self._frame_window.reset()
