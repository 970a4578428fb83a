"""Resolving a protocol's sets to imported datasets, and selecting the samples of a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spooflens.core.utils.errors import Parameter, SpooflensError, UsageError
from spooflens.core.utils.labels import LIVE
from spooflens.data_catalog.datasets.records import Dataset, find_datasets, list_datasets
from spooflens.data_catalog.protocols.definition import DistributionFormat, Protocol, ProtocolDataset, SampleSelection
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class ResolvedDataset:
    """The imported dataset that provides a set, and the format that it matches."""

    dataset: Dataset
    form: DistributionFormat


def resolve_datasets(
    workspace: Workspace, sets: Mapping[str, ProtocolDataset], use: Mapping[str, str]
) -> dict[str, ResolvedDataset]:
    """Find the dataset for each set.

    Args:
        workspace: The workspace to search.
        sets: The protocol's sets, by key.
        use: Dataset names by set key. Other sets are matched by their import format.

    Raises:
        SpooflensError: A set matches no dataset or several, or its import is unfinished.
    """
    imported = list_datasets(workspace)
    domains = workspace.fetch_rows("SELECT DISTINCT dataset_id, lower(domain) AS domain FROM samples")
    dataset_domains = {(row["dataset_id"], row["domain"]) for row in domains}

    def matches_format(dataset: Dataset, form: DistributionFormat) -> bool:
        if form.layout is None:
            return False
        return dataset.layout == form.layout and (
            not form.domain or (dataset.id, form.domain.lower()) in dataset_domains
        )

    resolved, missing = {}, []
    for key, data in sets.items():
        name = use.get(key) or (None if data.forms[-1].layout else key)
        candidates = find_datasets(workspace, [name]) if name else imported
        matches = [
            ResolvedDataset(dataset, form)
            for form in data.forms
            for dataset in candidates
            if matches_format(dataset, form)
        ]
        if matches:
            resolved[key] = _require_single_match(
                key, data, [match for match in matches if match.form is matches[0].form]
            )
        elif name:
            resolved[key] = ResolvedDataset(candidates[0], data.forms[-1])
        else:
            missing.append(f"{data.title} ({key})")
    if missing:
        raise SpooflensError(
            f"missing datasets: {', '.join(missing)}; import them, or name others as SET=NAME", Parameter("use")
        )
    find_datasets(workspace, [match.dataset.name for match in resolved.values()])  # refuses unfinished imports
    return resolved


def check_set_names(protocol: Protocol, use: Mapping[str, str]) -> None:
    """Raise `UsageError` if `use` has a key that is not one of the protocol's sets."""
    if unknown := [key for key in use if key not in protocol.sets]:
        raise UsageError(f"this protocol has no set {unknown[0]!r}; it has {', '.join(protocol.sets)}")


def _require_single_match(key: str, data: ProtocolDataset, matches: Sequence[ResolvedDataset]) -> ResolvedDataset:
    if len(matches) > 1:
        names = " and ".join(repr(match.dataset.name) for match in matches)
        raise SpooflensError(f"{names} could each be {data.title}; choose one as {key}=NAME", Parameter("use"))
    return matches[0]


def select_samples(
    samples: pd.DataFrame,
    domain: str | None,
    selection: SampleSelection,
    attacks: Sequence[str] = (),
    role: str | None = None,
) -> pd.DataFrame:
    """Return the labeled samples that match `selection`.

    Args:
        samples: The rows of one dataset.
        domain: Restricts the rows to this domain.
        selection: The splits, attack types, frames per video and samples per class.
        attacks: Restricts the attack types further.
        role: `source` or `target`. It drops the rows that the dataset assigns to the other role.
    """
    samples = samples[samples["label"].notna()]
    if role:
        samples = samples[samples["role"].isna() | samples["role"].isin([role, "both"])]
    if domain:
        samples = samples[samples["domain"].str.lower() == domain.lower()]
    if selection.splits and samples["split"].notna().any():
        samples = samples[samples["split"].isin(selection.splits)]
    for kinds in filter(None, (selection.attacks, attacks)):
        samples = samples[(samples["label"] == LIVE) | samples["attack"].isin(kinds)]
    if selection.frames:
        frames = samples[samples["video"].notna()]
        frames = frames.assign(no_face=frames["status"] != "ok").sort_values("no_face", kind="stable")
        usable = frames[~frames["no_face"] | ~frames["video"].duplicated()]  # a video without faces stays, as unscored
        samples = samples.drop(
            frames.index.difference(_select_evenly_per_group(usable, "video", selection.frames).index)
        )
    return _select_evenly_per_group(samples, "label", selection.most_per_class) if selection.most_per_class else samples


def _select_evenly_per_group(samples: pd.DataFrame, column: str, count: int) -> pd.DataFrame:
    """Divide each group into `count` equal intervals, and return the first row of each."""
    groups = samples.groupby(column)[column]
    position, size = groups.cumcount(), groups.transform("size").astype(np.int64)
    return samples[position * count % size < count]
