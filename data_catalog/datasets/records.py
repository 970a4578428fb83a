"""Dataset records, their samples, and the paths of their files."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import Timeout

from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.storage.workspace import Workspace, insert_rows

FALLBACK_SUFFIX = "_standin"


@dataclass(frozen=True)
class Dataset:
    """A row of `store.datasets`.

    Attributes:
        id: A random identifier, which also names the dataset's directory.
        name: The name that users see.
        source: The path that it was imported from.
        layout: The name of its `DatasetFormat`.
        margin: The margin of its imported crops, in face sizes.
        frames: The number of frames sampled from each video, or 0 for sampling by time.
        simulated: Whether the simulator produced it.
        options: The import options, as JSON.
        complete: Whether its import has finished.
    """

    id: str
    name: str
    source: str
    layout: str
    margin: float
    frames: int
    simulated: bool
    options: str = "{}"
    complete: bool = True

    @property
    def crop_spec(self) -> CropSpec:
        """The crop that every face has from its import, and that the UI displays."""
        return CropSpec(self.margin)


def list_datasets(workspace: Workspace) -> list[Dataset]:
    """Return all datasets, oldest first."""
    return [
        Dataset(**row) for row in workspace.fetch_rows("SELECT * EXCLUDE created FROM store.datasets ORDER BY created")
    ]


def find_datasets(workspace: Workspace, names: Sequence[str]) -> list[Dataset]:
    """Return the complete datasets with these names.

    Raises:
        SpooflensError: A name is unknown, or its import is unfinished. The rates of a partial dataset would mislead.
    """
    found = _find_by_names(workspace, names)
    if incomplete_names := [dataset.name for dataset in found if not dataset.complete]:
        raise SpooflensError(
            f"the import of {incomplete_names[0]!r} has not finished; wait for it, or import it again to resume"
        )
    return found


def get_dataset(workspace: Workspace, name: str) -> Dataset:
    """Return the dataset with this name, even if its import is unfinished."""
    return _find_by_names(workspace, [name])[0]


def _find_by_names(workspace: Workspace, names: Sequence[str]) -> list[Dataset]:
    datasets_by_name = {dataset.name: dataset for dataset in list_datasets(workspace)}
    names = [names] if isinstance(names, str) else names
    if not names:
        raise SpooflensError("choose at least one dataset")
    if missing := [name for name in names if name not in datasets_by_name]:
        remedy = f"there are: {', '.join(datasets_by_name)}" if datasets_by_name else "import one first"
        raise SpooflensError(f"no dataset named {', '.join(map(repr, missing))}; {remedy}")
    return [datasets_by_name[name] for name in dict.fromkeys(names)]


def create_dataset(
    workspace: Workspace,
    name: str,
    source: str,
    layout: str,
    margin: float,
    frames: int,
    simulated: bool = False,
    options: str = "{}",
    complete: bool = True,
) -> Dataset:
    """Insert an empty dataset with a new ID. The arguments are the fields of `Dataset`."""
    dataset = Dataset(uuid.uuid4().hex[:12], name, source, layout, margin, frames, simulated, options, complete)
    with workspace.transaction() as database:
        insert_rows(database, "datasets", [vars(dataset) | {"created": pd.Timestamp.now()}])
    workspace.make_private(workspace.get_dataset_directory(dataset.id))
    return dataset


@contextmanager
def lock_dataset(workspace: Workspace, name: str) -> Iterator[None]:
    """Hold the lock that allows one import or deletion of `name` at a time.

    Raises:
        SpooflensError: Another process holds it.
    """
    try:
        lock = workspace.lock(f"dataset-{hashlib.sha256(name.encode()).hexdigest()[:16]}").acquire(timeout=0)
    except Timeout:
        raise SpooflensError(f"{name!r} is being imported or deleted; wait for that to end, or cancel it") from None
    with lock:
        yield


def get_originals_directory(workspace: Workspace, dataset: Dataset) -> Path:
    """Return where an archive is extracted. The files are kept, since another crop spec needs them again."""
    return workspace.get_dataset_directory(dataset.id) / "originals"


def get_source_root(workspace: Workspace, dataset: Dataset) -> Path:
    """Return the directory that the dataset's file names are relative to. It may no longer exist."""
    source = Path(dataset.source)
    if source.suffix.lower() == ".zip" and not source.is_dir():
        return get_originals_directory(workspace, dataset)
    return source.parent if source.suffix and dataset.layout in ("csv", "parquet") and not source.is_dir() else source


def read_samples(workspace: Workspace, dataset: Dataset, with_excluded: bool = False) -> pd.DataFrame:
    """Return the dataset's samples in import order, with the user's edits applied."""
    view_name = "store.mended_samples" if with_excluded else "samples"
    return workspace.fetch_dataframe(f"FROM {view_name} WHERE dataset_id = ? ORDER BY id", dataset.id)


def get_crop_path(
    workspace: Workspace, dataset_id: str, crop: str, crop_spec: CropSpec, is_fallback: bool = False
) -> Path:
    """Return the path of a crop. A fallback crop has a distinct name, so that no cache confuses the two."""
    return (
        workspace.get_dataset_directory(dataset_id)
        / "crops"
        / f"{crop}-{crop_spec.name}{FALLBACK_SUFFIX * is_fallback}.png"
    )


def list_fallback_crop_names(workspace: Workspace, dataset_id: str, crop_spec: CropSpec) -> set[str]:
    """Return the names of the crops that exist in `crop_spec` only as a fallback."""
    pattern = get_crop_path(workspace, dataset_id, "*", crop_spec, is_fallback=True)
    names = (file.name.removesuffix(pattern.name[1:]) for file in pattern.parent.glob(pattern.name))
    return {name for name in names if not get_crop_path(workspace, dataset_id, name, crop_spec).exists()}


def get_features_directory(workspace: Workspace, dataset_id: str) -> Path:
    """Return the cache of trunk outputs. It has a directory per backbone, and a file per crop and augmentation."""
    return workspace.get_dataset_directory(dataset_id) / "features"


def find_crop_paths(workspace: Workspace, sample_ids: Sequence[int]) -> dict[int, Path]:
    """Return the imported crop of each sample, by ID. Deleted samples and those without a face are omitted."""
    rows = workspace.fetch_rows(
        """SELECT s.id, dataset_id, crop, margin FROM store.samples s JOIN store.datasets d ON d.id = dataset_id
        WHERE s.id IN (SELECT unnest(?::BIGINT[])) AND crop IS NOT NULL""",
        [int(sample) for sample in sample_ids],
    )
    return {
        row["id"]: get_crop_path(workspace, row["dataset_id"], row["crop"], CropSpec(row["margin"])) for row in rows
    }
