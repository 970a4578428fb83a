"""Face detection with the three networks of MTCNN (Zhang et al. 2016), on ONNX Runtime.

The usual cascade clips candidates at the image's edge, which loses faces that fill the image. This one pads with gray.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from spooflens.core.detection.detector import ROTATIONS, Detector
from spooflens.core.detection.pyramid import build_pyramid_canvas
from spooflens.core.media.boxes import Box
from spooflens.core.onnx.graph_cache import OnnxGraphs, get_or_convert_graphs
from spooflens.core.onnx.session import open_session

SEARCH_SIDES = (192, 768)  # min and max side of the reduced copy; the smallest face in it has WINDOW pixels
REFINEMENT_SCALE = 2  # the later stages read a copy that is larger by about this factor
WINDOW_SIDE, STRIDE, BORDER = 12, 2, 3  # of the proposal network
PROPOSAL_THRESHOLD, FALLBACK_PROPOSAL_THRESHOLD = (
    0.7,
    0.6,
)  # min face probability, in the first search and the retry
REFINE_THRESHOLD, OUTPUT_THRESHOLD = 0.7, 0.9  # min face probability in the two later networks
STRIP_ROWS = 96  # canvas rows per network call, which bounds memory and fits the CPU cache
MAX_CANDIDATES = 1024
TRACKING_STEP = 0.25  # shift of the tracking candidates, as a fraction of the face size
MAX_UPRIGHT_UNCERTAINTY, MAX_ROTATED_UNCERTAINTY = (
    0.01,
    0.05,
)  # to skip the rotation search, and to accept a rotation
MIN_INVERTED_UNCERTAINTY = 0.002  # an upside-down face can fall below SETTLED_DOUBT, but not this
MIN_UNCERTAINTY_RATIO = 3  # a rotation must reduce the uncertainty by this factor

Corners = NDArray[np.float32]
"""Boxes as [N, 4]: left, top, right, bottom."""


class _Detections(NamedTuple):
    boxes: list[Box]
    uncertainty: float
    """One minus the face probability of the most confident box."""


class Mtcnn(Detector):
    """The MTCNN cascade, with fallbacks for rotated and low-contrast images.

    Args:
        graphs: The ONNX graphs by stage name. By default they are built once and cached.
    """

    name = "mtcnn2"

    def __init__(self, graphs: OnnxGraphs | None = None) -> None:
        self._sessions = {
            name: open_session(graph)
            for name, graph in (graphs or get_or_convert_graphs(self.name, _build_graphs)).items()
        }

    def detect(self, image: Image.Image) -> list[Box]:
        return self._detect_upright(image).boxes or self._detect_equalized(image)

    def detect_with_rotation(self, image: Image.Image) -> tuple[int, list[Box]]:
        """Select the rotation with the lowest uncertainty, since MTCNN also finds some sideways and inverted faces."""
        best, best_rotation = self._detect_upright(image), 0
        max_uncertainty = min(best.uncertainty / MIN_UNCERTAINTY_RATIO, MAX_ROTATED_UNCERTAINTY)
        for rotation_degrees in (
            ROTATIONS if best.uncertainty > MAX_UPRIGHT_UNCERTAINTY or self._is_inverted(image, best) else ()
        ):
            if (
                detections := self._search(image.rotate(rotation_degrees, expand=True), _compute_search_side(image))
            ).uncertainty < max_uncertainty:
                best, best_rotation, max_uncertainty = detections, rotation_degrees, detections.uncertainty
        return best_rotation, best.boxes or self._detect_equalized(image)

    def track(self, image: Image.Image, previous_boxes: list[Box]) -> list[Box]:
        """Search near `previous_boxes` only, and fall back to the full frame if a face is lost."""
        boxes = self._search(image, _compute_search_side(image), previous_boxes).boxes if previous_boxes else []
        return boxes if boxes and len(boxes) == len(previous_boxes) else self.detect(image)

    def _is_inverted(self, image: Image.Image, detections: _Detections) -> bool:
        """Rescore only the detected boxes in the image rotated by 180 degrees, which costs a fraction of a search."""
        if detections.uncertainty < MIN_INVERTED_UNCERTAINTY:
            return False
        rotated_boxes = [box.rotate(180, image.size) for box in detections.boxes]
        return (
            self._search(image.rotate(180), _compute_search_side(image), rotated_boxes).uncertainty
            < detections.uncertainty / MIN_UNCERTAINTY_RATIO
        )

    def _detect_upright(self, image: Image.Image) -> _Detections:
        """Detect faces, and retry at twice the resolution and a lower threshold if there are none."""
        detections = self._search(image, side := _compute_search_side(image))
        return (
            detections
            if detections.boxes
            else self._search(image, 2 * side, min_probability=FALLBACK_PROPOSAL_THRESHOLD)
        )

    def _detect_equalized(self, image: Image.Image) -> list[Box]:
        """Equalize the histogram as a last fallback: backlit faces, especially with dark skin, have too little
        contrast.
        """
        return self._search(ImageOps.equalize(image), _compute_search_side(image)).boxes

    def _search(
        self,
        image: Image.Image,
        side: int,
        previous_boxes: list[Box] | None = None,
        min_probability: float = PROPOSAL_THRESHOLD,
    ) -> _Detections:
        factor = max(round(max(image.size) / (REFINEMENT_SCALE * side)), 1)
        reduced = image.reduce(factor) if factor > 1 else image
        if min(reduced.size) < WINDOW_SIDE:
            return _Detections([], 1)
        pixels = np.asarray(reduced)[None]
        scale = min(side / max(reduced.size), 1)
        corners = (
            _build_tracking_candidates(previous_boxes) / np.float32(factor)
            if previous_boxes
            else self._propose(reduced, scale, min_probability)
        )
        corners, _ = self._refine("refine", pixels, corners, REFINE_THRESHOLD)
        corners, probabilities = self._refine("output", pixels, corners, OUTPUT_THRESHOLD)
        pixel_corners = (corners * factor).clip(0, image.size * 2).round().astype(int).tolist()
        boxes = _drop_nested_boxes(
            [Box(left, top, right - left, bottom - top) for left, top, right, bottom in pixel_corners]
        )
        if not boxes:
            return _Detections([], 1)
        # The networks can be confident of a sideways face, but its box is then wider than tall.
        is_sideways = all(box.width > box.height for box in boxes)
        return _Detections(boxes, max(1 - float(probabilities[0]), MAX_ROTATED_UNCERTAINTY * is_sideways))

    def _propose(self, image: Image.Image, scale: float, min_probability: float) -> Corners:
        """Run the proposal network over an image pyramid that is packed into one canvas."""
        canvas, level_corners, scales = build_pyramid_canvas(image, scale, WINDOW_SIDE - 2 * BORDER, BORDER)
        pixels, overlap = np.asarray(canvas)[None], WINDOW_SIDE - STRIDE
        strips = (pixels[:, top : top + STRIP_ROWS + overlap] for top in range(0, canvas.height - overlap, STRIP_ROWS))
        outputs = [self._sessions["propose"].run(None, {"pixels": strip}) for strip in strips]
        (offsets,), (probabilities,) = (np.concatenate(parts, axis=-2) for parts in zip(*outputs, strict=True))
        rows, columns = np.nonzero(probabilities > min_probability)
        corners = np.array([columns, rows] * 2, np.float32).T * STRIDE + np.array(
            [0, 0, WINDOW_SIDE, WINDOW_SIDE], np.float32
        )
        margins = (corners[:, None] - level_corners) * (1, 1, -1, -1)
        windows, levels = np.nonzero((margins >= -BORDER - 1).all(axis=2))  # exclude windows that span two levels
        probabilities, offsets = probabilities[rows, columns][windows], offsets[:, rows, columns].T[windows]
        retained = self._suppress_non_maxima(corners[windows], probabilities, 0.5)  # on the canvas, so per level
        corners = (corners[windows] - np.tile(level_corners[levels, :2], 2)) / scales[levels, None]
        corners, probabilities = _apply_offsets(corners, offsets)[retained], probabilities[retained]
        return corners[self._suppress_non_maxima(corners, probabilities, 0.7)[:MAX_CANDIDATES]]

    def _refine(self, stage: str, pixels: NDArray, corners: Corners, min_probability: float) -> tuple[Corners, NDArray]:
        """Filter and adjust the candidates with the network of `stage`, and sort them by descending probability."""
        if not len(corners):
            return corners, np.empty(0)
        centers, sizes = (corners[:, :2] + corners[:, 2:]) / 2, _compute_sizes(corners).max(axis=1, keepdims=True)
        squares = np.hstack([centers - sizes / 2, centers + sizes / 2])
        offsets, probabilities = self._sessions[stage].run(None, {"pixels": pixels, "squares": squares})
        corners, probabilities = (
            _apply_offsets(squares, offsets)[probabilities > min_probability],
            probabilities[probabilities > min_probability],
        )
        retained = self._suppress_non_maxima(corners, probabilities, 0.6)
        return corners[retained], probabilities[retained]

    def _suppress_non_maxima(self, corners: Corners, probabilities: NDArray, iou_threshold: float) -> NDArray[np.intp]:
        if len(corners) < 2:
            return np.arange(len(corners))
        inputs = {"corners": corners, "chances": probabilities, "overlap": np.array([iou_threshold], np.float32)}
        return self._sessions["thin"].run(None, inputs)[0]


def _build_graphs() -> dict[str, bytes]:
    from spooflens.core.onnx.builders.mtcnn import build_detector_graphs

    return build_detector_graphs()


def _compute_search_side(image: Image.Image) -> int:
    min_side, max_side = SEARCH_SIDES
    return min(max(round(0.3 * max(image.size)), min_side), max_side)


def _build_tracking_candidates(boxes: list[Box]) -> Corners:
    """Return each box and eight shifted copies of it."""
    offsets = np.array([offset * 2 for offset in product([-TRACKING_STEP, 0, TRACKING_STEP], repeat=2)], np.float32)
    corners = np.array([box.corners for box in boxes], np.float32).repeat(len(offsets), axis=0)
    return _apply_offsets(corners, np.tile(offsets, (len(boxes), 1)))


def _compute_sizes(corners: Corners) -> NDArray[np.float32]:
    return corners[:, 2:] - corners[:, :2]


def _apply_offsets(corners: Corners, offsets: NDArray[np.float32]) -> Corners:
    return corners + offsets * np.tile(_compute_sizes(corners), 2)


def _drop_nested_boxes(boxes: list[Box]) -> list[Box]:
    """Drop each box that mostly contains, or lies within, a more confident one, and sort the rest by area."""
    retained: list[Box] = []
    for box in boxes:
        if min(box.width, box.height) > 0 and all(
            box.compute_intersection_area(other) < 0.6 * min(box.area, other.area) for other in retained
        ):
            retained.append(box)
    return sorted(retained, key=lambda box: box.area, reverse=True)
