"""The Score and Explain tabs after a reload, Back, a cancellation, a second drop or a restart."""

import csv
import re
import shutil

import av
import pytest
from playwright.sync_api import expect

from tests.helpers.server import find_free_port, run_server

PHONE_VIEWPORT = {"width": 390, "height": 664}


@pytest.fixture(scope="module")
def long_videos(tmp_path_factory, portraits):
    """Twenty of five minutes each, so that scoring them outlasts a test."""
    file, frame = tmp_path_factory.mktemp("video") / "long.mp4", av.VideoFrame.from_image(portraits["collins"])
    with av.open(file, "w") as container:
        stream = container.add_stream("mpeg4", rate=2, width=320, height=320)
        for index in range(600):
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return [shutil.copy(file, file.with_stem(f"long-{index}")) for index in range(20)]


def open_score_tab(open_page):
    page = open_page(query="?tab=score&model=tiny")
    expect(page.get_by_label("Model", exact=True)).to_have_value("tiny")
    return page


def drop_files(page, *files):
    page.locator("#score-files input[type=file]").set_input_files(files)


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).locator("visible=true").click()


def test_videos_show_progress_and_can_be_canceled_and_resumed(open_page, long_videos):
    page = open_score_tab(open_page)
    status, resume_panel = page.locator("#score-status"), page.locator("#score-unfinished")
    drop_files(page, *long_videos)
    expect(status).to_contain_text(re.compile(r"long-\d+\.mp4: .*\d+%", re.DOTALL))
    click_button(page, "Cancel")
    expect(status).to_contain_text(re.compile(r"Canceled after \d+ of 20 files"))
    expect(resume_panel).to_contain_text("of 20 files were not scored")
    click_button(page, "Score them now")
    expect(status.locator("progress")).to_be_visible()
    expect(resume_panel).to_be_hidden()
    click_button(page, "Cancel")
    click_button(page, "Discard")
    expect(resume_panel).to_be_hidden()
    expect(status).to_contain_text("Canceled")


def test_second_upload_leaves_first_batch_resumable(open_page, long_videos, face_directory, download):
    page = open_score_tab(open_page)
    status, names = page.locator("#score-status"), page.locator("#score-cards .name")
    drop_files(page, face_directory / "live/hopper/0.jpg", *long_videos)
    expect(names.first).to_have_text("0.jpg")
    drop_files(page, face_directory / "live/hopper/1.jpg")
    expect(names).to_have_text(["1.jpg"])
    expect(page.locator("#score-unfinished")).to_contain_text("of 21 files were not scored, from long-")
    click_button(page, "Score them now")
    expect(names.first).to_contain_text("long-")
    click_button(page, "Cancel")
    expect(status).to_contain_text("Canceled")
    rows = list(csv.DictReader(download(page, "Download the results as CSV").read_text("utf-8-sig").splitlines()))
    assert [row["path"] for row in rows] == ["0.jpg", *(file.name for file in long_videos)]
    assert [row["status"] for row in rows[:2]] == ["ok", "ok"]


def test_explained_upload_survives_reload_and_back(open_page, select_option, face_directory):
    page = open_score_tab(open_page)
    verdict_panel, verdicts = page.locator("#explain-verdicts"), page.locator(".explain-verdict")
    drop_files(page, face_directory / "live/hopper/0.jpg")
    click_button(page, "Explain this face")
    expect(verdict_panel).to_contain_text("0.jpg")
    expect(page).to_have_url(re.compile(r"face=\w+&model=tiny"))
    page.reload()
    expect(verdict_panel).to_contain_text("0.jpg")

    first_url = page.url
    page.locator("#explain-upload input").set_input_files(face_directory / "live/collins/1.jpg")
    expect(verdict_panel).to_contain_text("1.jpg")
    expect(page).not_to_have_url(first_url)
    select_option(page, "Compare with", "tiny")
    expect(verdicts).to_have_count(2)
    expect(page).to_have_url(re.compile("compare="))
    page.go_back()
    expect(verdicts).to_have_count(1)
    expect(verdict_panel).to_contain_text("1.jpg")
    page.go_back()
    expect(verdict_panel).to_contain_text("0.jpg")

    page = open_page(query="?tab=explain&face=0123456789abcdef&model=tiny")
    expect(page.locator("#explain-verdicts .error")).to_contain_text("no longer on the server")


def test_verdict_is_scrolled_into_view_on_a_phone(open_page, face_directory):
    page = open_score_tab(open_page)
    page.set_viewport_size(PHONE_VIEWPORT)
    drop_files(page, face_directory / "live/hopper/0.jpg")
    expect(page.locator("#score-cards .maps img")).to_have_count(4)
    expect(page.locator(".verdict")).to_be_in_viewport(ratio=0.99)
    click_button(page, "Explain this face")
    expect(page.locator(".explain-verdict")).to_be_in_viewport(ratio=0.99)


def test_buttons_report_expired_session_after_server_restart(
    browser_context, trained_template, face_directory, tmp_path
):
    home, port = shutil.copytree(trained_template, tmp_path / "home"), find_free_port()
    with browser_context.new_page() as page:
        banner = page.locator(".session-expired")
        with run_server(home, port) as server:
            page.goto(f"{server.url}/?tab=score&model=tiny")
            expect(page.get_by_label("Model", exact=True)).to_have_value("tiny")
            drop_files(page, face_directory / "live/hopper/0.jpg")
            expect(page.locator("#score-cards .maps img")).to_have_count(4)
            page.wait_for_timeout(5000)  # Gradio reloads the page by itself if a pending request fails
            expect(banner).to_have_count(0)
        with run_server(home, port):
            click_button(page, "Explain this face")
            expect(page.get_by_text("file is no longer on the server")).to_be_visible()
            expect(banner).to_contain_text("The server restarted")
            click_button(page, "Download the results as CSV")
            expect(page.get_by_text("the server no longer has this result")).to_be_visible()
            click_button(page, "Reload the page")
            expect(page.locator("#score-cards")).to_contain_text("Drop a selfie")
            expect(banner).to_have_count(0)
