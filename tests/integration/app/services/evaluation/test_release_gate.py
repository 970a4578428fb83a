"""A release check never passes on missing or weaker evidence."""

import json

import pytest
from typer.testing import CliRunner

from spooflens.app.cli.main import cli
from spooflens.app.presentation.results.markup import render_breakdowns, render_run_results
from spooflens.app.presentation.results.messages import describe_release_check
from spooflens.app.services.evaluation.result import evaluate_scores
from spooflens.app.services.results import run_metrics
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows, read_predictions

LIMITS = "apcer<=0.05,bpcer<=0.1"


@pytest.fixture
def write_scores(tmp_path):
    """Return a function that writes a score file from a mapping of rows to their repeat counts."""

    def write(row_counts, header="label,p_live"):
        rows = [row for row, count in row_counts.items() for _ in range(count)]
        (tmp_path / "scores.csv").write_text("\n".join([header, *rows]))
        return tmp_path / "scores.csv"

    return write


def run_evaluate(workspace, *arguments):
    return CliRunner().invoke(cli, ["evaluate", *map(str, arguments)], env={"SPOOFLENS_HOME": str(workspace.root)})


@pytest.mark.parametrize("require", ["bpcer<=0.1", "hter<=0.1", "acer<=0.1", "bpnrr<=0.1"])
def test_gate_counts_live_samples_without_a_verdict_as_rejected(workspace, write_scores, require):
    complete = evaluate_scores(workspace, write_scores({"live,0.9": 80, "spoof,0.1": 80}))
    assert complete.gate(require).passed and run_metrics.check_run_release(workspace, complete.run, require).passed
    incomplete = evaluate_scores(workspace, write_scores({"live,0.9": 80, "live,nan": 720, "spoof,0.1": 80}))
    assert not incomplete.gate(require).passed
    assert run_metrics.check_run_release(workspace, incomplete.run, require) == incomplete.gate(require)


def test_non_response_rates_are_reported_for_each_class(workspace, write_scores):
    file = write_scores({"live,0.9": 80, "live,nan": 720, "spoof,0.1": 75, "spoof,nan": 25})
    fields = json.loads(run_evaluate(workspace, "--scores", file, "--format", "json").stdout)
    assert [fields[name] for name in ("bpnrr", "apnrr", "bpcer_all", "hter_all")] == [0.9, 0.25, 0.9, 0.45]
    assert "hter_interval" not in fields
    result = run_evaluate(workspace, "--scores", file, "--require", LIMITS)
    assert result.exit_code == 1 and "count as rejected: 720" in result.stdout
    breakdown = render_breakdowns(run_metrics.analyze_errors(workspace, 1))
    for text in (result.stdout, render_run_results(run_metrics.load_run_series(workspace, [1])), breakdown):
        assert "720 of 800" in text and "25 of 100" in text


def test_attacks_without_a_verdict_are_neither_accepted_nor_evidence(workspace, write_scores):
    enough = evaluate_scores(workspace, write_scores({"live,0.9": 80, "spoof,0.1": 80, "spoof,nan": 720}))
    too_few = evaluate_scores(workspace, write_scores({"live,0.9": 80, "spoof,0.1": 10, "spoof,nan": 790}))
    assert enough.gate(LIMITS).passed and not too_few.gate(LIMITS).passed


def test_gate_fails_for_an_attack_type_without_any_verdict(workspace, write_scores):
    file = write_scores({"live,,0.9": 80, "spoof,print,0.1": 80, "spoof,mask,nan": 80}, "label,attack,p_live")
    gate = evaluate_scores(workspace, file).gate(LIMITS)
    assert not gate.passed and "no verdict at all: mask" in describe_release_check(gate)[1]


def test_gate_fails_on_one_subject(workspace, write_scores):
    file = write_scores({"live,ann,0.9": 80, "spoof,ann,0.1": 80}, "label,subject,p_live")
    assert not evaluate_scores(workspace, file).gate(LIMITS).passed


def test_breakdown_and_series_intervals_match(workspace, write_scores):
    rows = {"live,ann,0.9": 40, "spoof,bob,0.1": 30, "spoof,,0.1": 15}
    run = evaluate_scores(workspace, write_scores(rows, "label,subject,p_live")).run
    (series,), analysis = run_metrics.load_run_series(workspace, [run]), run_metrics.analyze_errors(workspace, run)
    by_attack = analysis.breakdowns["attack"].slices
    assert by_attack["live"]["bpcer"] == series.estimates["bpcer"]
    assert by_attack["unknown"]["far"] == series.estimates["far"]
    assert render_run_results([series]).count("since they repeat 1 named subject.") == 2
    assert "<small>0 of 30</small>" in render_breakdowns(analysis)  # the row of bob


def test_bob_scores_are_gated_only_at_an_explicit_threshold(workspace, write_scores):
    file = write_scores({"True,0.9": 80, "False,0.1": 80}, "is_bonafide,score")
    assert isinstance(run_evaluate(workspace, "--scores", file, "--require", LIMITS).exception, UsageError)
    with pytest.raises(UsageError, match=r"`threshold`.* or .*`dev_scores`"):
        run_metrics.check_run_release(workspace, evaluate_scores(workspace, file).run, LIMITS)
    assert evaluate_scores(workspace, file, threshold=0.5).gate(LIMITS).passed


def test_gate_fails_if_the_dev_scores_are_the_test_scores(workspace, write_scores):
    file = write_scores({"live,0.9": 80, "spoof,0.1": 80})
    gate = evaluate_scores(workspace, file, dev_file=file).gate(LIMITS)
    assert (gate.passed, gate.fitted_on) == (False, 160)


@pytest.mark.parametrize(("kind", "status"), [("adapt", "finished"), ("evaluate", "cancelled")])
def test_streams_and_unfinished_runs_are_not_gated(workspace, write_scores, kind, status):
    rows = read_predictions(workspace, evaluate_scores(workspace, write_scores({"live,0.9": 80, "spoof,0.1": 80})).run)
    run = RunRecorder(workspace, kind, {})
    run.add(predictions=build_prediction_rows(rows, rows["p_live"], 0.5))
    run.finish(status)
    with pytest.raises(SpooflensError, match="cannot be gated"):
        run_metrics.check_run_release(workspace, run.id, LIMITS)


@pytest.mark.parametrize(("live_score", "has_hint"), [(0.1, True), (0.5, False), (0.9, False)])
def test_auc_near_zero_hints_at_reversed_labels(workspace, write_scores, live_score, has_hint):
    evaluation = evaluate_scores(workspace, write_scores({f"live,{live_score}": 5, "spoof,0.5": 5}))
    assert any("labels may be reversed" in note for note in evaluation.notes) == has_hint
