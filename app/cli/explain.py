from dataclasses import astuple, fields
from pathlib import Path
from typing import Annotated

import typer

from spooflens.app.cli.options import ModelOption, RowFormatOption, SetOption
from spooflens.app.cli.terminal import RowFormat, print_rows, show_progress_bar
from spooflens.app.presentation.arguments import parse_setting_overrides, split_names
from spooflens.app.services.output_paths import validate_output_directory
from spooflens.explain.attribution.registry import DEFAULT_METHOD, METHODS
from spooflens.explain.attribution.rollout_config import RolloutSettings

METHOD_HELP = f"{', '.join(METHODS)}, or all. The default is {DEFAULT_METHOD}."


def explain(
    path: Annotated[Path, typer.Argument(help="A picture or a video.", readable=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the pictures.")],
    model: ModelOption = "starter",
    method: Annotated[str, typer.Option(metavar="NAME[,NAME...]", help=METHOD_HELP, show_default=False)] = "",
    opacity: Annotated[float, typer.Option(min=0, max=1)] = 0.85,
    crop: Annotated[bool, typer.Option("--crop", help="Show only the square that the model sees.")] = False,
    changes: SetOption = None,
    form: RowFormatOption = RowFormat.TABLE,
) -> None:
    """Write maps of what speaks for live and for spoof.

    --set takes attention rollout's fusion, discard, first_layer and last_layer.
    """
    validate_output_directory(out)
    rollout = RolloutSettings().with_changes(**parse_setting_overrides(changes))

    from spooflens.app.presentation.map_files import MapFile, write_maps
    from spooflens.app.services.explanations.explain import explain_file
    from spooflens.data_catalog.storage.workspace import Workspace

    with show_progress_bar() as progress:
        explained = explain_file(Workspace(), path, model, split_names(method), rollout, progress)
        map_files = list(write_maps(explained, out, path.name, opacity, crop))
    print_rows([field.name for field in fields(MapFile)], map(astuple, map_files), form)
