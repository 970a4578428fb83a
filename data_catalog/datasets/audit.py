"""Checks for dataset defects that bias error rates."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import cv2
import numpy as np
import pandas as pd

from spooflens.core.media.boxes import Crop
from spooflens.core.metrics.error_rates import rates
from spooflens.core.metrics.rate_estimates import estimates
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.data_catalog.datasets.label_errors import (
    CONTRADICTED,
    THUMBNAIL_SIDE,
    compute_thumbnail_vector,
    verify_labels,
)
from spooflens.data_catalog.datasets.near_duplicates import HASH_BYTES, compute_perceptual_hash, find_near_duplicates

MAX_EXAMPLES = 8
MAX_CLASS_RATIO = 5  # OULU-NPU and Replay-Attack have 4 and 5
MAX_NO_FACE_FRACTION = 0.05
MAX_SHORTCUT_AUC = 0.8
MIN_SHORTCUT_SAMPLES = 10
NO_FACE_CHECK = "Faces not found"
MEASUREMENT_DTYPE = np.dtype(
    [
        ("crop", "S96"),
        ("brightness", float),
        ("sharpness", float),
        ("looks", np.uint8, HASH_BYTES),
        ("sketch", np.float32, 3 * THUMBNAIL_SIDE**2),
    ]
)
SHORTCUTS = {"brightness": ("brighter", "darker"), "size": ("larger", "smaller"), "sharpness": ("sharper", "softer")}


@dataclass(frozen=True)
class AuditFinding:
    """The result of one check."""

    check: str
    status: str
    """`ok`, `warning`, or `unchecked` if the dataset lacks what the check needs."""
    message: str
    value: float | None = None
    """The count, fraction or AUC that determined `status`."""
    pairs: list[tuple[int, int]] = field(default_factory=list)
    """A few pairs of sample IDs that illustrate the problem."""
    samples: list[int] = field(default_factory=list)
    """A sample ID for each affected file."""

    @property
    def examples(self) -> list[tuple[int, ...]]:
        """A few sample IDs to display, in pairs."""
        return [*self.pairs] or [
            tuple(self.samples[index : index + 2]) for index in range(0, MAX_EXAMPLES, 2) if self.samples[index:]
        ]


def measure_crop(crop: Crop) -> tuple[Any, ...]:
    """Return the fields of `MEASUREMENT_DTYPE` that follow the crop name."""
    gray = np.asarray(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), np.uint8)
    sharpness = cv2.Laplacian(gray, cv2.CV_32F).std() / (gray.std() + 1)
    return gray.mean(), sharpness, compute_perceptual_hash(gray), compute_thumbnail_vector(crop)


def select_one_row_per_file(samples: pd.DataFrame) -> pd.DataFrame:
    """Reduce `samples` to one row for each file. A video is represented by its middle frame."""
    frames = samples.groupby(["dataset", "path", "array_row"], dropna=False, sort=False)["id"]
    return samples[frames.cumcount() == frames.transform("size") // 2].reset_index(drop=True)


def run_checks(files: pd.DataFrame, faces: pd.DataFrame) -> list[AuditFinding]:
    """Run every check.

    Args:
        files: The result of `select_one_row_per_file`.
        faces: The rows of `files` that have a face, with the columns of `MEASUREMENT_DTYPE` and `read_latest_scores`.
    """
    faces = faces.assign(size=(faces["box_width"].astype(float) * faces["box_height"].astype(float)) ** 0.5)
    return [
        _check_duplicates(faces),
        _check_label_conflicts(faces),
        _check_label_errors(faces),
        _check_near_duplicates(faces),
        _check_split_leakage(files, "subject"),
        _check_split_leakage(files, "video"),
        _check_class_balance(files),
        _check_missing_faces(files),
        *(_check_shortcut(faces, feature) for feature in SHORTCUTS),
    ]


def _check_duplicates(faces: pd.DataFrame) -> AuditFinding:
    first = faces.groupby("crop")["id"].transform("first")
    pairs = _zip_ids(first[first != faces["id"]], faces["id"][first != faces["id"]])
    problem = "Copies of another file: {}. Each counts again in every rate; exclude them."
    return _build_pair_finding(
        "Duplicates", pairs, [copy for _, copy in pairs], problem, "No file is a copy of another."
    )


def _check_label_conflicts(faces: pd.DataFrame) -> AuditFinding:
    live, spoof = (faces[faces["label"] == label].drop_duplicates("crop") for label in (LIVE, SPOOF))
    both = live[["crop", "id"]].merge(spoof[["crop", "id"]], on="crop")
    problem = "Pictures filed as both live and spoof: {}. One of the two labels is wrong."
    pairs, all_copies = _zip_ids(both["id_x"], both["id_y"]), faces["id"][faces["crop"].isin(both["crop"])].tolist()
    return _build_pair_finding("Label conflicts", pairs, all_copies, problem, "No picture has both labels.")


def _check_label_errors(faces: pd.DataFrame) -> AuditFinding:
    """Use one sample of each video, since its other frames would confirm any label."""
    check, labeled = "Likely wrong labels", faces.dropna(subset="label")
    labeled = labeled[labeled["video"].isna() | ~labeled.duplicated(["dataset", "video"])]
    verdicts, models = verify_labels(labeled).dropna(), " and ".join(labeled["model"].dropna().unique())
    if verdicts.empty:
        model_clause = f"neither does {models}" if models else "no model has been evaluated on them"
        return AuditFinding(
            check, "unchecked", f"Looks alone do not tell these live and spoof faces apart, and {model_clause}."
        )
    method_clause = f"Judged {len(verdicts):,} of {len(labeled):,} by similar pictures" + (
        models and f" and by {models}"
    )
    if not (suspect_ids := labeled["id"][verdicts.index[verdicts == CONTRADICTED]].tolist()):
        return AuditFinding(check, "ok", f"No label is in doubt. {method_clause}.", 0)
    message = (
        f"Files that seem to belong to the other class: {len(suspect_ids):,}. {method_clause}. Look before you relabel."
    )
    return AuditFinding(check, "warning", message, len(suspect_ids), samples=suspect_ids)


def _check_near_duplicates(faces: pd.DataFrame) -> AuditFinding:
    check = "Near-duplicates across splits"
    splits = [split for _, split in faces.groupby(["dataset", "split"], dropna=False)]
    if len(splits) < 2:
        return AuditFinding(check, "unchecked", "There is one dataset and no more than one split.")
    pairs = list(_find_near_duplicate_pairs(splits))
    problem = "Faces that look the same as one in another split or dataset: {}. A model can pass them from memory."
    smaller_sides = list(dict.fromkeys(sample for sample, _ in pairs))
    return _build_pair_finding(
        check, pairs, smaller_sides, problem, "No face looks the same as one in another split or dataset."
    )


def _find_near_duplicate_pairs(splits: list[pd.DataFrame]) -> Iterator[tuple[int, int]]:
    hashes = [(split["id"].to_numpy(), np.stack(split["looks"].tolist())) for split in sorted(splits, key=len)]
    for (ids, split_hashes), (other_ids, other_hashes) in combinations(hashes, 2):
        found = find_near_duplicates(split_hashes, other_hashes)
        yield from _zip_ids(ids[found >= 0], other_ids[found[found >= 0]])


def _check_split_leakage(files: pd.DataFrame, column: str) -> AuditFinding:
    check = f"{column.capitalize()}s across splits"
    known = files.dropna(subset=[column, "split"])
    if known["split"].nunique() < 2:
        return AuditFinding(check, "unchecked", f"This needs {column}s in at least two splits.")
    groups = known.groupby(["dataset", "domain", column])["split"]
    names = (splits := groups.nunique())[splits > 1].index.get_level_values(column)
    if names.empty:
        return AuditFinding(check, "ok", f"Each {column} stays in one split.", 0)
    listed = ", ".join(names[:MAX_EXAMPLES]) + (", …" if len(names) > MAX_EXAMPLES else "")
    message = f"In more than one split: {listed}. A test on them says little about new {column}s."
    return AuditFinding(
        check, "warning", message, len(names), samples=known["id"][groups.transform("nunique") > 1].tolist()
    )


def _check_class_balance(files: pd.DataFrame) -> AuditFinding:
    check = "Class balance"
    live, spoof = (int((files["label"] == label).sum()) for label in (LIVE, SPOOF))
    if not live + spoof:
        return AuditFinding(check, "unchecked", "There are no labels.")
    message, live_fraction = f"{live:,} live and {spoof:,} spoof files.", live / (live + spoof)

    def build_warning(detail: str, mask: pd.Series) -> AuditFinding:
        return AuditFinding(check, "warning", f"{message} {detail}", live_fraction, samples=files["id"][mask].tolist())

    if not (live and spoof):
        return build_warning("Training and HTER need both classes.", files["label"].notna())
    classes = {column: files.groupby(column)["label"].nunique() for column in ("split", "domain")}
    single_class_groups = {column: count.index[count == 1].tolist() for column, count in classes.items()}
    if parts := [f"{column} {name}" for column, names in single_class_groups.items() for name in names]:
        return build_warning(
            f"Only one class in {', '.join(parts[:MAX_EXAMPLES])}.",
            files[list(single_class_groups)].isin(single_class_groups).any(axis=1),
        )
    if max(live, spoof) > MAX_CLASS_RATIO * min(live, spoof):
        smaller = files["label"] == (LIVE if live < spoof else SPOOF)
        return build_warning("The smaller class's error rate will be much less certain.", smaller)
    return AuditFinding(check, "ok", message, live_fraction)


def _check_missing_faces(files: pd.DataFrame) -> AuditFinding:
    check = NO_FACE_CHECK
    missing = (files["status"] != "ok").groupby(files["label"].astype("str").fillna("unlabelled"))
    if not missing.any().any():
        return AuditFinding(check, "ok", "Every file has a face.", 0)
    counts = (f"{flags.sum():,} of {len(flags):,} {label}" for label, flags in missing)
    message = f"Files without a usable face: {', '.join(counts)}"
    worst, samples = float(missing.mean().max()), files["id"][files["status"] != "ok"].tolist()
    if worst > MAX_NO_FACE_FRACTION:
        return AuditFinding(check, "warning", f"{message}. Only hter_all counts them.", worst, samples=samples)
    return AuditFinding(check, "ok", f"{message}.", worst, samples=samples)


def _check_shortcut(faces: pd.DataFrame, feature: str) -> AuditFinding:
    """Check each domain separately, since opposite shortcuts of two cameras would cancel out."""
    check = f"Shortcut: {feature}"
    aucs = {
        domain: rates(domain_faces[feature], domain_faces["label"], 0).auc or 0.0
        for domain, domain_faces in faces.groupby("domain")
        if min((domain_faces["label"] == label).sum() for label in (LIVE, SPOOF)) >= MIN_SHORTCUT_SAMPLES
    }
    if not aucs:
        return AuditFinding(check, "unchecked", f"This needs {MIN_SHORTCUT_SAMPLES} faces of each class in one domain.")
    domain = max(aucs, key=lambda name: abs(aucs[name] - 0.5))
    domain_faces = faces[faces["domain"] == domain]
    found = estimates(
        domain_faces[feature] * (-1 if aucs[domain] < 0.5 else 1),
        domain_faces["label"],
        0,
        scenes=domain_faces["scene"],
    )["auc"]
    auc, domain_suffix = found.value, f" in {domain}" * (len(aucs) > 1)
    message = (
        f"{feature.capitalize()} alone has an AUC of {auc:.1%} ({100 * found.low:.1f}–{found.high:.1%}){domain_suffix}."
    )
    if auc < MAX_SHORTCUT_AUC:
        return AuditFinding(check, "ok", message, auc)
    message += f" Live faces are {SHORTCUTS[feature][aucs[domain] < 0.5]}, and a model may learn only that."
    ranked = domain_faces.dropna(subset="label").sort_values(feature, ascending=aucs[domain] < 0.5)
    live, spoof = (ranked["id"][ranked["label"] == label] for label in (LIVE, SPOOF))
    extremes = _zip_ids(live.head(MAX_EXAMPLES // 2), spoof.tail(MAX_EXAMPLES // 2))
    return AuditFinding(check, "warning", message, auc, extremes, ranked["id"].tolist())


def _build_pair_finding(
    check: str, pairs: list[tuple[int, int]], samples: list[int], problem: str, clean: str
) -> AuditFinding:
    if not pairs:
        return AuditFinding(check, "ok", clean, 0)
    return AuditFinding(check, "warning", problem.format(f"{len(pairs):,}"), len(pairs), pairs[:MAX_EXAMPLES], samples)


def _zip_ids(first: Any, second: Any) -> list[tuple[int, int]]:
    return list(zip(first.tolist(), second.tolist(), strict=True))
