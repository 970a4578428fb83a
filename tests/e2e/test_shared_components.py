import csv
import re

from playwright.sync_api import expect


def test_url_state_restores_on_back_and_reload_and_ignores_invalid_values(open_page, select_option):
    page = open_page(query="?tab=embeddings&model=tiny&dataset=gone&unknown=1")
    model = page.get_by_label("Model", exact=True).locator("visible=true")
    expect(page.get_by_role("tab", name="Embeddings")).to_have_attribute("aria-selected", "true")
    expect(model).to_have_value("tiny")
    expect(page).to_have_url(re.compile(r"tab=embeddings&dataset=(?!gone)\w+&model=tiny"))
    select_option(page, "Model", "starter")
    expect(page).to_have_url(re.compile("model=starter"))
    model.focus()
    expect(model).to_have_attribute("aria-expanded", "true")
    model.press("Tab")
    page.wait_for_timeout(500)  # a list that opens again does so a moment later
    expect(model).to_have_attribute("aria-expanded", "false")
    page.get_by_role("tab", name="Train").click()
    expect(page).to_have_url(re.compile("tab=train"))
    page.go_back()
    expect(page.get_by_role("button", name="Show the faces")).to_be_visible()
    page.go_back()
    expect(model).to_have_value("tiny")
    page.reload()
    expect(model).to_have_value("tiny")


def test_job_error_persists_across_sessions_and_table_downloads_as_csv(open_page, download, tmp_path):
    page = open_page(query="?tab=data")
    page.get_by_label("Folder, .zip or .csv list").fill(str(tmp_path / "nowhere"))
    page.locator("#data-import").click()
    expect(page.locator("#data-import-status").locator(".job, .notice")).to_be_visible()
    page.close()

    page = open_page("Data")
    status = page.locator("#data-import-status")
    expect(status.locator(".notice.error")).to_contain_text("nowhere")
    status.get_by_role("button", name="Dismiss this message").click()
    expect(status.locator(".notice")).to_have_count(0)

    table = page.locator("#data-overview table").first
    rows = list(csv.reader(download(table, "Save this table as CSV").read_text("utf-8-sig").splitlines()))
    assert rows == [row.locator("th, td").all_inner_texts() for row in table.locator("tr").all()]


def test_response_arrives_for_request_accepted_while_event_stream_closes(open_page):
    page, held_routes = open_page(query="?tab=results&part=sql"), []
    result, sql = page.locator("#sql-answer"), page.locator("#sql textarea")

    def run_query(number):
        sql.fill(f"SELECT 'answer {number}' AS text")
        with page.expect_response("**/queue/join*"):
            sql.press("Shift+Enter")

    run_query(0)
    expect(result).to_contain_text("answer 0")
    page.route("**/queue/data*", lambda route: held_routes.append(route), times=1)
    with page.expect_request("**/queue/data*"):
        run_query(1)
    while not held_routes:
        page.wait_for_timeout(50)
    closed_response = held_routes[0].fetch()  # the server has closed this stream, and the browser does not know yet
    run_query(2)
    held_routes[0].fulfill(response=closed_response)
    expect(result).to_contain_text("answer 2")
