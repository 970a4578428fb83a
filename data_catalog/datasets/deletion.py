"""Deleting a dataset so that no trace of its subjects stays in the workspace."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

import duckdb

from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.edits import drop_unused_edits, transfer_edits
from spooflens.data_catalog.datasets.records import (
    Dataset,
    get_features_directory,
    get_originals_directory,
    list_datasets,
)
from spooflens.data_catalog.storage.cleanup import is_running, mark_interrupted
from spooflens.data_catalog.storage.owned_files import (
    DATASET_FILES,
    DERIVED_FILES,
    RUN_FILES,
    list_names,
    prune_manifest,
    record_originals,
    remove_originals,
    remove_owned_files,
)
from spooflens.data_catalog.storage.relocation import move_paths
from spooflens.data_catalog.storage.workspace import Workspace
from spooflens.data_catalog.storage.workspace_directory import list_owned_entries

ERROR_DELETED = "the cause was deleted with the dataset"


def count_copied_faces(workspace: Workspace, dataset: Dataset) -> dict[Dataset, int]:
    """Return the datasets that were saved from a lasso selection and hold faces of `dataset`, with their counts."""
    sql = "SELECT dataset_id, count(*) AS faces FROM store.samples WHERE copied_from = ? GROUP BY ALL"
    faces = {row["dataset_id"]: row["faces"] for row in workspace.fetch_rows(sql, dataset.id)}
    return {other: faces[other.id] for other in list_datasets(workspace) if other.id in faces}


def delete_dataset(workspace: Workspace, dataset: Dataset, successor: Dataset | None = None) -> bool:
    """Delete a dataset's files and rows, and anonymize the runs that used it.

    The user's originals stay. Past runs keep their scores and labels, without file and subject names. Files are deleted
    before rows, which frees space on a full disk, and lets an interrupted deletion be repeated.

    Args:
        workspace: The workspace that holds `dataset`.
        dataset: The dataset to delete.
        successor: The dataset that replaces it. It inherits the edits and the copied faces, which are otherwise
            deleted.

    Returns:
        Whether the catalog file was rewritten without the deleted rows. If not, that happens when the workspace is next
        opened.

    Raises:
        SpooflensError: A running run uses the dataset.
    """
    mark_interrupted(workspace)
    selections = [] if successor else list(count_copied_faces(workspace, dataset))
    runs = _list_idle_runs(workspace, [dataset, *selections])
    _transfer_originals(workspace, dataset, successor)
    with suppress(SpooflensError):  # a full disk
        workspace.execute("UPDATE store.datasets SET complete = false WHERE id = ?", dataset.id)
    remove_dataset_files(workspace, dataset)
    for run in runs:
        remove_owned_files(workspace.get_run_directory(run), RUN_FILES.fullmatch)
    delete_derived(workspace, dataset)
    for selection in selections:
        remove_unused_files(workspace, selection, excluded_source=dataset)
        _remove_transferred_originals(workspace, selection, dataset)
    with workspace.transaction() as database:
        if successor:
            sql = "UPDATE store.samples SET copied_from = ? WHERE copied_from = ?"
            database.execute(sql, [successor.id, dataset.id])
            transfer_edits(workspace, dataset, successor)
        _anonymize_runs(database, dataset, runs)
        _delete_rows(database, dataset)
        drop_unused_edits(workspace, [dataset, *([successor] if successor else selections)])
        emptied = [selection for selection in selections if not _has_samples(workspace, selection)]
        for selection in emptied:
            remove_dataset_files(workspace, selection)
            _delete_rows(database, selection)
    with suppress(SpooflensError):
        workspace.drop_deleted_rows()
        return True
    return False


def remove_dataset_files(workspace: Workspace, dataset: Dataset) -> None:
    """Delete what spooflens wrote to the dataset's directory. Files that the user added stay."""
    directory = workspace.get_dataset_directory(dataset.id)
    remove_originals(get_originals_directory(workspace, dataset), _list_cataloged_originals(workspace, dataset))
    remove_temporary_directory(directory / ".unpacking")  # an extraction that was interrupted
    remove_owned_files(directory, DATASET_FILES.fullmatch)


def _list_cataloged_originals(workspace: Workspace, dataset: Dataset) -> set[Path]:
    if not (directory := get_originals_directory(workspace, dataset)).exists():
        return set()
    sql = "SELECT path FROM store.samples WHERE dataset_id = $1 UNION SELECT source FROM store.datasets WHERE id = $1"
    return _filter_relative_paths(directory, [row["path"] for row in workspace.fetch_rows(sql, dataset.id)])


def remove_unused_files(workspace: Workspace, dataset: Dataset, excluded_source: Dataset | None = None) -> None:
    """Delete the crops that no sample refers to, and the caches derived from them.

    Args:
        workspace: The workspace that holds `dataset`.
        dataset: The dataset to clean up.
        excluded_source: Samples that were copied from this dataset do not count as references.
    """
    sql = "SELECT crop FROM store.samples WHERE dataset_id = ? AND coalesce(copied_from <> ?, true)"
    used = set(workspace.fetch_dataframe(sql, dataset.id, excluded_source and excluded_source.id)["crop"])
    crops = workspace.get_dataset_directory(dataset.id).glob("crops/*")
    unused = [file for file in crops if file.name.rsplit("-", 1)[0] not in used]
    features = get_features_directory(workspace, dataset.id).glob("*/[!.]*")
    unused += [file for file in features if file.name.rsplit("-", 2)[0] not in used]
    directory = workspace.get_dataset_directory(dataset.id)
    unused = [file for file in unused if DATASET_FILES.fullmatch(file.relative_to(directory).as_posix())]
    if unused:
        delete_derived(workspace, dataset)
    for file in unused:
        file.unlink(missing_ok=True)


def delete_derived(workspace: Workspace, dataset: Dataset) -> None:
    """Delete every cache that was computed from `dataset`."""
    for entry in list_owned_entries(workspace.root, "derived"):
        for directory in [entry] if entry.name == dataset.id else list(entry.rglob(dataset.id)):
            remove_owned_files(directory, DERIVED_FILES.fullmatch)


def remove_temporary_directory(directory: Path) -> None:
    """Delete a temporary directory with all its contents. For any other, use `remove_owned_files`."""
    if directory.exists():
        shutil.rmtree(directory)


def _list_idle_runs(workspace: Workspace, datasets: list[Dataset]) -> list[int]:
    sql = "SELECT id, kind, status FROM runs WHERE list_has_any(dataset_ids, ?)"
    runs = workspace.fetch_rows(sql, [dataset.id for dataset in datasets])
    for run in runs:
        if run["status"] == "running" and is_running(workspace, run["id"]):
            raise SpooflensError(f"run {run['id']} ({run['kind']}) is using {datasets[0].name!r}; stop it first")
    return [run["id"] for run in runs]


def _has_samples(workspace: Workspace, dataset: Dataset) -> bool:
    return workspace.fetch_value("SELECT count(*) > 0 FROM store.samples WHERE dataset_id = ?", dataset.id)


def _transfer_originals(workspace: Workspace, dataset: Dataset, successor: Dataset | None) -> None:
    """Copy an upload's or a recording's originals, which exist nowhere else, to the datasets imported from them."""
    if not (source_directory := get_originals_directory(workspace, dataset)).exists():
        return
    for recipient in list_datasets(workspace):
        sql = "SELECT DISTINCT path FROM store.samples WHERE dataset_id = ? AND coalesce(copied_from <> ?, true)"
        paths = [row["path"] for row in workspace.fetch_rows(sql, recipient.id, None if successor else dataset.id)]
        if recipient.id == dataset.id or not (used := _filter_relative_paths(source_directory, paths)):
            continue
        target_directory = get_originals_directory(workspace, recipient)
        parts = (
            {Path()}
            if successor and recipient.id == successor.id
            else used | _filter_relative_paths(source_directory, [recipient.source])
        )
        names = [
            name for name in list_names(source_directory) if not parts.isdisjoint([Path(name), *Path(name).parents])
        ]
        record_originals(target_directory, names, _list_cataloged_originals(workspace, recipient))
        for name in names:
            if (source_directory / name).is_file():
                with atomic_write(target_directory / name) as temporary_path:
                    shutil.copy2(source_directory / name, temporary_path)
        with workspace.transaction() as database:
            move_paths(database, str(source_directory), str(target_directory), recipient.id)


def _remove_transferred_originals(workspace: Workspace, selection: Dataset, dataset: Dataset) -> None:
    """Delete the originals that `selection` received when `dataset` replaced another, and their empty directories."""
    sql = "SELECT DISTINCT path FROM store.samples WHERE dataset_id = ? AND copied_from = ?"
    target_directory = get_originals_directory(workspace, selection)
    for part in _filter_relative_paths(
        target_directory, [row["path"] for row in workspace.fetch_rows(sql, selection.id, dataset.id)]
    ):
        (target_directory / part).unlink(missing_ok=True)
        for directory in part.parents:
            with suppress(OSError):  # the directory is not empty
                (target_directory / directory).rmdir()
    prune_manifest(target_directory)


def _filter_relative_paths(directory: Path, paths: list[str]) -> set[Path]:
    """Return the `paths` that resolve to below `directory`, relative to it."""
    real = Path(os.path.realpath(directory))
    return {path.relative_to(real) for path in map(Path, map(os.path.realpath, paths)) if path.is_relative_to(real)}


def _anonymize_runs(database: duckdb.DuckDBPyConnection, dataset: Dataset, runs: list[int]) -> None:
    """Replace names by salted hashes, which preserve the grouping and so every rate and interval."""
    run_filter = "IN (SELECT unnest($runs::INTEGER[]))"
    database.execute(
        f"""UPDATE store.predictions
        SET path = NULL, subject = left(sha256($salt || subject), 12), video = left(sha256($salt || video), 12),
            domain = CASE WHEN domain = $name THEN domain ELSE left(sha256($salt || domain), 12) END
        WHERE run {run_filter}
        AND (dataset = $name OR sample IN (SELECT id FROM store.samples WHERE copied_from = $id))""",
        {"runs": runs, "id": dataset.id, "name": dataset.name, "salt": uuid.uuid4().hex},
    )
    sql = f"UPDATE store.runs SET error = $error WHERE error IS NOT NULL AND id {run_filter}"
    database.execute(sql, {"runs": runs, "error": ERROR_DELETED})
    for table, projection in (("stream_faces", "x = NULL, y = NULL"), ("stream_steps", "bank_x = [], bank_y = []")):
        database.execute(f"UPDATE store.{table} SET {projection} WHERE run {run_filter}", {"runs": runs})


def _delete_rows(database: duckdb.DuckDBPyConnection, dataset: Dataset) -> None:
    database.execute("DELETE FROM store.samples WHERE ? IN (dataset_id, copied_from)", [dataset.id])
    database.execute("DELETE FROM store.passed_over WHERE dataset_id = ?", [dataset.id])
    database.execute("DELETE FROM store.runs WHERE kind = 'import' AND list_contains(dataset_ids, ?)", [dataset.id])
    database.execute("DELETE FROM store.datasets WHERE id = ?", [dataset.id])
    # A killed job's stage can name the dataset. A running job writes its stage again.
    database.execute("UPDATE store.jobs SET stage = ''")
    database.execute("UPDATE store.upkeep SET holds_deleted_rows = true")
