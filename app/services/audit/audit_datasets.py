"""Auditing datasets for label errors, leakage and shortcuts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from spooflens.app.services.datasets.browse import format_file_name
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.csv_writer import save_csv
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.parallel import map_in_parallel
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.datasets import audit
from spooflens.data_catalog.datasets.duplicate_groups import find_duplicate_groups
from spooflens.data_catalog.datasets.label_errors import read_latest_scores
from spooflens.data_catalog.datasets.records import Dataset, find_datasets, get_crop_path, get_source_root, read_samples
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class AuditReport:
    """The result of `audit_datasets`.

    Attributes:
        datasets: The audited datasets.
        made: The time of the audit.
        findings: One finding for each check.
        names: The file name of each sample in `findings`, by sample ID.
    """

    datasets: list[Dataset]
    made: datetime
    findings: list[audit.AuditFinding]
    names: dict[int, str]


def audit_datasets(
    workspace: Workspace, data: Sequence[str], progress: ProgressCallback = null_progress, *, model: str | None = None
) -> AuditReport:
    """Check datasets for duplicates, label errors, leakage between splits, class imbalance and shortcuts.

    Several datasets are audited as one, which also finds the faces that they share. The latest evaluation of each
    dataset contributes to the label check.

    Args:
        workspace: The workspace that holds the datasets.
        data: Dataset names.
        progress: Receives progress reports.
        model: A model to evaluate first, so that the label check uses its scores.

    Raises:
        SpooflensError: A dataset is unknown, or all files are excluded.
    """
    datasets = {dataset.id: dataset for dataset in find_datasets(workspace, data)}
    if model:
        from spooflens.app.services.evaluation.evaluate import evaluate  # imports the inference backends

        evaluate(workspace, data, model, progress)
    files = audit.select_one_row_per_file(
        pd.concat([read_samples(workspace, dataset) for dataset in datasets.values()])
    )
    if files.empty:
        raise SpooflensError("every file is excluded, so there is nothing to audit")
    scores = pd.concat([read_latest_scores(workspace, dataset) for dataset in datasets.values()])
    faces = files.assign(scene=find_duplicate_groups)[files["status"] == "ok"]
    measured = [
        _add_measurements(workspace, dataset, faces[faces["dataset_id"] == key], progress)
        for key, dataset in datasets.items()
    ]
    findings = audit.run_checks(
        files, pd.concat(measured).join(scores.set_index(["dataset", "crop"]), on=["dataset", "crop"])
    )
    reported_ids = {sample for finding in findings for group in (finding.samples, *finding.pairs) for sample in group}
    roots = {key: get_source_root(workspace, dataset) for key, dataset in datasets.items()}
    names = {
        row["id"]: format_file_name(roots[row["dataset_id"]], row["path"], row["array_row"])
        for row in files.loc[files["id"].isin(reported_ids), ["id", "dataset_id", "path", "array_row"]].to_dict(
            "records"
        )
    }
    return AuditReport(list(datasets.values()), datetime.now(), findings, names)


def _add_measurements(
    workspace: Workspace, dataset: Dataset, faces: pd.DataFrame, progress: ProgressCallback
) -> pd.DataFrame:
    """Add the pixel measurements to `faces`. They are cached, since an audit is repeated after each label edit."""
    cache_path, cached_measurements = (
        workspace.get_cache_directory([dataset.id]) / "audit-measures.npy",
        np.empty(0, audit.MEASUREMENT_DTYPE),
    )
    with suppress(OSError, ValueError, TypeError, EOFError):  # the cache is missing, damaged or outdated
        cached_measurements = np.load(cache_path).astype(audit.MEASUREMENT_DTYPE, casting="no")
    if missing_crops := list(set(faces["crop"]) - set(cached_measurements["crop"].astype(str))):
        files = (get_crop_path(workspace, dataset.id, crop, dataset.crop_spec) for crop in missing_crops)
        added = np.empty(len(missing_crops), audit.MEASUREMENT_DTYPE)
        for done, measures in enumerate(map_in_parallel(lambda file: audit.measure_crop(read_crop(file)), files)):
            progress("Measuring faces", done, len(missing_crops))
            added[done] = (missing_crops[done], *measures)
        with atomic_write(cache_path) as temporary_path:
            np.save(temporary_path, cached_measurements := np.concatenate([cached_measurements, added]))
    rows = cached_measurements[pd.Index(cached_measurements["crop"].astype(str)).get_indexer(pd.Index(faces["crop"]))]
    return faces.assign(**{name: list(rows[name]) for name in rows.dtype.names or () if name != "crop"})


def export_findings(report: AuditReport, output_path: Path) -> Path:
    """Write a CSV row for each file of each finding, and return `output_path`."""
    rows = ((f.check, f.status, f.message, report.names.get(at)) for f in report.findings for at in f.samples or [0])
    return save_csv(output_path, ("check", "status", "message", "file"), rows)
