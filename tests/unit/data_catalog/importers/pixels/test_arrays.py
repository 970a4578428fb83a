import h5py
import numpy as np
import pytest

from spooflens.core.utils.errors import UnreadableFileError
from spooflens.data_catalog.importers.entries import ImportEntry, ImportSource
from spooflens.data_catalog.importers.formats.registry import get_format
from spooflens.data_catalog.importers.pixels.arrays import iter_array_frames


@pytest.mark.parametrize("values", [np.uint8([0, 51, 255]), [0.0, 51, 255], [0, 0.2, 1], [-1, -0.6, 1]])
def test_array_ranges_give_the_same_pixels(values, tmp_path):
    np.save(tmp_path / "casia_images_live", np.broadcast_to(values, (1, 4, 6, 3)))
    (entry,) = get_format("TTA-FAS").iter_entries(ImportSource(tmp_path))
    (frame,) = iter_array_frames(entry, 5)
    assert (frame.image.size, frame.image.getpixel((0, 0))) == ((6, 4), (0, 51, 255))


@pytest.mark.parametrize("storage", ["3dmad", "wmca"])
def test_hdf5_videos_are_sampled_evenly(storage, tmp_path):
    video = np.broadcast_to(np.arange(12, dtype=np.uint8)[:, None, None, None], (12, 3, 4, 6))
    with h5py.File(tmp_path / "clip.hdf5", "w") as file:
        file["Depth_Data"] = video[:, :1]
        file.update({"Color_Data": video} if storage == "3dmad" else {f"Frame_{n}/array": video[n] for n in range(12)})
    frames = list(iter_array_frames(ImportEntry(tmp_path / "clip.hdf5", storage=storage), 3))
    assert [(frame.image.size, frame.image.getpixel((0, 0))[0]) for frame in frames] == [
        ((6, 4), n) for n in (2, 6, 10)
    ]


def test_hdf5_external_storage_is_not_read(tmp_path):
    (tmp_path / "other").write_bytes(bytes(48))
    with h5py.File(tmp_path / "clip.hdf5", "w") as file:
        file.create_dataset("Color_Data", (1, 3, 4, 4), "u1", external=[(str(tmp_path / "other"), 0, 48)])
    for name, reason in [("clip.hdf5", "no color frames"), ("other", "not an HDF5 file")]:
        with pytest.raises(UnreadableFileError, match=reason):
            list(iter_array_frames(ImportEntry(tmp_path / name, storage="3dmad"), 1))
