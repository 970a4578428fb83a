"""Write small image datasets, and inspect what importing them leaves in a workspace."""

import numpy as np
from PIL import Image

from spooflens.core.media.crop_spec import CropSpec
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.datasets.records import get_crop_path, get_dataset, read_samples
from spooflens.data_catalog.importers.source_scanner import ImportOptions, SourceScanner

IMAGE_NAMES = ("live/ana/1.png", "live/ana/2.png", "spoof/print/bo/1.png", "spoof/replay/bo/2.png")


def write_random_images(root, names, seed=0):
    rng = np.random.default_rng(seed)
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(root / name)
    return root


def read_sample_rows(workspace, name="set"):
    return read_samples(workspace, get_dataset(workspace, name))


def read_dataset_crops(workspace, margin=2.7, name="set"):
    rows = read_sample_rows(workspace, name).dropna(subset="crop").itertuples()
    return [read_crop(get_crop_path(workspace, row.dataset_id, row.crop, CropSpec(margin))) for row in rows]


SECRET_NAME = "zq7ximena"


def find_traces(workspace, traces):
    """Return, for each of `traces`, whether it occurs in the name or content of any workspace file."""
    workspace_bytes = b"".join(
        bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in workspace.root.rglob("*")
    )
    return [trace in workspace_bytes for trace in traces]


YOLO_ROW = "0 .5 .5 .2 .4"
YOLO_NAMES = "names: [real, fake]\n"


def list_entries(source):
    return list(SourceScanner(source, ImportOptions(), None, excluded_directory=source / "workspace"))
