"""Map the classes of a list or an annotation file to labels. A numeric class alone never implies live or spoof."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from spooflens.core.media.boxes import Box
from spooflens.core.utils.errors import Parameter, SpooflensError
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.data_catalog.importers.entries import EntryFields
from spooflens.data_catalog.importers.label_vocabulary import infer_attack_type, lookup_attack, lookup_label, parse_name

MAX_YAML_BYTES = 1 << 20


def parse_class(name: str, live_label: str | None, class_id: str | None = None) -> EntryFields:
    """Return the `label` and `attack` fields of a class, or no fields if `name` is empty.

    Args:
        name: The class name, or its ID if it has no name.
        live_label: The name or ID of the live class. With it, any other unrecognized class is spoof.
        class_id: The normalized ID of a class that has both a name and an ID.
    """
    if not name:
        return {}
    label, parsed = lookup_label(name) or (SPOOF if lookup_attack(name) else None), parse_name(name)
    if label is None and live_label is not None:
        label = LIVE if normalize_label(live_label) in (normalize_label(name), class_id) else SPOOF
    label = label or parsed.label or (SPOOF if parsed.attack else None)
    if label is None:
        raise ValueError(
            f"the label {name!r} could mean live or spoof; say which label is live", Parameter("live_label")
        )
    return {"label": label, "attack": lookup_attack(name) or infer_attack_type(name) if label == SPOOF else None}


class ClassMap:
    """A dataset's classes, which are looked up by name or ID.

    Args:
        origin: The file that defines the classes, for error messages.
        live_label: The name or ID of the live class.
        names: The class names, as a list or a mapping from IDs.
    """

    def __init__(self, origin: Path, live_label: str | None, names: Any = None) -> None:
        self._names = index_class_names(names)
        self._origin, self._live_label = origin, live_label

    def get_fields(self, class_value: Any) -> EntryFields:
        """Return the entry fields of a class name or ID. Raises SpooflensError if the class is ambiguous."""
        key = normalize_label(text := "" if class_value is None else str(class_value))
        if self._names and key == "-1.0":  # Hugging Face's marker for a withheld label
            return {}
        try:
            return parse_class(self._names.get(key, text), self._live_label, key)
        except ValueError as error:
            raise SpooflensError(f"{self._origin.name}: ", *error.args) from None

    def select_largest_box(self, boxes: Iterable[tuple[Any, Box]]) -> EntryFields:
        """Return the entry fields of the largest of the `(class, box)` pairs, since an image yields one sample."""
        largest = max(boxes, key=lambda pair: max(pair[1].width, 0) * max(pair[1].height, 0), default=None)
        return {} if largest is None else {**self.get_fields(largest[0]), "box": largest[1]}


def index_class_names(names: Any) -> dict[str, str]:
    """Return class names by normalized ID, from a list or a mapping."""
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [])
    return {normalize_label(str(class_id)): name for class_id, name in pairs if isinstance(name, str)}


def normalize_label(label: str) -> str:
    """Return a canonical form of `label`, in which 1, +1 and 1.0 are equal and case is ignored."""
    try:
        return str(float(label.replace(",", ".")))
    except ValueError:
        return label.strip().casefold()


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the first YAML document, such as a README's front matter. Scalars remain strings, even `True`."""
    with path.open("rb") as file:
        text = file.read(MAX_YAML_BYTES)
    try:
        document = next(yaml.load_all(text, yaml.BaseLoader), None)
    except (yaml.YAMLError, RecursionError):
        raise SpooflensError(f"{path} is not valid YAML; fix it, or copy it again") from None
    return document if isinstance(document, dict) else {}
