from pathlib import Path
from typing import Annotated

import typer

from spooflens.app.cli.options import ModelOption, ReplaceOption
from spooflens.app.cli.terminal import show_progress_bar, stderr_console, stdout_console
from spooflens.app.presentation.arguments import split_names
from spooflens.app.services.formatting import escape_control_characters


def calibrate(
    name: Annotated[str, typer.Option(help="What to call the new model.")],
    live: Annotated[list[Path] | None, typer.Option(help="A file or folder of live captures. Repeatable.")] = None,
    spoof: Annotated[list[Path] | None, typer.Option(help="A file or folder of attacks. Repeatable.")] = None,
    data: Annotated[str, typer.Option(metavar="NAME[,NAME...]", help="Datasets, in place of --live and --spoof.")] = "",
    model: ModelOption = "starter",
    max_apcer: Annotated[
        float | None, typer.Option(help="Raise the threshold until at most this fraction of the attacks passes.")
    ] = None,
    trust_labels: Annotated[bool, typer.Option("--trust-labels", help="Go on if the classes look swapped.")] = False,
    replace: ReplaceOption = False,
) -> None:
    """Fit a model to one camera, from a few live and spoof captures."""
    from spooflens.app.presentation.calibration_report import CalibrationReport
    from spooflens.app.services.calibration.calibrate import calibrate as run_calibration
    from spooflens.data_catalog.runs.records import find_run
    from spooflens.data_catalog.storage.workspace import Workspace

    workspace = Workspace()
    with show_progress_bar() as progress:
        calibration = run_calibration(
            workspace,
            name,
            live=live or (),
            spoof=spoof or (),
            data=split_names(data),
            model=model,
            max_apcer=max_apcer,
            trust_labels=trust_labels,
            replace=replace,
            progress=progress,
        )
    for file, reason in calibration.skipped:
        stderr_console.print(escape_control_characters(f"Skipped {file}: {reason}"))
    for message in CalibrationReport(find_run(workspace, calibration.run)).messages:
        stdout_console.print(escape_control_characters(message), soft_wrap=True)
