"""Train/test leakage: whether a model was fitted on some samples, or on their subjects.

A model file stores short digests of the files that trained, calibrated or adapted it. It stores nothing that is derived
from a name or a face, since it outlives its datasets. Subjects and re-encoded copies are found through the samples in
the workspace that match those digests.
"""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from spooflens.core.checkpoints.metadata import LEGACY_DIGESTS_KEY, read_metadata
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_generation import get_crop_paths
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.datasets.duplicate_groups import fill_missing_hashes, hash_crop
from spooflens.data_catalog.datasets.near_duplicates import HASH_BYTES, Hashes, find_near_duplicates
from spooflens.data_catalog.datasets.records import Dataset, list_datasets, read_samples
from spooflens.data_catalog.runs.records import find_run
from spooflens.data_catalog.runs.streams import read_stream_faces, read_user_labels
from spooflens.data_catalog.storage.models import find_model, list_model_names
from spooflens.data_catalog.storage.workspace import Workspace

FILE_DIGESTS_KEY = "training_files"
LEGACY_ANCESTORS_KEY = "legacy_ancestors"
"""Hashes of the ancestors whose legacy digests `upgrade_provenance` could not all identify."""
DIGEST_DTYPE = np.dtype("S6")
IDENTITY_COLUMNS = ["content_hash", "array_row", "subject", "domain", "dataset_id"]
CUSTOM_DATASET_FORMATS = ("plain", "csv")


@dataclass(frozen=True)
class Leakage:
    """Boolean masks over samples.

    Attributes:
        files: The model was fitted on the sample's file, or on a near-duplicate of it.
        subjects: The model was fitted on the sample's subject.
        near_duplicates: The subset of `files` that matches by perceptual hash only.
        has_missing_files: Some training files are not in the workspace, so their subjects and copies are undetected.
    """

    files: np.ndarray
    subjects: np.ndarray
    near_duplicates: np.ndarray
    has_missing_files: bool = False

    def select(self, mask: np.ndarray) -> "Leakage":
        """Return the leakage of the samples where `mask` is true."""
        return Leakage(self.files[mask], self.subjects[mask], self.near_duplicates[mask], self.has_missing_files)


def add_training_digests(provenance: dict[str, Any], samples: pd.DataFrame) -> dict[str, Any]:
    """Return a copy of `provenance` that also records the files of `samples` as training data.

    Pass a base model's provenance through `upgrade_provenance` first.
    """
    return _add_file_digests(provenance, _compute_digests(_build_file_keys(samples).dropna().unique()))


def add_stream_digests(provenance: dict[str, Any], workspace: Workspace, run: int, step: int) -> dict[str, Any]:
    """Return the provenance of a model that has adapted to a stored stream.

    Args:
        provenance: The source model's provenance.
        workspace: Contains the stream.
        run: The stream's run ID.
        step: The last step whose samples are recorded.
    """
    stream, provenance = find_run(workspace, run), upgrade_provenance(workspace, provenance)
    if stream.settings["method"] == "none" and not read_user_labels(workspace, run, step):
        return provenance
    if video_hash := stream.settings.get("content_hash"):
        return add_training_digests(provenance, create_file_sample(video_hash))
    faces = read_stream_faces(workspace, run)
    streamed_ids = faces["sample"][faces["step"] <= step].dropna()
    for dataset in list_datasets(workspace):
        if dataset.id in stream.dataset_ids:
            samples = read_samples(workspace, dataset, with_excluded=True)
            provenance = add_training_digests(provenance, samples[samples["id"].isin(streamed_ids)])
    return provenance


def upgrade_provenance(workspace: Workspace, provenance: dict[str, Any]) -> dict[str, Any]:
    """Return `provenance` without legacy digests, for a new model file. One that has none is returned as it is.

    Legacy digests mix files with subjects' names, and only a match tells them apart. Those that match a file in
    `workspace` are retained. Those that match nothing stay in the legacy model file, which the result refers to.
    """
    if LEGACY_DIGESTS_KEY not in provenance:
        return provenance
    legacy_digests, datasets = _decode_digests(provenance, LEGACY_DIGESTS_KEY), list_datasets(workspace)
    samples = _read_all_samples(workspace, datasets)
    upgraded = {key: value for key, value in provenance.items() if key != LEGACY_DIGESTS_KEY}
    if _has_unmatched_digests(legacy_digests, samples, datasets):
        upgraded[LEGACY_ANCESTORS_KEY] = _find_legacy_models(workspace, provenance[LEGACY_DIGESTS_KEY])
    return _add_file_digests(upgraded, np.intersect1d(legacy_digests, _compute_digests(_build_file_keys(samples))))


def create_file_sample(content_hash: str) -> pd.DataFrame:
    """Return a one-row sample table for a file that belongs to no dataset."""
    return pd.DataFrame({"content_hash": [content_hash]}).reindex(columns=IDENTITY_COLUMNS)


def find_exact_leakage(provenance: dict[str, Any], samples: pd.DataFrame, datasets: Sequence[Dataset]) -> Leakage:
    """Return the leakage that the model file alone shows: identical files, and their subjects among `samples`."""
    return _match_digests(_get_digests(provenance), samples, datasets)


def find_leakage(
    workspace: Workspace,
    provenance: dict[str, Any],
    samples: pd.DataFrame,
    datasets: Sequence[Dataset],
    progress: ProgressCallback = null_progress,
) -> Leakage:
    """Return the exact leakage, plus the subjects and near-duplicates of the training files that are in `workspace`.

    Args:
        workspace: Searched for the model's training files, in all of its datasets.
        provenance: From the model's metadata.
        samples: Rows of `datasets`.
        datasets: The datasets of `samples`.
        progress: Called while crops are hashed.
    """
    ancestor_digests, has_missing_ancestor = _read_ancestor_digests(workspace, provenance)
    digests = np.union1d(_get_digests(provenance), ancestor_digests)
    exact = replace(_match_digests(digests, samples, datasets), has_missing_files=has_missing_ancestor)
    if not digests.size:
        return exact
    all_datasets = list_datasets(workspace)
    for dataset in all_datasets:
        fill_missing_hashes(workspace, dataset, progress)
    all_samples = _read_all_samples(workspace, all_datasets)
    training = all_samples[np.isin(_compute_digests(_build_file_keys(all_samples)), digests)]
    near_duplicates = np.zeros(len(samples), bool)
    crop_specs = {dataset.id: dataset.crop_spec for dataset in all_datasets}
    for crop_spec in {crop_specs[dataset_id] for dataset_id in training["dataset_id"].unique()}:
        hashed = samples[~exact.files]
        hashed = hashed.assign(looks=_get_perceptual_hashes(workspace, hashed, datasets, crop_spec, progress))
        near_duplicates[~exact.files] |= _compute_near_duplicate_mask(
            hashed, training[training["dataset_id"].map(crop_specs) == crop_spec]
        )
    subjects = _build_subject_keys(samples, datasets)
    training_subjects = pd.concat([_build_subject_keys(training, all_datasets), subjects[near_duplicates]]).dropna()
    return Leakage(
        files=exact.files | near_duplicates,
        subjects=exact.subjects | subjects.isin(training_subjects).to_numpy(),
        near_duplicates=near_duplicates,
        has_missing_files=has_missing_ancestor or _has_unmatched_digests(digests, all_samples, all_datasets),
    )


def _match_digests(digests: np.ndarray, samples: pd.DataFrame, datasets: Sequence[Dataset]) -> Leakage:
    files, subjects = (
        np.isin(_compute_digests(_build_file_keys(samples)), digests),
        _build_subject_keys(samples, datasets),
    )
    in_legacy_digests = np.isin(_compute_digests(subjects), digests)
    return Leakage(files, in_legacy_digests | subjects.isin(subjects[files].dropna()).to_numpy(), np.zeros_like(files))


def _has_unmatched_digests(digests: np.ndarray, samples: pd.DataFrame, datasets: Sequence[Dataset]) -> bool:
    keys = [*_build_file_keys(samples).unique(), *_build_subject_keys(samples, datasets).unique()]
    return not np.isin(digests, _compute_digests(keys)).all()


def _read_all_samples(workspace: Workspace, datasets: Sequence[Dataset]) -> pd.DataFrame:
    """Include excluded samples, since a model may have been fitted on them before they were excluded."""
    columns = [*IDENTITY_COLUMNS, "label", "looks"]
    with workspace.session():
        tables = [read_samples(workspace, dataset, with_excluded=True)[columns] for dataset in datasets]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def _get_perceptual_hashes(
    workspace: Workspace,
    samples: pd.DataFrame,
    datasets: Sequence[Dataset],
    crop_spec: CropSpec,
    progress: ProgressCallback,
) -> np.ndarray:
    """Return each sample's hash under `crop_spec`. A stored hash is valid only for its own dataset's crop spec."""
    hashes = samples["looks"].to_numpy(dtype=object, copy=True)
    for dataset in datasets:
        if dataset.crop_spec != crop_spec:
            rows = np.flatnonzero((samples["dataset_id"] == dataset.id) & (samples["status"] == "ok"))
            for index, file in enumerate(get_crop_paths(workspace, dataset, samples.iloc[rows], crop_spec, progress)):
                progress("Checking for training images", index, len(rows))
                hashes[rows[index]] = hash_crop(read_crop(file))
    return hashes


def _compute_near_duplicate_mask(samples: pd.DataFrame, training: pd.DataFrame) -> np.ndarray:
    """Return which `samples` are near-duplicates of a row of `training` that has no conflicting label.

    A good print or replay has the perceptual hash of the live image that it shows, and is still a new capture.
    """
    matches = np.zeros(len(samples), bool)
    labels, training_labels = (table["label"].astype("str").fillna("") for table in (samples, training))
    for label in labels.unique():
        rows, hashes = _decode_perceptual_hashes(samples["looks"].where(labels == label))
        candidates = training[training_labels.isin([label, ""])] if label else training
        matches[rows] = find_near_duplicates(hashes, _decode_perceptual_hashes(candidates["looks"])[1]) >= 0
    return matches


def _decode_perceptual_hashes(column: pd.Series) -> tuple[np.ndarray, Hashes]:
    """Return the indices of the rows that have a hash, and those hashes."""
    rows = np.flatnonzero(column.astype("str").str.len() == 2 * HASH_BYTES)
    return rows, np.frombuffer(bytes.fromhex("".join(column.iloc[rows])), np.uint8).reshape(-1, HASH_BYTES)


def _find_legacy_models(workspace: Workspace, encoded_digests: Any) -> list[str]:
    hashes = set()
    for name in list_model_names(workspace):
        with suppress(SpooflensError):  # skip corrupt model files
            model_ref = find_model(workspace, name)
            if read_metadata(model_ref.file).provenance.get(LEGACY_DIGESTS_KEY) == encoded_digests:
                hashes.add(model_ref.hash)
    return sorted(hashes)


def _read_ancestor_digests(workspace: Workspace, provenance: dict[str, Any]) -> tuple[np.ndarray, bool]:
    """Return the digests of a legacy ancestor, and whether the model has one that is not in `workspace`."""
    ancestors = provenance.get(LEGACY_ANCESTORS_KEY)
    if isinstance(ancestors, list):
        for name in list_model_names(workspace):
            with suppress(SpooflensError):
                if (model_ref := find_model(workspace, name)).hash in ancestors:
                    return _get_digests(read_metadata(model_ref.file).provenance), False
    return np.array([], DIGEST_DTYPE), ancestors is not None


def _add_file_digests(provenance: dict[str, Any], digests: np.ndarray) -> dict[str, Any]:
    merged = np.union1d(_decode_digests(provenance, FILE_DIGESTS_KEY), digests)
    return provenance | {FILE_DIGESTS_KEY: base64.b64encode(merged.tobytes()).decode()}


def _get_digests(provenance: dict[str, Any]) -> np.ndarray:
    return np.union1d(_decode_digests(provenance, FILE_DIGESTS_KEY), _decode_digests(provenance, LEGACY_DIGESTS_KEY))


def _decode_digests(provenance: dict[str, Any], key: str) -> np.ndarray:
    try:
        return np.frombuffer(base64.b64decode(provenance.get(key, "")), DIGEST_DTYPE)
    except (TypeError, ValueError):  # an imported model file may store any value under this key
        return np.array([], DIGEST_DTYPE)


def _build_file_keys(samples: pd.DataFrame) -> pd.Series:
    rows = samples["array_row"].astype("Int64").astype("str").fillna("")
    return "file/" + samples["content_hash"].astype("str") + "/" + rows


def _build_subject_keys(samples: pd.DataFrame, datasets: Sequence[Dataset]) -> pd.Series:
    """Return a key for each subject. `alice` is global; an ID like `01` is scoped to its public dataset or domain."""
    public = {
        dataset.id: dataset.layout for dataset in datasets if dataset.layout not in (*CUSTOM_DATASET_FORMATS, "flip")
    }
    names = samples["subject"].astype("str").str.casefold()
    origins = samples["dataset_id"].map(public).astype("str").fillna(samples["domain"].astype("str"))
    return "subject/" + origins.where(names.str.contains(r"\d"), "") + "/" + names


def _compute_digests(keys: Iterable[Any]) -> np.ndarray:
    return np.array([hashlib.sha256(str(key).encode()).digest()[: DIGEST_DTYPE.itemsize] for key in keys], DIGEST_DTYPE)
