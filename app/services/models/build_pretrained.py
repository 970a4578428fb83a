"""Build the pretrained models from the London portraits and the attack simulator."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from spooflens.core.checkpoints.backbone_weights import fetch_backbone
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.models.trained_model import TrainedModel, save_model
from spooflens.core.simulator.captures import simulate_frame
from spooflens.core.simulator.portraits import read_portrait
from spooflens.core.training.closed_form import fit_head
from spooflens.core.training.pretrained_recipes import (
    ATTACKS,
    CLOSE,
    CLOSE_UP_INTERVAL,
    WIDE,
    PretrainingRecipe,
    compute_head_features,
    train_prompts,
)
from spooflens.core.training.trunk_cache import TrainingExample
from spooflens.core.utils.labels import CLASSES, LIVE, SPOOF
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.datasets import london
from spooflens.data_catalog.datasets.crop_files import write_crop


def build_pretrained_model(
    london_directory: Path, output_path: Path, recipe: PretrainingRecipe, progress: ProgressCallback = null_progress
) -> None:
    """Train a pretrained model on simulated captures, and save it in float16.

    Args:
        london_directory: Contains the London set's photos, at any depth. Held-out subjects are not read.
        output_path: The model file to write.
        recipe: The model configuration, training settings and number of simulated pairs.
        progress: Called during the download, simulation and training.
    """
    held_out = london.get_held_out_subjects()
    files = london.find_photos(
        [photo for photo in london.list_london_photos() if photo.subject not in held_out], london_directory
    )
    output_path.parent.mkdir(parents=True, exist_ok=True)
    fetch_backbone(recipe.config.backbone, progress)
    with tempfile.TemporaryDirectory() as temporary_directory:
        examples = list(
            simulate_examples(
                files, recipe.pairs_per_photo, recipe.config.crop_spec, Path(temporary_directory), progress
            )
        )
        network = train_prompts(examples, recipe, progress)
        features = compute_head_features(network, examples, progress)
    is_live = torch.tensor([CLASSES[example.label] == LIVE for example in examples])
    fit_head(
        network, features, is_live, torch.tensor([example.domain == CLOSE for example in examples]), recipe.term_weights
    )
    provenance = {
        "datasets": [f"{london.CREDIT}, through the attack simulator"],
        "training": recipe.settings.model_dump()
        | {"simulated_faces": len(examples), "blend": asdict(recipe.term_weights)},
        "threshold_from": "real captures, as the model card describes",
    }
    save_model(TrainedModel(network, 0.5, provenance), output_path, half=True)


def simulate_examples(
    files: Sequence[Path], pair_count: int, crop_spec: CropSpec, output_directory: Path, progress: ProgressCallback
) -> Iterator[TrainingExample]:
    """Simulate live/spoof pairs from portraits, and yield one training example for each crop.

    Both members of a pair use the same seed, and so the same camera and composition: only the attack distinguishes
    them.

    Args:
        files: The portrait images.
        pair_count: Number of pairs for each portrait.
        crop_spec: How the face is cropped from each simulated frame.
        output_directory: Receives the crops as PNG files.
        progress: Called once for each portrait.
    """
    attacks = cycle(ATTACKS)
    for file_index, file in enumerate(files):
        progress("Simulating captures", file_index, len(files))
        portrait = read_portrait(file)
        for pair_index in range(pair_count):
            is_close_up = (pair_index + 1) % CLOSE_UP_INTERVAL == 0
            for label, attack in ((LIVE, None), (SPOOF, next(attacks))):
                crop_path, rng = (
                    output_directory / f"{file_index}-{pair_index}-{label}.png",
                    np.random.default_rng([0, file_index, pair_index]),
                )
                write_crop(crop_spec.crop(*simulate_frame(portrait, attack, rng, is_close_up)), crop_path)
                yield TrainingExample(crop_path, CLASSES.index(label), CLOSE if is_close_up else WIDE, output_directory)
