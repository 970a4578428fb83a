"""The `flip` format: FLIP's lists of pre-cropped frames (github.com/koushiksrivats/FLIP). Each dataset is a domain.

A dataset's `train` list is used when it is a source domain, and its `test` list when it is the target. The lists
overlap, so they determine an image's role, and its directory determines its split.
"""

import re
from pathlib import Path

from spooflens.core.utils.labels import LIVE
from spooflens.data_catalog.importers.entries import (
    DatasetFormat,
    EntryFields,
    EntryIterator,
    ImportEntry,
    ImportSource,
)
from spooflens.data_catalog.importers.formats.public import image_datasets, video_datasets
from spooflens.data_catalog.importers.label_vocabulary import lookup_label, lookup_split
from spooflens.data_catalog.importers.list_files import find_lists, read_list_lines

LIST_NAME = re.compile(r"(?P<set>\w+)_(?P<label>real|fake)_(?P<role>train|test)\.txt")
FRAME_SUFFIX = r"_(?:frame)?\d+\.\w+"
VIDEO_NAME_PARSERS = {
    "oulu": (video_datasets.OULU_VIDEO + FRAME_SUFFIX, video_datasets.parse_oulu_video),
    "casia": (
        rf"(?P<split>train|test)/\w+/(?P<subject>\d+)_{video_datasets.CASIA_VIDEO}{FRAME_SUFFIX}",
        video_datasets.parse_casia_video,
    ),
    "replay": (video_datasets.REPLAY_VIDEO + FRAME_SUFFIX, video_datasets.parse_replay_video),
    "msu": (video_datasets.MSU_VIDEO + FRAME_SUFFIX, video_datasets.parse_msu_video),
    "cefa": (image_datasets.CEFA_VIDEO + FRAME_SUFFIX, image_datasets.parse_cefa_video),
    "wmca": (video_datasets.WMCA_VIDEO + FRAME_SUFFIX, video_datasets.parse_wmca_video),
}
SUBJECT = re.compile(r"CLKJ_[A-Z]+\d+|(?<=/)\d+(?=_(?:live|spoof)_)")  # for the surf and celeb domains


def _find_role_lists(source: ImportSource) -> dict[Path, re.Match[str]]:
    return {
        path: match for path in find_lists(source, "txt/*.txt") if (match := LIST_NAME.fullmatch(path.name.lower()))
    }


def _can_import(source: ImportSource, files: list[Path]) -> bool:
    """Return whether the lists are inside the source, or the source is inside the lists' `frame` directory."""
    return any(
        path.is_relative_to(source.path) or source.path.is_relative_to(path.parent.with_name("frame"))
        for path in _find_role_lists(source)
    )


def _iter_entries(source: ImportSource) -> EntryIterator:
    groups: dict[tuple[Path, str, str], dict[str, Path]] = {}
    for path, match in _find_role_lists(source).items():
        groups.setdefault((path.parent.with_name("frame"), match["set"], match["label"]), {})[match["role"]] = path
    for (frames, domain, label_word), lists in groups.items():
        if not (frames / domain).is_dir():  # FLIP ships every list, but users have only some datasets
            continue
        listed = {role: set(read_list_lines(path)) for role, path in lists.items()}
        sources, target = listed.get("train", set()), listed.get("test", set())
        second_frames = {line.replace("_frame0.", "_frame1.") for line in target}  # evaluated, but not listed
        target |= {line for line in second_frames if (frames / line).is_file()}
        for line in sorted(target | sources):
            if not (frames / line).is_relative_to(source.path):
                continue
            role = "target" if line not in sources else "both" if line in target else "source"
            fields = _parse_frame_path(domain, line)
            fields.update(label=lookup_label(label_word), role=role, split=lookup_split(Path(line).parent.parent.name))
            if fields["label"] == LIVE:
                fields["attack"] = None
            yield ImportEntry(frames / line, domain=domain, cropped=True, **fields)


def _parse_frame_path(domain: str, line: str) -> EntryFields:
    if domain in VIDEO_NAME_PARSERS and (match := re.search(VIDEO_NAME_PARSERS[domain][0] + "$", line)):
        return {**VIDEO_NAME_PARSERS[domain][1](match), "video": re.sub(FRAME_SUFFIX + "$", "", line)}
    subject = SUBJECT.search(line)
    return {"subject": subject and subject[0], "attack": "print" if domain == "surf" else None}


FLIP = DatasetFormat("flip", "FLIP's lists", _can_import, _iter_entries)
