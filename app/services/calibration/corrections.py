"""Store the verdicts that a user has corrected, and calibrate a model on them."""

import io
import re
from collections import Counter
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from spooflens.app.services.datasets.labeled_uploads import CORRECTIONS, list_images_by_origin_hash, save_labeled_upload
from spooflens.app.services.explanations.faces import FaceRef, read_upright_face
from spooflens.app.services.models.leakage import create_file_sample, find_exact_leakage
from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.core.utils.labels import CLASSES
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.storage.models import list_model_names
from spooflens.data_catalog.storage.workspace import Workspace

if TYPE_CHECKING:
    from spooflens.app.services.calibration.result import CalibrationResult

MIN_CORRECTIONS_PER_CLASS = 3


def save_correction(workspace: Workspace, face: FaceRef, label: str) -> Counter[str]:
    """Store one face under `label` in the corrections dataset.

    Of a video, only the face's frame is stored: other frames may show another person, or the other class.

    Args:
        workspace: The workspace that holds the dataset.
        face: A face of a scored file. The file's other faces are not stored.
        label: The correct label.

    Returns:
        The dataset's number of files by label.
    """
    assert isinstance(face.source, Path)
    if face.frame is None and not face.rotation_degrees:
        return save_labeled_upload(workspace, face.source, label, box=face.box)
    image, box = read_upright_face(face)
    image.save(encoded := io.BytesIO(), "PNG", icc_profile=None)  # the pixels are sRGB already
    return save_labeled_upload(
        workspace, encoded.getvalue(), label, box=box, origin_hash=compute_content_hash(face.source)
    )


def count_missing_corrections(label_counts: Mapping[str, int]) -> dict[str, int]:
    """Return how many more files each label needs before calibration. Labels that have enough are omitted."""
    return {
        label: MIN_CORRECTIONS_PER_CLASS - label_counts.get(label, 0)
        for label in CLASSES
        if label_counts.get(label, 0) < MIN_CORRECTIONS_PER_CLASS
    }


def fit_to_corrections(
    workspace: Workspace, model: str, progress: ProgressCallback = null_progress
) -> "CalibrationResult":
    """Calibrate `model` on the corrections dataset, and store it under the first unused name `MODEL-corrected[-N]`."""
    from spooflens.app.services.calibration.calibrate import calibrate

    stem, existing_names = re.sub(r"-corrected(-\d+)?$", "", model) + "-corrected", list_model_names(workspace)
    name = next(name for number in count(1) if (name := stem + f"-{number}" * (number > 1)) not in existing_names)
    # The model misclassifies these captures, so the check for swapped labels would reject them.
    return calibrate(workspace, name, data=[CORRECTIONS], model=model, trust_labels=True, progress=progress)


def was_fitted_on(workspace: Workspace, model_info: ModelInfo, file: Path) -> bool:
    """Return whether the model was fitted on `file`, or on a frame that `save_correction` extracted from it."""
    hashes = [compute_content_hash(file)]
    if "calibration" in model_info.provenance:
        hashes += map(compute_content_hash, list_images_by_origin_hash(workspace, hashes[0]))
    return any(
        find_exact_leakage(model_info.provenance, create_file_sample(digest), ()).files.any() for digest in hashes
    )
