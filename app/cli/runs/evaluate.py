from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spooflens.app.cli.options import ReportFormatOption, SplitOption, VideoScoreOption
from spooflens.app.cli.processes import run_distributed
from spooflens.app.cli.terminal import ReportFormat, print_json, print_messages, print_rows, stdout_console
from spooflens.app.presentation.arguments import split_names
from spooflens.app.presentation.results.messages import describe_effective_sizes, describe_release_check
from spooflens.app.services.formatting import INTERVAL_NOTE, RATE_NAMES, format_rate
from spooflens.core.utils.errors import SpooflensError, UsageError

if TYPE_CHECKING:
    from spooflens.app.services.evaluation.result import Evaluation
    from spooflens.core.evaluation.prediction_table import EvaluationSummary


def evaluate(
    data: Annotated[str | None, typer.Option(metavar="NAME[,NAME...]", help="Imported datasets.")] = None,
    model: Annotated[str | None, typer.Option(help="A model in the workspace.", show_default="starter")] = None,
    split: SplitOption = None,
    scores: Annotated[Path | None, typer.Option(help="A CSV of label and p_live, or bob.pad's, not --data.")] = None,
    threshold: Annotated[
        float | None, typer.Option(help="For --scores. A gate on bob.pad's needs it.", show_default="0.5")
    ] = None,
    dev_scores: Annotated[Path | None, typer.Option(help="For --scores: take this file's equal-error point.")] = None,
    video_score: VideoScoreOption = "worst_stretch",
    save_scores: Annotated[Path | None, typer.Option(help="Write the scores as bob.pad's CSV.")] = None,
    require: Annotated[
        str | None, typer.Option(metavar="'apcer<=0.05,...'", help="Exit with 1 unless the upper bounds meet these.")
    ] = None,
    form: ReportFormatOption = ReportFormat.TABLE,
) -> None:
    """Measure the error rates of a model, or of a file of scores."""
    if (data is None) == (scores is None):
        raise UsageError("give either --data or --scores")
    if (model or split) if scores else (threshold is not None or dev_scores):
        raise UsageError("--model and --split go with --data; --threshold and --dev-scores go with --scores")
    if save_scores and save_scores.resolve() in [file.resolve() for file in (scores, dev_scores) if file]:
        raise UsageError("--save-scores would overwrite the file that is read; choose another")
    from spooflens.app.services.evaluation import result as evaluation_result
    from spooflens.core.metrics.requirements import parse_requirements
    from spooflens.data_catalog.storage.workspace import Workspace

    if require is not None:
        parse_requirements(require)  # fail early on a malformed value
    if scores:
        evaluation = evaluation_result.evaluate_scores(Workspace(), scores, threshold, dev_scores, video_score)
    else:
        from spooflens.app.services.evaluation import evaluate as evaluate_service

        evaluation = run_distributed(
            evaluate_service.evaluate, split_names(data or ""), model or "starter", split=split, video_score=video_score
        )
    release_check = evaluation.gate(require) if require else None
    if form == ReportFormat.JSON:
        print_json(
            {"run": evaluation.run} | evaluation.as_dict() | ({"gate": asdict(release_check)} if release_check else {})
        )
    else:
        _print_table(evaluation)
        print_messages(["", *describe_release_check(release_check)] if release_check else [])
    if save_scores:
        evaluation_result.save_scores(Workspace(), evaluation.run, save_scores)
    if release_check and not release_check.passed:
        unmet = [check.rate for check in release_check.checks if not check.met]
        cause = (
            f"the upper bound is not within the limit for {', '.join(unmet)}"
            if unmet
            else "the model was fitted on this data"
        )
        raise SpooflensError(f"the gate is not passed: {cause}")


def _print_table(evaluation: "Evaluation") -> None:
    summary = evaluation.summary
    columns = {f"per {column.unit or 'sample'}": column for column in (summary, evaluation.per_frame) if column}
    values = [_format_summary_rows(column) for column in columns.values()]
    stdout_console.print(f"Run {evaluation.run}, at threshold {summary.threshold:.4g}.\n")
    print_rows(["", *columns], [[title, *(column.get(title) for column in values)] for title in values[0]])
    print_messages(["", INTERVAL_NOTE, *describe_effective_sizes(summary.estimates), *evaluation.notes])


def _format_summary_rows(summary: "EvaluationSummary") -> dict[str, int | str]:
    titles = RATE_NAMES | {f"apcer:{attack}": f"APCER of {attack}" for attack in summary.rates.apcer_by_attack}
    if summary.rates.apnrr:
        titles |= {f"apnrr:{attack}": f"APNRR of {attack}" for attack in summary.rates.apnrr_by_attack}
    titles |= {f"bpcer_at_apcer_{percentage}": f"BPCER at {percentage}% APCER" for percentage in (1, 5, 10)}
    counts = {"samples": summary.samples, "without a face": summary.no_face, "unreadable": summary.errors}
    return {**counts, **{title: format_rate(summary.estimates.get(name)) for name, title in titles.items()}}
