import base64
import csv
import json
import re
import shutil

import pytest
from gradio_client import Client, handle_file
from PIL import Image
from playwright.sync_api import expect

import spooflens
from spooflens.app.services.datasets.browse import remove_dataset
from spooflens.app.services.datasets.labeled_uploads import save_labeled_upload
from spooflens.app.services.models.model_store import open_model, store_model
from spooflens.core.models.trained_model import TrainedModel


def drop_files(page, files):
    page.locator("#score-files input[type=file]").set_input_files(files)


@pytest.fixture
def download_rows(download):
    def read_rows(page):
        return list(csv.DictReader(download(page, "Download the results as CSV").read_text("utf-8-sig").splitlines()))

    return read_rows


def test_ui_endpoint_cli_and_library_scores_match(
    open_page, server_url, served_workspace, run_cli, portraits, download_rows, tmp_path
):
    file, exif = tmp_path / "<i>${1+1} {{x}}.jpg", Image.Exif()
    exif[0x0112] = 6
    portraits["hopper"].transpose(Image.Transpose.ROTATE_90).save(file, exif=exif)
    (result,) = spooflens.Scorer(workspace=served_workspace).score(file)
    (broken := tmp_path / "broken.jpg").write_text("words")
    Image.new("RGB", (200, 200), "white").save(blank := tmp_path / "blank.png")

    page = open_page("Score")
    drop_files(page, [file, broken, blank])
    expect(page.locator("#score-cards article")).to_have_count(3)
    expect(page.locator("#score-cards .maps img")).to_have_count(4)  # the crop, live, spoof and rollout
    expect(page.locator("#score-cards")).to_contain_text("No face was found")
    expect(page.locator("#score-cards")).to_contain_text("not an image or video")
    expect(page.locator("#score-cards i[style]")).to_have_count(1)
    rows = download_rows(page)
    assert [row["status"] for row in rows] == ["ok", "error", "no_face"]

    printed = run_cli(served_workspace, "score", file, broken, "--format", "jsonl", code=1).stdout.splitlines()
    plain = shutil.copy(file, tmp_path / "plain.jpg")
    scores = [
        float(page.locator(".finding").get_attribute("data-p-live")),
        float(rows[0]["p_live"]),
        json.loads(printed[0])["p_live"],
        Client(server_url, verbose=False).predict(handle_file(plain), api_name="/score")[0]["p_live"],
    ]
    assert scores == pytest.approx([result.p_live] * 4, abs=1e-3)
    assert json.loads(printed[1])["verdict"] is None


def test_example_model_change_and_paste_supersede_running_batch(open_page, face_directory, download_rows):
    page = open_page(query="?tab=score&model=tiny")
    model, names = page.get_by_label("Model", exact=True), page.locator("#score-cards .name")
    expect(model).to_have_value("tiny")
    expect(page.locator("#score-examples figure").last).to_be_visible()
    drop_files(page, sorted(face_directory.rglob("*.jpg")))
    expect(page.locator(".score-summary")).to_contain_text("24 files")
    page.locator("#score-examples figure").last.click()
    expect(names).to_have_text([re.compile("^spoof-simulated")])
    model.fill("starter")
    for key in ("ArrowDown", "Enter"):
        model.press(key)
    expect(page.locator("#score-cards .model")).to_have_text(["starter"])
    expect(page.locator(".verdict .badge")).to_have_text("spoof")

    drop_files(page, sorted(face_directory.rglob("*.jpg")))
    expect(page.locator(".score-summary")).to_contain_text("24 files")
    page.evaluate(
        """(content) => {
            const clipboardData = new DataTransfer();
            clipboardData.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], "pasted.jpg"));
            document.dispatchEvent(Object.assign(new Event("paste"), { clipboardData }));
        }""",
        base64.b64encode((face_directory / "live/hopper/0.jpg").read_bytes()).decode(),
    )
    expect(names).to_have_text(["pasted.jpg"])
    expect(page.locator("#score-cards .maps img")).to_have_count(4)
    assert [(row["path"], row["model"]) for row in download_rows(page)] == [("pasted.jpg", "starter")]
    assert names.all_inner_texts() == ["pasted.jpg"]


def test_explain_button_opens_selected_face_and_deciding_frame(open_page, portraits, face_directory, tmp_path):
    group = Image.new("RGB", (930, 320), "grey")
    for left, person in ((0, "collins"), (330, "hopper"), (640, "hopper")):
        group.paste(portraits[person], (left, 0))
    group.save(tmp_path / "group.jpg")
    live, spoof = (
        Image.open(face_directory / label / "hopper/0.jpg").resize((256, 300)) for label in ("live", "spoof")
    )
    live.save(tmp_path / "clip.png", save_all=True, append_images=[spoof], duration=[2000, 3000])
    page = open_page(query="?tab=score&model=tiny")
    expect(page.get_by_label("Model", exact=True)).to_have_value("tiny")
    drop_files(page, [tmp_path / "group.jpg", tmp_path / "clip.png"])
    findings, verdict_panel = page.locator(".finding"), page.locator("#explain-verdicts")
    expect(findings).to_have_count(4)
    for index, expected_name in ((2, "group.jpg"), (3, re.compile(r"clip.png, the deciding frame at [234]\.\d s"))):
        p_live = float(findings.nth(index).get_attribute("data-p-live"))
        findings.nth(index).get_by_role("button", name="Explain this face").press("Enter")
        expect(verdict_panel).to_contain_text(expected_name)
        expect(verdict_panel).to_contain_text(f"tiny p_live {p_live:.3f}")
        expect(verdict_panel.locator("[aria-pressed=true]")).to_have_text(["Face 3"] if index == 2 else [])
        page.go_back()
        expect(findings.first).to_be_visible()


def test_corrections_survive_a_reload_and_only_a_better_fit_is_selected(
    open_page, select_option, served_workspace, face_directory
):
    files = [face_directory / label / "collins" / f"{index}.jpg" for label in ("live", "spoof") for index in range(3)]
    for file in files[1:]:
        save_labeled_upload(served_workspace, file, file.parts[-3])
    best_score = max(result.p_live for result in spooflens.Scorer("tiny", served_workspace).score(files[0].parent))
    network = open_model(served_workspace, "tiny").model.network
    store_model(served_workspace, TrainedModel(network, (1 + best_score) / 2), "strict")  # it rejects every face
    page = open_page(query="?tab=score&model=tiny")
    model, correction_status = page.get_by_label("Model", exact=True), page.locator("#score-corrections")
    expect(model).to_have_value("tiny")
    drop_files(page, files[:1])
    expect(page.locator(".verdict .badge")).to_have_text("live")
    page.get_by_role("button", name="This is wrong").click()
    expect(correction_status).to_contain_text("2 live and 4 spoof. With 1 more live")
    page.get_by_role("button", name="This is right").click()
    expect(correction_status).to_contain_text("3 live and 3 spoof")
    page.reload()
    page.get_by_role("button", name="Fit a model to them").click()
    expect(page.locator("#score-fitting")).to_contain_text("tiny-corrected is no better than tiny")
    drop_files(page, files[:1])
    expect(page.locator("#score-cards .maps img")).to_have_count(4)
    expect(model).to_have_value("tiny")

    select_option(page, "Model", "strict")
    expect(page.locator(".verdict .badge")).to_have_text("spoof")
    page.get_by_role("button", name="Fit a model to them").click()
    expect(page.locator("#score-cards .model")).to_have_text("strict-corrected")
    expect(page.locator(".finding")).to_contain_text("This model was fitted on this picture")
    remove_dataset(served_workspace, "corrections")


def test_webcam_handles_denial_scores_frames_and_releases_camera(open_page):
    page = open_page(query="?tab=score&model=tiny")
    expect(page.get_by_label("Model", exact=True)).to_have_value("tiny")
    page.evaluate(
        """() => {
            const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
            window.captures = [];
            navigator.mediaDevices.getUserMedia = async (kind) => captures[captures.push(await open(kind)) - 1];
        }"""
    )
    power, name = page.locator("#score-webcam .power"), page.locator("#score-cards .name")
    page.context.clear_permissions()
    power.click()
    expect(page.locator("#score-webcam .error")).to_contain_text("Allow it in this page's permissions")
    page.context.grant_permissions(["camera"])
    power.dblclick()
    page.get_by_role("button", name="Score continuously").click()
    expect(name).to_have_text("webcam")
    expect(page.locator("#score-webcam .error")).to_be_hidden()
    page.get_by_role("button", name="Take a snapshot").click()
    expect(name).to_have_text("webcam.png")
    assert page.evaluate("captures.map((capture) => capture.active)") == [True]
    page.get_by_role("button", name="Explain this face").click()
    expect(page.locator("#explain-verdicts")).to_contain_text("webcam.png")
    assert page.evaluate("captures.map((capture) => capture.active)") == [False]
