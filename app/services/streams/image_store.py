"""Storage for a stream's crops and maps: in the run's directory, or in memory if the stream is not recorded."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from spooflens.core.media.boxes import Crop
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.data_catalog.datasets.crop_files import write_crop

MAX_RECENT_FACES = 200  # plus the memory bank's; an unrecorded stream has no images for older steps


class DiskImageStore:
    """Stores crops by stream position and maps by step, under `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def put_crops(self, crops: dict[int, Crop], bank_positions: Iterable[int]) -> None:
        """Write each crop to a PNG file that is named after its stream position."""
        for position, crop in crops.items():
            write_crop(crop, self._directory / "crops" / f"{position}.png")

    def get_crop(self, position: int) -> Path | None:
        """Return the crop file for a stream position, or None if it does not exist."""
        file = self._directory / "crops" / f"{position}.png"
        return file if file.exists() else None

    def put_maps(self, step: int, maps: np.ndarray) -> None:
        """Write the maps of `step` atomically."""
        with atomic_write(self._directory / "maps" / f"{step}.npy") as temporary_path:
            np.save(temporary_path, maps)

    def get_maps(self, step: int) -> np.ndarray | None:
        """Return uint8 maps [B, 2, H, W], live then spoof, or None if `step` has none."""
        file = self._directory / "maps" / f"{step}.npy"
        return np.load(file) if file.exists() else None


class MemoryImageStore:
    """Holds the recent crops and maps, and the crops in the memory bank. It writes nothing to disk."""

    def __init__(self) -> None:
        self._crops: dict[int, Crop] = {}
        self._maps: dict[int, np.ndarray] = {}

    def put_crops(self, crops: dict[int, Crop], bank_positions: Iterable[int]) -> None:
        """Store `crops` and evict those that are neither recent nor at one of `bank_positions`."""
        oldest, retained = max(crops) - MAX_RECENT_FACES, set(bank_positions)
        self._crops = {
            position: crop for position, crop in self._crops.items() if position > oldest or position in retained
        } | crops

    def get_crop(self, position: int) -> Crop | None:
        """Return the crop for a stream position, or None if it is not stored."""
        return self._crops.get(position)

    def put_maps(self, step: int, maps: np.ndarray) -> None:
        """Store the maps of `step` and evict those from `MAX_RECENT_FACES` steps earlier."""
        self._maps[step] = maps
        self._maps.pop(step - MAX_RECENT_FACES, None)

    def get_maps(self, step: int) -> np.ndarray | None:
        """Return the maps of `step`, or None if they are not stored."""
        return self._maps.get(step)


ImageStore = DiskImageStore | MemoryImageStore
