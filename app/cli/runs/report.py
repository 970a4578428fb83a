from pathlib import Path
from typing import Annotated

import typer


def report(
    run: Annotated[int, typer.Argument(min=1, max=2**31 - 1, help="The run's number, as in the view `runs`.")],
    out: Annotated[Path | None, typer.Option(help="By default spooflens-run-<RUN>.html.", dir_okay=False)] = None,
    faces: Annotated[bool, typer.Option("--faces", help="Show the pictures of the worst errors.")] = False,
) -> None:
    """Write a run as one HTML file that opens offline."""
    from spooflens.app.presentation.results.report import write_report
    from spooflens.data_catalog.storage.workspace import Workspace

    print(write_report(Workspace(), run, out or Path(f"spooflens-run-{run}.html"), faces))
