import os
import shutil
import zipfile

import av
import h5py
import numpy as np
import pytest
from PIL import Image

from spooflens.app.services.datasets import sample_import
from spooflens.app.services.datasets.browse import get_overview, get_sample_page
from spooflens.app.services.datasets.import_dataset import import_dataset, reimport_dataset
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.scoring.face_extraction import extract_faces
from spooflens.core.utils.errors import CanceledError, SpooflensError, UsageError
from spooflens.data_catalog.crops.crop_generation import get_crop_paths
from spooflens.data_catalog.datasets.contents import SampleFilter
from spooflens.data_catalog.datasets.records import (
    find_datasets,
    list_datasets,
)
from tests.helpers.image_files import IMAGE_NAMES, read_dataset_crops, read_sample_rows, write_random_images


def cancel_after(file_count):
    def report_progress(stage, done, total):
        if stage.startswith("Importing") and done == file_count:
            raise CanceledError

    return report_progress


@pytest.fixture
def source(tmp_path):
    return write_random_images(tmp_path / "source", IMAGE_NAMES)


def test_import_crops_match_scoring_and_failures_have_reasons(workspace, tmp_path, portraits):
    live = write_random_images(tmp_path / "source", ["live/noise.png"]) / "live"
    portraits["collins"].save(live / "a.jpg")
    with av.open(live / "b.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=10, width=320, height=320)
        for frame in [av.VideoFrame.from_image(portraits["collins"]) for _ in range(4)] + [None]:
            video.mux(stream.encode(frame))
    for name, content in {"cut.jpg": (live / "a.jpg").read_bytes()[:900], "empty.png": b"", "notes.txt": b"x"}.items():
        (live / name).write_bytes(content)
    result = import_dataset(workspace, live.parent, "set", frames=2).overview
    assert [(count.files, count.faces, count.no_face, count.errors) for count in result.counts] == [(5, 3, 1, 2)]
    assert {path: reason[:14] for path, reason in result.skipped} == {
        "live/cut.jpg": "the image is d",
        "live/empty.png": "the file is em",
        "live/noise.png": "no face found",
        "live/notes.txt": "not a type of ",
    }
    get_crop_paths(workspace, result.dataset, read_sample_rows(workspace).dropna(subset="crop"), CropSpec(1.2))
    for margin in (2.7, 1.2):
        faces = [
            face for name in ("a.jpg", "b.mp4") for face in extract_faces(live / name, [CropSpec(margin)], 2).tracks[0]
        ]
        np.testing.assert_array_equal(read_dataset_crops(workspace, margin), [face.crop for face in faces])


def test_resumed_import_skips_completed_files(workspace, source, monkeypatch):
    with pytest.raises(CanceledError):
        import_dataset(workspace, source, "set", cropped=True, progress=cancel_after(3))
    with pytest.raises(SpooflensError, match="has not finished"):
        find_datasets(workspace, ["set"])
    original_crop_faces, cropped_paths = sample_import.crop_faces, []
    monkeypatch.setattr(
        sample_import,
        "crop_faces",
        lambda entry, *rest: cropped_paths.append(entry.path) or original_crop_faces(entry, *rest),
    )
    summary = reimport_dataset(workspace, "set")
    assert (summary.files, summary.unchanged, cropped_paths) == (4, 3, [source / IMAGE_NAMES[3]])
    assert find_datasets(workspace, ["set"])[0].complete


def test_reimport_syncs_with_source(workspace, source):
    import_dataset(workspace, source, "set", cropped=True)
    before = read_sample_rows(workspace)
    (source / IMAGE_NAMES[0]).unlink()
    write_random_images(source, [IMAGE_NAMES[1], "live/cy/1.png"], seed=1)
    summary = import_dataset(workspace, source, "set", cropped=True)
    after = read_sample_rows(workspace)
    assert (summary.files, summary.unchanged, summary.removed) == (4, 2, 1)
    assert after["id"].tolist()[:2] == before["id"].tolist()[2:]
    assert len(list(workspace.root.rglob("crops/*"))) == 2 * len(after) == 8  # the dataset's crop spec and starter's


def test_reimport_corrects_live_label(workspace, source):
    (source / "list.csv").write_text(f"path,label\n{IMAGE_NAMES[0]},1\n{IMAGE_NAMES[2]},0\nmissing.png,0\n")
    with pytest.raises(SpooflensError, match="`live_label`"):
        import_dataset(workspace, source / "list.csv", "set", cropped=True)
    assert not list_datasets(workspace)
    import_dataset(workspace, source / "list.csv", "set", cropped=True, live_label="0")
    summary = import_dataset(workspace, source / "list.csv", "set", cropped=True, live_label="1")
    assert read_sample_rows(workspace)["label"].tolist() == ["live", "spoof", "spoof"]
    assert (summary.unchanged, summary.overview.skipped) == (2, [("missing.png", "no such file")])


def test_replaced_dataset_remains_until_replacement_completes(workspace, source, tmp_path):
    import_dataset(workspace, source, "set", cropped=True)
    other = write_random_images(tmp_path / "other", IMAGE_NAMES[:2])
    with pytest.raises(SpooflensError, match="`replace`"):
        import_dataset(workspace, other, "set", cropped=True)
    with pytest.raises(CanceledError):
        import_dataset(workspace, other, "set", cropped=True, replace=True, progress=cancel_after(1))
    assert len(read_dataset_crops(workspace)) == 4
    assert reimport_dataset(workspace, "set (replacement)").files == 2
    assert [dataset.name for dataset in list_datasets(workspace)] == ["set"]
    assert set(read_sample_rows(workspace)["domain"]) == {"set"}


def test_archive_list_cannot_reference_outside_files(workspace, source, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(source / IMAGE_NAMES[0], "all/a.png")
        archive.writestr("all/labels.csv", f"path,label\na.png,live\n{source / IMAGE_NAMES[2]},spoof\n")
    result = import_dataset(workspace, tmp_path / "a.zip", "set", cropped=True).overview
    assert [(count.label, count.faces) for count in result.counts] == [("live", 1)]
    assert "outside the directories" in result.skipped[0][1]
    (tmp_path / "a.zip").unlink()
    assert reimport_dataset(workspace, "set").unchanged == 1


@pytest.mark.skipif(os.name == "nt", reason="needs links and names that are not Unicode")
def test_import_skips_outside_symlinks_and_invalid_names(workspace, source, tmp_path):
    (source / "live/link.png").symlink_to(write_random_images(tmp_path, ["private.png"]) / "private.png")
    (source / "live/loop").symlink_to(source)
    (source / "live/self.png").symlink_to("self.png")
    shutil.copy(source / IMAGE_NAMES[0], source / "live" / os.fsdecode(b"\xff.png"))
    summary = import_dataset(workspace, source, "set", cropped=True, within=[source])
    assert (summary.files, [path for path, _ in summary.overview.skipped]) == (
        5,
        ["live/?.png", "live/link.png", "live/self.png"],
    )


def test_domain_option_filters_array_dataset(workspace, tmp_path):
    for name in ("casia_images_live", "casia_print_images", "MSU_images_live"):
        np.save(tmp_path / name, np.arange(3).reshape(3, 1, 1, 1) * np.ones((4, 4, 3), np.uint8))
    with pytest.raises(SpooflensError, match="it has: MSU, casia"):
        import_dataset(workspace, tmp_path, "set", domain="oulu")
    dataset = import_dataset(workspace, tmp_path, "set", domain="CASIA").overview.dataset
    assert reimport_dataset(workspace, "set").unchanged == 6
    get_crop_paths(workspace, dataset, read_sample_rows(workspace), CropSpec(1.2))
    assert [crop[0, 0, 0] for crop in read_dataset_crops(workspace, 1.2)] == [0, 1, 2] * 2
    assert read_sample_rows(workspace)["video"].isna().all()


def test_frames_option_subsamples_image_sequences(workspace, tmp_path):
    source = write_random_images(tmp_path / "source", [f"live/ana/clip/{number}.png" for number in range(12)])
    import_dataset(workspace, source, "set", cropped=True, frames=3)
    assert [face.name for face in get_sample_page(workspace, "set", SampleFilter()).faces] == [
        f"live/ana/clip/{number}.png" for number in (2, 6, 10)
    ]


def test_celeba_box_is_scaled_to_image_size(workspace, tmp_path):
    (directory := tmp_path / "Data/train/1/live").mkdir(parents=True)
    Image.new("RGB", (448, 112)).save(directory / "000001.jpg")
    (directory / "000001_BB.txt").write_text("-10 20 60 100 0.99")
    import_dataset(workspace, tmp_path / "Data", "set")
    assert read_sample_rows(workspace)[["box_x", "box_y", "box_width", "box_height"]].values.tolist() == [
        [0, 10, 100, 50]
    ]


def test_rotated_and_hdf5_videos_are_cropped_upright(workspace, tmp_path, portraits):
    upright = portraits["collins"]
    (tmp_path / "hkbu/real/01").mkdir(parents=True)
    with av.open(tmp_path / "hkbu/real/01/04_01_01.avi", "w") as video:
        stream = video.add_stream("ffv1", rate=10, width=320, height=320, pix_fmt="bgr0")
        video.mux(stream.encode(av.VideoFrame.from_image(upright.rotate(90))) + stream.encode(None))
    (tmp_path / "3dmad").mkdir()
    with h5py.File(tmp_path / "3dmad/01_01_01.hdf5", "w") as file:
        file["Color_Data"] = np.moveaxis(np.array(upright), -1, 0)[None]
    upright.save(tmp_path / "upright.png")
    for directory in ("hkbu", "3dmad"):
        dataset = import_dataset(workspace, tmp_path / directory, "set", replace=True).overview.dataset
        get_crop_paths(workspace, dataset, read_sample_rows(workspace), CropSpec(1.2))
        np.testing.assert_array_equal(
            read_dataset_crops(workspace, 1.2),
            [extract_faces(tmp_path / "upright.png", [CropSpec(1.2)]).tracks[0][0].crop],
        )


@pytest.mark.parametrize(
    ("path", "options", "error", "cause"),
    [
        ("nowhere", {}, SpooflensError, "no directory or file"),
        ("broken", {}, SpooflensError, "none of the files could be read"),
        ("broken/a.jpg", {}, SpooflensError, "give a directory"),
        ("broken", {"layout": "siw"}, SpooflensError, "not named like a file of SiW"),
        ("broken", {"margin": float("nan")}, UsageError, "margin"),
        ("broken", {"frames": 0}, UsageError, "frames"),
    ],
)
def test_failed_import_creates_no_dataset(path, options, error, cause, workspace, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/a.jpg").write_text("text")
    with pytest.raises(error, match=cause):
        import_dataset(workspace, tmp_path / path, "set", **options)
    assert not list_datasets(workspace)


def test_browse_filters_and_paginates(workspace, source):
    import_dataset(workspace, source, "set", cropped=True)
    assert get_overview(workspace, "set").facets["attack"] == {"print": 1, "replay": 1}
    page = get_sample_page(workspace, "set", SampleFilter(label="spoof", attack="replay"), page_index=5)
    assert (page.index, page.total, [face.name for face in page.faces]) == (0, 1, [IMAGE_NAMES[3]])
    assert get_sample_page(workspace, "set", SampleFilter(subject="' OR 1=1 --")).total == 0


def test_reimport_counts_new_and_modified_files(workspace, source):
    assert "new" not in import_dataset(workspace, source, "set", cropped=True).message
    for index, name in enumerate(["live/added-1.png", "live/added-2.png", IMAGE_NAMES[0]]):
        Image.new("RGB", (40, 40), (index, 0, 0)).save(source / name)
    assert (
        f"2 are new. 1 changed. {len(IMAGE_NAMES) - 1} were there already."
        in reimport_dataset(workspace, "set").message
    )
    assert "new" not in reimport_dataset(workspace, "set").message
