import csv
import shutil

import numpy as np
import pytest

from spooflens.app.services.datasets.browse import get_overview, get_sample_page, remove_dataset
from spooflens.app.services.datasets.edit_labels import edit_samples, get_edit_history, mend_dataset, undo_edit
from spooflens.app.services.datasets.export import export_list
from spooflens.app.services.datasets.import_dataset import import_dataset, reimport_dataset
from spooflens.app.services.datasets.labeled_uploads import save_labeled_upload
from spooflens.app.services.embeddings.selection import save_selection
from spooflens.app.services.results.run_metrics import load_face_crops
from spooflens.core.media.boxes import Box
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.contents import SampleFilter
from spooflens.data_catalog.datasets.records import list_datasets
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows, read_predictions
from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers.image_files import IMAGE_NAMES, SECRET_NAME, find_traces, read_sample_rows, write_random_images

FIELDS = ["label", "attack", "subject", "domain"]


@pytest.fixture
def source(workspace, tmp_path):
    import_dataset(workspace, root := write_random_images(tmp_path / "source", IMAGE_NAMES), "set", cropped=True)
    return root


def read_field_values(workspace, name="set"):
    return sorted(map(" ".join, read_sample_rows(workspace, name)[FIELDS].fillna("-").values))


def test_edits_accumulate_and_undo_in_any_order(workspace, source):
    imported = read_field_values(workspace)
    with RunRecorder(workspace, "evaluate", {}) as run:
        run.add(predictions=build_prediction_rows(read_sample_rows(workspace), [0.5] * 4, 0.5))
    first = mend_dataset(workspace, "set", IMAGE_NAMES[0], label="Fake")
    mend_dataset(workspace, "set", source / "live", attack="Masks")
    mend_dataset(workspace, "set", where={"attack": "print"}, label="live", subject="", domain="door")
    mend_dataset(workspace, "set", "*/replay/*.png", excluded=True)
    assert read_field_values(workspace) == ["live - - door", "live - ana set", "spoof mask ana set"]
    assert get_overview(workspace, "set").states == {"edited": 2, "excluded": 1}
    assert [face.name for face in get_sample_page(workspace, "set", SampleFilter(state="excluded")).faces] == [
        IMAGE_NAMES[3]
    ]
    assert read_predictions(workspace, run.id)["label"].tolist() == ["live", "live", "spoof", "spoof"]
    assert mend_dataset(workspace, "set", IMAGE_NAMES[0], label="spoof").edit is None
    undo_edit(workspace, "set", first.edit)
    assert read_field_values(workspace) == ["live - - door", "live - ana set", "live - ana set"]
    for _ in range(3):
        undo_edit(workspace, "set")
    assert read_field_values(workspace) == imported


def test_edit_is_keyed_by_content_hash(workspace, source):
    mend_dataset(workspace, "set", "live", subject="cy")
    (source / IMAGE_NAMES[0]).rename(source / "live/ana/renamed.png")
    write_random_images(source, [IMAGE_NAMES[1]], seed=1)
    reimport_dataset(workspace, "set")
    assert read_field_values(workspace)[:2] == ["live - ana set", "live - cy set"]
    assert [(edit.files, edit.missing) for edit in get_edit_history(workspace, "set")] == [(2, 1)]


def test_excluded_duplicate_survives_replace_and_workspace_move(workspace, source, tmp_path):
    shutil.copy(source / IMAGE_NAMES[0], source / "live/ana/copy.png")
    reimport_dataset(workspace, "set")
    mend_dataset(workspace, "set", "live/ana/copy.png", excluded=True)
    mend_dataset(workspace, "set", IMAGE_NAMES[2], attack="mask")
    edited = read_field_values(workspace)
    for path in (source, shutil.make_archive(source, "zip", source)):
        assert import_dataset(workspace, path, "set", cropped=True, replace=True).files == 4
        assert read_field_values(workspace) == edited
    moved = Workspace(workspace.root.rename(tmp_path / "moved"))
    assert read_field_values(moved) == edited
    (source / "live/ana/copy.png").unlink()
    import_dataset(moved, source, "set", cropped=True, replace=True)
    assert (read_field_values(moved), len(get_edit_history(moved, "set"))) == (edited, 1)


def test_label_applies_per_video_and_exclusion_per_frame(workspace, tmp_path):
    import_dataset(
        workspace,
        write_random_images(tmp_path / "s", [f"live/ana/take/{n}.png" for n in range(3)]),
        "set",
        cropped=True,
    )
    result = mend_dataset(workspace, "set", "*/0.png", label="spoof", excluded=True)
    assert (result.file_count, result.propagated_count, read_field_values(workspace)) == (3, 2, ["spoof - ana set"] * 2)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"label": "live"}, "name the files"),
        ({"files": "*"}, "say what to change"),
        ({"files": "*", "label": "1"}, "live, spoof or unlabelled"),
        ({"files": "live", "attack": "print"}, "only a spoof"),
        ({"files": "liv", "label": "live"}, "has no file liv"),
        ({"where": {"subject": "cy"}, "label": "live"}, "subject=cy"),
    ],
)
def test_invalid_edit_changes_nothing(workspace, source, request_, cause):
    with pytest.raises(SpooflensError, match=cause):
        mend_dataset(workspace, "set", **request_)
    assert not get_edit_history(workspace, "set")


def test_exported_list_escapes_formulas_and_round_trips(workspace, source, tmp_path, run_cli):
    run_cli(workspace, "mend", "set", "live", "--subject", '=HYPERLINK("x"), é', "--camera", "@door")
    mend_dataset(workspace, "set", IMAGE_NAMES[3], excluded=True)
    out = export_list(workspace, "set", tmp_path / "list.csv")
    rows = list(csv.reader(out.read_text("utf-8-sig").splitlines()))
    assert (len(rows), [cell for row in rows for cell in row if cell.startswith(("=", "@"))]) == (5, [])
    assert import_dataset(workspace, out, "again").overview.skipped[0][1] == "the list excludes it"
    assert read_field_values(workspace, "again") == read_field_values(workspace)
    assert read_sample_rows(workspace, "again")["crop"].tolist() == read_sample_rows(workspace)["crop"].tolist()
    with pytest.raises(SpooflensError, match="was imported from"):
        export_list(workspace, "set", out)


def test_exported_list_round_trips_a_name_with_a_carriage_return(workspace, tmp_path):
    source = write_random_images(tmp_path / "source", ["live/a\r=2+5.png", "spoof/b.png"])
    import_dataset(workspace, source, "set", cropped=True)
    import_dataset(workspace, export_list(workspace, "set", tmp_path / "list.csv"), "again")
    columns = ["path", "label", "status"]
    assert read_sample_rows(workspace, "again")[columns].equals(read_sample_rows(workspace)[columns])


def test_array_rows_are_edited_and_exported_individually(workspace, tmp_path):
    (directory := tmp_path / "arrays").mkdir()
    np.save(directory / "Oulu_images_live.npy", np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8))
    import_dataset(workspace, directory, "set")
    mend_dataset(workspace, "set", "Oulu_images_live.npy[1]", label="spoof")
    import_dataset(workspace, export_list(workspace, "set", tmp_path / "list.csv"), "again")
    assert read_sample_rows(workspace, "again")["label"].tolist() == ["live", "spoof", "live"]


def test_delete_removes_edit_values_from_dataset_and_copies(workspace, source, tmp_path):
    import_dataset(workspace, write_random_images(tmp_path / "other", IMAGE_NAMES[:1], seed=3), "kept", cropped=True)
    mend_dataset(workspace, "set", "*", subject=SECRET_NAME)
    mend_dataset(workspace, "set", "*", domain=f"{SECRET_NAME}-undone")
    undo_edit(workspace, "set")
    save_selection(
        workspace, [read_sample_rows(workspace)["id"][0], read_sample_rows(workspace, "kept")["id"][0]], "mixed"
    )
    assert read_field_values(workspace, "mixed")[1] == f"live - {SECRET_NAME} set"
    edit_samples(workspace, read_sample_rows(workspace, "mixed")["id"][:1], domain=f"{SECRET_NAME}s-phone")
    mend_dataset(workspace, "mixed", "*", label="spoof")
    assert find_traces(workspace, [SECRET_NAME.encode()]) == [True]
    remove_dataset(workspace, "set")
    assert find_traces(workspace, [SECRET_NAME.encode()]) == [False]
    assert read_field_values(workspace, "mixed") == ["spoof - ana kept"]


def test_labeled_uploads_are_saved_individually(workspace, source):
    left, right, image_path = Box(0, 0, 4, 4), Box(4, 4, 4, 4), source / IMAGE_NAMES[0]
    with pytest.raises(SpooflensError):
        save_labeled_upload(workspace, b"no picture", "live")
    assert len(list_datasets(workspace)) == 1
    assert save_labeled_upload(workspace, image_path, "live", box=left) == {"live": 1}
    mend_dataset(workspace, "corrections", "*", label="unlabelled")
    assert save_labeled_upload(workspace, image_path, "spoof", box=left) == {"spoof": 1}
    with pytest.raises(SpooflensError, match="not kept"):
        save_labeled_upload(workspace, b"no picture", "live")
    assert save_labeled_upload(workspace, image_path.read_bytes(), "live", box=right) == {"live": 1, "spoof": 1}
    with pytest.raises(SpooflensError, match="was imported"):
        save_labeled_upload(workspace, image_path, "live", "set")
    remove_dataset(workspace, "corrections")
    assert find_traces(workspace, [image_path.read_bytes()]) == [False]


def test_run_faces_report_later_edits(workspace, source):
    rows = read_sample_rows(workspace).rename(columns={"id": "sample"}).to_dict("records")
    mend_dataset(workspace, "set", IMAGE_NAMES[0], excluded=True)
    mend_dataset(workspace, "set", IMAGE_NAMES[1], label="spoof")
    assert load_face_crops(workspace, rows).edited_labels == {rows[0]["sample"]: "excluded", rows[1]["sample"]: "spoof"}
    assert load_face_crops(workspace, []).edited_labels == {}
