import tempfile
from dataclasses import astuple, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from spooflens.app.cli.options import ReplaceOption, RowFormatOption
from spooflens.app.cli.terminal import RowFormat, print_rows, show_progress_bar, stderr_console, stdout_console
from spooflens.app.presentation.arguments import parse_onnx_options
from spooflens.app.services.formatting import escape_control_characters
from spooflens.core.checkpoints.external_onnx_config import OutputKind
from spooflens.core.media.crop_spec import CropShape
from spooflens.core.utils.errors import UsageError

ACTION_ARGUMENTS = {
    "list": "",
    "show": "NAME",
    "add": "FILE [NAME]",
    "save": "NAME FILE",
    "rename": "NAME NEW_NAME",
    "delete": "NAME",
}


def _create_onnx_option(help_text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=help_text, rich_help_panel="Adding FILE.onnx")


def models(
    action: Annotated[
        Literal["list", "show", "add", "save", "rename", "delete"],
        typer.Argument(help=" | ".join(f"{action} {words}".strip() for action, words in ACTION_ARGUMENTS.items())),
    ] = "list",
    arguments: Annotated[list[str] | None, typer.Argument(help="What the action takes.")] = None,
    replace: ReplaceOption = False,
    form: RowFormatOption = RowFormat.TABLE,
    margin: Annotated[float | None, _create_onnx_option("The crop's side, in face sizes. Required.")] = None,
    live_index: Annotated[int | None, _create_onnx_option("Which of its classes is live, from 0. Required.")] = None,
    shape: Annotated[CropShape | None, _create_onnx_option("The crop's shape; box, if left out.")] = None,
    size: Annotated[str, _create_onnx_option("N or WIDTHxHEIGHT, if the file leaves it free.")] = "",
    bgr: Annotated[bool, _create_onnx_option("It takes blue first, as OpenCV gives it.", "--bgr")] = False,
    scale: Annotated[
        str, _create_onnx_option("Multiplies pixels of 0 to 255: 1/255, if left out, or 1 for none.")
    ] = "",
    mean: Annotated[str, _create_onnx_option("Taken off after scaling: one number, or three with commas.")] = "",
    std: Annotated[str, _create_onnx_option("Divides after that: one number, or three with commas.")] = "",
    output: Annotated[str, _create_onnx_option("The output to read; the one with class scores, if left out.")] = "",
    output_kind: Annotated[OutputKind | None, _create_onnx_option("Found by trying, if left out.")] = None,
    spoof_score: Annotated[
        bool, _create_onnx_option("Its single number is high for attacks.", "--spoof-score")
    ] = False,
    threshold: Annotated[float | None, _create_onnx_option("The lowest p_live that is live; 0.5, if left out.")] = None,
    crops: Annotated[
        Path | None, _create_onnx_option("A PNG file for the crops that it saw; else a temporary one.")
    ] = None,
) -> None:
    """List the models, show what fitting one changed, add one from a file, save one to a file, rename or delete one."""
    from spooflens.app.services.models.files import ModelListRow, add_model, copy_model, is_onnx_file, list_models
    from spooflens.data_catalog.storage.models import delete_model, rename_model
    from spooflens.data_catalog.storage.workspace import Workspace

    options = {"margin": margin, "live_index": live_index, "shape": shape, "size": size, "bgr": bgr, "scale": scale}
    options |= {"mean": mean, "std": std, "output": output, "output_kind": output_kind, "spoof_score": spoof_score}
    options |= {"threshold": threshold}
    match [action, *(arguments or [])]:
        case ["add", file, *names] if len(names) <= 1 and is_onnx_file(file):
            message = _add_onnx(file, "".join(names), crops, replace=replace, **parse_onnx_options(options))
        case ["add", _] | ["add", _, _] if any(options.values()):
            raise UsageError(
                "only a file that ends in .onnx takes these options; other model files store their own preprocessing"
            )
        case ["list"]:
            print_rows([field.name for field in fields(ModelListRow)], map(astuple, list_models(Workspace())), form)
            return
        case ["show", name]:
            _print_change_report(name)
            return
        case ["add", file, *names] if len(names) <= 1:
            with show_progress_bar() as progress:
                message = f"Added {add_model(Workspace(), Path(file), ''.join(names), replace, progress).name}."
        case ["save", name, file]:
            message = f"Saved {copy_model(Workspace(), name, Path(file), replace)}."
        case ["rename", name, new_name]:
            rename_model(Workspace(), name, new_name)
            message = f"Renamed {name} to {new_name}."
        case ["delete", name]:
            delete_model(Workspace(), name)
            message = f"Deleted {name}."
        case _:
            raise UsageError(f"usage: spooflens models {action} {ACTION_ARGUMENTS[action]}")
    stdout_console.print(escape_control_characters(message), soft_wrap=True)


def _print_change_report(name: str) -> None:
    from spooflens.app.presentation.calibration_report import CalibrationReport
    from spooflens.app.services.calibration.runs import find_calibration_run
    from spooflens.data_catalog.storage.workspace import Workspace

    if run := find_calibration_run(Workspace(), name):
        report = CalibrationReport(run)
        messages = [report.title, *report.messages]
    else:
        messages = [
            f"{name} has no before/after table: no `calibrate` or `train --from` run in this workspace made it."
        ]
    for message in messages:
        stdout_console.print(escape_control_characters(message), soft_wrap=True)


def _add_onnx(file: str, name: str, crops_path: Path | None, **options: Any) -> str:
    from spooflens.app.services.models.external_onnx import add_onnx
    from spooflens.app.services.output_paths import validate_output_file
    from spooflens.data_catalog.storage.workspace import Workspace

    crops_path = crops_path and validate_output_file(crops_path, ".png")
    with show_progress_bar() as progress:
        added = add_onnx(Workspace(), file, name, progress=progress, **options)
    added.save_crops(crops_path := crops_path or Path(tempfile.mkdtemp(prefix="spooflens-"), "crops.png"))
    print_rows(
        ["example", "verdict", "p_live"],
        ([example.image_name, example.verdict, example.p_live] for example in added.examples),
    )
    stdout_console.print(escape_control_characters(f"The crops that it saw are in {crops_path}."), soft_wrap=True)
    for warning in added.warnings:
        stderr_console.print(f"Warning: {warning}")
    return f"Added {added.name}. {added.description}"
