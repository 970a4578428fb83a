from dataclasses import asdict
from typing import Annotated, Literal

import typer

from spooflens.app.cli.options import ModelOption, ReplaceOption, ReportFormatOption
from spooflens.app.cli.terminal import ReportFormat, print_json, print_messages, show_progress_bar
from spooflens.app.presentation.arguments import split_names
from spooflens.app.presentation.results.messages import describe_threshold_result


def threshold(
    name: Annotated[str, typer.Argument(help="The new model's name.")],
    model: ModelOption = "starter",
    data: Annotated[str, typer.Option(metavar="NAME[,NAME...]", help="The datasets to choose it on.")] = "",
    split: Annotated[
        Literal["train", "dev", "test", "all"] | None,
        typer.Option(show_default="dev if there is one, else all but test"),
    ] = None,
    max_apcer: Annotated[float | None, typer.Option(help="Accept at most this share of each attack type.")] = None,
    max_bpcer: Annotated[float | None, typer.Option(help="Reject at most this share of live faces.")] = None,
    at: Annotated[float | None, typer.Option(help="The threshold itself, in place of --data.")] = None,
    replace: ReplaceOption = False,
    form: ReportFormatOption = ReportFormat.TABLE,
) -> None:
    """Save a model with another threshold: for a wanted error rate, or else where both errors are equal."""
    from spooflens.app.services.evaluation.thresholds import set_threshold
    from spooflens.data_catalog.storage.workspace import Workspace

    with show_progress_bar() as progress:
        result = set_threshold(
            Workspace(),
            name,
            model=model,
            data=split_names(data),
            split=split,
            max_apcer=max_apcer,
            max_bpcer=max_bpcer,
            at=at,
            replace=replace,
            progress=progress,
        )
    if form == ReportFormat.JSON:
        metrics = {
            "base_threshold": result.base_threshold,
            "check": result.target_check and asdict(result.target_check),
            "chosen_on": result.selection_summary and result.selection_summary.as_dict(),
            "tested": result.test_evaluation and result.test_evaluation.as_dict(),
        }
        print_json({"model": result.model, "threshold": result.threshold, "notes": result.notes} | metrics)
    else:
        print_messages(describe_threshold_result(result))
