"""The `import` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from spooflens.app.cli.datasets.manage import print_overview
from spooflens.app.cli.options import ReplaceOption
from spooflens.app.cli.terminal import print_rows, show_progress_bar, stdout_console
from spooflens.app.services.formatting import escape_control_characters
from spooflens.core.media.boxes import DEFAULT_MARGIN
from spooflens.core.utils.errors import UsageError


def import_(
    path: Annotated[Path, typer.Argument(help="A folder, a .zip archive or a .csv list.")],
    name: Annotated[str | None, typer.Option(help="What to call the dataset.")] = None,
    layout: Annotated[str | None, typer.Option(help="plain, csv, oulu-npu, flip, ... Recognised if left out.")] = None,
    frames: Annotated[int | None, typer.Option(help="Frames to take from each video, as `score` if left out.")] = None,
    margin: Annotated[float, typer.Option(help="The side of a crop, in face sizes.")] = DEFAULT_MARGIN,
    live_label: Annotated[str | None, typer.Option(help="Which bare label, such as 0 or 1, means live.")] = None,
    cropped: Annotated[bool, typer.Option("--cropped", help="The pictures are face crops: search for none.")] = False,
    domain: Annotated[str | None, typer.Option(help="Take only this domain, such as one of FLIP's sets.")] = None,
    replace: ReplaceOption = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what is recognised, and import nothing.")] = False,
) -> None:
    """Import a dataset. Run it again to resume, or to take in what has changed."""
    options: dict[str, Any] = {"layout": layout, "frames": frames, "margin": margin, "live_label": live_label}
    options |= {"cropped": cropped, "domain": domain}
    if dry_run:
        return _print_preview(path, options)
    if name is None:
        raise UsageError("--name is required, unless --dry-run is given")

    from spooflens.app.services.datasets.import_dataset import import_dataset
    from spooflens.data_catalog.storage.workspace import Workspace

    with show_progress_bar() as progress:
        summary = import_dataset(Workspace(), path, name, replace=replace, progress=progress, **options)
    stdout_console.print(summary.message, soft_wrap=True)
    print_overview(summary.overview)


def _print_preview(path: Path, options: dict[str, Any]) -> None:
    from spooflens.app.services.datasets.preview import preview_import
    from spooflens.data_catalog.storage.workspace import Workspace

    with show_progress_bar() as progress:
        preview = preview_import(Workspace(), path, progress=progress, **options)
    stdout_console.print(escape_control_characters(preview.message), soft_wrap=True)
    stdout_console.print()
    print_rows(*preview.table)
    stdout_console.print()
    for line in preview.details:
        stdout_console.print(escape_control_characters(": ".join(line)), soft_wrap=True)
