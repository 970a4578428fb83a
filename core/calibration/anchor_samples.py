"""Anchor samples: simulated captures that keep a fit from forgetting conditions that are absent from its data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
from PIL import Image

from spooflens.core.calibration.model_outputs import BoolArray, ModelOutputs, compute_model_outputs
from spooflens.core.detection.detector import detect_faces
from spooflens.core.media.boxes import Box, Crop
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.media.video.frame_sampling import select_evenly
from spooflens.core.scoring.scorer import CropScorer
from spooflens.core.simulator.cameras import Camera
from spooflens.core.simulator.captures import Attack, simulate_capture, simulate_frame
from spooflens.core.simulator.portraits import Portrait, prepare_portrait
from spooflens.core.utils.progress import ProgressCallback, null_progress

ANCHOR_FACE_COUNT = 4
DATASET_ANCHOR_FACE_COUNT = 16
ANCHORS_PER_FACE = 3
GENERIC_ANCHOR_COUNT = 168
NO_SOURCE_ROW = -1
ATTACKS: tuple[Attack, ...] = ("screen", "print", "screen")
GENERIC_ATTACKS: tuple[Attack, ...] = (*ATTACKS, *ATTACKS, "mask")
CLOSE_UP_INTERVAL = 3


@dataclass(frozen=True)
class AnchorSet:
    """A model's outputs on anchor samples.

    Attributes:
        outputs: One row for each anchor.
        is_live: The label of each anchor.
        source_rows: The row of the face that each anchor must be held out with, or `NO_SOURCE_ROW`.
    """

    outputs: ModelOutputs
    is_live: BoolArray
    source_rows: np.ndarray

    def select(self, face_mask: BoolArray) -> "AnchorSet":
        """Drop the anchors of faces outside `face_mask`, since an anchor shows its face's background and light."""
        mask = (self.source_rows == NO_SOURCE_ROW) | face_mask[self.source_rows]
        return AnchorSet(self.outputs[mask], self.is_live[mask], self.source_rows[mask])


def simulate_few_shot_anchors(scorer: CropScorer, live_crops: Sequence[Crop]) -> AnchorSet:
    """Simulate and score attacks on `ANCHOR_FACE_COUNT` of `live_crops`. Every fold uses all of them."""
    crops = simulate_anchor_attacks([live_crops[row] for row in select_evenly(len(live_crops), ANCHOR_FACE_COUNT)])
    outputs = compute_model_outputs(scorer, crops)
    return AnchorSet(outputs, np.zeros(len(crops), bool), np.full(len(crops), NO_SOURCE_ROW))


def simulate_dataset_anchors(
    scorer: CropScorer,
    live_rows: np.ndarray,
    load_crop: Callable[[int], Crop],
    portraits: Sequence[Portrait],
    progress: ProgressCallback = null_progress,
) -> AnchorSet:
    """Simulate and score attacks on a dataset's live faces, and generic captures of both classes.

    Args:
        scorer: The model.
        live_rows: The rows of the live training faces.
        load_crop: Returns the crop of a row.
        portraits: The people in the generic captures.
        progress: Called for each batch.
    """
    source_rows = live_rows[select_evenly(len(live_rows), DATASET_ANCHOR_FACE_COUNT)]
    attacks = simulate_anchor_attacks(list(map(load_crop, source_rows)), DATASET_ANCHOR_FACE_COUNT * ANCHORS_PER_FACE)
    indices, crop_spec = np.arange(-len(attacks), GENERIC_ANCHOR_COUNT), scorer.model_info.crop_spec

    def get_crop(index: int) -> Crop:
        return attacks[index] if index < 0 else simulate_generic_anchor(portraits, crop_spec, index)

    outputs = compute_model_outputs(
        scorer, indices.tolist(), lambda _, *counts: progress("Simulating", *counts), get_crop
    )
    rows = np.append(np.resize(source_rows, len(attacks)), np.full(GENERIC_ANCHOR_COUNT, NO_SOURCE_ROW))
    return AnchorSet(outputs, (indices >= 0) & (indices % 2 == 0), rows)


def simulate_anchor_attacks(
    live_crops: Sequence[Crop], count: int = ANCHOR_FACE_COUNT * ANCHORS_PER_FACE
) -> list[Crop]:
    """Simulate `count` print and screen attacks from `live_crops`, with the same crop geometry."""
    rng, side = np.random.default_rng(0), len(live_crops[0])
    portraits = cycle(map(_prepare_crop_portrait, live_crops))
    return [
        simulate_capture(portrait, attack, rng, Camera(), side / portrait.face_box.area**0.5, side)
        for attack, portrait in islice(zip(cycle(ATTACKS), portraits), count)
    ]


def simulate_generic_anchor(portraits: Sequence[Portrait], crop_spec: CropSpec, index: int) -> Crop:
    """Simulate the crop of an anchor from public portraits and a random camera.

    Args:
        portraits: The portraits to cycle through.
        crop_spec: How the model crops a face.
        index: An even index gives a live capture, and the next gives an attack with the same camera and layout.
    """
    pair_index, is_attack = divmod(index, 2)
    attack = GENERIC_ATTACKS[pair_index % len(GENERIC_ATTACKS)] if is_attack else None
    rng, close_up = np.random.default_rng([7, pair_index]), pair_index % CLOSE_UP_INTERVAL == CLOSE_UP_INTERVAL - 1
    return crop_spec.crop(*simulate_frame(portraits[pair_index % len(portraits)], attack, rng, close_up))


def _prepare_crop_portrait(crop: Crop) -> Portrait:
    image = Image.fromarray(crop)
    face = next(iter(detect_faces(image)), Box(0, 0, *image.size))
    return replace(prepare_portrait(image, face), is_segmented=False)
