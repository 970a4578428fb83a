"""Row selection for the Results tab and reports. `core.metrics` computes all rates from these rows."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pandas as pd

from spooflens.core.metrics.thresholds import UNKNOWN_ATTACK
from spooflens.data_catalog.runs.records import build_titled_runs_sql
from spooflens.data_catalog.storage.workspace import Workspace

ResultRow = dict[str, Any]
SliceKey = Literal["domain", "attack", "subject"]

SNAPSHOT_SQL = f"""
CREATE TEMP TABLE files AS
SELECT run, unadapted, position, sample, dataset, label, coalesce(nullif(attack, ''), '{UNKNOWN_ATTACK}') AS attack,
    subject, domain, CASE WHEN unadapted THEN p_live_unadapted ELSE p_live END AS p_live, threshold,
    scene, frame, CASE WHEN frame IS NOT NULL THEN path END AS path
FROM file_predictions JOIN (
    SELECT id AS run, false AS unadapted FROM store.runs WHERE id IN ({{runs}})
    UNION ALL SELECT DISTINCT run, true FROM store.stream_faces WHERE run IN ({{runs}})
) USING (run)
WHERE run IN ({{runs}})
"""

SERIES_SQL = """
SELECT * EXCLUDE (run, unadapted, domain),
    coalesce(domain, dataset, 'all') AS by_domain,
    CASE WHEN label = 'live' THEN 'live' ELSE attack END AS by_attack,
    coalesce(dataset || ': ', '') || coalesce(subject, 'unknown') AS by_subject
FROM files WHERE run = ? AND unadapted = ? ORDER BY position
"""


def read_file_predictions(workspace: Workspace, series: Sequence[tuple[int, bool]]) -> list[pd.DataFrame]:
    """Read the predictions of runs, with one row per image or video.

    The rows are copied to a temporary table first, so that the catalog is locked only briefly.

    Args:
        workspace: The workspace of the runs.
        series: Pairs of a run ID and whether to read the scores of the unadapted model, which only a stream has.

    Returns:
        A table for each pair, which is empty if there are no such predictions. For each `SliceKey`, the column
        `by_<key>` names the slice of the file. The `sample` of a video is its frame with the lowest score.
    """
    run_ids = ", ".join(str(int(run)) for run, _ in series) or "NULL"
    with workspace.open_snapshot(SNAPSHOT_SQL.format(runs=run_ids)) as database:
        return [database.execute(SERIES_SQL, [run, unadapted]).df() for run, unadapted in series]


def search_runs(workspace: Workspace, kind: str | None, words: Sequence[str], limit: int) -> list[ResultRow]:
    """Return the runs whose description contains all `words`, newest first. Without `kind`, imports are omitted."""
    return workspace.fetch_rows(
        f"""SELECT id, kind, status, model, model_title, datasets, method, seed, samples, unit, hter, auc, started,
            CASE WHEN kind NOT IN ('protocol', 'compare') THEN metrics END AS metrics,
            count(*) OVER () AS found
        FROM (
            SELECT *, lower(concat_ws(' ', id, kind, status, model_title, method, array_to_string(datasets, ' ')))
                AS text
            FROM {build_titled_runs_sql()} WHERE coalesce(kind = ?, kind != 'import')
        )
        WHERE len(list_filter(?::VARCHAR[], lambda word: NOT contains(text, lower(word)))) = 0
        ORDER BY id DESC LIMIT ?""",
        kind,
        list(words),
        limit,
    )


def list_run_kinds(workspace: Workspace) -> list[str]:
    """Return the distinct kinds of the workspace's runs, sorted."""
    return [row["kind"] for row in workspace.fetch_rows("SELECT DISTINCT kind FROM runs ORDER BY kind")]


def describe_runs(workspace: Workspace, runs: Sequence[int]) -> list[ResultRow]:
    """Return the rows of the view `runs` for the IDs in `runs`, in that order. Deleted runs are omitted."""
    return workspace.fetch_rows(
        f"""FROM {build_titled_runs_sql()}
        WHERE list_contains($1::INTEGER[], id) ORDER BY list_position($1::INTEGER[], id)""",
        list(runs),
    )


def get_stream_step(workspace: Workspace, run: int, position: int) -> int | None:
    """Return the step at which a stream scored `position`, or None if `run` is not a stream."""
    return workspace.fetch_value("SELECT step FROM store.stream_faces WHERE run = ? AND position = ?", run, position)


def find_disagreeing_files(workspace: Workspace, models: Mapping[int, str], limit: int | None) -> list[ResultRow]:
    """Return the files whose verdicts differ between runs, by descending score range.

    Args:
        workspace: The workspace of the runs.
        models: The model name for each run ID. Runs on one dataset must list its samples in the same order.
        limit: The maximum number of rows. The column `total` counts the rows without this limit.
    """
    return workspace.fetch_rows(
        """SELECT dataset, arg_min(sample, p_live) AS sample, arg_min(path, p_live) AS path, any_value(label) AS label,
            map(list(model ORDER BY files.run), list(p_live ORDER BY files.run)) AS p_live,
            map(list(model ORDER BY files.run), list(verdict ORDER BY files.run)) AS verdict,
            map(list(model ORDER BY files.run), list(files.run ORDER BY files.run)) AS run, count(*) OVER () AS total
        FROM file_predictions AS files
        JOIN (SELECT unnest(?::INTEGER[]) AS run, unnest(?::VARCHAR[]) AS model) USING (run)
        GROUP BY dataset, video, CASE WHEN video IS NULL THEN position END HAVING count(DISTINCT files.verdict) > 1
        ORDER BY max(files.p_live) - min(files.p_live) DESC, min(files.sample) LIMIT ?""",
        list(models),
        list(models.values()),
        limit,
    )
