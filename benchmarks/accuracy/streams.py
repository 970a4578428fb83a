"""Compare adaptation methods with the unadapted model on each kind of stream.

    python -m benchmarks.accuracy.streams DIRECTORY [--model M] [--methods guarded,3a] [--shifts haze,dusk]

Each subdirectory of DIRECTORY is a dataset with live/ and spoof/ subdirectories. They are imported into the workspace
in SPOOFLENS_HOME.
"""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import typer

from benchmarks.accuracy.dataset_directories import import_datasets
from spooflens import Workspace
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams.batch_encoder import BatchEncoder
from spooflens.app.services.training.trainer import compute_fingerprint
from spooflens.core.adaptation.adaptation_session import AdaptationSession
from spooflens.core.adaptation.batch import StreamBatch
from spooflens.core.adaptation.registry import find_method
from spooflens.core.adaptation.stream_order import build_stream_order
from spooflens.core.models.base import concatenate_tensors, select_rows
from spooflens.core.scoring.scorer import BATCH_SIZE
from spooflens.core.simulator.cameras import Camera
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.batching import iter_batches
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.data_catalog.crops.crop_store import read_crop

LABEL_BUDGET = 5
BATCH_FIELDS = ("log_odds", "features", "feature_map", "attribution")


class StreamConfig(NamedTuple):
    order: str
    length: int = 0
    batch_size: int = 10


STREAM_CONFIGS = {
    "shuffled": StreamConfig("shuffled"),
    "live first": StreamConfig("live-first"),
    "spoof first": StreamConfig("spoof-first"),
    "live only": StreamConfig("live-only"),
    "spoof only": StreamConfig("spoof-only"),
    "creeping": StreamConfig("creeping"),
    "one spoof in ten": StreamConfig("rare-spoof"),
    "batch size 1": StreamConfig("shuffled", batch_size=1),
    "live only, 500": StreamConfig("live-only", 500),
    "spoof only, 500": StreamConfig("spoof-only", 500),
}
SHIFTS = {
    "none": None,
    "haze": Camera(exposure=0.9, black_level=0.3, warmth=-0.1, saturation=0.6, defocus=1),
    "dusk": Camera(exposure=0.4, warmth=0.12, resolution=0.5, noise=0.025, jpeg_quality=50),
}


def encode_faces(encoder: BatchEncoder, samples: pd.DataFrame, shift: str) -> dict[str, Any]:
    crops, rng = [read_crop(file) for file in samples["crop_file"]], np.random.default_rng(0)
    if camera := SHIFTS[shift]:
        crops = [camera.capture(crop / np.float32(255), rng) for crop in crops]
    batches = [encoder.encode_batch([], batch) for batch in iter_batches(crops, BATCH_SIZE)]
    outputs = {name: torch.cat([getattr(batch, name) for batch in batches]) for name in BATCH_FIELDS}
    return {
        "crops": torch.tensor(np.stack(crops)),
        "inputs": concatenate_tensors([batch.inputs for batch in batches]),
    } | outputs


class EncodedDataset:
    """The source model's outputs for one dataset, cached until the dataset is deleted."""

    def __init__(self, workspace: Workspace, encoder: BatchEncoder, samples: pd.DataFrame, shift: str) -> None:
        self.loaded, self.labels = encoder.loaded, samples["label"].to_numpy(object)
        key = compute_fingerprint(samples, self.loaded.ref.hash, self.loaded.engine.name, repr(SHIFTS[shift]))
        file = workspace.get_cache_directory(samples["dataset_id"].unique().tolist()) / f"stream-batches-{key}.pt"
        if not file.exists():
            with atomic_write(file) as temporary_path:
                torch.save(encode_faces(encoder, samples, shift), temporary_path)
        self.outputs = torch.load(file, mmap=True)
        self.crops, self.inputs = self.outputs.pop("crops").numpy(), self.outputs.pop("inputs")

    def run_adaptation(self, rows: np.ndarray, method: str, batch_size: int, seed: int) -> np.ndarray:
        name, _, label_mode = method.partition("+")
        session = AdaptationSession(
            self.loaded.model, self.loaded.engine, [find_method(name)], LABEL_BUDGET * bool(label_mode)
        )
        mislabeled_index = (
            np.random.default_rng([seed, len(rows)]).integers(LABEL_BUDGET) if label_mode == "slip" else None
        )
        starts, scores = range(0, len(rows), batch_size), []
        for step, start in enumerate(starts, 1):
            batch_rows = rows[start : start + batch_size].tolist()
            faces = (
                list(range(start, start + len(batch_rows))),
                [self.crops[row] for row in batch_rows],
                select_rows(self.inputs, batch_rows),
            )
            scores += session.step(StreamBatch(*faces, **select_rows(self.outputs, batch_rows)))[name].log_odds.tolist()
            while (position := session.get_query_position(len(starts) - step)) is not None:
                is_live = (self.labels[rows[position]] == LIVE) != (len(session.user_labels) == mislabeled_index)
                session.set_user_label(position, LIVE if is_live else SPOOF, was_queried=True)
        return np.array(scores)

    def compute_error_rates(self, config: StreamConfig, method: str | None, seed: int) -> pd.Series:
        """Return the percentage of misclassified faces in each class."""
        unadapted = self.outputs["log_odds"].numpy()
        rows = build_stream_order(self.labels, config.order, seed, unadapted.__getitem__, config.length)
        scores = self.run_adaptation(rows, method, config.batch_size, seed) if method else unadapted[rows]
        return pd.Series(100.0 * ((scores >= 0) != (self.labels[rows] == LIVE))).groupby(self.labels[rows]).mean()


def format_cell(datasets: list[EncodedDataset], config: StreamConfig, method: str | None, seed_count: int) -> str:
    errors = pd.DataFrame(
        [dataset.compute_error_rates(config, method, seed) for dataset in datasets for seed in range(seed_count)]
    ).mean()
    return f"{errors.mean():.1f}" + (f" ({errors[SPOOF]:.1f}, {errors[LIVE]:.1f})" if len(errors) == 2 else "")


def main(
    directory: Path,
    model: str = "starter",
    methods: Annotated[
        str, typer.Option(help="NAME+ask gets five answers, and NAME+slip five of which one is wrong.")
    ] = "guarded,3a,guarded+ask,guarded+slip",
    kinds: Annotated[str, typer.Option(help="Separated by semicolons.")] = ";".join(list(STREAM_CONFIGS)[:5]),
    shifts: Annotated[str, typer.Option(help=f"Simulated faults of the camera: {', '.join(SHIFTS)}.")] = "none",
    seeds: int = 3,
    faces: Annotated[int, typer.Option(help="At most this many of each class in each dataset.")] = 10**6,
) -> None:
    workspace = Workspace()
    encoder, datasets = BatchEncoder(open_model(workspace, model)), []
    for samples in import_datasets(workspace, directory, encoder.loaded.crop_spec).values():
        sampled = samples[samples["status"] == "ok"].sample(frac=1, random_state=0).groupby("label").head(faces)
        datasets += [EncodedDataset(workspace, encoder, sampled.sort_index(), shift) for shift in shifts.split(",")]
    print(f"{sum(len(dataset.labels) for dataset in datasets)} faces in {len(datasets)} sets.")
    print("Mean error in percent, with attacks accepted and live faces rejected in brackets.\n")
    print(f"| stream | unadapted | {' | '.join(methods.split(','))} |\n|{'---|' * (methods.count(',') + 3)}")
    for title in kinds.split(";"):
        cells = [format_cell(datasets, STREAM_CONFIGS[title], method, seeds) for method in (None, *methods.split(","))]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
