"""The `roboflow` format: one annotation file in each split directory, as COCO, TensorFlow CSV or multi-label CSV."""

import json
from collections import defaultdict
from itertools import dropwhile
from pathlib import Path
from typing import Any

from spooflens.core.media.boxes import Box
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.file_search import IMAGE_SUFFIXES, find_files
from spooflens.data_catalog.importers.class_labels import ClassMap
from spooflens.data_catalog.importers.columns import parse_boolean_cell
from spooflens.data_catalog.importers.csv_rows import read_cells, read_rows
from spooflens.data_catalog.importers.entries import (
    DatasetFormat,
    EntryFields,
    EntryIterator,
    ImportEntry,
    ImportSource,
)
from spooflens.data_catalog.importers.label_vocabulary import get_unique_value
from spooflens.data_catalog.importers.list_files import find_lists
from spooflens.data_catalog.importers.splits import SplitResolver

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _read_coco(path: Path, live_label: str | None) -> dict[str, EntryFields]:
    content = json.loads(path.read_bytes())
    classes = ClassMap(path, live_label, {category["id"]: category["name"] for category in content["categories"]})
    boxes = defaultdict(list)
    for annotation in content["annotations"]:
        boxes[annotation["image_id"]].append(
            (annotation["category_id"], Box(*(round(float(side)) for side in annotation["bbox"])))
        )
    return {image["file_name"]: classes.select_largest_box(boxes[image["id"]]) for image in content["images"]}


def _read_tensorflow_csv(path: Path, live_label: str | None) -> dict[str, EntryFields]:
    columns = {name: (name,) for name in ("filename", "class", *CORNERS)}
    boxes: dict[str, list[tuple[Any, Box]]] = defaultdict(list)
    for _, row in read_rows(path, columns, columns, f"the columns {', '.join(columns)}"):
        left, top, right, bottom = (round(float(row[corner])) for corner in CORNERS)
        boxes[row["filename"]].append((row["class"], Box(left, top, right - left, bottom - top)))
    classes = ClassMap(path, live_label)
    return {name: classes.select_largest_box(image_boxes) for name, image_boxes in boxes.items()}


def _read_multilabel_csv(path: Path, live_label: str | None) -> dict[str, EntryFields]:
    rows = dropwhile(lambda row: "filename" not in map(str.lower, row), read_cells(path))
    header, *body = rows
    classes, fields_by_file = ClassMap(path, live_label), {}
    for cells in filter(any, body):
        row = dict(zip(header, cells, strict=True))
        file = row.pop(next(name for name in header if name.lower() == "filename"))
        class_names = [name for name in row if name.lower() not in ("", "unlabeled") and parse_boolean_cell(row, name)]
        fields = [classes.get_fields(name) for name in class_names]
        label = get_unique_value(class_fields["label"] for class_fields in fields)
        fields_by_file[file] = {
            "label": label,
            "attack": label and get_unique_value(class_fields["attack"] for class_fields in fields),
        }
    return fields_by_file


READERS = {
    "_annotations.coco.json": _read_coco,
    "_annotations.csv": _read_tensorflow_csv,
    "_classes.csv": _read_multilabel_csv,
}


def _find_annotation_files(source: ImportSource) -> dict[Path, Path]:
    """Return the annotation files by the directory that each describes."""
    return {path.parent: path for path in find_lists(source, *READERS) if path.is_relative_to(source.path)}


def _iter_entries(source: ImportSource) -> EntryIterator:
    listed: dict[Path, EntryFields] = {}
    for directory, path in _find_annotation_files(source).items():
        try:
            fields_by_file = READERS[path.name.lower()](path, source.live_label)
            listed |= {directory / name: fields for name, fields in fields_by_file.items()}
        except (ValueError, LookupError, TypeError, OverflowError):
            raise SpooflensError(f"{path} is corrupt; export it again") from None
    splits = SplitResolver(source, use_source_name=True)
    for image_path in find_files(source.path, IMAGE_SUFFIXES):
        yield ImportEntry(image_path, split=splits.resolve(image_path), **listed.get(image_path, {}))


ROBOFLOW = DatasetFormat(
    "roboflow", "Roboflow's annotations", lambda source, _: bool(_find_annotation_files(source)), _iter_entries
)
