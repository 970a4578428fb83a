import re

import pytest
from playwright.sync_api import expect

from spooflens.app.services.streams.adaptation import adapt
from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.data_catalog.runs.records import find_run, list_runs
from spooflens.data_catalog.storage.models import find_model, list_model_names
from tests.helpers.controls import expand_accordion


def click_button(page, name):
    page.locator("#stream-tab").get_by_role("button", name=name, exact=True).click()


def expect_step(page, step):
    expect(page.locator("#stream-status [data-step]")).to_have_attribute("data-step", str(step))


def get_board_content(page):
    image_sources = page.locator("#stream-board img").evaluate_all("(images) => images.map((image) => image.src)")
    return page.locator("#stream-board").text_content().split(), image_sources


def expect_run(page, run):
    expect(page.locator("#stream-status [data-run]")).to_have_attribute("data-run", str(run))


def select_stored_run(page, run):
    page.locator("#stream-tab").get_by_label("Run", exact=True).click()
    page.get_by_role("option", name=f"Run {run}:").click()


@pytest.fixture
def open_stream_tab(open_page, select_option):
    def open_tab(constants):
        page = open_page("Stream")
        select_option(page, "Model", "tiny")
        expand_accordion(page, "Settings")
        page.get_by_label("Constants", exact=True).fill(constants)
        return page

    return open_tab


def test_stream_plays_pauses_rewinds_and_replays_in_another_session(
    open_stream_tab, open_page, select_option, served_workspace
):
    page = open_stream_tab("batch_size=3 selection=false neighbours=1")
    select_option(page, "Methods to compare", "3a")
    select_option(page, "Speed", "Slow")
    click_button(page, "▶ Play")
    expect_step(page, 1)
    click_button(page, "❚❚ Pause")
    expect(page.locator("#stream-play")).to_have_text("▶ Play")
    select_option(page, "Speed", "Fastest")
    click_button(page, "▶ Play")
    expect_step(page, 8)
    expect(page.locator("#stream-charts .legendtext").first).to_be_visible()
    assert {"guarded", "3a", "unadapted"} <= set(page.locator("#stream-charts .legendtext").all_text_contents())

    expect(page.locator("#stream-play")).to_have_text("▶ Play")
    page.locator(".anchor").first.click()
    expect(page.locator(".queue.spoof .neighbor")).to_have_count(1)
    page.locator("#stream-tab").get_by_role("radio", name="3a").check()
    expect(page.locator("#stream-status")).to_contain_text("3a on tiny")
    click_button(page, "Back")
    expect_step(page, 7)
    expected_board = get_board_content(page)
    page.get_by_label("Model name").locator("visible=true").fill("tiny at step 7")
    click_button(page, "Save this model")
    expect(page.get_by_text("Saved the model as")).to_be_visible()
    assert "tiny at step 7" in list_model_names(served_workspace)

    other = open_page("Stream")
    other.get_by_role("radio", name="Stored run").check()
    expect(other.locator("#stream-tab").get_by_label("Run", exact=True)).not_to_have_value("")
    expect_step(other, 8)
    other.locator("#stream-slider input[type=number]").fill("7")
    other.locator("#stream-slider input[type=number]").blur()
    expect_step(other, 7)
    assert get_board_content(other) == expected_board
    expect_step(page, 7)

    sibling = int(other.locator("#stream-status [data-run]").get_attribute("data-run")) - 1
    other.locator("#stream-tab").get_by_role("radio", name="guarded").check()
    expect_run(other, sibling)
    expect(other.locator("#stream-tab").get_by_label("Run", exact=True)).to_have_value(re.compile(f"Run {sibling}:"))
    expect_step(other, 7)


def test_save_and_delete_target_displayed_run_while_stream_is_paused(open_stream_tab, served_workspace):
    stored_run = adapt(served_workspace, ["faces"], "tiny", "oap", confidence=0.5).run
    page = open_stream_tab("batch_size=2")
    click_button(page, "Step")
    expect_step(page, 1)
    paused_run = stored_run + 1
    page.get_by_role("radio", name="Stored run").check()
    select_stored_run(page, stored_run)
    expect_run(page, stored_run)

    name_field = page.get_by_label("Model name").locator("visible=true")
    name_field.fill("from the stored run")
    click_button(page, "Save this model")
    expect(page.get_by_text(f"from run {stored_run} at step 3")).to_be_visible()
    click_button(page, "Back")
    expect_step(page, 2)
    name_field.fill("from the stored run")
    click_button(page, "Save this model")
    expect(page.get_by_text("tick “Replace”")).to_be_visible()
    page.locator("#stream-tab").get_by_role("checkbox", name="Replace").check()
    click_button(page, "Save this model")
    expect(page.get_by_text(f"from run {stored_run} at step 2")).to_be_visible()
    provenance = read_metadata(find_model(served_workspace, "from the stored run").file).provenance
    assert provenance["adapted"] == {"run": stored_run, "step": 2}

    click_button(page, "Reset")
    expect(page.locator("#stream-status")).to_contain_text("Press Play")
    dialog_messages = []
    page.once("dialog", lambda dialog: (dialog_messages.append(dialog.message), dialog.accept()))
    click_button(page, "Delete this run")
    expect_run(page, paused_run)
    assert f"run {stored_run} " in dialog_messages[0]
    assert stored_run not in [run.id for run in list_runs(served_workspace, "adapt")]
    assert find_run(served_workspace, paused_run).status == "running"


def test_stream_finishes_when_every_query_is_declined(open_stream_tab, select_option):
    page = open_stream_tab("batch_size=8 bank_size=0")
    page.get_by_label("Labels it may ask for").fill("2")
    select_option(page, "Speed", "Fastest")
    click_button(page, "▶ Play")
    for text in ("Questions left after this one: 1", "This is the last question"):
        expect(page.locator(".label-query")).to_contain_text(text)
        click_button(page, "I cannot tell")
    expect(page.locator("#stream-status")).to_contain_text("guarded made no update")

    first_run = int(page.locator("#stream-status [data-run]").get_attribute("data-run"))
    click_button(page, "Reset")
    click_button(page, "Step")  # before Reset has emptied the page
    expect_run(page, first_run + 1)


def test_stream_survives_invalid_settings_and_deletion_of_other_run(open_stream_tab, served_workspace):
    def get_shown_run_id():
        return int(page.locator("#stream-status [data-run]").get_attribute("data-run"))

    page = open_stream_tab("batch_size=2")
    constants = page.get_by_label("Constants", exact=True)
    click_button(page, "Step")
    expect_step(page, 1)
    first = get_shown_run_id()
    constants.fill("batch_size=3")
    click_button(page, "Step")
    expect(page.locator("#stream-status [data-run]")).not_to_have_attribute("data-run", str(first))
    second = get_shown_run_id()

    constants.fill("batch_sise=3")
    click_button(page, "Step")
    expect(page.locator("#stream-status")).to_contain_text("batch_sise")
    constants.fill("batch_size=3")
    page.get_by_role("radio", name="Stored run").check()
    run_dropdown = page.locator("#stream-tab").get_by_label("Run", exact=True)
    expect(run_dropdown).to_have_value(re.compile(f"Run {second}:"))
    select_stored_run(page, first)
    expect_run(page, first)
    page.once("dialog", lambda dialog: dialog.dismiss())
    with page.expect_response("**/queue/join*"):
        click_button(page, "Delete this run")
    click_button(page, "Back")
    assert first in [stored.id for stored in list_runs(served_workspace, "adapt")]
    page.once("dialog", lambda dialog: dialog.accept())
    click_button(page, "Delete this run")
    expect(run_dropdown).to_have_value(re.compile(f"Run {second}:"))
    assert first not in [stored.id for stored in list_runs(served_workspace, "adapt")]

    page.get_by_role("radio", name="Datasets").check()
    click_button(page, "Step")
    expect_step(page, 2)
    assert get_shown_run_id() == second


def test_unrecorded_webcam_stream_stores_no_images(open_stream_tab, served_workspace):
    page = open_stream_tab("batch_size=2")
    page.get_by_role("radio", name="Webcam").check()
    page.locator("#stream-webcam .power").click()
    click_button(page, "Stream the camera")
    expect(page.locator(".anchor .portrait img")).to_have_count(2)
    expect(page.locator("#stream-status [data-step]")).not_to_have_attribute("data-step", "1")
    run = page.locator("#stream-status [data-run]").get_attribute("data-run")
    click_button(page, "Stop")
    expect(page.locator("#stream-status")).to_contain_text("The stream is over")
    expect(page.locator("#stream-webcam .continuous")).to_have_text("Stream the camera")
    assert list_runs(served_workspace, "adapt")[0].id == int(run)  # no late frame has begun another
    assert not served_workspace.get_run_directory(int(run)).exists()
