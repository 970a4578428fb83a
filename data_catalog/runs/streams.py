"""Queries on the steps, faces and losses of a stored adaptation stream."""

from typing import Any

import pandas as pd

from spooflens.data_catalog.runs.records import read_predictions
from spooflens.data_catalog.storage.workspace import Workspace

MIN_LOGIT_SHIFT = 1e-4  # a smaller mean difference from the source model is rounding error
FACES_SQL = "SELECT * FROM stream_faces WHERE run = $1"
CURVES_SQL = f"""
WITH faces AS ({FACES_SQL}),
-- A video counts once, with its score so far, so a later frame of it can add or remove an error.
scores AS (
    SELECT step, position, label, threshold, dataset, video, CASE WHEN video IS NULL THEN position END AS photo,
        unnest([false, true]) AS unadapted,
        unnest(CASE WHEN video IS NULL THEN [faces.p_live, faces.p_live_unadapted]
            ELSE [pooled.p_live, pooled.p_live_unadapted] END) AS score
    FROM faces LEFT JOIN store.video_scores AS pooled USING (run, position)
),
changes AS (
    SELECT step, unadapted, label, ((score >= threshold) != (label = 'live'))::INT AS wrong,
        (row_number() OVER file = 1)::INT AS more_files, wrong - lag(wrong, 1, 0) OVER file AS more_wrong
    FROM scores WHERE score IS NOT NULL AND label IS NOT NULL
    WINDOW file AS (PARTITION BY unadapted, dataset, video, photo ORDER BY position)
),
errors AS (
    SELECT step,
        sum(more_files) FILTER (label = 'live' AND NOT unadapted) AS live,
        sum(more_files) FILTER (label = 'spoof' AND NOT unadapted) AS spoof,
        sum(more_wrong) FILTER (label = 'live' AND NOT unadapted) AS live_wrong,
        sum(more_wrong) FILTER (label = 'spoof' AND NOT unadapted) AS spoof_wrong,
        sum(more_files) FILTER (label = 'live' AND unadapted) AS live_unadapted,
        sum(more_files) FILTER (label = 'spoof' AND unadapted) AS spoof_unadapted,
        sum(more_wrong) FILTER (label = 'live' AND unadapted) AS live_wrong_unadapted,
        sum(more_wrong) FILTER (label = 'spoof' AND unadapted) AS spoof_wrong_unadapted
    FROM changes GROUP BY step
),
per_step AS (
    SELECT step, max(position) + 1 AS frames, CASE WHEN min(domain) = max(domain) THEN min(domain) END AS domain,
        count_if(pseudo_label = label) AS pseudo_right, count(pseudo_label = label) AS pseudo_known
    FROM faces GROUP BY step
),
totals AS (
    SELECT step, frames, domain, coalesce(sum(COLUMNS('^(live|spoof|pseudo)')) OVER (ORDER BY step), 0)::BIGINT
    FROM per_step LEFT JOIN errors USING (step)
),
entries AS (
    SELECT step, 'live' AS queue, unnest(live_bank) AS position FROM store.stream_steps WHERE run = $1
    UNION ALL SELECT step, 'spoof', unnest(spoof_bank) FROM store.stream_steps WHERE run = $1
),
purity AS (
    SELECT entries.step,
        avg((label = queue)::INT) FILTER (queue = 'live') AS live_purity,
        avg((label = queue)::INT) FILTER (queue = 'spoof') AS spoof_purity
    FROM entries JOIN faces USING (position) GROUP BY entries.step
)
SELECT step, frames, domain, live, spoof, correction, live_purity, spoof_purity,
    list_avg([live_wrong / nullif(live, 0), spoof_wrong / nullif(spoof, 0)]) AS error,
    list_avg([live_wrong_unadapted / nullif(live_unadapted, 0), spoof_wrong_unadapted / nullif(spoof_unadapted, 0)])
        AS error_unadapted,
    pseudo_right / nullif(pseudo_known, 0) AS pseudo_label_accuracy
FROM totals JOIN (FROM store.stream_steps WHERE run = $1) USING (step) LEFT JOIN purity USING (step)
WHERE step <= $2 ORDER BY step
"""


def count_steps(workspace: Workspace, run: int) -> int:
    """Return the number of stored steps of the stream `run`."""
    return workspace.fetch_value("SELECT count(*) FROM store.stream_steps WHERE run = ?", run)


def has_model_updates(workspace: Workspace, run: int, last_step: int) -> bool:
    """Return whether the method or a user's label changed the model at any step up to `last_step`.

    Shifted scores count too, since a custom adapter may leave `Outcome.updated` unset.
    """
    return workspace.fetch_value(
        """SELECT EXISTS (
            FROM store.stream_steps
            WHERE run = $1 AND step <= $2 AND (updated OR (isfinite(correction) AND correction > $3))
        ) OR EXISTS (FROM stream_answers WHERE run = $1 AND step <= $2 AND label IS NOT NULL)""",
        run,
        last_step,
        MIN_LOGIT_SHIFT,
    )


def read_stream_faces(workspace: Workspace, run: int) -> pd.DataFrame:
    """Return the faces of the stream `run`, ordered by position."""
    return workspace.fetch_dataframe(f"{FACES_SQL} ORDER BY position", run)


def read_both_predictions(workspace: Workspace, run: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the predictions of the unadapted model and those of the adapted model."""
    adapted = read_predictions(workspace, run)
    before = workspace.fetch_dataframe("SELECT position, p_live_unadapted FROM store.stream_faces WHERE run = ?", run)
    return adapted.assign(p_live=adapted["position"].map(before.set_index("position")["p_live_unadapted"])), adapted


def read_stream_curves(workspace: Workspace, runs: list[int], last_step: int) -> list[pd.DataFrame]:
    """Return a table with one row per step for each of `runs`.

    `error` is cumulative, and is the mean error rate of the classes seen so far. `domain` is null if a batch mixes
    domains.
    """
    with workspace.transaction() as database:
        return [database.execute(CURVES_SQL, [run, last_step]).df() for run in runs]


def read_losses(workspace: Workspace, run: int, last_step: int) -> pd.DataFrame:
    """Return one row per step that has a loss, and one column per loss in order of first appearance."""
    losses = workspace.fetch_dataframe(
        "FROM stream_losses WHERE run = ? AND step <= ? ORDER BY step, name", run, last_step
    )
    return losses.pivot(index="step", columns="name", values="value")[losses["name"].unique()]


def read_user_labels(workspace: Workspace, run: int, last_step: int) -> list[dict[str, Any]]:
    """Return the user's labels for `run` up to and including `last_step`, in the order they were given."""
    return workspace.fetch_rows("FROM stream_answers WHERE run = ? AND step <= ? ORDER BY turn", run, last_step)


def read_step(workspace: Workspace, run: int, step: int) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the rows of `step - 1` (if any) and `step`, and the faces in the batch of `step` or in either's banks."""
    steps = workspace.fetch_rows("FROM stream_steps WHERE run = $1 AND step IN ($2 - 1, $2) ORDER BY step", run, step)
    bank_positions = [position for row in steps for position in row["live_bank"] + row["spoof_bank"]]
    condition = "step = $2 OR position IN (SELECT unnest($3::INTEGER[]))"
    return steps, workspace.fetch_rows(f"{FACES_SQL} AND ({condition}) ORDER BY position", run, step, bank_positions)


def read_extent(workspace: Workspace, run: int, last_step: int) -> tuple[list[float], list[float]]:
    """Return the [min, max] of the projection's x and of its y, over all steps up to `last_step`."""
    (row,) = workspace.fetch_rows(
        """WITH points AS (
            SELECT x, y FROM store.stream_faces WHERE run = $1 AND step <= $2
            UNION ALL SELECT unnest(bank_x), unnest(bank_y) FROM store.stream_steps WHERE run = $1 AND step <= $2
        ) SELECT [min(x), max(x)] AS x, [min(y), max(y)] AS y FROM points""",
        run,
        last_step,
    )
    return [value or 0 for value in row["x"]], [value or 0 for value in row["y"]]


def find_group_runs(workspace: Workspace, group: str) -> dict[str, int]:
    """Return the run ID of each method that ran on the stream `group`."""
    rows = workspace.fetch_rows("SELECT method, id FROM runs WHERE (settings ->> 'group') = ? ORDER BY id", group)
    return {row["method"]: row["id"] for row in rows}
