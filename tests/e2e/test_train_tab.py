import onnx.parser
from playwright.sync_api import expect

from spooflens.data_catalog.runs.records import list_runs
from spooflens.data_catalog.storage.models import find_model, list_model_names
from tests.helpers.controls import expand_accordion


def get_field(page, label):
    return page.locator("#train-tab").get_by_label(label, exact=True).locator("visible=true")


def get_button(page, name):
    return page.locator("#train-tab").get_by_role("button", name=name, exact=True)


def test_training_survives_page_close_and_can_be_canceled(open_page, select_option, served_workspace, tiny_backbone):
    page = open_page(query="?tab=train&part=scratch")
    expect(page.locator("#train-run")).to_contain_text("finished")
    page.locator("#train-start").click()
    expect(page.get_by_text("give the model a name")).to_be_visible()
    get_field(page, "Name of the new model").fill("endless")
    expand_accordion(page, "Model settings")
    expand_accordion(page, "Training settings")
    expect(get_field(page, "Queries")).to_have_count(1)
    select_option(page, "Architecture", "CLIP-V")
    expect(get_field(page, "Queries")).to_have_count(0)
    get_field(page, "Backbone").fill(tiny_backbone)
    get_field(page, "Backbone").press("Enter")
    get_field(page, "Steps").fill("100000")
    page.locator("#train-start").click()
    expect(page.locator("#train-status")).to_contain_text("Training")
    page.close()

    page = open_page(query="?tab=train&part=scratch")
    expect(page.locator("#train-status")).to_contain_text("of 100000")
    expect(page.locator("#train-status")).to_contain_text("left")
    expect(page.locator("#train-losses .legendtext")).to_have_text(["classification"])
    get_button(page, "Cancel").click()
    expect(get_button(page, "Resume from its checkpoint")).to_be_visible()
    assert list_runs(served_workspace, "train")[0].status == "cancelled"
    get_button(page, "Resume from its checkpoint").click()
    expect(page.locator("#train-status")).to_contain_text("of 100000")
    get_button(page, "Cancel").click()
    expect(page.locator("#train-status")).to_contain_text("Cancelled")
    assert "endless" not in list_model_names(served_workspace)


def test_model_download_add_rename_and_delete(open_page, download, served_workspace, tmp_path):
    page = open_page("Train")
    page.get_by_role("tab", name="Models").click()
    page.locator("#train-models [data-pick='tiny']").click()
    expect(get_field(page, "Chosen model")).to_have_value("tiny")
    download(page, "Download").rename(tmp_path / "copy.safetensors")
    page.get_by_role("tab", name="Add yours").click()
    page.locator("#train-upload input[type=file]").set_input_files(tmp_path / "copy.safetensors")
    expect(page.locator("#train-upload .file-preview")).to_be_visible()
    get_button(page, "Add the model").click()
    expect(page.locator("#train-upload-status")).to_contain_text("Added copy")
    page.get_by_role("tab", name="Models").click()
    page.locator("#train-models [data-pick='copy']").click()
    expect(page.locator("#train-models [aria-current] th")).to_have_text("copy")
    page.get_by_placeholder("New name").fill("<b>mine</b>")
    get_button(page, "Rename").click()
    expect(page.locator("#train-models [aria-current] th")).to_have_text("<b>mine</b>")
    assert find_model(served_workspace, "<b>mine</b>").hash == find_model(served_workspace, "tiny").hash
    dialog_messages = []
    page.once("dialog", lambda dialog: (dialog_messages.append(dialog.message), dialog.dismiss()))
    with page.expect_response("**/queue/join*"):
        get_button(page, "Delete").click()
    assert dialog_messages == ["Delete the model “<b>mine</b>” for good?"]
    page.reload()
    expect(page.locator("#train-models [aria-current] th")).to_have_text("<b>mine</b>")
    page.once("dialog", lambda dialog: dialog.accept())
    get_button(page, "Delete").click()
    expect(page.locator("#train-models")).not_to_contain_text("mine")
    assert find_model(served_workspace, "tiny").file.exists()


def test_calibration_from_uploads_creates_model(open_page, select_option, served_workspace, face_directory):
    page = open_page("Train")
    page.get_by_role("tab", name="Calibrate").click()
    for label in ("live", "spoof"):
        files = [face_directory / label / "hopper" / f"{index}.jpg" for index in range(2)]
        page.locator(f"#train-{label} input[type=file]").set_input_files(files)
        expect(page.locator(f"#train-{label} .file-preview tr")).to_have_count(2)
    select_option(page, "Model to calibrate", "tiny")
    get_field(page, "Name of the calibrated model").fill("my camera")
    page.locator("#train-calibrate").click()
    expect(page.locator("#train-calibration-status")).to_contain_text("on 2 live and 2 spoof captures")
    assert "my camera" in list_model_names(served_workspace)


def test_improve_is_default_section_and_result_survives_reload(open_page, served_workspace):
    page = open_page(query="?tab=train&model=tiny&dataset=faces")
    expect(get_field(page, "Start from")).to_have_value("tiny")
    get_field(page, "Name of the improved model").fill("<i>better</i>")
    page.locator("#train-improve").click()
    expect(page.locator("#train-improve-status")).to_contain_text("<i>better</i>: tiny with faces")
    page.reload()
    expect(page.locator("#train-improve-status thead")).to_contain_text("After: <i>better</i>")
    expect(page.locator("#train-improve-status tbody tr").first).to_contain_text("of 12")
    assert "<i>better</i>" in list_model_names(served_workspace)
    page.locator("#train-improve-status").get_by_role("button", name="Dismiss this message").click()
    expect(page.locator("#train-improve-status table")).to_have_count(0)
    page.reload()
    page.locator("#train-improve-history summary").first.click()
    expect(page.locator("#train-improve-history details[open] thead")).to_contain_text("After: <i>better</i>")
    page.get_by_role("tab", name="Models").click()
    page.locator("#train-models tr", has_text="<i>better</i>").click()
    expect(page.locator("#train-model-change thead")).to_contain_text("Before: tiny")


def test_add_onnx_model_applies_settings(open_page, select_option, tmp_path):
    header = '<ir_version: 10, opset_import: ["": 18]> flat (float[1, 3, 16, 16] x) => (float[1, 3, 1, 1] y)'
    onnx.save(onnx.parser.parse_model(header + "{ z = Sub(x, x) y = GlobalMaxPool(z) }"), tmp_path / "flat.onnx")
    page = open_page(query="?tab=train&part=add")
    page.locator("#train-upload input[type=file]").set_input_files(tmp_path / "flat.onnx")
    select_option(page, "Channel order", "BGR")
    get_button(page, "Add the model").click()
    expect(page.locator("#train-upload-status")).to_contain_text("16 × 16 BGR pixels from 0 to 1")
    expect(page.locator("#train-upload-status")).to_contain_text("The scores look constant")
    expect(page.locator("#train-upload-status figure img")).to_have_count(6)
