import numpy as np
import pytest
from PIL import Image

from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.media.boxes import Box
from spooflens.core.media.crop_spec import SQUARE_CROP
from spooflens.core.media.image_io import DecodedImage
from spooflens.core.media.video.face_tracking import DetectedFace
from spooflens.core.scoring.face_extraction import ExtractedFaces
from spooflens.core.scoring.results import ScoredTrack, build_results


def compute_verdicts(*faces, is_video=False, threshold=0.5):
    """Return the verdicts for `faces`, each given as (width, score)."""
    crops = {SQUARE_CROP: np.zeros((16, 16, 3), np.uint8)}
    tracks = [ScoredTrack([DetectedFace(Box(0, 0, width, width), crops)], [score]) for width, score in faces]
    extracted = ExtractedFaces(
        [track.faces for track in tracks], DecodedImage(Image.new("RGB", (200, 200)), (200, 200)), is_video
    )
    return [result.verdict for result in build_results("", extracted, tracks, ModelInfo(threshold=threshold)).results]


def test_each_photo_face_uses_model_threshold():
    assert compute_verdicts((90, 0.7), (80, 0.8), (20, 0.9), threshold=0.8) == ["spoof", "live", "live"]


@pytest.mark.parametrize(("width", "verdict"), [(50, "spoof"), (40, "live")])
def test_second_face_determines_video_verdict_unless_in_background(width, verdict):
    assert compute_verdicts((90, 0.9), (width, 0.1), is_video=True) == [verdict]


@pytest.mark.parametrize("is_video", [False, True])
def test_nan_score_gives_no_verdict(is_video):
    assert compute_verdicts((90, 0.9), (80, np.nan), is_video=is_video) == [None]
