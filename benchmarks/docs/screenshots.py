"""Capture the manual's screenshots from the running UI. Every face in them derives from the two public-domain
portraits.
"""

import argparse
import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect

from spooflens.app.services.datasets.demo import build_demo, ensure_example_images
from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers.browsers import launch_chromium
from tests.helpers.server import run_server

OUTPUT_DIRECTORY = Path(__file__).parents[2] / "docs" / "pictures"
VIEWPORT = {"width": 1280, "height": 800}
WIDTH, QUALITY = 1000, 70
TIMEOUT_MS = 600_000


def save_screenshot(page: Page, file: Path) -> None:
    page.mouse.move(0, 0)
    page.wait_for_timeout(1000)  # charts render shortly after their data arrives
    image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    image.resize((WIDTH, image.height * WIDTH // image.width), Image.Resampling.LANCZOS).save(file, quality=QUALITY)


def click_button(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).locator("visible=true").first.click()


def show_score_tab(page: Page, examples: list[Path]) -> None:
    page.goto("/")
    page.locator("#score-examples figure").first.wait_for()
    page.locator("#score-files input[type=file]").set_input_files([examples[1], examples[4]])
    expect(page.locator("#score-cards").get_by_alt_text("Evidence for spoof")).to_have_count(2)


def show_explain_tab(page: Page, examples: list[Path]) -> None:
    page.goto("/?tab=explain&dataset=demo")
    page.locator("#explain-picker figure").first.wait_for()
    page.locator("#explain-upload input").set_input_files(examples[4])
    page.locator("#explain-maps img").first.wait_for()


def show_comparison(page: Page, _: list[Path]) -> None:
    page.goto("/?tab=results&part=compare&models=starter&models=swift&data=demo")
    page.locator(".token:visible", has_text="swift").wait_for()
    click_button(page, "Compare")
    page.locator("#comparison-faces img").first.wait_for()
    page.get_by_role("button", name="Dismiss this message").click()
    page.set_viewport_size(VIEWPORT | {"height": 950})


SCREENSHOTS = {"score": show_score_tab, "explain": show_explain_tab, "compare": show_comparison}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(SCREENSHOTS), default=list(SCREENSHOTS))
    parser.add_argument("--workspace", type=Path, help="keeps the demo data between runs; it must hold nothing else")
    arguments = parser.parse_args()
    expect.set_options(timeout=TIMEOUT_MS)
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        build_demo(workspace := Workspace(arguments.workspace or Path(temporary_directory)))
        with run_server(workspace.root) as server, launch_chromium() as browser:
            for name in arguments.only:
                with browser.new_page(viewport=VIEWPORT, base_url=server.url) as page:
                    page.set_default_timeout(TIMEOUT_MS)
                    SCREENSHOTS[name](page, ensure_example_images(workspace))
                    save_screenshot(page, file := OUTPUT_DIRECTORY / f"{name}.webp")
                print(f"{file}: {file.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
