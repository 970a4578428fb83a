"""The `split` command."""

from dataclasses import asdict, astuple
from typing import Annotated, Literal

import typer

from spooflens.app.cli.options import ReportFormatOption
from spooflens.app.cli.terminal import ReportFormat, print_json, print_messages, print_rows, show_progress_bar


def split(
    name: Annotated[str, typer.Argument(help="The dataset.")],
    by: Annotated[Literal["subject", "clip", "camera"], typer.Option(help="What stays within one part.")] = "subject",
    dev: Annotated[float, typer.Option(help="The share for choosing thresholds.")] = 0.2,
    test: Annotated[float, typer.Option(help="The share for measuring. The rest is for training.")] = 0.2,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same split.")] = 0,
    form: ReportFormatOption = ReportFormat.TABLE,
) -> None:
    """Split a dataset into train, dev and test. `mend --undo` takes it back."""
    from spooflens.app.services.evaluation.split_dataset import split_dataset
    from spooflens.data_catalog.storage.workspace import Workspace

    with show_progress_bar() as progress:
        result = split_dataset(Workspace(), name, by, dev=dev, test=test, seed=seed, progress=progress)
    if form == ReportFormat.JSON:
        print_json(asdict(result))
    else:
        print_rows(["part", "subjects", "cameras", "live", "spoof", "unlabelled"], map(astuple, result.parts))
        print_messages(["", f"Split {name} by {by} with seed {seed}, as edit {result.edit}.", *result.notes])
