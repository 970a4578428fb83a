"""Pooling of the frame scores in a prediction table into video scores."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from spooflens.core.metrics.temporal_pooling import Pooling, pool_scores

VIDEO_KEY_COLUMNS = ["dataset", "video"]
FRAME_ORDER_COLUMNS = [
    "sample",
    "id",
    "frame",
]  # the first non-null one orders a row; IDs increase with time


class VideoScoreAccumulator:
    """Accumulates the scores of videos whose frames arrive in any order, and may repeat as in a stream."""

    def __init__(self, rule: Pooling) -> None:
        self._rule = rule
        self._frames: dict[tuple, dict[float, tuple[float, int]]] = defaultdict(dict)

    def add(self, predictions: pd.DataFrame, column: str = "p_live") -> pd.Series:
        """Add the frame scores in `column` of `predictions`.

        A repeated frame counts once, with its mean score, so that it cannot outweigh its neighbors.

        Returns:
            The score of each video in `predictions` over all frames so far, indexed by its last scored row.
        """
        rows = predictions.reindex(columns=[*VIDEO_KEY_COLUMNS, *FRAME_ORDER_COLUMNS, column]).dropna(
            subset=["video", column]
        )
        times = rows[FRAME_ORDER_COLUMNS].astype(float).bfill(axis=1)[FRAME_ORDER_COLUMNS[0]]
        videos = zip(rows["dataset"].astype(object).fillna(""), rows["video"], strict=True)
        last_rows: dict[tuple, Any] = {}
        for index, video, time, score in zip(rows.index, videos, times.tolist(), rows[column].tolist(), strict=True):
            frames, last_rows[video] = self._frames[video], index
            position = len(frames) if np.isnan(time) else time
            total, count = frames.get(position, (0.0, 0))
            frames[position] = total + score, count + 1
        return pd.Series(
            {index: self._compute_score(video) for video, index in last_rows.items()}, dtype=float, name=column
        )

    def _compute_score(self, video: tuple) -> float:
        return pool_scores([total / count for _, (total, count) in sorted(self._frames[video].items())], self._rule)


class RunScoreAccumulator:
    """Computes the video scores that a run stores with its predictions, so that no SQL query has to pool frames."""

    def __init__(self, rule: Pooling) -> None:
        self._rule = rule
        self._series = {column: VideoScoreAccumulator(rule) for column in ("p_live", "p_live_unadapted")}
        self._units: set[str] = set()

    @property
    def unit_and_pooling(self) -> tuple[str | None, Pooling | None]:
        return describe_units(self._units, self._rule)

    def add(self, predictions: pd.DataFrame, stream_faces: pd.DataFrame | None) -> pd.DataFrame:
        """Return rows for the table `video_scores`: one per video or, in a stream, per video and step."""
        self._units |= get_units(predictions)
        if "video" not in predictions or predictions["video"].isna().all():
            return pd.DataFrame()
        frames = predictions.set_index("position")
        frames = frames.assign(step=0) if stream_faces is None else frames.join(stream_faces.set_index("position"))
        steps = [
            pd.concat([scores.add(step, column) for column, scores in self._series.items()], axis=1)
            for _, step in frames.groupby("step", dropna=False)
        ]
        return pd.concat(steps).rename_axis("position").reset_index()


def get_units(predictions: pd.DataFrame) -> set[str]:
    """Return the units of the scored rows. Camera frames have no dataset, and the rows of a score file no sample ID."""
    is_present = (
        predictions.reindex(columns=[*VIDEO_KEY_COLUMNS, *FRAME_ORDER_COLUMNS, "p_live"])
        .dropna(subset="p_live")
        .notna()
    )
    cases = [is_present["video"], is_present["frame"] | ~is_present["dataset"], is_present["sample"] | is_present["id"]]
    return set(np.select(cases, ["video", "frame", "picture"], "sample").tolist())


def describe_units(units: set[str], rule: Pooling) -> tuple[str | None, Pooling | None]:
    """Return a name for `units`, such as "picture or video", and `rule` if they include videos."""
    return " or ".join(sorted(units)) or None, rule if "video" in units else None
