"""Formats of the public datasets that are distributed as images."""

import json
from pathlib import Path

from spooflens.core.media.boxes import Box
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.data_catalog.importers.entries import EntryFields, ImportSource
from spooflens.data_catalog.importers.formats.label_lists import read_label_lists
from spooflens.data_catalog.importers.formats.plain import parse_subject
from spooflens.data_catalog.importers.formats.public.path_format import (
    IMAGE_SUFFIX_PATTERN,
    ListData,
    PathMatch,
    define_path_format,
    get_attack_fields,
)
from spooflens.data_catalog.importers.formats.public.video_datasets import (
    CASIA_VIDEO,
    get_subject_split,
    parse_casia_video,
)
from spooflens.data_catalog.importers.label_vocabulary import lookup_label, lookup_split
from spooflens.data_catalog.importers.list_files import find_lists, read_list_fields

CELEBA_ATTACKS = dict(enumerate(["print"] * 3 + ["paper-mask"] * 3 + ["replay"] * 3 + ["mask"], 1))
CELEBA_ATTACK_FIELD = 40
CELEBA_BOX_GRID = 224
CEFA_VIDEO = r"(?P<group>[1-3])_(?P<subject>\d{3})_\d_\d_(?P<kind>[1-4])"
CHALLENGE_LABELS = {"1": LIVE, "0": SPOOF}  # the lists of the full releases use the opposite encoding
OTHER_SENSORS = r"/(?:depth|ir)/|-(?:depth|ir)\.\w+$"


def _read_celeba_attacks(source: ImportSource) -> ListData:
    attacks = {}
    for path in find_lists(source, "metas/intra_test/*_label.json"):
        try:
            for image_path, fields in json.loads(path.read_bytes()).items():
                attacks[image_path] = CELEBA_ATTACKS.get(fields[CELEBA_ATTACK_FIELD])
        except (ValueError, LookupError, TypeError, AttributeError):
            raise SpooflensError(f"{path} is corrupt; copy it again, or move it away to import without it") from None
    return attacks


def _read_celeba_box(image_path: Path) -> Box | None:
    """Return the annotated box, or None if it is missing or degenerate, in which case the face is detected."""
    try:
        box = Box(
            *(
                round(float(value))
                for value in image_path.with_name(f"{image_path.stem}_BB.txt").read_bytes().split()[:4]
            )
        )
    except (OSError, ValueError, TypeError, OverflowError):
        return None
    return box if min(box.width, box.height) >= 4 else None


@define_path_format(
    "celeba-spoof",
    "CelebA-Spoof",
    rf"(?P<image>Data/(?P<split>train|test)/(?P<subject>\d+)/(?P<label>live|spoof)/\d{{6}}{IMAGE_SUFFIX_PATTERN})",
    read_lists=_read_celeba_attacks,
)
def parse_celeba_spoof(match: PathMatch, attacks: ListData) -> EntryFields:
    """Return the sample fields for a CelebA-Spoof image, including the box from its annotation file."""
    return {
        "label": lookup_label(match["label"]),
        "attack": attacks.get(match["image"]),
        "subject": match["subject"],
        "split": match["split"].lower(),
        "box": _read_celeba_box(Path(match.string)),
        "box_grid": CELEBA_BOX_GRID,
        "missing_list": None if attacks else ("metas/intra_test/*_label.json", "there are no attack types"),
    }


def _read_surf_lists(source: ImportSource) -> ListData:
    """Return the challenge's labels by image path, and the full release's splits by subject."""
    listed: dict[str, str | None] = {}
    for path in find_lists(source, "*_private_list.txt"):
        listed.update({fields[0].lower(): CHALLENGE_LABELS.get(fields[-1]) for fields in read_list_fields(path)})
    for path in find_lists(source, "protocol/CASIA_SURF@p1_*.txt"):
        subjects = {
            part for fields in read_list_fields(path) for part in fields[0].split("/") if part.startswith("CLKJ")
        }
        listed.update(dict.fromkeys(subjects, lookup_split(path.stem.rpartition("_")[2])))
    return listed


@define_path_format(
    "casia-surf",
    "CASIA-SURF",
    rf"(?:(?P<directory>\w+)/(?P<part>real|fake)_part/(?P<video>(?P<subject>CLKJ_\w+)/\w+)\.rssdk/color/\d+{IMAGE_SUFFIX_PATTERN}"
    rf"|(?P<image>(?P<hidden>Val|Testing)/\d{{4}}/\d+-color{IMAGE_SUFFIX_PATTERN}))",
    ignore=OTHER_SENSORS,
    read_lists=_read_surf_lists,
)
def parse_casia_surf(match: PathMatch, listed: ListData) -> EntryFields:
    """Return the sample fields for a CASIA-SURF image. Dev and test labels come from `listed`."""
    if match["hidden"]:
        label = listed.get(match["image"].lower())
        attack = "print" if label == SPOOF else None
        split = lookup_split(match["hidden"])
        table = "val_private_list.txt" if split == "dev" else "test_private_list.txt"
        missing_list = None if label else (table, f"images of {match['hidden']} are unlabelled")
        return {"label": label, "attack": attack, "split": split, "cropped": True, "missing_list": missing_list}
    return {
        **get_attack_fields("print" if match["part"].lower() == "fake" else None),
        "subject": match["subject"],
        "split": listed.get(match["subject"]) or lookup_split(match["directory"]),
        "video": match["video"],
        "cropped": True,
    }


def parse_cefa_video(match: PathMatch) -> EntryFields:
    """Return the label, attack type and subject that a CeFA video name encodes."""
    attack = [None, "print", "print", "replay"][int(match["kind"]) - 1]
    return {**get_attack_fields(attack), "subject": f"{match['group']}_{match['subject']}"}


def _read_cefa_labels(source: ImportSource) -> ListData:
    lines = (fields for path in find_lists(source, "4@*_dev_ref.txt") for fields in read_list_fields(path))
    return {fields[0].strip("/").rpartition("/")[2]: CHALLENGE_LABELS.get(fields[-1]) for fields in lines}


@define_path_format(
    "cefa",
    "CASIA-SURF CeFA",
    rf"(?:(?P<video>{CEFA_VIDEO})|(?P<mask>(?P<wearer>\d_\d{{3}})(?:_\d){{5}})|(?P<split>dev|test)/(?P<hidden>\d{{6}}))"
    rf"/(?:color|profile)/\d+{IMAGE_SUFFIX_PATTERN}",
    ignore=OTHER_SENSORS,
    read_lists=_read_cefa_labels,
)
def parse_cefa(match: PathMatch, labels: ListData) -> EntryFields:
    """Return the sample fields for a CeFA image."""
    if match["video"]:
        fields = {
            **parse_cefa_video(match),
            "split": get_subject_split(int(match["subject"]), 200, 300),
            "video": match["video"],
        }
    elif match["mask"]:
        fields = {
            **get_attack_fields("mask"),
            "subject": f"mask_{match['wearer']}",
            "split": "test",
            "video": match["mask"],
        }
    else:
        split = match["split"].lower()
        label = labels.get(match["hidden"]) if split == "dev" else None
        missing_list = ("4@1_dev_ref.txt", "the dev videos are unlabelled") if split == "dev" and not labels else None
        fields = {"label": label, "split": split, "video": f"{split}/{match['hidden']}", "missing_list": missing_list}
    return {**fields, "cropped": True}


@define_path_format(
    "nuaa",
    "NUAA",
    r"(?P<label>Client|Imposter)(?P<edition>Raw|Face|Normalized)/(?P<subject>\d{4})/"
    rf"(?P<video>\d{{4}}_\d\d_\d\d_(?P<round>\d\d))_\d+{IMAGE_SUFFIX_PATTERN}",
)
def parse_nuaa(match: PathMatch, _: ListData) -> EntryFields:
    """Return the sample fields for a NUAA image. Session 03 is the test split."""
    return {
        **get_attack_fields("print" if match["label"].lower() == "imposter" else None),
        "subject": match["subject"],
        "split": "test" if match["round"] == "03" else "train",
        "video": f"{match['label']}/{match['video']}",
        "cropped": match["edition"].lower() != "raw",
    }


@define_path_format(
    "lcc-fasd",
    "LCC-FASD",
    rf"(?:LCC_FASD_(?P<split>training|development|evaluation)/(?P<label>real|spoof)/?|LCC_FASD/)[^/]*{IMAGE_SUFFIX_PATTERN}",
    read_lists=lambda source: {str(path): fields for path, fields in read_label_lists(source).items()},
)
def parse_lcc_fasd(match: PathMatch, listed: ListData) -> EntryFields:
    """Return the sample fields for an LCC FASD image, from its path or else from `listed`."""
    path = Path(match.string)
    if match["label"]:
        fields = {"label": lookup_label(match["label"]), "split": lookup_split(match["split"])}
    else:
        fields = listed.get(str(path)) or {
            "missing_list": ("CLIENT_*.txt or IMPOSTER_*.txt", "some images are unlabelled")
        }
    return {**fields, "subject": parse_subject(path.stem), "cropped": True}


@define_path_format(
    "casia-frames",
    "CASIA-FASD frames",
    r"(?:(?P<split>train|test)[^/]*/(?:(?:colou?r|rgb|real|fake|live|spoof)/)?)?"
    rf"(?P<video>(?P<subject>\d+)_{CASIA_VIDEO})\.avi_\d+_(?P<label>real|fake){IMAGE_SUFFIX_PATTERN}",
    ignore=OTHER_SENSORS,
)
def parse_casia_frames(match: PathMatch, _: ListData) -> EntryFields:
    """Return the sample fields for a frame that was extracted from a CASIA-FASD video."""
    fields, split, label = parse_casia_video(match), lookup_split(match["split"] or ""), lookup_label(match["label"])
    attack = fields["attack"] if label == SPOOF else None
    return {**fields, "label": label, "attack": attack, "split": split, "video": f"{split or 'clips'}/{match['video']}"}


IMAGE_FORMATS = (parse_celeba_spoof, parse_casia_surf, parse_cefa, parse_nuaa, parse_lcc_fasd, parse_casia_frames)
