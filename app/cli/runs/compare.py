from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spooflens.app.cli.options import DataOption, ReportFormatOption, SplitOption, VideoScoreOption
from spooflens.app.cli.terminal import (
    ReportFormat,
    print_json,
    print_messages,
    print_rows,
    show_progress_bar,
    stderr_console,
)
from spooflens.app.presentation.arguments import split_names
from spooflens.app.presentation.results.messages import (
    ALL_DATASETS_LABEL,
    describe_differences,
    get_leakage_label,
    list_comparison_notes,
)
from spooflens.app.services.formatting import INTERVAL_NOTE, escape_control_characters, format_rate, format_score
from spooflens.core.utils.errors import UsageError

if TYPE_CHECKING:
    from spooflens.app.services.evaluation.comparison_report import ModelComparison

RATE_TITLES = {
    "far": "attacks accepted",
    "bpcer": "live rejected",
    "hter": "HTER",
    "auc": "AUC",
    "apnrr": "attacks, no verdict",
    "bpnrr": "live, no verdict",
}
MAX_LISTED_FILES = 10


def compare(
    models: Annotated[str, typer.Option(metavar="A,B[,...]", help="Models in the workspace.")],
    data: DataOption,
    split: SplitOption = None,
    video_score: VideoScoreOption = "worst_stretch",
    out: Annotated[Path | None, typer.Option(help="Write one HTML file that opens offline.", dir_okay=False)] = None,
    faces: Annotated[bool, typer.Option("--faces", help="Show in it the faces on which the models disagree.")] = False,
    form: ReportFormatOption = ReportFormat.TABLE,
) -> None:
    """Set models against datasets, and say whether they differ by more than chance."""
    from spooflens.app.services.evaluation import compare_models
    from spooflens.app.services.evaluation.comparison_report import find_disagreements
    from spooflens.app.services.output_paths import validate_output_file
    from spooflens.data_catalog.storage.workspace import Workspace

    if faces and not out:
        raise UsageError("--faces goes with --out")
    if out:
        validate_output_file(out, ".html", ".htm")
    workspace = Workspace()
    with show_progress_bar() as progress:
        comparison = compare_models.compare(
            workspace, split_names(models), split_names(data), progress, split=split, video_score=video_score
        )
    if form == ReportFormat.JSON:
        print_json(comparison.as_dict() | {"disagreements": find_disagreements(workspace, comparison)[1]})
    else:
        _print_table(comparison)
        _print_disagreements(comparison.models, *find_disagreements(workspace, comparison, MAX_LISTED_FILES))
    if out:
        from spooflens.app.presentation.results.report import write_report

        stderr_console.print(escape_control_characters(f"Wrote {write_report(workspace, comparison.run, out, faces)}."))


def _print_table(comparison: "ModelComparison") -> None:
    rows = [
        [
            dataset or ALL_DATASETS_LABEL,
            row["model"] + (f" ({get_leakage_label(row)})" if get_leakage_label(row) else ""),
            *(format_rate(row["estimates"].get(name)) for name in RATE_TITLES),
            row["ms_per_face"] and round(row["ms_per_face"], 1),
        ]
        for dataset, dataset_rows in comparison.group_by_dataset().items()
        for row in dataset_rows
    ]
    print_messages([f"Run {comparison.run}. {INTERVAL_NOTE}", ""])
    print_rows(["dataset", "model", *RATE_TITLES.values(), "ms per face"], rows)
    print_messages(["", *describe_differences(comparison), *list_comparison_notes(comparison)])


def _print_disagreements(models: list[str], total: int, files: list[dict[str, Any]]) -> None:
    def format_verdict(file: dict[str, Any], model: str) -> str:
        return f"{file['verdict'][model]} {format_score(file['p_live'][model])}"

    if files:
        print_messages(["", f"Files on which they disagree: {total:,}." + " The widest:" * (total > len(files))])
        rows = [[file["path"], file["label"], *(format_verdict(file, model) for model in models)] for file in files]
        print_rows(["file", "label", *models], rows)
