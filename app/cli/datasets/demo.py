"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

from spooflens.app.cli.terminal import show_progress_bar, stdout_console
from spooflens.core.utils.errors import UsageError


def demo(
    folder: Annotated[Path | None, typer.Argument(help="With --london: the photos, in place of a download.")] = None,
    london: Annotated[bool, typer.Option("--london", help="The larger demo: 102 people, a 38 MB download.")] = False,
) -> None:
    """Build simulated datasets to try the other commands on."""
    if folder and not london:
        raise UsageError("the directory argument requires --london")
    from spooflens.app.services.datasets.demo import build_demo, build_london_demo, ensure_example_images
    from spooflens.data_catalog.storage.workspace import Workspace

    workspace = Workspace()
    with show_progress_bar() as progress:
        stream, domains = build_london_demo(workspace, folder, progress) if london else build_demo(workspace, progress)
        examples = ensure_example_images(workspace)[0].parent
    stdout_console.print(f"The simulated datasets {stream} and {domains} are ready. Try:")
    for command in (f'score "{examples}"', f"evaluate --data {domains}", f"adapt --data {stream}"):
        stdout_console.print(f"  spooflens {command}", soft_wrap=True)
