"""A page that was rendered before a server restart keeps working."""

from contextlib import suppress

from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from playwright.sync_api import expect

from spooflens.data_catalog.runs.records import list_runs
from tests.helpers.lasso import get_centers, select_left_half
from tests.helpers.server import find_free_port, run_server

IDLE_TIMEOUT_MS = 4000  # longer than the delay of the request that follows each burst of a page's own


def wait_until_idle(window):
    """Gradio reloads a page whose request meets a stopped server, which would replace what it shows."""
    with suppress(PlaywrightTimeoutError):
        while True:
            window.wait_for_event("requestfinished", timeout=IDLE_TIMEOUT_MS)


def test_buttons_act_on_displayed_state_after_server_restart(browser_context, trained_workspace):
    def click_button(page, name):
        page.get_by_role("button", name=name, exact=True).locator("visible=true").first.click()

    def expect_step(step):
        expect(stream.locator("#stream-status [data-step]")).to_have_attribute("data-step", str(step))

    port = find_free_port()
    with browser_context.new_page() as stream, browser_context.new_page() as embeddings:
        with run_server(trained_workspace.root, port) as server:
            stream.goto(f"{server.url}/?tab=stream&dataset=faces&model=tiny&constants=batch_size=4")
            expect(stream.locator("#stream-tab").get_by_label("Model", exact=True)).to_have_value("tiny")
            for step in (1, 2):
                click_button(stream, "Step")
                expect_step(step)
            embeddings.goto(f"{server.url}/?tab=embeddings&dataset=faces&model=tiny&layout=pca&shown=1")
            expect(embeddings.locator("#embeddings-plot .scatterlayer .point")).to_have_count(24)
            selected_count = select_left_half(embeddings)
            expect(embeddings.locator("#embeddings-gallery figure")).to_have_count(selected_count)
            assert selected_count
            wait_until_idle(browser_context)

        with run_server(trained_workspace.root, port):
            click_button(stream, "Step")
            expect(stream.get_by_text("The stream of run 3 has ended")).to_be_visible()
            expect(stream.locator(".stream-result")).to_contain_text("after 8 faces")
            click_button(stream, "Back")
            expect_step(1)
            stream.get_by_label("Model name").locator("visible=true").fill("after the restart")
            click_button(stream, "Save this model")
            expect(stream.get_by_text("from run 3 at step 1")).to_be_visible()
            assert [run.id for run in list_runs(trained_workspace, "adapt")] == [3]
            click_button(stream, "Reset")
            click_button(stream, "Step")
            expect(stream.locator("#stream-status [data-run]")).to_have_attribute("data-run", "4")

            embeddings.get_by_label("Name of the new dataset").fill("after the restart")
            embeddings.get_by_label("Name of the new dataset").press("Enter")
            expect(embeddings.locator("#embeddings-saved")).to_contain_text(f"Saved {selected_count} faces")
            embeddings.get_by_role("radio", name="error").check()
            expect(embeddings.locator("#embeddings-plot .legendtext", has_text="right")).to_be_visible()
            embeddings.mouse.click(*get_centers(embeddings)[0])
            expect(embeddings.locator("#explain-verdicts")).to_contain_text("tiny")
