"""Formats of the public datasets that are distributed as video or HDF5 files."""

import re

from spooflens.data_catalog.importers.entries import EntryFields, ImportSource
from spooflens.data_catalog.importers.formats.public.path_format import (
    IMAGE_SUFFIX_PATTERN,
    VIDEO_SUFFIX_PATTERN,
    ListData,
    PathMatch,
    define_path_format,
    get_attack_fields,
)
from spooflens.data_catalog.importers.label_vocabulary import get_unique_value, lookup_split, parse_name
from spooflens.data_catalog.importers.list_files import find_lists, read_list_fields

OULU_VIDEO = r"[1-6]_[1-3]_(?P<subject>\d\d)_(?P<kind>[1-5])"
CASIA_VIDEO = r"(?P<kind>[1-8]|HR_[1-4])"
REPLAY_VIDEO = r"(?:attack_(?P<device>print|mobile|highdef)_)?client(?P<subject>\d{3})_session\d\d_\w+?"
MSU_VIDEO = (
    r"(?:real|attack)_client(?P<subject>\d{3})_(?:android|laptop)_SD_"
    r"(?:(?P<medium>ipad_video|iphone_video|printed_photo)_)?scene01"
)
WMCA_VIDEO = r"(?P<subject>\d{3})_\d\d_\d{3}_(?P<type>[0-4])_(?P<instrument>\d\d)"

ROSE_TRAIN_SUBJECTS = {2, 3, 4, 5, 6, 7, 9, 10, 11, 12}
ROSE_ATTACKS = {"g": None, "p": "print", "v": "replay", "m": "paper-mask"}
MSU_TRAIN_SUBJECTS = {2, 3, 5, 6, 7, 8, 9, 11, 12, 21, 22, 34, 53, 54, 55}
WMCA_SPECIES = (  # type, instruments, species; the first matching row applies
    (1, (2, 13, 14), "rigid-mask"),
    (1, range(100), "glasses"),
    (2, range(1, 8), "fake-head"),
    (2, range(8, 12), "paper-mask"),
    (2, range(12, 18), "rigid-mask"),
    (2, range(100), "flexible-mask"),
    (3, (5, 10, 15), "replay"),
    (3, range(100), "print"),
    (4, range(100), "replay"),
)


def parse_oulu_video(match: PathMatch) -> EntryFields:
    """Return the label, attack type and subject that an OULU-NPU video name encodes."""
    return {
        **get_attack_fields([None, "print", "print", "replay", "replay"][int(match["kind"]) - 1]),
        "subject": match["subject"],
    }


def parse_casia_video(match: PathMatch) -> EntryFields:
    """Return the fields that a CASIA-FASD video path encodes. Test subjects are offset by 20 to stay unique."""
    number = int(match["kind"][-1])
    pair = number if len(match["kind"]) > 1 else (number + 1) // 2  # HR_1 pairs with 1 and 2, HR_2 with 3 and 4
    subject = int(match["subject"]) + 20 * (lookup_split(match["split"] or "") == "test")  # test IDs restart at 1
    return {**get_attack_fields([None, "print", "print", "replay"][pair - 1]), "subject": f"{subject:02}"}


def parse_replay_video(match: PathMatch) -> EntryFields:
    """Return the label, attack type and subject that a Replay-Attack video name encodes."""
    attack = match["device"] and ("print" if match["device"].lower() == "print" else "replay")
    return {**get_attack_fields(attack), "subject": match["subject"]}


def parse_msu_video(match: PathMatch) -> EntryFields:
    """Return the label, attack type and subject that an MSU-MFSD video name encodes."""
    attack = match["medium"] and ("print" if match["medium"].lower() == "printed_photo" else "replay")
    return {**get_attack_fields(attack), "subject": match["subject"]}


def parse_wmca_video(match: PathMatch) -> EntryFields:
    """Return the fields that a WMCA video name encodes, with the attack species from `WMCA_SPECIES`."""
    kind, instrument = int(match["type"]), int(match["instrument"])
    species = (species for number, instruments, species in WMCA_SPECIES if number == kind and instrument in instruments)
    return {**get_attack_fields(next(species, None)), "subject": match["subject"]}


def get_subject_split(subject_number: int, first_dev: int, first_test: int) -> str:
    """Return the split of a subject, given the first subject numbers of the dev and test splits."""
    return "train" if subject_number < first_dev else "dev" if subject_number < first_test else "test"


@define_path_format("oulu-npu", "OULU-NPU", OULU_VIDEO + VIDEO_SUFFIX_PATTERN)
def parse_oulu_npu(match: PathMatch, _: ListData) -> EntryFields:
    """Return the sample fields for an OULU-NPU video. The subject number determines the split."""
    return {**parse_oulu_video(match), "split": get_subject_split(int(match["subject"]), 21, 36)}


@define_path_format(
    "casia-fasd", "CASIA-FASD", rf"(?P<split>train|test)_release/(?P<subject>\d+)/{CASIA_VIDEO}{VIDEO_SUFFIX_PATTERN}"
)
def parse_casia_fasd(match: PathMatch, _: ListData) -> EntryFields:
    """Return the sample fields for a CASIA-FASD video. The directory determines the split."""
    return {**parse_casia_video(match), "split": match["split"].lower()}


@define_path_format(
    "replay-attack",
    "Replay-Attack",
    rf"(?:replayattack-)?(?P<split>train|devel|test)/(?:real|attack/fixed|attack/hand)/{REPLAY_VIDEO}{VIDEO_SUFFIX_PATTERN}",
    ignore=r"_enroll_|/enroll/",
)
def parse_replay_attack(match: PathMatch, _: ListData) -> EntryFields:
    """Return the sample fields for a Replay-Attack video. The directory determines the split."""
    return {**parse_replay_video(match), "split": lookup_split(match["split"])}


@define_path_format("msu-mfsd", "MSU-MFSD", MSU_VIDEO + VIDEO_SUFFIX_PATTERN)
def parse_msu_mfsd(match: PathMatch, _: ListData) -> EntryFields:
    """Return the sample fields for an MSU-MFSD video, which may be stored upside down."""
    split = "train" if int(match["subject"]) in MSU_TRAIN_SUBJECTS else "test"
    # Six videos are stored upside down. The decoder applies rotation tags, so a fixed list could rotate them twice.
    return {**parse_msu_video(match), "split": split, "rotations": (0, 180)}


@define_path_format("3dmad", "3DMAD", r"(?P<subject>\d\d)_0(?P<round>[1-3])_0[1-5]\.(?:hdf5|h5)")
def parse_3dmad(match: PathMatch, _: ListData) -> EntryFields:
    """Return the sample fields for a 3DMAD recording. Session 3 contains the mask attacks."""
    split = get_subject_split(int(match["subject"]), 8, 13)
    attack = "mask" if match["round"] == "3" else None
    return {**get_attack_fields(attack), "subject": match["subject"], "split": split, "storage": "3dmad"}


@define_path_format(
    "hkbu-mars",
    "HKBU-MARs",
    rf"(?P<label>real|attack)/(?P<subject>\d\d)/0(?P<camera>[1-7])_0[1-6]_\d\d?{VIDEO_SUFFIX_PATTERN}",
)
def parse_hkbu_mars(match: PathMatch, _: ListData) -> EntryFields:
    """Return the sample fields for an HKBU-MARs video. The camera determines the candidate rotations."""
    rotations = {"4": (-90, 0), "5": (90, 0), "6": (90, 0)}.get(match["camera"], (0,))
    return {
        **get_attack_fields("mask" if match["label"].lower() == "attack" else None),
        "subject": match["subject"],
        "rotations": rotations,
    }


@define_path_format(
    "siw",
    "SiW",
    rf"(?P<split>train|test)/(?:live|spoof)/\d+/(?P<subject>\d{{3}})-\d-(?P<type>[1-3])-\d-\d(?:\.\w+)?{VIDEO_SUFFIX_PATTERN}",
)
def parse_siw(match: PathMatch, _: ListData) -> EntryFields:
    """Return the sample fields for a SiW video."""
    attack = [None, "print", "replay"][int(match["type"]) - 1]
    return {**get_attack_fields(attack), "subject": match["subject"], "split": match["split"].lower()}


@define_path_format(
    "rose-youtu",
    "Rose-Youtu",
    r"(?P<video>(?:\d+_)?(?P<kind>G|P[sq]|V[lm]|M[cful])_N?T_[a-z\d]+_w?g_E_(?P<subject>\d+)_\d+)"
    rf"(?:{VIDEO_SUFFIX_PATTERN}|[_/]\d+{IMAGE_SUFFIX_PATTERN})",
)
def parse_rose_youtu(match: PathMatch, _: ListData) -> EntryFields:
    """Return the sample fields for a ROSE-Youtu video. The subject number determines the split."""
    split = "train" if int(match["subject"]) in ROSE_TRAIN_SUBJECTS else "test"
    attack = ROSE_ATTACKS[match["kind"][0].lower()]
    return {**get_attack_fields(attack), "subject": match["subject"], "split": split, "video": match["video"]}


def _read_wmca_splits(source: ImportSource) -> ListData:
    """Return splits by video ID. Copies of the table differ in columns and header, and some have one file per split."""
    prefixes = ("", "*protocol*/")
    tables = find_lists(source, *(f"{prefix}*grandtest*.{suffix}" for prefix in prefixes for suffix in ("csv", "txt")))
    if not tables and len(others := find_lists(source, "*protocol*.csv")) == 1:
        tables = others
    splits = {}
    for table in tables:
        for fields in read_list_fields(table):
            video = re.search(rf"(?:\d\d\.\d\d\.\d\d/)?{WMCA_VIDEO}", " ".join(fields))
            if video and (split := get_unique_value(map(lookup_split, fields)) or parse_name(table.stem).split):
                splits[video[0]] = split
    return splits


@define_path_format(
    "wmca",
    "WMCA",
    rf"(?P<video>\d\d\.\d\d\.\d\d/{WMCA_VIDEO})\.(?:hdf5|h5)",
    ignore=r"_CDIT/|/documentation/",
    read_lists=_read_wmca_splits,
)
def parse_wmca(match: PathMatch, splits: ListData) -> EntryFields:
    """Return the sample fields for a WMCA recording, with its split from `splits`."""
    split = splits.get(match["video"]) or splits.get(match["video"].partition("/")[2])
    missing_list = None if splits else ("PROTOCOL-grandtest.csv", "there are no splits")
    return {**parse_wmca_video(match), "split": split, "cropped": True, "storage": "wmca", "missing_list": missing_list}


VIDEO_FORMATS = (
    parse_oulu_npu,
    parse_casia_fasd,
    parse_replay_attack,
    parse_msu_mfsd,
    parse_3dmad,
    parse_hkbu_mars,
    parse_siw,
    parse_rose_youtu,
    parse_wmca,
)
