"""The `score` command."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from spooflens.app.cli.options import ReplaceOption
from spooflens.app.cli.terminal import RowFormat, print_rows, show_progress_bar, stderr_console
from spooflens.app.services.formatting import escape_control_characters
from spooflens.core.utils.errors import UsageError


def score(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Pictures, videos, or folders to search.", readable=False)
    ] = None,
    model: Annotated[str, typer.Option(help="A shipped model, one in the workspace, or a model file.")] = "starter",
    form: Annotated[
        RowFormat | None, typer.Option("--format", help="Of standard output. A table, or CSV for a list.")
    ] = None,
    from_list: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Paths, one on each line. - is standard input.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a .csv, .jsonl or .parquet file.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Score only the files that --out lacks.")] = False,
    replace: ReplaceOption = False,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Score only every Nth file, from the Ith.")] = "1/1",
) -> None:
    """Give each face a verdict: live when p_live >= threshold."""
    from spooflens.app.services.scoring.bulk import BulkScoringJob
    from spooflens.app.services.scoring.files import load_pipeline
    from spooflens.app.services.scoring.path_lists import Shard, open_path_list
    from spooflens.app.services.scoring.result_file import COLUMNS, check_output, open_result_file

    if not paths and not from_list:
        raise UsageError("give images, videos or directories, or a list of them (--from-list)")
    parsed_shard = Shard.parse(shard)
    check_output(out, resume, replace, from_list)
    with ExitStack() as stack:
        files: Iterable[Path] = paths or []
        if from_list:
            files = chain(files, stack.enter_context(open_path_list(from_list)))
        progress = (progress_stack := stack.enter_context(ExitStack())).enter_context(show_progress_bar())
        job = BulkScoringJob(load_pipeline(model, progress=progress), parsed_shard, progress)
        results = job.iter_results(files, stack.enter_context(open_result_file(out, resume)) if out else None)

        def iter_rows() -> Iterator[list[Any]]:
            for result in results:
                if result.error:
                    stderr_console.print(escape_control_characters(f"{result.path}: {result.error}"))
                if form or not out:
                    yield list(result.as_dict().values())
            progress_stack.close()

        default_format = RowFormat.JSONL if out else RowFormat.CSV if from_list else RowFormat.TABLE
        print_rows(COLUMNS, iter_rows(), form or default_format)
    for message in filter(None, [job.format_summary(out) if out else "", job.skipped_files.message]):
        stderr_console.print(escape_control_characters(message))
    raise typer.Exit(1 if job.row_counts["error"] else 0)
