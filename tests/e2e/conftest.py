"""One real server and one browser for all browser tests."""

import shutil
import time
from functools import partial

import av
import pytest
from playwright.sync_api import expect

from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers.browsers import launch_chromium, launch_firefox
from tests.helpers.server import run_server

expect.set_options(timeout=90_000)


@pytest.fixture(scope="session")
def served_workspace(tmp_path_factory, trained_template):
    """The server's workspace, with the dataset `faces` and the model `tiny`. Tests add to it under unique names."""
    return Workspace(shutil.copytree(trained_template, tmp_path_factory.mktemp("served") / "home"))


@pytest.fixture(scope="session")
def server_process(served_workspace):
    with run_server(served_workspace.root) as served:
        yield served


@pytest.fixture(scope="session")
def server_url(server_process):
    return server_process.url


@pytest.fixture(scope="session")
def download_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="session")
def download(download_directory):
    """Return a function that clicks a button and returns the saved file. Playwright's download API loses Firefox's
    files.
    """

    def download_file(container, name):
        before = set(download_directory.iterdir())
        container.get_by_role("button", name=name, exact=True).locator("visible=true").click()
        for _ in range(900):
            new_files = list(set(download_directory.iterdir()) - before)
            if (
                len(new_files) == 1
                and new_files[0].suffix not in (".crdownload", ".part")
                and new_files[0].stat().st_size
            ):
                return new_files[0]
            time.sleep(0.1)
        pytest.fail(f"clicking “{name}” downloaded no file")

    return download_file


@pytest.fixture(scope="session")
def browser(tmp_path_factory, portraits, pytestconfig, download_directory):
    """The browser. Chromium's fake webcam shows a portrait."""
    video_file = tmp_path_factory.mktemp("webcam") / "webcam.y4m"
    with av.open(video_file, "w") as video:
        stream = video.add_stream("rawvideo", rate=4, width=320, height=320, pix_fmt="yuv420p")
        for _ in range(2):
            video.mux(stream.encode(av.VideoFrame.from_image(portraits["collins"])))
    camera = ("--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={video_file}")
    launch = launch_firefox if pytestconfig.getoption("firefox") else partial(launch_chromium, *camera, "--disable-gpu")
    with launch(downloads=download_directory) as browser:
        yield browser


@pytest.fixture(scope="session")
def browser_context(browser):
    """A shared context. Each page is a separate Gradio session, and the app's scripts are cached between pages."""
    with browser.new_context(viewport={"width": 1360, "height": 1000}) as context:
        context.set_default_timeout(90_000)
        yield context


@pytest.fixture
def open_page(browser_context, server_url):
    """Return a function that opens a new session. A script error, a 404 or a request to another host fails the test."""
    errors = []

    def open_tab(name=None, query=""):
        page = browser_context.new_page()
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("request", lambda r: r.url.startswith((server_url, "data:", "blob:")) or errors.append(r.url))
        page.on("response", lambda r: r.status == 404 and errors.append(r.url))
        page.goto(f"{server_url}/{query}")
        if name:
            page.get_by_role("tab", name=name, exact=True).click()
        return page

    browser_context.grant_permissions(["camera"])
    yield open_tab
    for page in browser_context.pages:
        page.close()
    browser_context.set_offline(False)
    assert not errors


@pytest.fixture(scope="session")
def select_option():
    """Return a function that selects an option in the visible dropdown with a given label."""

    def select(page, label, option):
        dropdown = page.get_by_label(label, exact=True).locator("visible=true")
        dropdown.click()
        page.get_by_role("option", name=option, exact=True).click()
        dropdown.blur()

    return select
