"""Column names and cell parsers shared by CSV, JSON Lines and Parquet tables."""

from collections.abc import Mapping
from typing import Any

from spooflens.core.media.boxes import Box
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.data_catalog.importers.class_labels import index_class_names, normalize_label
from spooflens.data_catalog.importers.dataset_card import read_dataset_cards
from spooflens.data_catalog.importers.entries import ImportSource

COLUMNS = {
    "path": (
        *("path", "filepath", "file_path", "image_path", "file", "filename", "file_name", "image"),
        *("image_name", "image_file", "img", "img_path", "video_path", "fname"),
    ),
    "label": ("label", "class", "labels", "liveness", "liveness_score", "target", "label_name", "class_name"),
    "is_live": ("is_live", "is_real", "is_genuine"),
    "is_spoof": ("is_spoof", "is_fake", "is_attack"),
    "attack": ("attack", "attack_type", "spoof_type"),
    "subject": ("subject", "subject_id", "person"),
    "split": ("split",),
    "video": ("video", "video_id", "clip"),
    "domain": ("domain", "camera"),
    "excluded": ("excluded",),
    "cropped": ("cropped",),
    "row": ("array_row",),
    **{side: (f"box_{side}",) for side in Box._fields},
}
LABEL_COLUMNS = ("label", "is_live", "is_spoof")
BOOLEAN_VALUES = dict.fromkeys(("yes", "y", "x", "true", "1.0"), True) | dict.fromkeys(
    ("", "no", "n", "false", "0.0"), False
)


def get_label_cell(row: Mapping[str, str]) -> str:
    """Return the row's `label` cell, or the label that a boolean `is_live` or `is_spoof` column implies."""
    for column, (false_label, true_label) in (("is_live", (SPOOF, LIVE)), ("is_spoof", (LIVE, SPOOF))):
        if row.get(column) and "label" not in row:
            return true_label if parse_boolean_cell(row, column) else false_label
    return row.get("label", "")


def parse_boolean_cell(row: Mapping[str, str], column: str) -> bool:
    """Parse a yes/no cell, where a missing cell is false. Raises ValueError for any other value."""
    if (value := BOOLEAN_VALUES.get(normalize_label(row.get(column, "")))) is None:
        raise ValueError(f"{column} is {row[column]!r}; write yes or no")
    return value


def read_card_class_names(source: ImportSource) -> dict[str, str]:
    """Return the class names by ID from the source's Hugging Face dataset card, if it has one."""
    for _, card in read_dataset_cards(source):
        info: Any = card.get("dataset_info")
        try:
            features = (info[0] if isinstance(info, list) else info)["features"]
            label = next(feature for feature in features if feature["name"] in COLUMNS["label"])
            return index_class_names(label["dtype"]["class_label"]["names"])
        except (LookupError, TypeError, StopIteration):
            continue
    return {}
