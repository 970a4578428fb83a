"""Measure the error rates before and after few-shot calibration, for each dataset in a directory.

If a dataset has several subjects with both classes, calibration uses one subject and the others are scored. Otherwise
the remaining images are scored, and they may be frames of the same video.
"""

import argparse
from operator import attrgetter, methodcaller
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.dataset_directories import import_datasets
from spooflens.app.services.models.model_store import open_model
from spooflens.core.calibration.anchor_samples import simulate_anchor_attacks
from spooflens.core.calibration.correction_fit import fit_correction
from spooflens.core.calibration.model_outputs import compute_model_outputs
from spooflens.core.metrics.error_rates import rates
from spooflens.core.utils.labels import CLASSES, LIVE, SPOOF
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.storage.workspace import Workspace


def sample_calibration_split(
    faces: pd.DataFrame, count_per_class: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the calibration rows and of the test rows."""
    sizes = faces.groupby(["subject", "label"]).size().unstack(fill_value=0)
    subjects = sizes.index[sizes.min(axis=1) >= count_per_class]
    pool = faces[faces["subject"] == rng.choice(subjects)] if len(subjects) > 1 else faces
    calibration_rows = np.concatenate(
        [rng.choice(pool.index[pool["label"] == label], count_per_class, replace=False) for label in CLASSES]
    )
    return calibration_rows, faces.index.difference(pool.index if len(subjects) > 1 else calibration_rows).to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--captures", type=int, default=3, help="of each class")
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    workspace = Workspace()
    loaded = open_model(workspace, arguments.model)
    imported = import_datasets(workspace, arguments.directory, loaded.crop_spec)
    datasets = {name: rows[rows["status"] == "ok"].reset_index(drop=True) for name, rows in imported.items()}
    crops = {name: [read_crop(file) for file in faces["crop_file"]] for name, faces in datasets.items()}
    outputs = {name: compute_model_outputs(loaded.scorer, crops[name]) for name in datasets}
    attacks = {name: outputs[name][faces["label"].eq(SPOOF).to_numpy()] for name, faces in datasets.items()}
    rows = {}
    for name, faces in datasets.items():
        is_live, other_attacks = (
            faces["label"].eq(LIVE).to_numpy(),
            [attacks[other_name] for other_name in attacks if other_name != name],
        )
        for seed in range(arguments.draws):
            calibration_rows, test_rows = sample_calibration_split(
                faces, arguments.captures, np.random.default_rng(seed)
            )
            anchor_crops = simulate_anchor_attacks([crops[name][row] for row in calibration_rows if is_live[row]])
            anchor_outputs = compute_model_outputs(loaded.scorer, anchor_crops)
            correction = fit_correction(outputs[name][calibration_rows], is_live[calibration_rows], anchor_outputs)
            row = {}
            for stage, get_logits in (
                ("before", attrgetter("margins")),
                ("after", methodcaller("apply_correction", correction)),
            ):
                error_rates = rates(get_logits(outputs[name][test_rows]), faces["label"][test_rows], 0)
                row |= {("attacks accepted", stage): error_rates.far, ("live rejected", stage): error_rates.bpcer}
                accepted = [(get_logits(other) >= 0).mean() for other in other_attacks]
                row["other sets' attacks accepted", stage] = np.mean(accepted)
            rows[name, seed] = row
    table = pd.DataFrame(rows).T.groupby(level=0).mean().sort_index(axis=1, ascending=False)
    table.loc["mean"] = table.mean()
    print(table.to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
