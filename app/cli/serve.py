import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer


def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs a login.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 7860,
    login: Annotated[
        str | None, typer.Option(metavar="NAME:PASSWORD", envvar="SPOOFLENS_LOGIN", help="Ask visitors for this.")
    ] = None,
    import_folder: Annotated[
        list[Path] | None,
        typer.Option(exists=True, file_okay=False, help="Visitors may import only from here. Repeatable."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Answer to this name too, as behind a proxy. Repeatable.")
    ] = None,
    warm_up: Annotated[
        bool, typer.Option(envvar="SPOOFLENS_WARM_UP", help="Load the default model ahead of the first picture.")
    ] = True,
    api_only: Annotated[bool, typer.Option("--api-only", help="Only POST /v1/score and its companions.")] = False,
    model: Annotated[str, typer.Option(help="The default model of /v1/score: a name, or a model file.")] = "starter",
    queue: Annotated[int, typer.Option(min=1, help="Requests that /v1/score holds at once; more get 503.")] = 64,
) -> None:
    """Start the web app and the HTTP service."""
    from spooflens.app.server.access import build_access_policy
    from spooflens.app.server.sockets import create_listener, exit_on_signals

    access = replace(
        build_access_policy(host, login, import_folder or (), allow_host or ()), allow_local_users=api_only
    )
    exit_on_signals()
    with suppress(KeyboardInterrupt, SystemExit), create_listener(host, port) as listener, ExitStack() as stack:
        from spooflens.app.server.api.runner import run_server
        from spooflens.app.server.api.service import ScoringService
        from spooflens.app.services.scoring.served_models import ServedModels

        service, ui_app = ScoringService(ServedModels(model, warm_up), queue), None
        if not api_only:
            from spooflens.app.server.process_setup import prepare_ui_process
            from spooflens.data_catalog.storage.workspace import Workspace

            uploads = stack.enter_context(prepare_ui_process(workspace := Workspace()))
            from spooflens.app.ui.server import create_ui_app  # Gradio reads its environment as it is imported

            ui_app = create_ui_app(workspace, access, uploads)
        run_server(service, listener, access, ui_app)
    os._exit(0)  # a normal exit would wait for inference threads, or abort inside them
