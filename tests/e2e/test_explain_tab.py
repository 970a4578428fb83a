import re

from PIL import Image
from playwright.sync_api import expect

from spooflens.data_catalog.datasets.records import get_dataset, read_samples
from tests.helpers.controls import expand_accordion


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_lasso_saves_dataset_and_point_click_opens_explain(open_page, download, served_workspace):
    page = open_page(query="?tab=embeddings&dataset=faces&model=tiny")
    expand_accordion(page, "Layout and features")
    page.get_by_role("button", name="Show the faces").click()
    expect(page.locator("#embeddings-job")).to_contain_text("UMAP of faces")
    page.get_by_role("radio", name="t-SNE").check()  # while UMAP runs
    expect(page.locator("#embeddings-status")).to_contain_text("t-SNE of 24 faces", timeout=300_000)
    points = page.locator("#embeddings-plot .scatterlayer .point")
    expect(points).to_have_count(24)
    expect(page.locator("#embeddings-plot .modebar-btn[data-title^='Lasso']")).to_have_count(1)
    expect(page.locator("#embeddings-plot .modebar-btn[data-title^='Share']")).to_have_count(0)

    page.locator("#embeddings-plot").scroll_into_view_if_needed()
    area = page.locator("#embeddings-plot .nsewdrag").bounding_box()
    left, top, middle, bottom = area["x"] + 2, area["y"] + 2, area["x"] + area["width"] / 2, area["y"] + area["height"]
    selected_count = sum(get_center(point)[0] < middle for point in points.all())
    assert 0 < selected_count < 24
    page.mouse.move(middle, top)
    page.mouse.down()
    for corner in ((left, top), (left, bottom), (middle, bottom), (middle, top + 9)):
        page.mouse.move(*corner, steps=2)
    page.mouse.up()
    expect(page.locator("#embeddings-gallery figure")).to_have_count(selected_count)
    page.get_by_label("Name of the new dataset").fill("lassoed")
    page.get_by_role("button", name="Save as a dataset").click()
    expect(page.locator("#embeddings-saved")).to_contain_text(f"Saved {selected_count} faces")
    assert len(read_samples(served_workspace, get_dataset(served_workspace, "lassoed"))) == selected_count

    label_editor, faces = page.locator(".label-editor"), page.locator("#embeddings-gallery figure")
    page.locator("#embeddings-gallery").get_by_label("Select all").check()
    label_editor.get_by_label("New subject").fill("lassoed")
    label_editor.get_by_role("button", name="Apply").click()
    expect(faces.filter(has_text="edited")).to_have_count(selected_count)
    assert (
        read_samples(served_workspace, get_dataset(served_workspace, "faces"))["subject"].eq("lassoed").sum()
        == selected_count
    )
    label_editor.get_by_role("button", name="Undo").click()
    expect(faces.filter(has_text="edited")).to_have_count(0)

    card = page.locator(".embeddings-hover")
    leftmost_point = min(points.all(), key=get_center)
    page.locator("#embeddings-plot").scroll_into_view_if_needed()
    page.mouse.move(*get_center(leftmost_point), steps=2)
    expect(card.locator("img")).to_be_visible()
    label, _, file = card.locator(".muted").inner_text().split("/")
    page.mouse.click(*get_center(leftmost_point))
    expect(page.locator("#explain-verdicts")).to_contain_text(f"faces: {file}")
    expect(page.locator("#explain-verdicts")).to_contain_text(f"Labelled {label}")
    expect(page.locator("#explain-verdicts")).to_contain_text("tiny")
    expect(page.locator("#explain-maps section")).to_have_count(6)
    expect(card).to_be_hidden()
    expect(page).to_have_url(re.compile(r"tab=explain&sample=\d+&model=tiny"))
    page.reload()
    expect(page.locator("#explain-verdicts")).to_contain_text(f"faces: {file}")
    page.go_back()
    expect(points).to_have_count(24)
    assert Image.open(download(page.locator("#embeddings-plot"), "Save this chart as PNG")).height == 2 * 580


def test_uploaded_image_shows_maps_curves_and_perturbations(open_page, face_directory, tmp_path):
    page = open_page(query="?tab=explain&model=tiny&dataset=faces")
    expect(page.locator("#explain-picker figure").first).to_be_visible()
    page.locator("#explain-upload input").set_input_files(face_directory / "live" / "hopper" / "0.jpg")
    expect(page.locator("#explain-verdicts")).to_contain_text("0.jpg")
    expect(page.locator("#explain-deletion .scatterlayer .trace")).to_have_count(2)

    page.get_by_role("slider", name="Opacity").press("Home")
    expect(page.get_by_alt_text("Grad-CAM: live")).to_have_css("opacity", "0")
    changed = page.get_by_alt_text("The changed crop")
    sharp = changed.get_attribute("src")
    page.get_by_role("slider", name="Blur").press("End")
    expect(changed).not_to_have_attribute("src", sharp)
    page.get_by_role("button", name="Add Integrated Gradients").click()
    expect(page.locator("#explain-slow img")).to_have_count(4)

    (tmp_path / "broken.jpg").write_text("words")
    page.locator("#explain-upload input").set_input_files(tmp_path / "broken.jpg")
    expect(page.locator("#explain-verdicts .error")).to_contain_text("broken.jpg")
    expect(page.locator("#explain-tab .badge:visible, #explain-maps img, #explain-slow img")).to_have_count(0)
