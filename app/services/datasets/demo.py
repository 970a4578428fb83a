"""Simulated demo datasets and example images, for users who have no data yet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from numpy.typing import NDArray
from PIL import Image

from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.core.media.image_io import read_image
from spooflens.core.simulator.cameras import Camera
from spooflens.core.simulator.captures import Attack, simulate_capture
from spooflens.core.simulator.portraits import read_portrait
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.csv_writer import save_csv
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.datasets import london
from spooflens.data_catalog.datasets.records import list_datasets
from spooflens.data_catalog.storage.owned_files import remove_owned_files
from spooflens.data_catalog.storage.workspace import Workspace

CAMERAS = {
    "phone": Camera(noise=0.003, sharpening=0.7),
    "webcam": Camera(exposure=1.1, warmth=-0.04, resolution=0.7, defocus=0.7, noise=0.012, jpeg_quality=65),
    "evening": Camera(exposure=0.65, warmth=0.12, resolution=0.8, defocus=0.5, noise=0.02, jpeg_quality=75),
}
# A lens with more haze than any in `starter`'s training data. The clear frames fill the memory bank, which adaptation
# uses to correct the hazy ones.
FOGGING_CAMERA = {
    "clear-door": Camera(black_level=0.02, noise=0.006, sharpening=0.4),
    "hazy-door": Camera(exposure=0.9, black_level=0.47, warmth=-0.1, saturation=0.4, defocus=1.5, noise=0.01),
}
ATTACK_CYCLE: tuple[Attack | None, ...] = (None, "print", None, "screen")
LIST_COLUMNS = ("path", "label", "attack", "subject", "domain")
MARGIN_RANGE = (2.3, 2.7)
EXAMPLE_SIDE = 448
EXAMPLE_SEEDS: dict[tuple[str, Attack], int] = {
    ("collins", "screen"): 5,
    ("hopper", "print"): 1,
    ("hopper", "screen"): 7,
    ("collins", "print"): 2,
}


@dataclass(frozen=True)
class DemoDatasetSpec:
    """The parameters of one simulated dataset."""

    name: str
    cameras: dict[str, Camera]
    """Simulated cameras by domain name."""
    images_per_camera: int
    """Number of images of each subject from each camera."""
    seed: int


DEMO = (DemoDatasetSpec("demo-stream", FOGGING_CAMERA, 84, seed=1), DemoDatasetSpec("demo", CAMERAS, 24, seed=2))
LONDON_STREAM = DemoDatasetSpec("london-stream", FOGGING_CAMERA, 8, seed=3)
LONDON = DemoDatasetSpec("london", CAMERAS, 4, seed=4)


def get_public_portraits() -> dict[str, Path]:
    """Return the public-domain portraits that two dependencies ship: Eileen Collins (NASA), Grace Hopper (US Navy)."""
    return {
        "collins": Path(str(files("skimage.data") / "astronaut.png")),
        "hopper": Path(str(get_sample_data("grace_hopper.jpg", asfileobj=False))),
    }


def ensure_example_images(workspace: Workspace) -> list[Path]:
    """Write the example images if they are missing.

    Returns:
        The paths of the two portraits, then of simulated attacks on them. Each file name starts with its label.
    """
    directory, sources = workspace.root / "demo" / "examples", get_public_portraits()
    image_paths = []
    for person, source in sources.items():
        image_paths.append(file := directory / f"{LIVE}-{person}.jpg")
        if not file.exists():
            _write_jpeg(np.asarray(read_image(source).image), file)
    for (person, attack), seed in EXAMPLE_SEEDS.items():
        image_paths.append(file := directory / f"{SPOOF}-simulated-{attack}-{person}.jpg")
        if not file.exists():
            portrait, rng = read_portrait(sources[person]), np.random.default_rng(seed)
            _write_jpeg(simulate_capture(portrait, attack, rng, CAMERAS["phone"], margin=3.6, side=EXAMPLE_SIDE), file)
    return image_paths


def build_demo(workspace: Workspace, progress: ProgressCallback = null_progress) -> list[str]:
    """Build the small demo datasets, skipping those that are already complete, and return their names.

    Raises:
        SpooflensError: A dataset that is not simulated has one of the names.
    """
    for spec in _filter_unbuilt(workspace, DEMO):
        _build_dataset(workspace, spec, get_public_portraits(), progress)
    return [spec.name for spec in DEMO]


def build_london_demo(
    workspace: Workspace, directory: Path | None = None, progress: ProgressCallback = null_progress
) -> list[str]:
    """Build the demo datasets from the 102 neutral portraits of the London set.

    The stream dataset contains only subjects that were held out from `starter`'s training.

    Args:
        workspace: The workspace to build them in.
        directory: A local copy of the photos. If None, they are downloaded, and deleted afterwards.
        progress: Called with the stage, the completed count and the total.

    Returns:
        The names of the stream dataset and the multi-domain dataset.
    """
    specs = (LONDON_STREAM, LONDON)
    if missing := _filter_unbuilt(workspace, specs):
        photos = [photo for photo in london.list_london_photos() if photo.path.startswith("neutral")]
        downloads = workspace.root / "downloads" / "london"
        photo_paths = (
            london.find_photos(photos, directory) if directory else london.download_photos(photos, downloads, progress)
        )
        all_subjects = {photo.subject: file for photo, file in zip(photos, photo_paths, strict=True)}
        held_out = {subject: all_subjects[subject] for subject in sorted(london.get_held_out_subjects())}
        for spec in missing:
            _build_dataset(workspace, spec, held_out if spec is LONDON_STREAM else all_subjects, progress)
        if directory is None:
            remove_owned_files(downloads, {file.relative_to(downloads).as_posix() for file in photo_paths}.__contains__)
    return [spec.name for spec in specs]


def _get_list_path(workspace: Workspace, spec: DemoDatasetSpec) -> Path:
    return workspace.root / "demo" / spec.name / "list.csv"


def _filter_unbuilt(workspace: Workspace, specs: Sequence[DemoDatasetSpec]) -> list[DemoDatasetSpec]:
    existing = {dataset.name: dataset for dataset in list_datasets(workspace)}
    for spec in specs:
        if spec.name in existing and not existing[spec.name].simulated:
            raise SpooflensError(f"the demo needs the name {spec.name!r}, which one of your datasets has")
    return [spec for spec in specs if spec.name not in existing or not existing[spec.name].complete]


def _build_dataset(
    workspace: Workspace, spec: DemoDatasetSpec, portrait_paths: dict[str, Path], progress: ProgressCallback
) -> None:
    list_path = _get_list_path(workspace, spec)
    if list_path.exists() and not list_path.read_bytes().startswith(",".join(LIST_COLUMNS).encode()):
        raise SpooflensError(
            f"the demo would overwrite {list_path}, which spooflens did not write; move that file away"
        )
    rows = []
    for row in _simulate_rows(spec, portrait_paths, list_path.parent):
        rows.append(row)
        progress(f"Simulating {spec.name}", len(rows), len(portrait_paths) * len(spec.cameras) * spec.images_per_camera)
    order = np.random.default_rng(spec.seed).permutation(len(rows))
    save_csv(list_path, LIST_COLUMNS, (rows[index] for index in order), encoding="utf-8")
    import_dataset(workspace, list_path, spec.name, simulated=True, cropped=True, progress=progress)


def _simulate_rows(
    spec: DemoDatasetSpec, portrait_paths: dict[str, Path], directory: Path
) -> Iterator[tuple[str | None, ...]]:
    rng = np.random.default_rng(spec.seed)
    for person, source in portrait_paths.items():
        portrait = read_portrait(source)
        for domain, camera in spec.cameras.items():
            for index, attack in enumerate(islice(cycle(ATTACK_CYCLE), spec.images_per_camera)):
                name = f"{domain}/{person}-{index:03}-{attack or LIVE}.jpg"
                _write_jpeg(
                    simulate_capture(portrait, attack, rng, camera, rng.uniform(*MARGIN_RANGE)), directory / name
                )
                yield name, SPOOF if attack else LIVE, attack, person, domain


def _write_jpeg(pixels: NDArray[np.uint8], file: Path) -> None:
    with atomic_write(file) as temporary_path:
        Image.fromarray(pixels).save(temporary_path, quality=95)
