"""Measure a model's error rates at its threshold, on datasets with live/ and spoof/ subdirectories.

A file gets the verdict of its largest face. A file without a verdict counts as rejected.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

import spooflens
from spooflens.core.utils.labels import LIVE, SPOOF


def create_dataset_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("directory", type=Path, help="with a dataset in each subdirectory")
    parser.add_argument("sets", nargs="*", help="the subdirectories to use; all by default")
    parser.add_argument("--model", default="starter")
    return parser


def iter_labeled_files(directory: Path, dataset_names: list[str]) -> Iterator[tuple[str, dict[str, list[Path]]]]:
    """Yield each dataset's name and its files by label."""
    for name in dataset_names or sorted(path.name for path in directory.iterdir() if path.is_dir()):
        files = {label: sorted(filter(Path.is_file, (directory / name / label).rglob("*"))) for label in (LIVE, SPOOF)}
        if not any(files.values()):
            raise SystemExit(f"{directory / name} has no files under {LIVE}/ or {SPOOF}/")
        yield name, files


def compute_error_row(scorer: spooflens.Scorer, files: dict[str, list[Path]]) -> dict[str, float]:
    faces = pd.DataFrame(
        {"is_live": label == LIVE, "accepted": largest_face.verdict == LIVE, "p_live": largest_face.p_live}
        for label, paths in files.items()
        for largest_face, *_ in scorer.score_many(paths)
    ).astype({"p_live": float})
    accepted, rejected = faces["accepted"][~faces["is_live"]], ~faces["accepted"][faces["is_live"]]
    row = {"attacks": len(accepted), "accepted": accepted.sum(), "live": len(rejected), "rejected": rejected.sum()}
    row |= {"no verdict": faces["p_live"].isna().sum(), "APCER": accepted.mean(), "BPCER": rejected.mean()}
    auc = roc_auc_score(faces["is_live"], faces["p_live"].fillna(0)) if all(files.values()) else float("nan")
    return row | {"HTER": (row["APCER"] + row["BPCER"]) / 2, "AUC": auc}


def main() -> None:
    arguments = create_dataset_parser(__doc__).parse_args()
    scorer = spooflens.Scorer(arguments.model)
    rows = {
        name: compute_error_row(scorer, files)
        for name, files in iter_labeled_files(arguments.directory, arguments.sets)
    }
    table = pd.DataFrame.from_dict(rows, orient="index")
    counts, rates = table.loc[:, :"no verdict"], table.loc[:, "APCER":]
    table.loc["sum or mean"] = pd.concat([counts.sum(), rates.mean()])
    formats = dict.fromkeys(counts, "{:.0f}".format) | {"AUC": "{:.3f}".format}
    print(table.to_string(float_format="{:.1%}".format, formatters=formats, na_rep=""))


if __name__ == "__main__":
    main()
