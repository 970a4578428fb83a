"""Measure how many swapped labels the audit finds from image similarity alone, and how many correct ones it flags.

    python -m benchmarks.accuracy.label_errors DIRECTORY

Each subdirectory of DIRECTORY is imported into the workspace as a dataset.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.dataset_directories import import_datasets
from spooflens.core.media.crop_spec import SQUARE_CROP
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.datasets.label_errors import CONTRADICTED, compute_thumbnail_vector, verify_labels
from spooflens.data_catalog.storage.workspace import Workspace

SWAPPED_FRACTION, TRIAL_COUNT = 0.05, 20


def measure_label_audit(faces: pd.DataFrame) -> str:
    def find_suspect_labels(swapped: np.ndarray) -> pd.Series:
        labels = np.where((faces["label"] == LIVE) ^ swapped, LIVE, SPOOF)
        return verify_labels(faces.assign(label=labels, p_live=np.nan)).sort_index() == CONTRADICTED

    trials = np.random.default_rng(0).random((TRIAL_COUNT, len(faces))) < SWAPPED_FRACTION
    detected_count = sum((find_suspect_labels(swapped) & swapped).sum() for swapped in trials)
    false_positive_count = find_suspect_labels(np.zeros(len(faces), bool)).sum()
    return (
        f"{detected_count} of {trials.sum()} swapped labels found; "
        f"{false_positive_count} of {len(faces)} given labels flagged"
    )


if __name__ == "__main__":
    samples = pd.concat(import_datasets(Workspace(), Path(sys.argv[1]), SQUARE_CROP).values())
    faces = samples[samples["status"] == "ok"].drop_duplicates("path").reset_index(drop=True)
    print(
        measure_label_audit(
            faces.assign(sketch=[compute_thumbnail_vector(read_crop(file)) for file in faces["crop_file"]])
        )
    )
