"""A run has one HTER: in its metrics, on the Results tab, on the Stream tab and in SQL."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from spooflens.app.presentation.results.markup import render_run
from spooflens.app.services.evaluation.result import evaluate_scores
from spooflens.app.services.results import run_metrics
from spooflens.core.evaluation.prediction_table import aggregate_by_file, summarize_predictions
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows, find_run
from spooflens.data_catalog.runs.streams import read_stream_curves
from spooflens.data_catalog.storage.migrations import MIGRATIONS
from spooflens.data_catalog.storage.workspace import Workspace

VIDEOS = {
    "blink": ("live", [0.9, 0.9, 0.1, 0.9, 0.9, 0.9]),
    "swap": ("spoof", [0.9, 0.9, 0.9, 0.9, 0.2, 0.1]),
    "screen": ("spoof", [0.1, 0.1, 0.1, 0.7, 0.1, 0.1]),
}
HTER = {"worst_stretch": 0, "mean": 0.25}  # the mean accepts the swap; per frame it would be 0.29
NO_BANK = {"seconds": 1, "updated": False} | {name: [0] for name in ("live_bank", "spoof_bank", "bank_x", "bank_y")}


def make_frames():
    rows = [(video, label, score) for video, (label, scores) in VIDEOS.items() for score in scores]
    table = pd.DataFrame(rows, columns=["video", "label", "p_live"])
    return table.assign(id=table.index, dataset="door", status="ok")


def make_stream_tables(table, batch_size=4):
    """Unadapted, every frame is accepted."""
    table = table.reset_index(drop=True)
    steps = table.index // batch_size + 1
    return {
        "predictions": build_prediction_rows(table, table["p_live"], 0.5).assign(step=steps),
        "stream_faces": pd.DataFrame({"position": table.index, "step": steps, "p_live_unadapted": 0.6}),
        "stream_steps": pd.DataFrame([NO_BANK | {"step": step} for step in steps.unique()]),
    }


def select_steps(tables, steps):
    selected = {name: rows[rows["step"].isin(steps)] for name, rows in tables.items()}
    return selected | {"predictions": selected["predictions"].drop(columns="step")}


def assert_consistent_hter(workspace, run, rule):
    adapted, unadapted = run_metrics.load_run_series(workspace, [run])
    last = read_stream_curves(workspace, [run], 99)[0].iloc[-1]
    assert adapted.estimates["hter"].value == last["error"] == HTER[rule]
    assert unadapted.estimates["hter"].value == last["error_unadapted"] == 0.5
    assert (adapted.unit, adapted.video_score, last["live"], last["spoof"]) == ("video", rule, 1, 2)
    assert workspace.fetch_value("SELECT count(*) FROM file_predictions WHERE NOT correct") == (rule == "mean")
    assert "Rates are per video" in render_run(find_run(workspace, run))


@pytest.mark.parametrize("rule", HTER)
def test_repeated_shuffled_stream_has_consistent_hter_at_every_step(workspace, rule):
    played = pd.concat([make_frames(), make_frames()]).sample(frac=1, random_state=0)
    tables = make_stream_tables(played)
    with RunRecorder(workspace, "adapt", {}, video_score=rule) as run:
        for steps in ([1], [2, 3, 4], range(5, 10)):
            run.add(**select_steps(tables, steps))
    assert_consistent_hter(workspace, run.id, rule)
    (curve,) = read_stream_curves(workspace, [run.id], 99)
    both_classes = curve[(curve["live"] > 0) & (curve["spoof"] > 0)]
    cumulative_hter = [summarize_predictions(played[: 4 * step], 0.5, rule).rates.hter for step in both_classes["step"]]
    assert both_classes["error"].tolist() == cumulative_hter and len(set(cumulative_hter)) > 1


def test_format_1_stream_keeps_mean_pooling(tmp_path):
    with duckdb.connect(tmp_path / "catalog.duckdb") as database:
        database.execute(MIGRATIONS[0].read_text())
        database.execute(
            """UPDATE store.format SET version = 1;
            INSERT INTO store.runs
            VALUES (1, 'adapt', 'finished', NULL, NULL, [], [], '{}', '{}', NULL, NULL, now(), now())"""
        )
        for table, rows in select_steps(make_stream_tables(make_frames()), range(9)).items():
            database.register("old", rows.assign(run=1).drop(columns="scene", errors="ignore"))
            database.execute(f"INSERT INTO store.{table} BY NAME FROM old")
    assert_consistent_hter(Workspace(tmp_path), 1, "mean")


@pytest.mark.parametrize("rule", HTER)
def test_score_file_is_pooled_in_row_order(workspace, tmp_path, rule):
    make_frames().to_csv(tmp_path / "scores.csv", index=False)
    evaluation = evaluate_scores(workspace, tmp_path / "scores.csv", video_score=rule)
    (series,) = run_metrics.load_run_series(workspace, [evaluation.run])
    assert evaluation.summary.rates.hter == series.estimates["hter"].value == HTER[rule]
    assert (evaluation.summary.unit, evaluation.per_frame.unit, evaluation.summary.video_score) == (
        "video",
        "frame",
        rule,
    )


def test_summary_unit_lists_every_scored_unit():
    photo = pd.DataFrame([{"id": 99, "dataset": "door", "label": "live", "p_live": 0.8, "status": "ok"}])
    unscored = photo.assign(video="dark", p_live=np.nan, status="no_face")
    assert summarize_predictions(pd.concat([photo, unscored]), 0.5).unit == "picture"
    assert summarize_predictions(pd.concat([photo, make_frames()]), 0.5).unit == "picture or video"
    assert aggregate_by_file(pd.concat([make_frames(), photo]))["p_live"].tolist() == [0.8, 0.9, 0.1, 0.2]
