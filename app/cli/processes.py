"""Support for commands that `torchrun` may start in several processes."""

from collections.abc import Callable
from typing import Any, TypeVar

import typer

from spooflens.app.cli.terminal import show_progress_bar

Result = TypeVar("Result")


def run_distributed(service: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
    """Call `service` with the workspace and a progress bar. Only rank zero returns, so the result is printed once."""
    from spooflens.core.inference import distributed as processes
    from spooflens.data_catalog.storage.workspace import Workspace

    with processes.join_process_group():
        if not processes.is_rank_zero():
            service(processes.run_on_rank_zero(Workspace), *args, **kwargs)
            raise typer.Exit
        with show_progress_bar() as progress:
            return service(processes.run_on_rank_zero(Workspace), *args, progress=progress, **kwargs)
