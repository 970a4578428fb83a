"""Group-wise dataset splits, in which no subject, video or camera occurs in two splits."""

from dataclasses import dataclass
from typing import Literal, get_args

import pandas as pd

from spooflens.core.evaluation.group_splits import split_groups
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import load_samples
from spooflens.data_catalog.datasets.edits import record_edit
from spooflens.data_catalog.datasets.records import find_datasets, get_dataset, read_samples
from spooflens.data_catalog.storage.workspace import Workspace

Grouping = Literal["subject", "clip", "camera"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
SPLIT_NAMES = ("train", "dev", "test")
UNLABELED = "unlabelled"


@dataclass(frozen=True)
class SplitCounts:
    """The size of one split. `live`, `spoof` and `unlabelled` count images and videos. It is printed as JSON."""

    name: str | None
    subjects: int
    cameras: int
    live: int
    spoof: int
    unlabelled: int


@dataclass(frozen=True)
class DatasetSplit:
    """The result of `split_dataset`. Its fields are printed as JSON."""

    dataset: str
    by: Grouping
    seed: int
    edit: int
    """The ID of the dataset edit that stores the split. `undo_edit` reverts it."""
    parts: list[SplitCounts]
    notes: list[str]


def split_dataset(
    workspace: Workspace,
    name: str,
    by: Grouping = "subject",
    *,
    dev: float = 0.2,
    test: float = 0.2,
    seed: int = 0,
    progress: ProgressCallback = null_progress,
) -> DatasetSplit:
    """Assign complete groups of samples to the train, dev and test splits.

    Args:
        workspace: The workspace that holds the dataset.
        name: The dataset name.
        by: The group: "subject", "camera", or "clip" (a video, or a set of near-duplicate images).
        dev: The target fraction of each class in the dev split.
        test: The target fraction of each class in the test split. The remainder is the train split.
        seed: Seeds the assignment.
        progress: Called with the stage, the completed count and the total.

    Raises:
        UsageError: If `by`, `dev`, `test` or `seed` is invalid.
        SpooflensError: If the dataset has fewer groups than splits.
    """
    if by not in GROUPINGS:
        raise UsageError(f"a dataset is split by {', '.join(GROUPINGS)}, not by {by!r}")
    if not (dev >= 0 and test >= 0 and 0 < round(dev + test, 9) <= 1) or seed < 0:
        raise UsageError(
            "dev and test must add up to more than 0% and at most 100%, and seed must be at least 0;"
            f" got dev={dev:g}, test={test:g}, seed={seed}"
        )
    fractions = {"train": round(1 - dev - test, 9), "dev": dev, "test": test}
    fractions = {split: fraction for split, fraction in fractions.items() if fraction}
    (dataset,) = find_datasets(workspace, [name])
    samples = load_samples(workspace, [dataset], dataset.crop_spec, progress)
    samples = samples.assign(group=_get_group_keys(samples, by))
    files = _select_one_row_per_file(samples)
    class_counts = files.groupby(["group", "label"]).size().unstack(fill_value=0)
    if len(class_counts) < len(fractions):
        raise SpooflensError(
            f"{len(fractions)} parts need {len(fractions)} {by}s, and {name!r} has {len(class_counts)};"
            " split it by something else, or give a part a share of 0"
        )
    names = list(fractions)
    split_by_group = {
        group: names[split]
        for group, split in zip(
            class_counts.index, split_groups(class_counts.to_numpy(), [*fractions.values()], seed), strict=True
        )
    }
    splits = samples["group"].map(split_by_group).fillna("train")
    edit = record_edit(workspace, pd.DataFrame({"sample": samples["id"], "field": "split", "value": splits}))
    counts = _count_splits(files.assign(split=splits))
    return DatasetSplit(name, by, seed, edit, counts, _build_notes(files, counts, by))


def _get_group_keys(samples: pd.DataFrame, by: Grouping) -> pd.Series:
    """Return keys that do not depend on the import order, so that a seed gives the same split in any workspace."""
    if by == "clip":
        contents = samples["content_hash"].astype("str") + samples["array_row"].astype("str").fillna("")
        ordered = contents.sort_values()
        return ordered.groupby(samples["scene"]).transform("first").reindex(samples.index)
    return samples["subject" if by == "subject" else "domain"].astype("str")


def count_current_splits(workspace: Workspace, name: str) -> list[SplitCounts]:
    """Return the sizes of the splits of the dataset `name`. Files in no split are counted under the name None."""
    return _count_splits(_select_one_row_per_file(read_samples(workspace, get_dataset(workspace, name))))


def _select_one_row_per_file(samples: pd.DataFrame) -> pd.DataFrame:
    files = samples[samples["video"].isna() | ~samples["video"].duplicated()]
    return files.assign(label=files["label"].astype("str").fillna(UNLABELED))


def _count_splits(files: pd.DataFrame) -> list[SplitCounts]:
    def count_split(name: str, split_files: pd.DataFrame) -> SplitCounts:
        counts = (int((split_files["label"] == label).sum()) for label in (LIVE, SPOOF, UNLABELED))
        return SplitCounts(name or None, split_files["subject"].nunique(), split_files["domain"].nunique(), *counts)

    files_by_split = {
        str(name): split_files for name, split_files in files.groupby(files["split"].astype("str").fillna(""))
    }
    return [
        count_split(name, files_by_split[name])
        for name in dict.fromkeys([*SPLIT_NAMES, *files_by_split])
        if name in files_by_split
    ]


def _build_notes(files: pd.DataFrame, splits: list[SplitCounts], by: Grouping) -> list[str]:
    notes = [
        f"The {split.name} part has no {label} files, so it gives neither a threshold nor an HTER."
        for split in splits
        for label, count in ((LIVE, split.live), (SPOOF, split.spoof))
        if not count and (files["label"] == label).any()
    ]
    if unknown := int(files["group"].isna().sum()) * (by == "subject"):
        notes.append(f"Files without a subject went to train: {unknown:,}.")
    if by == "clip":
        notes.append("The same people and cameras can be in every part, so expect more errors on new ones.")
    if files["split"].notna().any():
        notes.append("This takes the place of the earlier split. Undoing the edit brings that back.")
    return notes
