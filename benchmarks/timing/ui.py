"""The page in a real browser against the library, in one run.

    python -m benchmarks.timing.ui DATASET

DATASET is a folder of labelled pictures. It needs the `dev` packages and Chromium.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from playwright.sync_api import Page

import spooflens
from spooflens.core.utils.file_search import find_files
from tests.helpers.browsers import launch_chromium
from tests.helpers.server import run_server

UPLOAD_COUNT, REWIND_COUNT = 12, 5
# Timed inside the page, from the event to the frame that shows its result: the driver's own polling is slow.
TIMER = """([start, selector]) => {
  window.timed = new Promise((resolve) => addEventListener(start, () => {
    const started = performance.now();
    new MutationObserver((_, observer) => {
      if (!document.querySelector(selector)) return;
      observer.disconnect();
      requestAnimationFrame(() => resolve(performance.now() - started));
    }).observe(document.body, { subtree: true, childList: true, attributes: true });
  }, { capture: true, once: true }));
}"""


def time_uploads(page: Page, workspace: spooflens.Workspace, image_paths: list[Path]) -> Iterator[str]:
    library, browser = [], []
    for image_path in image_paths[:: len(image_paths) // UPLOAD_COUNT]:
        started = time.perf_counter()
        (result, *_) = spooflens.Scorer(workspace=workspace).score(image_path)
        if result.status == "ok":
            library.append(1000 * (time.perf_counter() - started))
            page.evaluate(TIMER, ["change", f".finding[data-p-live^='{str(result.p_live)[:8]}']"])
            page.set_input_files("#score-files input[type=file]", image_path)
            browser.append(page.evaluate("timed"))
            page.wait_for_selector("#score-cards .maps figure:nth-child(4)")
            page.wait_for_timeout(1000)
    ours, theirs = median(browser[1:]), median(library[1:])
    yield f"drop to verdict: {ours / theirs:.2f}× the library call ({ours:.0f} and {theirs:.0f} ms)"


def time_stream(page: Page, workspace: spooflens.Workspace) -> Iterator[str]:
    def click_button(name: str, step: int) -> float:
        page.evaluate(TIMER, ["click", f"#stream-status [data-step='{step}']"])
        page.click(f"#stream-controls button:has-text('{name}')")
        return page.evaluate("timed")

    done = spooflens.adapt(workspace, ["pictures"])
    steps = -(-done.samples // 10)
    command = 1000 * done.seconds / steps
    page.click("button[role=tab]:text-is('Stream')")
    page.wait_for_selector("#stream-tab .token:has-text('pictures')")
    page.click("input[aria-label=Speed]")
    page.click("[role=option][aria-label=Fastest]")
    click_button("Step", 1)
    playing = click_button("Play", steps) / (steps - 1)
    yield f"a stream step: {playing / command:.2f}× the command's ({playing:.0f} and {command:.0f} ms)"
    page.wait_for_timeout(1000)
    yield f"a step back: {median(click_button('Back', steps - back) for back in range(1, REWIND_COUNT + 1)):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    dataset = parser.parse_args().dataset
    with tempfile.TemporaryDirectory() as home:
        workspace = spooflens.Workspace(home)
        spooflens.import_dataset(workspace, dataset, "pictures")
        with run_server(workspace.root) as server, launch_chromium() as browser:
            page = browser.new_page(viewport={"width": 1360, "height": 1000})
            page.set_default_timeout(120_000)
            page.goto(server.url)
            page.wait_for_selector("#score-examples img")
            for lines in (time_uploads(page, workspace, list(find_files(dataset))), time_stream(page, workspace)):
                for line in lines:
                    print(line, flush=True)


if __name__ == "__main__":
    main()
