import shutil

from playwright.sync_api import expect

from spooflens.app.services.datasets.browse import remove_dataset
from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.data_catalog.datasets.records import get_dataset, list_datasets, read_samples
from tests.helpers.image_files import IMAGE_NAMES, write_random_images

TRACK_MEDIA_STREAMS_JS = """() => {
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  window.captures = [];
  navigator.mediaDevices.getUserMedia = (constraints) =>
    open(constraints).then((capture) => (captures.push(capture), capture));
}"""


def click_control(page, name, role="button"):
    page.locator("#data-tab").get_by_role(role, name=name, exact=True).click()


def test_upload_browse_audit_and_delete(open_page, select_option, served_workspace, face_directory, tmp_path):
    source = tmp_path / "door"
    for label in ("live", "spoof"):
        shutil.copytree(face_directory / label / "hopper", source / label / "a&amp;b")
    shutil.copy(source / "live/a&amp;b/0.jpg", source / "live/copy.jpg")
    (source / "live/empty.jpg").touch()
    page = open_page("Data")
    page.locator("#data-upload input[type=file]").set_input_files(shutil.make_archive(source, "zip", source))
    expect(page.locator("#data-upload .file-preview")).to_be_visible()
    click_control(page, "Import")
    expect(page.locator("#data-import-status")).to_contain_text("Imported 14 files as door")
    expect(page.locator("#data-overview")).to_contain_text("a&amp;b (12)")
    expect(page.locator("#data-overview img")).to_have_count(12)
    expect(page.locator("#data-upload .file-preview")).to_have_count(0)

    click_control(page, "Browse", "tab")
    expect(page.locator("#data-faces img")).to_have_count(13)
    select_option(page, "Label", "spoof")
    expect(page.locator("#data-faces img")).to_have_count(6)
    click_control(page, "Skipped", "tab")
    expect(page.locator("#data-skipped")).to_contain_text("the file is empty")
    click_control(page, "Audit", "tab")
    click_control(page, "Run the audit")
    expect(page.locator(".data-finding.warning").first).to_contain_text("live/copy.jpg")

    click_control(page, "Overview", "tab")
    click_control(page, "Delete this dataset…")
    click_control(page, "Delete")
    expect(page.locator("#data-overview")).not_to_contain_text("door.zip")
    assert "door" not in [dataset.name for dataset in list_datasets(served_workspace)]


def test_edit_labels_undo_and_open_audit_finding(open_page, select_option, download, served_workspace, tmp_path):
    source = write_random_images(tmp_path / "source", IMAGE_NAMES)
    shutil.copy(source / IMAGE_NAMES[0], source / "live/ana/copy.png")
    import_dataset(served_workspace, source, "mended", cropped=True)
    page = open_page(query="?tab=data&dataset=mended&part=browse")
    bar, faces = page.locator(".label-editor"), page.locator("#data-faces figure")
    page.locator("#data-faces").get_by_label(f"Select {IMAGE_NAMES[1]}").press("Enter")
    for key in ("Tab", *"mask", "Enter"):
        page.keyboard.press(key)
    expect(bar).to_contain_text("Only a spoof has an attack type")
    bar.get_by_label("New label").select_option("spoof")
    bar.get_by_role("button", name="Apply").click()
    expect(faces.nth(1)).to_contain_text("mask edited")
    bar.get_by_role("button", name="Undo").click()
    expect(faces.nth(1)).not_to_contain_text("edited")

    click_control(page, "Audit", "tab")
    click_control(page, "Run the audit")
    select_option(page, "Dataset", "faces")
    expect(page.locator("#data-audit-job")).to_contain_text("Audit of mended")
    expect(page.locator("#data-audit-job")).to_have_text("")
    expect(page.locator("#data-audit")).to_contain_text("faces has no audit yet")
    select_option(page, "Dataset", "mended")
    page.locator(".data-finding", has_text="Duplicates.").first.get_by_role("button", name="Show the file").click()
    expect(faces).to_have_count(1)
    page.get_by_label("Select all 1").check()
    bar.get_by_role("button", name="Exclude").click()
    expect(faces).to_contain_text("excluded")
    click_control(page, "Edits", "tab")
    assert "copy.png,live,,ana,mended,,,yes" in download(page, "Download the dataset as a CSV list").read_text("utf-8")
    page.locator("#data-edits").get_by_role("button", name="Undo edit").click()
    expect(page.locator("#data-edits")).to_contain_text("mended has no edits")
    remove_dataset(served_workspace, "mended")


def test_recorder_creates_dataset(open_page, served_workspace):
    page = open_page("Data")
    click_control(page, "Record", "tab")
    page.evaluate(TRACK_MEDIA_STREAMS_JS)
    page.locator("#recorder .power").dblclick()
    for step, advice in (("1. Live", "Face the camera"), ("3. Screen", "on a phone")):
        click_control(page, step, "radio")
        expect(page.locator("#recorder-guide")).to_contain_text(advice)
        click_control(page, "Record")
        expect(page.locator("#recorder-guide")).to_contain_text("This step is done")
        expect(page.locator("#recorder .continuous")).to_have_text("Record")
    click_control(page, "Turn the camera off")
    assert page.evaluate("captures.map((capture) => capture.active)") == [False]
    page.reload()
    expect(page.locator("#recorder-guide")).to_contain_text("This step is done")
    click_control(page, "Record", "tab")
    expect(page.get_by_role("radio", name="3. Screen")).to_be_checked()
    page.get_by_label("Name of the recording").fill("faces")
    click_control(page, "Make a dataset")
    expect(page.locator("#recorder-status .error")).to_contain_text("give the recording another name")
    page.once("dialog", lambda dialog: dialog.dismiss())
    click_control(page, "Clear this step")
    page.get_by_label("Name of the recording").fill("my-camera")
    click_control(page, "Make a dataset")
    expect(page.locator("#data-overview")).to_contain_text("webcam.zip")
    samples = read_samples(served_workspace, get_dataset(served_workspace, "my-camera")).fillna({"attack": ""})
    assert samples.value_counts(["label", "attack", "subject", "status"]).to_dict() == {
        ("live", "", "person-1", "ok"): 12,
        ("spoof", "screen", "person-1", "ok"): 12,
    }
    expect(page.locator("#recorder-guide")).to_contain_text("Face the camera")
    click_control(page, "Make a dataset")
    expect(page.get_by_text("nothing has been recorded yet")).to_be_visible()


def test_recorder_reports_expired_draft(open_page):
    page = open_page(query="?tab=data&add=record")
    expect(page.locator("#recorder-guide")).to_be_visible()
    page.add_init_script("sessionStorage.setItem('spooflens-recording', 'from-before-a-restart')")
    page.reload()
    expect(page.locator("#recorder-guide")).to_contain_text("The unsaved recording is gone")
    page.wait_for_function("sessionStorage.getItem('spooflens-recording') === ''")


def test_reimport_status_is_shown_only_for_its_dataset(open_page, select_option, served_workspace, tmp_path):
    import_dataset(served_workspace, write_random_images(tmp_path, IMAGE_NAMES), "growing", cropped=True)
    write_random_images(tmp_path, ["live/ana/3.png", "live/ana/4.png"], seed=1)
    page = open_page(query="?tab=data&dataset=growing")
    status = page.locator("#data-reimport-status").get_by_text("2 are new")
    click_control(page, "Import again")
    expect(status).to_be_visible()
    expect(page.locator("#data-overview")).to_contain_text("ana (4)")
    select_option(page, "Dataset", "faces")
    expect(page.locator("#data-overview")).to_contain_text("hopper")
    expect(status).to_be_hidden()
    select_option(page, "Dataset", "growing")
    expect(status).to_be_visible()
    remove_dataset(served_workspace, "growing")


def test_delete_ignores_new_dataset_with_same_name(open_page, served_workspace, tmp_path):
    import_dataset(served_workspace, write_random_images(tmp_path, IMAGE_NAMES), "reused", cropped=True)
    page = open_page(query="?tab=data&dataset=reused")
    click_control(page, "Delete this dataset…")
    expect(page.get_by_text("Delete reused with its crops")).to_be_visible()
    import_dataset(served_workspace, tmp_path, "reused", cropped=True, replace=True)
    click_control(page, "Delete")
    expect(page.get_by_text("was deleted or replaced")).to_be_visible()
    assert "reused" in [dataset.name for dataset in list_datasets(served_workspace)]
    remove_dataset(served_workspace, "reused")
