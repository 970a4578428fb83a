"""Options that several commands share."""

from typing import Annotated, Literal

import typer

from spooflens.app.cli.terminal import ReportFormat, RowFormat

DataOption = Annotated[str, typer.Option("--data", metavar="NAME[,NAME...]", help="Imported datasets.")]
ModelOption = Annotated[str, typer.Option("--model", help="A model in the workspace.")]
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Replace what has this name.")]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same run.")]
SplitOption = Annotated[
    Literal["train", "dev", "test", "all"] | None,
    typer.Option(show_default="test where a model was fitted on the dataset, else all"),
]
VideoScoreOption = Annotated[
    Literal["worst_stretch", "mean"], typer.Option(help="How frames make a video's score. Papers take the mean.")
]
RowFormatOption = Annotated[RowFormat, typer.Option("--format")]
ReportFormatOption = Annotated[ReportFormat, typer.Option("--format")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting. Repeatable.")
]
