"""The `yolo` format: for each image, a text file with one line per box, beside it or under labels/ for images/."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import starmap
from pathlib import Path
from typing import Any

from spooflens.core.media.boxes import Box
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.file_search import IMAGE_SUFFIXES
from spooflens.data_catalog.importers.class_labels import ClassMap, read_yaml
from spooflens.data_catalog.importers.entries import (
    DatasetFormat,
    EntryFields,
    EntryIterator,
    ImportEntry,
    ImportSource,
    SkippedEntry,
)
from spooflens.data_catalog.importers.formats.plain import PLAIN, has_labels
from spooflens.data_catalog.importers.list_files import (
    CaseInsensitiveResolver,
    find_lists,
    read_list_fields,
    read_list_lines,
)
from spooflens.data_catalog.importers.splits import SplitResolver, parse_split

BOX_GRID = 100_000  # YOLO coordinates are fractions of the image size
DETECTION_IMAGE_COUNT = 50
CONFIG_NAMES = ("data", "dataset")
VISIBILITY_FLAGS = {0, 1, 2}


def _can_import(source: ImportSource, files: list[Path]) -> bool:
    """Defer to `plain` if live and spoof directories label all images, or label some and no file names the classes."""
    unlabeled_files = [path for path in files if not has_labels(source.path, [path])]
    sampled_files, path_resolver = (
        unlabeled_files[:: len(unlabeled_files) // DETECTION_IMAGE_COUNT + 1],
        CaseInsensitiveResolver(),
    )
    if 4 * sum(_has_boxes(image_path, source, path_resolver) for image_path in sampled_files) <= len(sampled_files):
        return False
    return len(unlabeled_files) == len(files) or bool(_read_class_names(source))


def _has_boxes(image_path: Path, source: ImportSource, path_resolver: CaseInsensitiveResolver) -> bool:
    try:
        return bool(_read_boxes(image_path, source, path_resolver))
    except (OSError, ValueError, OverflowError):
        return False


def _iter_entries(source: ImportSource) -> EntryIterator:
    names, path_resolver = _read_class_names(source), CaseInsensitiveResolver()
    configs = _read_configs(source)
    splits = _create_split_resolver(source, configs)

    @cache
    def get_class_map(directory: Path) -> ClassMap:
        if (nearest := _find_nearest(names, directory)) is None:
            return ClassMap(Path("no data.yaml or classes.txt names the classes"), source.live_label)
        return ClassMap(nearest, source.live_label, names[nearest])

    @cache
    def has_keypoints(directory: Path) -> bool:
        nearest = _find_nearest(configs, directory)
        return nearest is not None and "kpt_shape" in configs[nearest]

    for path_entry in PLAIN.iter_entries(replace(source, live_label=None)):
        if (image_path := path_entry.path).suffix.lower() not in IMAGE_SUFFIXES:
            continue
        if isinstance(path_entry, SkippedEntry):
            yield path_entry
            continue
        try:
            boxes = _read_boxes(image_path, source, path_resolver, has_keypoints(image_path.parent))
        except (OSError, ValueError, OverflowError):
            yield SkippedEntry(image_path, "its .txt file is not lines of a class and a box in fractions")
            continue
        fields = _get_entry_fields(
            path_entry, boxes, get_class_map(image_path.parent), has_labels(source.path, [image_path])
        )
        yield ImportEntry(image_path, split=splits.resolve(image_path), box_grid=BOX_GRID, **fields)


def _find_nearest(files: Iterable[Path], directory: Path) -> Path | None:
    """Return the file closest to `directory`, since sibling exports each have their own configuration."""
    return max(files, key=lambda path: len(set(path.parents) & {directory, *directory.parents}), default=None)


def _read_configs(source: ImportSource) -> dict[Path, dict[str, Any]]:
    """Return one dataset YAML for each directory, preferring data.yaml: others are often cross-validation folds."""
    configs: dict[Path, dict[str, Any]] = {}
    for path in sorted(
        find_lists(source, "*.yaml", "*.yml", parent_levels=2), key=lambda path: path.stem not in CONFIG_NAMES
    ):
        with suppress(SpooflensError):  # _read_class_names reports an invalid file
            config = read_yaml(path)
            if config.keys() & {"train", "test", "kpt_shape"} and all(path.parent != other.parent for other in configs):
                configs[path] = config
    return configs


def _create_split_resolver(source: ImportSource, configs: dict[Path, dict[str, Any]]) -> SplitResolver:
    """As in Ultralytics, a split's value is a directory, a text file of paths, or a list of those, below `path`."""
    splits, has_declarations = SplitResolver(source, use_source_name=True), False
    for path, config in configs.items():
        prefix, train_values = config.get("path"), _get_strings(config.get("train"))
        for key, value in config.items():
            if not (split := parse_split(key, strict=True)):
                continue
            for listed in _get_strings(value):
                if split != "train" and listed in train_values:
                    continue  # `val` is required, so a dataset without one repeats `train`
                candidates = [f"{prefix}/{listed}", listed] if isinstance(prefix, str) and prefix else [listed]
                has_declarations |= any(splits.declare(split, candidate, path.parent) for candidate in candidates)
    if not has_declarations:
        splits.declare_from_lists(source.path)
    return splits


def _get_strings(value: Any) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str) and item]


def _get_entry_fields(
    path_entry: ImportEntry, boxes: list[tuple[str, Box]], classes: ClassMap, in_label_directory: bool
) -> EntryFields:
    """Take the label from the directory, else the box's class, else (for a class such as `face`) the file name."""
    largest = max((box for _, box in boxes), key=lambda box: box.area, default=None)
    path_fields = {"label": path_entry.label, "attack": path_entry.attack, "box": largest}
    try:
        return path_fields if in_label_directory or not boxes else classes.select_largest_box(boxes)
    except SpooflensError:
        if path_entry.label:
            return path_fields
        raise


def _read_class_names(source: ImportSource) -> dict[Path, object]:
    """Return class names by defining file. Invalid YAML is ignored if a sibling file names the classes."""
    names_by_file, failures = {}, {}
    for path in find_lists(source, "*.yaml", "*.yml", "classes.txt", "*.names", "*.labels", parent_levels=2):
        try:
            is_yaml = path.suffix.lower() in (".yaml", ".yml")
            if names := read_yaml(path).get("names") if is_yaml else list(read_list_lines(path)):
                names_by_file[path] = names
        except SpooflensError as error:
            failures[path.parent] = error
    if unnamed := failures.keys() - {path.parent for path in names_by_file}:
        raise failures[min(unnamed)]
    return names_by_file


def _read_boxes(
    image_path: Path, source: ImportSource, path_resolver: CaseInsensitiveResolver, has_keypoints: bool = False
) -> list[tuple[str, Box]]:
    text_path = image_path.with_suffix(".txt")
    image_directories = (directory for directory in image_path.parents if directory.name.lower() == "images")
    candidates = [
        *((directory.parent, f"labels/{text_path.relative_to(directory)}") for directory in image_directories),
        (text_path.parent, text_path.name),
    ]
    label_path = next(
        (path for path in starmap(path_resolver.resolve, candidates) if path.is_file() and source.can_read(path)), None
    )
    lines = read_list_fields(label_path) if label_path else ()
    return [(str(int(float(line[0]))), _parse_box(line[1:], has_keypoints)) for line in lines]


def _is_pose_row(values: list[float]) -> bool:
    """Without `kpt_shape`, keypoints differ from a polygon by their visibility flags, or by -1 for a missing one."""
    flags = set(values[6::3])
    has_flags = len(values) % 3 == 1 and flags <= VISIBILITY_FLAGS and (2 in flags or len(values) % 2 == 1)
    return has_flags or -1 in values[4:]


def _parse_box(fields: list[str], has_keypoints: bool) -> Box:
    """Parse a center and size with optional keypoints, or polygon vertices. A trailing confidence is ignored."""
    values = [float(field) for field in fields]
    values = values[:4] if has_keypoints or _is_pose_row(values) else values[: len(values) // 2 * 2]
    if len(values) < 4 or not all(-0.5 <= value <= 1.5 for value in values):
        raise ValueError
    if len(values) < 6:
        x, y, width, height = values[:4]
        left, top = x - width / 2, y - height / 2
    else:
        left, top = min(values[::2]), min(values[1::2])
        width, height = max(values[::2]) - left, max(values[1::2]) - top
    return Box(*(round(BOX_GRID * value) for value in (left, top, width, height)))


YOLO = DatasetFormat("yolo", "YOLO boxes", _can_import, _iter_entries)
