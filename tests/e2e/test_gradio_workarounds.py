"""Reproduces, in an app without workarounds, each frontend behavior that `app/ui/gradio_compat` works around.

A failure after a Gradio upgrade means that the workaround named in the test's docstring can be deleted.
"""

import threading

import gradio as gr
import pytest
from playwright.sync_api import expect

from tests.helpers.server import find_free_port

LOCAL_FONTS_THEME = gr.themes.Base(font=[gr.themes.Font("sans-serif")], font_mono=[gr.themes.Font("monospace")])
TIMEOUT_SECONDS = 60

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:gradio.queueing")


@pytest.fixture
def blocks(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    blocks = gr.Blocks(analytics_enabled=False)
    yield blocks
    blocks.close(verbose=False)


@pytest.fixture
def launch_page(blocks, browser_context):
    """Return a function that serves `blocks` on loopback and opens it."""
    with browser_context.new_page() as page:

        def launch(**options):
            _, url, _ = blocks.launch(
                server_name="127.0.0.1",
                server_port=find_free_port(),
                theme=LOCAL_FONTS_THEME,
                prevent_thread_lock=True,
                quiet=True,
                ssr_mode=False,
                **options,
            )
            page.route(lambda requested_url: not requested_url.startswith(url), lambda route: route.abort())
            page.goto(url)
            return page

        yield launch


def click_button(page, name="Run"):
    page.get_by_role("button", name=name, exact=True).click()


def test_slow_response_overwrites_newer_response(blocks, launch_page):
    """`StaleResponseFilter`."""
    may_finish = threading.Event()
    with blocks:
        output = gr.Textbox(label="Output")
        gr.Button("Slow").click(lambda: may_finish.wait(TIMEOUT_SECONDS) and "old", None, output)
        gr.Button("Fast").click(lambda: "new", None, output)
    page = launch_page()
    click_button(page, "Slow")
    click_button(page, "Fast")
    expect(page.get_by_label("Output")).to_have_value("new")
    may_finish.set()
    expect(page.get_by_label("Output")).to_have_value("old")


def test_generator_resends_last_value_when_it_ends(blocks, launch_page):
    """`get_final_update`."""
    may_finish = threading.Event()

    def iter_values():
        yield "generated"
        may_finish.wait(TIMEOUT_SECONDS)

    with blocks:
        output = gr.Textbox(label="Output")
        gr.Button("Run").click(iter_values, None, output)
        gr.Button("Overwrite").click(lambda: "overwritten", None, output)
    page = launch_page()
    for name, expected in (("Run", "generated"), ("Overwrite", "overwritten")):
        click_button(page, name)
        expect(page.get_by_label("Output")).to_have_value(expected)
    may_finish.set()
    expect(page.get_by_label("Output")).to_have_value("generated")


def test_response_is_not_fetched_for_request_accepted_while_stream_closes(blocks, launch_page):
    """scripts/late_responses.js."""
    with blocks:
        output = gr.Textbox(label="Output")
        gr.Button("First").click(lambda: "first", None, output)
        gr.Button("Second").click(lambda: "second", None, output)
    page, held_routes = launch_page(), []
    page.route("**/queue/data*", lambda route: held_routes.append(route), times=1)
    click_button(page, "First")
    while not held_routes:
        page.wait_for_timeout(50)
    closed_response = held_routes[0].fetch()
    with page.expect_response("**/queue/join*"):
        click_button(page, "Second")
    page.wait_for_timeout(500)
    held_routes[0].fulfill(response=closed_response)
    expect(page.get_by_label("Output")).to_have_value("first")
    page.wait_for_timeout(2000)
    assert page.get_by_label("Output").input_value() == "first"


def test_dropdown_stays_open_after_tab_key(blocks, launch_page):
    """scripts/dropdowns.js."""
    with blocks:
        gr.Dropdown(["a", "b"], label="Letter", interactive=True)
        gr.Textbox()
    dropdown = launch_page().get_by_label("Letter", exact=True)
    dropdown.focus()
    dropdown.press("Tab")
    dropdown.page.wait_for_timeout(500)
    expect(dropdown).not_to_be_focused()
    expect(dropdown).to_have_attribute("aria-expanded", "true")


def test_html_update_reuses_inputs_and_removes_added_children(blocks, launch_page):
    """`force_replacement` and scripts/html_updates.js."""
    with blocks:
        html = gr.HTML('<input type="checkbox" data-id="1">', js_on_load="element.append(new Option('added'));")
        gr.Button("Run").click(lambda: '<input type="checkbox" data-id="2">', None, html)
    page = launch_page()
    expect(page.locator("option")).to_have_count(1)
    page.locator("[data-id='1']").evaluate("(checkbox) => (window.original = checkbox)")
    click_button(page)
    expect(page.locator("[data-id='2']")).to_be_visible()
    assert page.locator("[data-id='2']").evaluate("(checkbox) => checkbox === window.original")
    expect(page.locator("option")).to_have_count(0)


def test_hidden_input_appears_when_its_container_is_updated(blocks, launch_page):
    """`create_script_input`."""
    with blocks:
        with gr.Column() as column:
            gr.Button("Sibling")
            gr.Textbox(label="Hidden", visible="hidden")
        gr.Button("Run").click(lambda: gr.Column(visible=True), None, column)
    page = launch_page()
    expect(page.get_by_label("Hidden")).to_be_hidden()
    click_button(page)
    expect(page.get_by_label("Hidden")).to_be_visible()


def test_skipped_state_in_unrendered_tab_fires_change(blocks, launch_page):
    """`suppress_initial_state_changes`."""
    with blocks:
        output = gr.Textbox(label="Output")
        with gr.Tab("First"):
            button = gr.Button("Run")
        with gr.Tab("Second"):
            state = gr.State("")
        button.click(lambda: {output: "clicked"}, None, [output, state])
        state.change(lambda: "changed", None, output)
    page = launch_page()
    click_button(page)
    expect(page.get_by_label("Output")).to_have_value("changed")


def test_default_styles_need_overrides(blocks, launch_page):
    """The rules of styles/overrides.css for empty blocks, pending content and media queries."""
    may_finish = threading.Event()
    with blocks:
        gr.HTML("", elem_id="empty")
        html = gr.HTML("text", elem_id="text")
        gr.Button("Run").click(lambda: may_finish.wait(TIMEOUT_SECONDS) and "", None, html, show_progress="minimal")
    page = launch_page(css="@media (min-width: 1px) { .gradio-container .app { outline-style: solid; } }")
    expect(page.locator("#empty")).not_to_have_css("display", "none")
    expect(page.locator(".gradio-container .app")).to_have_css("outline-style", "none")
    click_button(page)
    expect(page.locator("#text .pending").first).not_to_have_css("opacity", "1")
    may_finish.set()
