"""Operating the UI's controls, for tests and benchmarks."""

from playwright.sync_api import Page


def expand_accordion(page: Page, title: str) -> None:
    """Open an accordion. Gradio gives its fields their values a frame after they appear, over whatever was typed."""
    page.locator(heading := f"button.label-wrap:visible:has-text('{title}')").click()
    page.locator(f"{heading} + div input").first.wait_for()
    for _ in range(3):
        page.evaluate("new Promise(requestAnimationFrame)")
