import os
from typing import Annotated, Any

import typer

from spooflens.app.cli.options import DataOption, ReplaceOption, SeedOption, SetOption
from spooflens.app.cli.processes import run_distributed
from spooflens.app.cli.terminal import show_progress_bar, stdout_console
from spooflens.app.presentation.arguments import parse_setting_overrides, split_names
from spooflens.app.services.formatting import escape_control_characters
from spooflens.core.checkpoints.architectures import ARCHITECTURES
from spooflens.core.utils.errors import UsageError


def train(
    data: DataOption,
    name: Annotated[str, typer.Option(help="What to call the model.")],
    base: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Go on from this model, such as starter.")
    ] = None,
    arch: Annotated[str | None, typer.Option(help=f"{', '.join(ARCHITECTURES)}. The first is the default.")] = None,
    preset: Annotated[
        str | None, typer.Option(help="quick, the default, takes minutes on a CPU; paper needs a GPU.")
    ] = None,
    seed: SeedOption = 0,
    changes: SetOption = None,
    replace: ReplaceOption = False,
    restart: Annotated[bool, typer.Option("--restart", help="Drop the checkpoint of an unfinished run.")] = False,
    trust_labels: Annotated[
        bool, typer.Option("--trust-labels", help="With --from: go on if the classes look swapped.")
    ] = False,
) -> None:
    """Improve a model with your datasets, or train a new one. The same command resumes an unfinished new one."""
    model_options = {key: value for key, value in (("arch", arch), ("preset", preset)) if value is not None}
    settings = {"seed": seed} | model_options | parse_setting_overrides(changes)
    if base is None:
        messages = _train_from_scratch(split_names(data), name, replace, restart, settings)
    elif model_options or int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UsageError("--from keeps the model's architecture and needs one process: drop --arch, --preset, torchrun")
    else:
        messages = _fine_tune(split_names(data), name, base, replace, trust_labels, settings)
    for message in messages:
        stdout_console.print(escape_control_characters(message), soft_wrap=True)


def _train_from_scratch(
    data: list[str], name: str, replace: bool, restart: bool, settings: dict[str, Any]
) -> list[str]:
    from spooflens.core.training.config import resolve_preset

    resolve_preset(**settings)  # validates the settings before torch is imported
    from spooflens.app.services.training.trainer import train as run_training

    return run_distributed(run_training, data, name, replace=replace, restart=restart, **settings).messages


def _fine_tune(
    data: list[str], name: str, base: str, replace: bool, trust_labels: bool, settings: dict[str, Any]
) -> list[str]:
    from spooflens.app.presentation.calibration_report import CalibrationReport
    from spooflens.app.services.training.improve import improve
    from spooflens.core.training.config import ImprovementSettings
    from spooflens.data_catalog.runs.records import find_run
    from spooflens.data_catalog.storage.workspace import Workspace

    options = ImprovementSettings().with_changes(**settings).model_dump() | {
        "replace": replace,
        "trust_labels": trust_labels,
    }
    workspace = Workspace()
    with show_progress_bar() as progress:
        result = improve(workspace, data, name, base, progress=progress, **options)
    return CalibrationReport(find_run(workspace, result.run)).messages
