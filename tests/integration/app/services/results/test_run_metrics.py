"""The metrics of stored runs must match `summarize_predictions`."""

import numpy as np
import pandas as pd
import pytest

from spooflens.app.presentation.results.charts import plot_det, plot_radars, plot_roc
from spooflens.app.presentation.results.markup import render_run, render_slider
from spooflens.app.presentation.results.report import write_report
from spooflens.app.services.formatting import format_rate
from spooflens.app.services.results import run_metrics
from spooflens.core.checkpoints.pretrained import ModelRef, get_pretrained_model
from spooflens.core.evaluation.prediction_table import aggregate_by_file, summarize_predictions
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows, find_run

RATES = ("hter", "apcer", "bpcer", "acer", "far", "auc", "eer", "tpr_at_fpr_1")


def make_random_predictions(seed, files=300, labels=("live", "spoof", "live", "spoof", None)):
    """Photos and videos, with ties, scores on the threshold, unscored frames and one video name in two datasets."""
    rng, rows = np.random.default_rng(seed), []
    for index in range(files):
        label, is_video = labels[rng.integers(len(labels))], rng.random() < 0.3
        file = {
            "dataset": "abc"[index % 3],
            "domain": "abc"[index % 3],
            "label": label,
            "attack": ("print", "replay", None)[rng.integers(3)] if label == "spoof" else None,
            "subject": f"person {rng.integers(5)}",
            "video": f"clip {index // 3}" if is_video else None,
        }
        for _ in range(rng.integers(1, 5) if is_video else 1):
            score = 1 / (1 + np.exp(-rng.normal(2 if label == "live" else -2, 3)))
            score = round(score * 8) / 8 if seed % 2 else score
            scored = rng.random() > 0.1
            rows.append(file | {"p_live": score if scored else np.nan, "status": "ok" if scored else "no_face"})
    return pd.DataFrame(rows)


def store_run(workspace, table, threshold=0.5, kind="evaluate", settings=None, **tables):
    with RunRecorder(workspace, kind, settings or {}) as run:
        run.add(predictions=build_prediction_rows(table, table["p_live"], threshold), **tables)
    return run.id


def assert_rates_match_summary(actual, table, threshold, names=RATES):
    expected = summarize_predictions(table, threshold).as_dict()
    values = {name: actual[name].value if name in actual else None for name in names}
    assert values == pytest.approx({name: expected[name] for name in names})


@pytest.mark.parametrize(("seed", "files"), [(0, 700), (1, 700), (2, 9), (3, 9)])
def test_series_rates_match_summary(workspace, seed, files):
    table = make_random_predictions(seed, files)
    (series,) = run_metrics.load_run_series(workspace, [store_run(workspace, table)])
    assert_rates_match_summary(series.estimates, table, 0.5)
    for name, rate in summarize_predictions(table, 0.5).estimates.items():
        assert vars(series.estimates[name]) == pytest.approx(vars(rate)), name
    assert list(series.by_domain) == ["a", "b", "c"]
    for domain, rates in series.by_domain.items():
        assert_rates_match_summary(rates, table[table["domain"] == domain], 0.5)


@pytest.mark.parametrize(("scale", "shift", "threshold"), [(1, 0, 0.5), (1, 0, 1.0), (40, -25, -5.0), (0, 0.5, 0.5)])
def test_threshold_sweep_matches_summary(workspace, scale, shift, threshold):
    table = make_random_predictions(1)
    table["p_live"] = table["p_live"] * scale + shift
    sweep = run_metrics.sweep_thresholds(workspace, store_run(workspace, table, threshold))
    assert sweep.stops[sweep.default_index][0] == threshold
    for at, actual in [sweep.stops[sweep.default_index], *sweep.stops[::120]]:
        assert_rates_match_summary(actual, table, at, ("hter", "apcer", "bpcer", "acer"))
    files = aggregate_by_file(table).dropna(subset="p_live").fillna({"label": "unlabelled"})
    edges = [-np.inf, *(at for at, _ in sweep.stops[5:-1:5]), np.inf]
    assert sweep.histograms == {
        label: np.histogram(scores, edges)[0].tolist() for label, scores in files.groupby("label")["p_live"]
    }
    assert 'type="range"' in render_slider(1, sweep)


def test_downsampled_roc_preserves_auc(workspace):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"label": ["live", "spoof"] * 10_000, "status": "ok", "scene": range(20_000)})
    table["p_live"] = rng.normal(table["label"] == "live")
    (series,) = run_metrics.load_run_series(workspace, [store_run(workspace, table)])
    line = plot_roc([series]).data[0]
    assert len(line.x) < 1500
    assert (line.x[0], line.y[0], line.x[-1], line.y[-1]) == (0, 0, 1, 1)
    assert "attacks accepted 0.00% (0 of 10,000; 0.00–0.04%)" in line.text[0]
    assert np.trapezoid(line.y, line.x) == pytest.approx(series.estimates["auc"].value, abs=1e-3)
    assert np.isfinite(plot_det([series]).data[0].y).all()


def test_error_analysis_uses_given_threshold(workspace):
    table = make_random_predictions(0)
    actual, files = run_metrics.analyze_errors(workspace, store_run(workspace, table), 0.8), aggregate_by_file(table)
    live, spoof = (files["p_live"][files["label"] == label] for label in ("live", "spoof"))
    assert [row["p_live"] for row in actual.worst["live"]] == pytest.approx(live[live < 0.8].nsmallest(12).tolist())
    assert [row["p_live"] for row in actual.worst["spoof"]] == pytest.approx(spoof[spoof >= 0.8].nlargest(12).tolist())
    by_attack = {
        name: rates["far"].value for name, rates in actual.breakdowns["attack"].slices.items() if "far" in rates
    }
    assert by_attack == pytest.approx(summarize_predictions(table, 0.8).rates.apcer_by_attack)
    assert sum(rates["bpcer"].count for rates in actual.breakdowns["subject"].slices.values()) == (live < 0.8).sum()


def test_stream_has_adapted_and_unadapted_series(workspace):
    table = make_random_predictions(0)
    before = table.assign(p_live=table["p_live"] ** 3)
    faces = before["p_live"].dropna().rename("p_live_unadapted").rename_axis("position").reset_index().assign(step=1)
    run = store_run(workspace, table, kind="adapt", settings={"method": "3a"}, stream_faces=faces)
    adapted, unadapted = run_metrics.load_run_series(workspace, [run])
    assert (adapted.name, unadapted.name) == ("3a", "unadapted")
    assert_rates_match_summary(adapted.estimates, table, 0.5)
    assert_rates_match_summary(unadapted.estimates, before, 0.5, [*RATES, "bpnrr", "apnrr"])


def test_runs_on_separate_domains_share_one_radar_line(workspace):
    table = make_random_predictions(0)
    runs = [store_run(workspace, part.reset_index(), settings={"method": "x"}) for _, part in table.groupby("domain")]
    (line,) = plot_radars(run_metrics.group_rates_by_domain(run_metrics.load_run_series(workspace, runs)))[0].data
    assert line.theta == ("a", "b", "c", "a")
    hter = summarize_predictions(table[table["domain"] == "b"], 0.5).estimates["hter"]
    assert (line.r[1], line.text[1]) == (pytest.approx(hter.value), format_rate(hter))
    assert plot_radars(run_metrics.group_rates_by_domain(run_metrics.load_run_series(workspace, runs[:2]))) == []


def test_run_of_earlier_starter_is_labeled(workspace, tmp_path):
    table = make_random_predictions(0, files=9)
    for model in (ModelRef("starter", "0123456789abcdef", tmp_path), get_pretrained_model()):
        with RunRecorder(workspace, "evaluate", {}, model) as run:
            run.add(predictions=build_prediction_rows(table, table["p_live"], 0.5))
    titles = ["starter (earlier, 01234567)", "starter"]
    assert [series.name for series in run_metrics.load_run_series(workspace, [1, 2])] == titles
    assert [run["model_title"] for run in run_metrics.find_runs(workspace)] == titles[::-1]
    assert ["An earlier model named starter" in render_run(find_run(workspace, run)) for run in (1, 2)] == [True, False]
    with pytest.raises(SpooflensError, match=r"an earlier starter \(01234567\)"):
        run_metrics.resolve_prediction_model(workspace, 1, 0)


def test_find_runs_filters_by_kind_and_text(workspace):
    for kind, method in (("adapt", "Tent"), ("adapt", "3a"), ("import", None)):
        RunRecorder(workspace, kind, {"method": method}).finish()
    actual = {
        query: [run["id"] for run in run_metrics.find_runs(workspace, *query)]
        for query in [(None, ""), ("import", ""), (None, "tENT adapt"), (None, "%")]
    }
    assert list(actual.values()) == [[2, 1], [3], [1], []]


@pytest.mark.parametrize("labels", [("live",), (None,)])
def test_report_is_written_for_run_without_both_classes(workspace, tmp_path, labels):
    run = store_run(workspace, make_random_predictions(0, 20, labels))
    (series,) = run_metrics.load_run_series(workspace, [run])
    assert (series.estimates.get("hter"), series.curve) == (None, [])
    assert "Histogram" in write_report(workspace, run, tmp_path / "report.html").read_text(encoding="utf-8")


def test_report_escapes_names(workspace, tmp_path):
    name = "</script><img src=x onerror=alert(1)>'\""
    table = make_random_predictions(0).replace({"a": name, "print": name})
    run = store_run(workspace, table, settings={"method": name})
    html = write_report(workspace, run, tmp_path / "report.html", faces=True).read_text(encoding="utf-8")
    assert "&lt;img src=x" in html
    assert "<img src=x" not in html
    with pytest.raises(SpooflensError, match="no run 9"):
        write_report(workspace, 9, tmp_path / "none.html")
