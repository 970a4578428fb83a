from pathlib import Path
from typing import Annotated

import typer

from spooflens.app.cli.options import ModelOption
from spooflens.app.cli.terminal import show_progress_bar, stdout_console


def export(
    out: Annotated[Path, typer.Option(metavar="FILE.onnx")],
    model: ModelOption = "starter",
    engine: Annotated[str, typer.Option(help="int8, or fp32 for a larger file that any ONNX runtime runs.")] = "int8",
) -> None:
    """Write a model as one ONNX file, with its preprocessing, threshold and face detector in the metadata."""
    from spooflens.app.services.models.export import export_model

    with show_progress_bar() as progress:
        export_model(None, model, out, progress, engine)
    stdout_console.print(f"Wrote {out}.", soft_wrap=True)
