"""Previewing the faces selected in a projection, and saving them as a dataset."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spooflens.app.services.datasets.browse import SampleThumbnail, create_thumbnail
from spooflens.app.services.datasets.sample_import import get_import_crop_specs
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.crops.crop_generation import get_crop_paths
from spooflens.data_catalog.datasets.contents import UNLABELED
from spooflens.data_catalog.datasets.deletion import delete_dataset
from spooflens.data_catalog.datasets.imports import finish_import
from spooflens.data_catalog.datasets.records import create_dataset, get_crop_path, list_datasets, lock_dataset
from spooflens.data_catalog.datasets.subsets import copy_faces, read_faces
from spooflens.data_catalog.storage.names import validate_name
from spooflens.data_catalog.storage.workspace import Workspace

GALLERY_SIZE = 48


@dataclass(frozen=True)
class FaceGallery:
    """A preview of a selection of samples."""

    faces: list[SampleThumbnail]
    """At most `GALLERY_SIZE` faces, evenly spaced over the selection."""
    counts: dict[str, int]
    """The number of non-excluded faces with each label, in the entire selection."""
    excluded_count: int


def load_gallery(workspace: Workspace, samples: Sequence[int]) -> FaceGallery:
    """Return a preview of the samples with the IDs in `samples`."""
    rows, datasets = read_faces(workspace, samples), {dataset.id: dataset for dataset in list_datasets(workspace)}
    displayed_rows = rows.iloc[np.linspace(0, len(rows) - 1, min(len(rows), GALLERY_SIZE)).round().astype(int)]
    records = displayed_rows.astype(object).where(displayed_rows.notna(), None).to_dict("records")
    counts = rows["label"][~rows["excluded"]].astype(object).fillna(UNLABELED).value_counts().sort_index()
    faces = [create_thumbnail(workspace, datasets[row["dataset_id"]], row) for row in records]
    return FaceGallery(faces, {str(label): count for label, count in counts.items()}, int(rows["excluded"].sum()))


def save_selection(workspace: Workspace, samples: Sequence[int], name: str) -> int:
    """Save the non-excluded faces among `samples` as a new dataset, with copies of their crops.

    Args:
        workspace: The workspace that holds the samples.
        samples: Sample IDs.
        name: The name of the new dataset.

    Returns:
        The number of faces saved.

    Raises:
        SpooflensError: `name` is invalid or in use, or `samples` contains no non-excluded face.
    """
    name = validate_name(name, "dataset")
    with lock_dataset(workspace, name):
        existing_datasets, faces = list_datasets(workspace), read_faces(workspace, samples)
        faces = faces[~faces["excluded"]]
        if name in (dataset.name for dataset in existing_datasets):
            raise SpooflensError(f"a dataset named {name!r} exists; choose another name")
        if faces.empty:
            raise SpooflensError("no face is selected; draw a lasso around some points first")
        sources = [dataset for dataset in existing_datasets if dataset.id in set(faces["dataset_id"])]
        first_source, origin = sources[0], f"a selection from {', '.join(source.name for source in sources)}"
        simulated = any(source.simulated for source in sources)
        target = create_dataset(
            workspace,
            name,
            origin,
            first_source.layout,
            first_source.margin,
            first_source.frames,
            simulated,
            complete=False,
        )
        try:
            for source in sources:
                source_faces = faces[faces["dataset_id"] == source.id]
                for crop, file in zip(
                    source_faces["crop"], get_crop_paths(workspace, source, source_faces, target.crop_spec), strict=True
                ):
                    _copy_file(file, get_crop_path(workspace, target.id, crop, target.crop_spec))
                    for crop_spec in get_import_crop_specs(target)[1:]:
                        if (extra_file := get_crop_path(workspace, source.id, crop, crop_spec)).exists():
                            _copy_file(extra_file, get_crop_path(workspace, target.id, crop, crop_spec))
            copy_faces(workspace, faces["id"].tolist(), target)
        except BaseException:
            delete_dataset(workspace, target)
            raise
        finish_import(workspace, target, name)
    return len(faces)


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
