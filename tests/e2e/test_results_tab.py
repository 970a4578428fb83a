import csv
from dataclasses import asdict

import pytest
from playwright.sync_api import expect

from spooflens.app.services.protocols.tables import ProtocolCell, ProtocolReport, ReportTable
from spooflens.data_catalog.datasets.records import find_datasets, read_samples
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows, delete_run, list_runs
from spooflens.data_catalog.storage.models import find_model, rename_model
from tests.helpers.controls import expand_accordion


@pytest.fixture
def store_run(served_workspace):
    """Of 12 live faces 3 are rejected, and of 12 attacks 6 are accepted."""

    def store(method):
        datasets = find_datasets(served_workspace, ["faces"])
        samples = read_samples(served_workspace, datasets[0]).sort_values("label").reset_index(drop=True)
        scores = [0.1] * 3 + [0.9] * 9 + [0.6] * 6 + [0.05] * 6
        model = find_model(served_workspace, "tiny")
        with RunRecorder(served_workspace, "evaluate", {"method": method}, model, datasets) as run:
            run.add(predictions=build_prediction_rows(samples, scores, 0.5))
        return run.id

    return store


def move_slider_to_end(page):
    expect(page.locator("[data-readout=hter]")).to_have_text("37.5%")
    page.get_by_role("slider", name="Threshold", exact=True).press("End")
    expect(page.locator("[data-readout=bpcer]")).to_have_text("100.0%")
    expect(page.locator("[data-readout=apcer]")).to_have_text("0.0%")


def test_slider_updates_errors_and_works_in_offline_report(open_page, store_run, download, tmp_path):
    store_run("slid")
    page = open_page("Results")
    errors = page.locator("#run-errors figure img")
    expect(errors).to_have_count(9)
    move_slider_to_end(page)
    expect(errors).to_have_count(12)
    expect(page.locator("#run-breakdowns")).to_contain_text("12 of 12")
    page.get_by_role("button", name="Back to the run's threshold").click()
    expect(errors).to_have_count(9)

    download(page, "Download report").rename(tmp_path / "report.html")
    errors.first.click()
    expect(page.get_by_role("tab", name="Explain", exact=True)).to_have_attribute("aria-selected", "true")
    expect(page.locator("#explain-tab").get_by_label("Model", exact=True)).to_have_value("tiny")

    page.context.set_offline(True)
    report = page.context.new_page()
    report.goto((tmp_path / "report.html").as_uri())
    expect(report.locator(".js-plotly-plot")).to_have_count(2)
    expect(report.locator("img")).to_have_count(0)
    move_slider_to_end(report)


def test_slider_threshold_is_saved_as_comparable_model(open_page, store_run, served_workspace):
    named, newer = store_run("named"), store_run("newer")
    page = open_page(query=f"?tab=results&run={named}")
    expect(page.locator("#run-title")).to_contain_text(f"Run {named}")
    for run in (newer, named):  # no waiting: the last click counts
        page.locator(f"[data-pick='show {run}']").click()
    expand_accordion(page, "Release gate")
    page.get_by_role("button", name="Check", exact=True).click()
    expect(page.locator("#run-gate")).to_contain_text(f"Run {named}. The gate is not passed")
    expect(page.locator("#run-threshold .threshold")).to_have_attribute("data-run", str(named))
    move_slider_to_end(page)
    page.get_by_label("Name of the new model").fill("slid shut")
    page.get_by_role("button", name="Save the slider's threshold").click()
    displayed = page.locator("[data-readout=threshold]").inner_text()
    expect(page.locator("#threshold-saved")).to_contain_text(f"Saved slid shut, with the threshold {displayed}.")

    page = open_page(query="?tab=results&part=compare&models=tiny&models=slid+shut&data=faces")
    expect(page.get_by_text("slid shut").locator("visible=true")).to_have_count(1)
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.locator("#comparison .leakage")).to_have_count(2, timeout=300_000)
    rename_model(served_workspace, "slid shut", "renamed")
    page.locator("#comparison-faces figure:has(.badge.live) img").first.click()
    expect(page.get_by_role("tab", name="Explain", exact=True)).to_have_attribute("aria-selected", "true")
    expect(page.locator("#explain-tab").get_by_label("Model", exact=True)).to_have_value("renamed")

    delete_run(served_workspace, deleted := list_runs(served_workspace, "evaluate")[0].id)
    page.get_by_role("tab", name="Results", exact=True).click()
    expect(page.locator("#comparison-faces")).to_contain_text(f"Run {deleted} (slid shut on faces) has been deleted")
    expect(page.locator("#comparison-faces")).not_to_contain_text("same verdict")


def store_protocol(workspace):
    table = ReportTable("", ["method", "a HTER"], [["cfpl", "12.50"], ["cfpl (quoted)", "3.09"]])
    cells = [ProtocolCell("cfpl", target, [{"hter": 0.125, "auc": 0.9, "tpr_at_fpr_1": 0.5}]) for target in "abc"]
    with RunRecorder(workspace, "protocol", {}) as run:
        run.metrics = asdict(ProtocolReport(run.id, "Three targets", [table], table, table, ["A note."], cells))


def test_run_comparison_deletion_protocols_and_sql_console(
    open_page, store_run, served_workspace, select_option, download
):
    store_protocol(served_workspace)
    first, second = store_run("<b>first"), store_run("second")
    page = open_page("Results")
    expect(page.locator("#run-title")).to_contain_text(f"Run {second}")
    page.get_by_label(f"Compare run {first}", exact=True).click()
    expect(page.locator("#roc .legendtext")).to_have_text([f"{second}: tiny · second", f"{first}: tiny · <b>first"])
    page.get_by_label("Search runs").fill("<b>first")
    expect(page.locator("#run-list tbody tr")).to_have_count(1)
    expect(page.locator("#run-title")).to_contain_text(f"Run {first}")
    expect(page.get_by_text("Textbox", exact=True).locator("visible=true")).to_have_count(0, timeout=5_000)
    dialog_messages = []
    page.once("dialog", lambda dialog: (dialog_messages.append(dialog.message), dialog.accept()))
    page.get_by_role("button", name="Delete run").click()
    expect(page.locator("#run-title")).to_contain_text(f"Run {second}")
    assert dialog_messages[0].startswith(f"Delete run {first} ")
    assert first not in [run.id for run in list_runs(served_workspace)]

    page.get_by_label("Search runs").fill("")
    select_option(page, "Evaluate a model", "tiny")
    page.get_by_role("button", name="Evaluate", exact=True).click()
    expect(page.locator("#run-title")).to_contain_text("own training data", timeout=300_000)

    page.get_by_role("tab", name="Protocols").click()
    expect(page.locator("#protocol-tables .quoted").first).to_contain_text("3.09")
    expect(page.locator("#protocol-radar-hter .legendtext")).to_have_text(["cfpl"])

    page.get_by_role("tab", name="SQL console").click()
    result_panel, sql = page.locator("#sql-answer"), page.locator("#sql textarea")
    page.locator(".query-examples").get_by_role("button", name="Datasets").click()
    expect(result_panel).to_contain_text("faces")
    sql.fill("DELETE FROM store.runs")
    page.get_by_role("button", name="Run query").click()
    expect(result_panel.get_by_role("alert")).to_contain_text("read-only")
    sql.fill(f"SELECT '<i>x' AS text, count(*) AS n FROM predictions WHERE run = {second}")
    sql.press("Shift+Enter")
    expect(result_panel.locator("td")).to_have_text(["<i>x", "24"])
    assert list(csv.reader(download(page, "Download CSV").read_text().splitlines())) == [["text", "n"], ["<i>x", "24"]]
