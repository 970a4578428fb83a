"""CSV score files, in the native format (label, p_live, attack) or bob.pad's (is_bonafide, score, attack_type)."""

import math
from pathlib import Path

import pandas as pd

from spooflens.core.metrics.thresholds import UNKNOWN_ATTACK
from spooflens.core.utils.csv_writer import save_csv
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.labels import LIVE, SPOOF, Label
from spooflens.data_catalog.importers.csv_rows import CsvRow, MissingColumnsError, create_row_error, read_rows
from spooflens.data_catalog.importers.label_vocabulary import lookup_label

OPTIONAL_COLUMNS = {
    "attack": ("attack", "attack_type"),
    "subject": ("subject", "claimed_id"),
    "video": ("video", "video_key"),
}
NATIVE_COLUMNS = {"label": ("label",), "p_live": ("p_live",)}
BOB_COLUMNS = {"is_bonafide": ("is_bonafide",), "score": ("score",)}
COLUMNS_HINT = "the columns label and p_live (higher means live), or bob.pad's is_bonafide and score"
BOB_LABELS: dict[str, Label] = {"true": LIVE, "false": SPOOF, "1": LIVE, "0": SPOOF}
MISSING_SCORE_TOKENS = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
IS_BOB_FORMAT = "is_bob_format"


def read_scores(path: Path) -> pd.DataFrame:
    """Read a score file of either format.

    Returns:
        The columns `label`, `p_live` (NaN for an unscored sample), `attack`, `subject` and `video`. bob.pad scores may
        have any range; they are returned unchanged, with `attrs[IS_BOB_FORMAT]` set to true.

    Raises:
        SpooflensError: If the file is malformed or empty, or a video has both labels.
    """
    try:
        records, is_bob_format = _read_records(path, NATIVE_COLUMNS), False
    except MissingColumnsError:
        records, is_bob_format = _read_records(path, BOB_COLUMNS), True
    if not records:
        raise SpooflensError(f"{path.name} has a header but no scores")
    scores = pd.DataFrame(records, columns=["label", "p_live", *OPTIONAL_COLUMNS])
    if (mixed := scores.groupby("video")["label"].nunique() > 1).any():
        raise SpooflensError(f"in {path.name}, video {mixed.idxmax()!r} is both live and spoof; give each its own id")
    scores.attrs[IS_BOB_FORMAT] = is_bob_format
    return scores


def write_bob_scores(predictions: pd.DataFrame, path: Path) -> None:
    """Write the labeled rows of `predictions` to `path` as a bob.pad CSV.

    The columns `label` and `p_live` are required; `attack`, `subject`, `video`, `path` and `dataset` are optional.
    """
    rows = predictions[predictions["label"].isin([LIVE, SPOOF])].reset_index(drop=True)
    text = rows.reindex(columns=["dataset", "path", *OPTIONAL_COLUMNS]).astype("str")
    if text["dataset"].nunique() > 1:  # video names are unique only within a dataset
        text["video"] = text["dataset"] + "/" + text["video"]
    is_live = rows["label"] == LIVE
    row_numbers = rows.index.to_series().astype("str")
    sample = text["path"].fillna(row_numbers)
    image_key = sample.mask(sample.duplicated(keep=False), sample + "#" + row_numbers)  # array rows share a path
    table = {
        "claimed_id": text["subject"],
        "test_label": sample,
        "is_bonafide": is_live,
        "attack_type": text["attack"].fillna(UNKNOWN_ATTACK).mask(is_live),
        "score": rows["p_live"].astype(float),
        "video_key": text["video"].fillna(image_key),
    }
    # bob.pad reads a missing score as "nan", and would take a byte order mark for part of the first column's name.
    cells = [
        column.tolist() if name == "score" else column.to_numpy(dtype=object, na_value=None)
        for name, column in table.items()
    ]
    save_csv(path, table, zip(*cells, strict=True), encoding="utf-8")


def _read_records(path: Path, columns: dict[str, tuple[str]]) -> list[tuple[str | float | None, ...]]:
    records = []
    for row_number, row in read_rows(path, {**columns, **OPTIONAL_COLUMNS}, columns, COLUMNS_HINT):
        try:
            records.append(
                (_parse_label(row), _parse_score(row), *(row.get(name) or None for name in OPTIONAL_COLUMNS))
            )
        except ValueError as error:
            raise create_row_error(path, row_number, str(error)) from None
    return records


def _parse_label(row: CsvRow) -> Label | None:
    if "is_bonafide" in row:
        if not (label := BOB_LABELS.get(row["is_bonafide"].lower())):
            raise ValueError(f"is_bonafide is {row['is_bonafide']!r}; it must be True or False")
    elif not (label := lookup_label(row["label"])) and row["label"]:
        raise ValueError(f"the label is {row['label']!r}; write live or spoof, as datasets disagree on what 1 means")
    return label


def _parse_score(row: CsvRow) -> float:
    cell = row.get("p_live", row.get("score", ""))
    if cell.lower() in MISSING_SCORE_TOKENS:
        return math.nan
    try:
        score = float(cell.removesuffix("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        raise ValueError(f"the score {cell!r} is not a number") from None
    if "p_live" in row and not 0 <= score <= 1:
        raise ValueError(f"p_live is {cell}; it must lie between 0 and 1")
    if not math.isfinite(score):
        raise ValueError(f"the score {cell!r} is not finite")
    return score
