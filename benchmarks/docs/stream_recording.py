"""Record the README's animation of the Stream tab. The demo's faces derive from the two public-domain portraits."""

import argparse
import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect

from benchmarks.docs.screenshots import OUTPUT_DIRECTORY, TIMEOUT_MS
from spooflens.app.services.datasets.demo import build_demo
from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers.browsers import launch_chromium
from tests.helpers.server import run_server

VIEWPORT = {"width": 1280, "height": 1800}
WIDTH, QUALITY = 880, 40
FRAME_COUNT, FRAME_MS, LAST_FRAME_MS = 8, 1000, 3500


def capture_frame(page: Page) -> Image.Image:
    """Capture the region from the playback controls to the first row of charts."""
    page.wait_for_timeout(1000)  # charts render shortly after their data arrives
    controls, chart = (page.locator(selector).bounding_box() for selector in ("#stream-controls", "#stream-chart-1"))
    top, bottom = controls["y"] - 8, chart["y"] + chart["height"]
    screenshot = page.screenshot(
        clip={"x": controls["x"] - 8, "y": top, "width": controls["width"] + 16, "height": bottom - top}
    )
    image = Image.open(io.BytesIO(screenshot)).convert("RGB")
    return image.resize((WIDTH, image.height * WIDTH // image.width), Image.Resampling.LANCZOS)


def record_frames(page: Page) -> list[Image.Image]:
    page.goto("/?tab=stream&dataset=demo-stream")
    page.locator(".token:visible", has_text="demo-stream").wait_for()
    page.get_by_role("button", name="Step", exact=True).click()
    status, step = page.locator("#stream-status"), page.locator("#stream-slider input[type=number]")
    expect(status).to_contain_text("Step 1 of")
    last_step, frames = int(step.get_attribute("max")), []
    for step_number in (1 + (last_step - 1) * index // (FRAME_COUNT - 1) for index in range(FRAME_COUNT)):
        step.fill(str(step_number))
        expect(status).to_contain_text(f"Step {step_number} of {last_step}")
        step.blur()
        frames.append(capture_frame(page))
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, help="keeps the demo data between runs")
    arguments = parser.parse_args()
    expect.set_options(timeout=TIMEOUT_MS)
    with tempfile.TemporaryDirectory() as temporary_directory:
        build_demo(workspace := Workspace(arguments.workspace or Path(temporary_directory)))
        with run_server(workspace.root) as server, launch_chromium() as browser:
            page = browser.new_page(viewport=VIEWPORT, base_url=server.url)
            page.set_default_timeout(TIMEOUT_MS)
            frames = record_frames(page)
    canvases = [Image.new("RGB", (WIDTH, max(frame.height for frame in frames)), "white") for _ in frames]
    for canvas, frame in zip(canvases, frames, strict=True):
        canvas.paste(frame)
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    durations, file = [FRAME_MS] * (FRAME_COUNT - 1) + [LAST_FRAME_MS], OUTPUT_DIRECTORY / "stream.webp"
    canvases[0].save(file, save_all=True, append_images=canvases[1:], duration=durations, quality=QUALITY, method=6)
    print(f"{file}: {file.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
