import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from spooflens.data_catalog.importers.entries import ImportSource
from spooflens.data_catalog.importers.formats.registry import DATASET_FORMATS
from spooflens.data_catalog.importers.pixels.arrays import iter_array_frames


@pytest.mark.parametrize("columns", [{"labels": [1, 0], "labelNames": ["live", "spoof"]}, {"is_live": [True, False]}])
def test_parquet_accepts_column_aliases(columns, tmp_path):
    pq.write_table(pa.table({"img": [b"a", b"b"], "split": ["test", "val"]} | columns), tmp_path / "faces.parquet")
    entries = DATASET_FORMATS["parquet"].iter_entries(ImportSource(tmp_path))
    assert [(entry.label, entry.split) for entry in entries] == [("live", "test"), ("spoof", "dev")]


def test_hugging_face_parquet_gives_labels_and_images(tmp_path):
    images = []
    for shade in range(3):
        Image.new("RGB", (4, 4), (shade, 0, 0)).save(content := io.BytesIO(), "PNG")
        images.append({"bytes": content.getvalue(), "path": None})
    info = json.dumps({"info": {"features": {"label": {"names": ["spoof", "live"], "_type": "ClassLabel"}}}})
    table = pa.table({"image": images, "label": [1, 0, -1]}, metadata={"huggingface": info})
    pq.write_table(table, tmp_path / "validation-00000-of-00001.parquet", row_group_size=2)
    entries = list(DATASET_FORMATS["parquet"].iter_entries(ImportSource(tmp_path)))
    assert [(entry.label, entry.split) for entry in entries] == [("live", "dev"), ("spoof", "dev"), (None, "dev")]
    assert [next(iter_array_frames(entry, 1)).image.getpixel((0, 0))[0] for entry in entries] == [0, 1, 2]
