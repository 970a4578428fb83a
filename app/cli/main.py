"""The `spooflens` command. Each subcommand imports its service when it runs, which keeps startup fast."""

import sys
from pkgutil import resolve_name
from typing import Annotated

import typer

from spooflens.app.cli.terminal import configure_stdout_encoding, format_flag, stderr_console
from spooflens.core.utils.errors import SpooflensError, UsageError, format_error
from spooflens.core.utils.parallel import export_cpu_quota

COMMANDS = {
    "serve": "serve:serve",
    "score": "score:score",
    "demo": "datasets.demo:demo",
    "import": "datasets.import_:import_",
    "datasets": "datasets.manage:datasets",
    "audit": "datasets.audit:audit",
    "mend": "datasets.mend:mend",
    "split": "datasets.split:split",
    "train": "models.train:train",
    "calibrate": "models.calibrate:calibrate",
    "threshold": "models.threshold:threshold",
    "models": "models.manage:models",
    "evaluate": "runs.evaluate:evaluate",
    "compare": "runs.compare:compare",
    "adapt": "runs.adapt:adapt",
    "protocol": "runs.protocol:protocol",
    "explain": "explain:explain",
    "query": "runs.query:query",
    "report": "runs.report:report",
    "export": "models.export:export",
    "build-starter": "models.build_starter:build_starter",
}

cli = typer.Typer(
    help="Tell live faces from presentation attacks. The workspace is the folder in SPOOFLENS_HOME.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"spooflens {version('spooflens')}")
        raise typer.Exit


@cli.callback()
def handle_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


for name, function in COMMANDS.items():
    cli.command(name)(resolve_name(f"spooflens.app.cli.{function}"))


def main() -> None:
    """Run the command line. A missing optional dependency is reported with its install command."""
    configure_stdout_encoding()
    export_cpu_quota()
    try:
        cli(prog_name="spooflens")
    except ModuleNotFoundError as error:
        stderr_console.print(
            f"spooflens: this needs {error.name}, which the whole install has; run `pip install .` in the source"
        )
        sys.exit(1)
    except (SpooflensError, OSError) as error:
        stderr_console.print(f"spooflens: {format_error(error, format_flag)}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
