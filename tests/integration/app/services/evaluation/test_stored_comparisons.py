"""A stored comparison, after its runs have changed."""

import json

import pandas as pd
import pytest

from spooflens.app.presentation.results.report import write_report
from spooflens.app.services.evaluation.comparison_report import ModelComparison, load_comparison
from spooflens.app.services.evaluation.result import record_evaluation
from spooflens.app.services.results.run_metrics import find_runs
from spooflens.core.evaluation.model_comparison import iter_model_differences
from spooflens.core.evaluation.prediction_table import aggregate_by_file
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows, delete_run, find_run


@pytest.fixture
def comparison(workspace):
    """On four subjects, `open` accepts every attack and `exact` makes no error."""
    samples = pd.DataFrame({"id": range(80), "label": ["live"] * 40 + ["spoof"] * 40, "subject": list("abcd") * 20})
    samples, results, files = samples.assign(dataset="door", status="ok"), [], {}
    for model, attack_score in (("exact", 0.1), ("open", 0.9)):
        predictions = build_prediction_rows(samples, [0.9] * 40 + [attack_score] * 40, 0.5)
        with RunRecorder(workspace, "evaluate", {}) as run:
            record_evaluation(run, predictions, 0.5)
        results.append({"model": model, "dataset": "door", "run": run.id, "ms_per_face": 1.0} | run.metrics)
        files[model] = aggregate_by_file(predictions)
    with RunRecorder(workspace, "compare", {"models": list(files)}) as run:
        run.metrics = ModelComparison(
            run.id, list(files), results, [], list(iter_model_differences("door", files)), []
        ).as_dict()
    return load_comparison(workspace, find_run(workspace, run.id))


def read_report(workspace, comparison, directory):
    return write_report(workspace, comparison.run, directory / "report.html").read_text(encoding="utf-8")


def test_four_subjects_show_no_significant_difference(workspace, comparison, tmp_path):
    assert not comparison.differences[0].significant
    assert "It takes 6 subjects to show a difference, and this data has 4" in read_report(
        workspace, comparison, tmp_path
    )


def test_report_names_deleted_run_and_claims_no_agreement(workspace, comparison, tmp_path):
    delete_run(workspace, 2)
    report = read_report(workspace, comparison, tmp_path)
    assert "Run 2 (open on door) has been deleted" in report and "the same verdict" not in report


def test_outdated_intervals_and_tests_are_not_shown(workspace, comparison):
    outdated = comparison.as_dict()
    outdated["differences"][0] |= {"significant": True, "p_value": 0.001, "unit": "scene"}
    for row in outdated["results"]:
        del row["bpnrr"]
        row["estimates"]["far"]["high"] = 0.045
    for run, metrics in ((comparison.run, outdated), (1, outdated["results"][0])):
        workspace.execute("UPDATE store.runs SET metrics = ? WHERE id = ?", json.dumps(metrics), run)
    assert load_comparison(workspace, find_run(workspace, comparison.run)) == comparison
    assert [bool(run["metrics"]["estimates"]) for run in find_runs(workspace, "evaluate")] == [True, False]
    delete_run(workspace, 1)
    assert load_comparison(workspace, find_run(workspace, comparison.run)).differences == []
