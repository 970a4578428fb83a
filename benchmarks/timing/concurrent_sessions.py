"""Several visitors score and stream at once, each in a browser of their own. Each must see their own results.

    python -m benchmarks.timing.concurrent_sessions DATASET [--visitors 8] [--minutes 10]

DATASET is a folder of labelled pictures. It needs the `dev` packages and Chromium.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil
from playwright.sync_api import Browser, expect

import spooflens
from spooflens.core.utils.file_search import find_files
from spooflens.data_catalog.runs.records import find_run
from tests.helpers.browsers import launch_chromium
from tests.helpers.server import run_server

TIMEOUT_MS = 180_000


class BrowserSession:
    def __init__(self, browser: Browser, url: str, number: int, model: str) -> None:
        self.number, self.step, self.page = number, 0, browser.new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        self.page.goto(url)
        for tab in ("Score", "Stream"):
            self._open_tab(tab)
            self.page.click(f"#{tab.lower()}-tab input[aria-label=Model]")
            self.page.click(f"[role=option][aria-label='{model}']")
        self.page.wait_for_selector("#stream-tab .token")
        self.page.click("#stream-tab button:has-text('Settings')")
        self.page.wait_for_timeout(500)
        self.page.get_by_label("Seed", exact=True).locator("visible=true").fill(str(number))

    def _open_tab(self, tab: str) -> None:
        self.page.click(f"button[role=tab]:text-is('{tab}')")

    def send_requests(self, image_path: Path) -> None:
        """Take a step of the stream and drop a picture, without waiting for either."""
        self._open_tab("Stream")
        if self.step and f"of {self.step}" in self.page.inner_text("#stream-status"):
            self.page.click("#stream-controls button:has-text('Reset')")
            self.page.wait_for_selector("#stream-status .notice")
            self.step = 0
        self.page.click("#stream-controls button:has-text('Step')")
        self.step += 1
        self._open_tab("Score")
        self.page.set_input_files("#score-files input[type=file]", image_path)

    def check_results(self, workspace: spooflens.Workspace, image_path: Path, p_live: float) -> None:
        expect(self.page.locator("#score-cards .name")).to_have_text(image_path.name, timeout=TIMEOUT_MS)
        self.page.wait_for_selector("#score-cards .maps figure:nth-child(4)")
        assert abs(float(self.page.get_attribute(".finding", "data-p-live")) - p_live) < 0.01
        self._open_tab("Stream")
        self.page.wait_for_selector(f"#stream-status [data-step='{self.step}']")
        run = int(self.page.get_attribute("#stream-status [data-run]", "data-run"))
        assert find_run(workspace, run).settings["seed"] == self.number


def run_round(
    sessions: Sequence[BrowserSession], workspace: spooflens.Workspace, scores: dict[Path, float], round_index: int
) -> None:
    image_paths = [list(scores)[(round_index + session.number) % len(scores)] for session in sessions]
    for session, image_path in zip(sessions, image_paths, strict=True):
        session.send_requests(image_path)
    for session, image_path in zip(sessions, image_paths, strict=True):
        session.check_results(workspace, image_path, scores[image_path])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--visitors", type=int, default=8)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        workspace = spooflens.Workspace(home)
        spooflens.import_dataset(workspace, arguments.dataset, "pictures")
        named = {file.name: file for file in find_files(arguments.dataset)}
        results = [spooflens.Scorer(workspace=workspace).score(file)[0] for file in list(named.values())[::3]]
        scores = {Path(result.path): result.p_live for result in results if result.p_live is not None}
        with run_server(workspace.root) as server, launch_chromium() as browser:
            sessions = [BrowserSession(browser, server.url, number, "starter") for number in range(arguments.visitors)]
            started, round_index = time.monotonic(), 0
            while (minutes := (time.monotonic() - started) / 60) < arguments.minutes:
                run_round(sessions, workspace, scores, round_index := round_index + 1)
                memory = psutil.Process(server.pid).memory_info().rss >> 20
                print(
                    f"minute {minutes:.1f}, turn {round_index}: all saw their own results; the server has {memory} MiB"
                )


if __name__ == "__main__":
    main()
