import re

from playwright.sync_api import expect

from spooflens.app.services.streams.adaptation import adapt
from spooflens.data_catalog.datasets.records import get_dataset, read_samples
from tests.helpers.lasso import get_centers, select_left_half


def test_lasso_selection_persists_after_relayout_and_exclusion(open_page, served_workspace):
    page = open_page(query="?tab=embeddings&dataset=faces&model=tiny&layout=tsne&features=image&shown=1")
    status, points = page.locator("#embeddings-status"), page.locator("#embeddings-plot .scatterlayer .point")
    figures, label_editor = page.locator("#embeddings-gallery figure"), page.locator(".label-editor")
    expect(points).to_have_count(24)
    selected_count = select_left_half(page)
    expect(status).to_contain_text("t-SNE of 24 faces", timeout=300_000)
    expect(figures).to_have_count(selected_count)

    selected_count = select_left_half(page)
    expect(figures).to_have_count(selected_count)
    figures.first.get_by_role("checkbox").check()
    label_editor.get_by_role("button", name="Exclude").click()
    expect(status).to_contain_text("t-SNE of 23 faces")
    expect(points).to_have_count(23)
    expect(page.locator("#embeddings-gallery h3")).to_contain_text(f"{selected_count - 1} selected")
    expect(page.locator("#embeddings-gallery figure.excluded")).to_have_count(1)
    expect(page.locator("#embeddings-plot .selectionlayer path")).not_to_have_count(0)

    page.get_by_label("Name of the new dataset").fill("without one")
    page.get_by_label("Name of the new dataset").press("Enter")
    expect(page.locator("#embeddings-saved")).to_contain_text(f"Saved {selected_count - 1} faces")
    assert len(read_samples(served_workspace, get_dataset(served_workspace, "without one"))) == selected_count - 1
    label_editor.get_by_role("button", name="Undo").click()
    expect(points).to_have_count(24)
    expect(page.locator("#embeddings-gallery h3")).to_contain_text(f"{selected_count} selected")


def test_unchanged_features_share_one_point_with_both_scores(open_page, served_workspace):
    run = adapt(served_workspace, ["faces"], "tiny", "3a", selection=False, contrastive="off").run
    page = open_page(query=f"?tab=embeddings&run={run}&layout=pca&colour=attack&shown=1")
    expect(page.locator("#embeddings-status")).to_contain_text("3a moved scores")
    expect(page.locator("#embeddings-plot .legendtext", has_text="attack of unknown type")).to_have_count(2)
    centers = get_centers(page)
    assert len(centers) >= 48 and len(set(centers)) == 24
    page.mouse.move(*centers[0], steps=2)
    expect(page.locator(".embeddings-hover")).to_contain_text(re.compile(r"p_live \d\.\d{3} → \d\.\d{3}"))
