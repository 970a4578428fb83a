"""The `protocol` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from spooflens.app.cli.options import SetOption
from spooflens.app.cli.processes import run_distributed
from spooflens.app.cli.terminal import print_rows
from spooflens.app.presentation.arguments import parse_setting_overrides, split_names
from spooflens.app.services.output_paths import validate_output_directory
from spooflens.core.utils.errors import UsageError

RepeatedOption = list[str] | None


def protocol(
    name: Annotated[str | None, typer.Argument(help="A protocol or a TOML file. Without it, list them.")] = None,
    data: Annotated[str, typer.Option(metavar="NAME,NAME...", help="Leave each of these datasets out in turn.")] = "",
    use: Annotated[
        RepeatedOption, typer.Option(metavar="SET=NAME", help="The dataset for one of its sets. Repeatable.")
    ] = None,
    task: Annotated[RepeatedOption, typer.Option(help="Only this task, such as oci-m. Repeatable.")] = None,
    row: Annotated[RepeatedOption, typer.Option(help="Only this row, such as cfpl. Repeatable.")] = None,
    source_model: Annotated[
        RepeatedOption, typer.Option(metavar="TASK=MODEL", help="Use it and train none. Repeatable.")
    ] = None,
    repeats: Annotated[int | None, typer.Option(min=1, help="Orders of each adapted stream.")] = None,
    changes: SetOption = None,
    again: Annotated[bool, typer.Option("--again", help="Redo the finished parts too.")] = False,
    form: Annotated[Literal["markdown", "csv", "latex", "json"], typer.Option("--format")] = "markdown",
    out: Annotated[Path | None, typer.Option(help="A folder for the table as Markdown, CSV and LaTeX.")] = None,
    show: Annotated[bool, typer.Option("--show", help="Print its file, to copy and change.")] = False,
) -> None:
    """Make a table of one of the papers, or leave one out over your own datasets."""
    from spooflens.data_catalog.protocols.definition import find_protocol_file, list_built_in_protocols, read_protocol

    if name is None:
        known = {name: read_protocol(name) for name in list_built_in_protocols()}
        print_rows(["name", "title", "paper"], [[name, p.title, p.quoted_from] for name, p in known.items()])
    elif show:
        typer.echo(find_protocol_file(name).read_bytes(), nl=False)
    else:
        read_protocol(name)  # refuses an invalid file before torch is imported
        pairs = {"use": _parse_pairs(use, "--use"), "models": _parse_pairs(source_model, "--source-model")}
        options = {"data": split_names(data), "tasks": task or [], "rows": row or [], "repeats": repeats}
        _run_and_print(name, form, out, changes=parse_setting_overrides(changes), again=again, **pairs, **options)


def _run_and_print(name: str, form: str, out: Path | None, **options: Any) -> None:
    from spooflens.app.services.protocols.formats import REPORT_FORMATTERS, save_report
    from spooflens.app.services.protocols.runner import run_protocol

    if out:
        validate_output_directory(out).mkdir(parents=True, exist_ok=True)
    report = run_distributed(run_protocol, name, **options)
    typer.echo(REPORT_FORMATTERS[form](report).encode(), nl=False)
    if out:
        save_report(report, out)


def _parse_pairs(values: RepeatedOption, option: str) -> dict[str, str]:
    if invalid_values := [value for value in values or [] if "=" not in value]:
        raise UsageError(f"{option} takes NAME=NAME, not {invalid_values[0]!r}")
    return dict(value.split("=", 1) for value in values or [])
