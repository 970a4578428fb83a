"""Queries on a dataset's contents: counts, skipped files and filtered samples."""

from collections.abc import Sequence
from dataclasses import dataclass

from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.storage.workspace import Workspace

UNLABELED = "unlabelled"
FACETS = ("attack", "split", "domain", "subject")
STATES = ("edited", "excluded")
FILE_COUNT_SQL = "count(DISTINCT (path, array_row))"


@dataclass(frozen=True)
class LabelCount:
    """The counts for one label."""

    label: str
    files: int
    faces: int
    subjects: int
    no_face: int
    errors: int


@dataclass(frozen=True)
class SampleFilter:
    """A filter on samples. A field that is None matches everything."""

    label: str | None = None
    attack: str | None = None
    split: str | None = None
    domain: str | None = None
    subject: str | None = None
    state: str | None = None
    """One of `STATES`. Excluded files match only `excluded`."""
    sample_ids: Sequence[int] | None = None
    """Restricts the result to these samples, including excluded ones."""


def count_by_label(workspace: Workspace, dataset: Dataset) -> list[LabelCount]:
    """Count the dataset's files, faces, subjects and failures for each label."""
    rows = workspace.fetch_rows(
        f"""SELECT coalesce(label, '{UNLABELED}') AS label, {FILE_COUNT_SQL} AS files, count(crop) AS faces,
            count(DISTINCT subject) AS subjects,
            count(*) FILTER (status = 'no_face') AS no_face, count(*) FILTER (status = 'error') AS errors
        FROM samples WHERE dataset_id = ? GROUP BY 1 ORDER BY 1""",
        dataset.id,
    )
    return [LabelCount(**row) for row in rows]


def count_by_facet(workspace: Workspace, dataset: Dataset) -> dict[str, dict[str, int]]:
    """Return the file count of each value of each of `FACETS`."""
    query = " UNION ALL ".join(
        f"""SELECT '{facet}' AS facet, {facet} AS value, {FILE_COUNT_SQL} AS files FROM samples
        WHERE dataset_id = $1 AND {facet} IS NOT NULL GROUP BY ALL"""
        for facet in FACETS
    )
    rows = workspace.fetch_rows(f"{query} ORDER BY value", dataset.id)
    return {facet: {row["value"]: row["files"] for row in rows if row["facet"] == facet} for facet in FACETS}


def count_by_state(workspace: Workspace, dataset: Dataset) -> dict[str, int]:
    """Return the file count of each of `STATES`."""
    return workspace.fetch_rows(
        f"""SELECT {FILE_COUNT_SQL} FILTER (edited AND NOT excluded) AS edited,
            {FILE_COUNT_SQL} FILTER (excluded) AS excluded
        FROM store.mended_samples WHERE dataset_id = ?""",
        dataset.id,
    )[0]


def list_skipped_files(workspace: Workspace, dataset: Dataset, limit: int | None) -> tuple[int, list[tuple[str, str]]]:
    """Return the number of files that gave no face, and the path and reason of the first `limit`."""
    rows = workspace.fetch_rows(
        """SELECT *, count(*) OVER () AS total FROM (
            SELECT path, coalesce(error, 'no face found') AS reason FROM store.samples
            WHERE dataset_id = $1 AND status <> 'ok'
            UNION ALL SELECT path, reason FROM store.passed_over WHERE dataset_id = $1
        ) ORDER BY path LIMIT $2""",
        dataset.id,
        limit,
    )
    return rows[0]["total"] if rows else 0, [(row["path"], row["reason"]) for row in rows]


def find_faces(workspace: Workspace, dataset: Dataset, sample_filter: SampleFilter, shuffle: bool = False) -> list[int]:
    """Return one sample ID for each matching file that has a face.

    Args:
        workspace: The workspace that holds `dataset`.
        dataset: The dataset to search.
        sample_filter: The conditions.
        shuffle: Whether to use a fixed pseudo-random order in place of the import order.
    """
    facets = ("label", *FACETS)
    matches = " AND ".join(
        f"(${position}::VARCHAR IS NULL OR coalesce({facet}, '{UNLABELED}') = ${position})"
        for position, facet in enumerate(facets, 4)
    )
    return workspace.fetch_value(
        f"""SELECT coalesce(list(id ORDER BY {"hash(crop), id" if shuffle else "id"}), []) FROM (
            SELECT quantile_disc(id, 0.5) AS id, min(crop) AS crop FROM store.mended_samples
            WHERE dataset_id = $1 AND status = 'ok' AND {matches} AND CASE
                WHEN $2 = 'excluded' THEN excluded
                WHEN $2 = 'edited' THEN edited AND NOT excluded
                ELSE NOT excluded OR $3::BIGINT[] IS NOT NULL END
            AND ($3 IS NULL OR id IN (SELECT unnest($3)))
            GROUP BY path, array_row
        )""",
        dataset.id,
        sample_filter.state,
        None if sample_filter.sample_ids is None else list(sample_filter.sample_ids),
        *(getattr(sample_filter, facet) for facet in facets),
    )
