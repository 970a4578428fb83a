from pathlib import Path
from typing import Annotated

import typer

from spooflens.app.cli.terminal import show_progress_bar, stdout_console
from spooflens.app.services.output_paths import validate_output_file


def build_starter(
    london: Annotated[Path, typer.Argument(help="A folder that holds the London set's photos, at any depth.")],
    model: Annotated[str, typer.Option(help="Which shipped model.")] = "starter",
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="The model file to write.", show_default="MODEL.safetensors")
    ] = None,
) -> None:
    """Rebuild a shipped model from the London portraits and the attack simulator."""
    out = out or Path(f"{model}.safetensors")
    validate_output_file(out, ".safetensors")

    from spooflens.app.services.models.build_pretrained import build_pretrained_model
    from spooflens.core.training.pretrained_recipes import get_recipe

    with show_progress_bar() as progress:
        build_pretrained_model(london, out, get_recipe(model), progress)
    stdout_console.print(f"Wrote {out}.")
