"""The `audit` command."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from spooflens.app.cli.options import DataOption, ReportFormatOption
from spooflens.app.cli.terminal import ReportFormat, print_json, show_progress_bar, stdout_console
from spooflens.app.presentation.arguments import split_names
from spooflens.app.services.formatting import escape_control_characters

MAX_LISTED = 8


def audit(
    data: DataOption,
    model: Annotated[str | None, typer.Option(help="Evaluate it first, for a second opinion on the labels.")] = None,
    form: ReportFormatOption = ReportFormat.TABLE,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if any check warns.")] = False,
) -> None:
    """Check datasets for wrong labels, duplicates, leaks between splits, imbalance and shortcuts."""
    from spooflens.app.services.audit.audit_datasets import audit_datasets
    from spooflens.data_catalog.storage.workspace import Workspace

    with show_progress_bar() as progress:
        report = audit_datasets(Workspace(), split_names(data), progress, model=model)
    findings: list[dict[str, Any]] = [
        asdict(finding)
        | {
            "pairs": [[report.names[sample] for sample in pair] for pair in finding.pairs],
            "files": [report.names[sample] for sample in finding.samples],
        }
        for finding in report.findings
    ]
    if form == ReportFormat.JSON:
        print_json({"findings": findings})
    else:
        for finding in findings:
            stdout_console.print(
                escape_control_characters("{status:<10} {check}. {message}".format(**finding)), soft_wrap=True
            )
            examples = [" and ".join(pair) for pair in finding["pairs"]] or finding["files"][:MAX_LISTED]
            if len(finding["files"]) > MAX_LISTED:
                examples.append(f"... --format json names all {len(finding['files']):,}.")
            for example in examples:
                stdout_console.print(escape_control_characters(" " * 13 + example), soft_wrap=True)
    if strict and any(finding.status == "warning" for finding in report.findings):
        raise typer.Exit(1)
