"""The main job from end to end, on real CLIP weights."""

import shutil

from playwright.sync_api import expect

from spooflens.data_catalog.runs.records import list_runs
from tests.helpers.controls import expand_accordion


def test_import_train_score_stream_and_query(open_page, select_option, served_workspace, face_directory, tmp_path):
    def click_control(name, role="button"):
        page.get_by_role(role, name=name, exact=True).locator("visible=true").first.click()

    def fill_field(label, text):
        page.get_by_label(label, exact=True).locator("visible=true").fill(text)

    def select_only(label, option):
        expect(page.locator(".token", has_text="faces").locator("visible=true")).to_be_visible()
        page.locator(".token", has_text="faces").locator("visible=true").get_by_role("button").click()
        select_option(page, label, option)

    page = open_page("Data")
    for person in ("collins", "hopper"):
        for label in ("live", "spoof"):
            shutil.copytree(face_directory / label / person, tmp_path / person / label)
        fill_field("Folder, .zip or .csv list", str(tmp_path / person))
        page.locator("#data-import").click()
        expect(page.locator("#data-import-status")).to_contain_text(f"Imported 12 files as {person}")

    click_control("Train", "tab")
    click_control("From scratch", "tab")
    select_only("Train on", "collins")
    fill_field("Name of the new model", "walked")
    expand_accordion(page, "Training settings")
    fill_field("Steps", "6")
    fill_field("Views", "1")
    expect(page.get_by_label("Steps", exact=True)).to_have_value("6")
    page.locator("#train-start").click()
    expect(page.locator("#train-status")).to_contain_text("Trained walked", timeout=300_000)

    click_control("Score", "tab")
    select_option(page, "Model", "walked")
    page.locator("#score-files input[type=file]").set_input_files(tmp_path / "collins/spoof/0.jpg")
    expect(page.locator(".verdict .badge")).to_have_text("spoof")
    expect(page.locator("#score-cards .maps img")).to_have_count(4)

    click_control("Stream", "tab")
    select_only("Datasets, one after another", "hopper")
    select_option(page, "Model", "walked")
    select_option(page, "Methods to compare", "3a")
    click_control("▶ Play")
    expect(page.locator("#stream-status")).to_contain_text("Step 2 of 2")
    expect(page.locator(".anchor .reason")).to_have_count(2)
    run = list_runs(served_workspace, "adapt")[0]
    assert (run.status, run.settings["method"], run.model) == ("finished", "3a", "walked")
    assert run.metrics["auc"] > 0.9  # on a person that the model has not seen

    click_control("Results", "tab")
    click_control("SQL console", "tab")
    page.locator("#sql textarea").fill(
        f"SELECT 'labelled ' || count(pseudo_label) AS faces FROM stream_faces WHERE run = {run.id}"
    )
    click_control("Run query")
    expect(page.locator("#results-tab")).to_contain_text("labelled 12")
