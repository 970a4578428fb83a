"""The `datasets` command."""

from dataclasses import astuple
from typing import TYPE_CHECKING, Annotated

import typer

from spooflens.app.cli.options import RowFormatOption
from spooflens.app.cli.terminal import RowFormat, format_flag, print_rows, stdout_console
from spooflens.app.services.formatting import escape_control_characters
from spooflens.core.utils.errors import UsageError, format_message

if TYPE_CHECKING:
    from spooflens.app.services.datasets.browse import DatasetOverview

COLUMNS = ("name", "live", "spoof", "unlabelled", "faces", "layout", "complete", "simulated", "source")


def datasets(
    name: Annotated[str | None, typer.Argument(help="Show this dataset, with every skipped file.")] = None,
    delete: Annotated[
        str | None, typer.Option(metavar="NAME", help="Delete it with its crops and features. Your originals stay.")
    ] = None,
    form: RowFormatOption = RowFormat.TABLE,
) -> None:
    """List the datasets, show one, or delete one."""
    from spooflens.app.services.datasets.browse import get_overview, list_dataset_summaries, remove_dataset
    from spooflens.data_catalog.storage.workspace import Workspace

    if name and delete:
        raise UsageError("pass either a dataset name or --delete NAME, not both")
    if delete:
        messages = remove_dataset(Workspace(), delete)
        stdout_console.print(escape_control_characters(" ".join([f"Deleted {delete}.", *messages])), soft_wrap=True)
    elif name:
        print_overview(get_overview(Workspace(), name, max_skipped=None))
    else:
        print_rows(COLUMNS, ([row[column] for column in COLUMNS] for row in list_dataset_summaries(Workspace())), form)


def print_overview(overview: "DatasetOverview") -> None:
    """Print a dataset's details, counts by label, warnings and skipped files."""
    for line in overview.details:
        stdout_console.print(escape_control_characters(": ".join(line)), soft_wrap=True)
    stdout_console.print()
    print_rows(("label", "files", "faces", "subjects", "no face", "unreadable"), map(astuple, overview.counts))
    for message in overview.warnings:
        stdout_console.print(f"\n{format_message(message, format_flag)}", soft_wrap=True)
    if overview.skipped:
        stdout_console.print(f"\nSkipped ({overview.skipped_total:,}):")
    for path, reason in overview.skipped:
        stdout_console.print(escape_control_characters(f"  {path}: {reason}"), soft_wrap=True)
    if len(overview.skipped) < overview.skipped_total:
        stdout_console.print("  ... `spooflens datasets NAME` lists them all.")
