import sys
from pathlib import Path
from typing import Annotated

import typer

from spooflens.app.cli.options import RowFormatOption
from spooflens.app.cli.terminal import RowFormat, print_rows, stderr_console

MAX_TABLE_ROWS = 1000


def query(
    sql: Annotated[str, typer.Argument(help="One SELECT statement. `SHOW TABLES` lists the views.")],
    form: RowFormatOption = RowFormat.TABLE,
    out: Annotated[Path | None, typer.Option(help="Write a .csv or .parquet file instead.", dir_okay=False)] = None,
    timeout: Annotated[float, typer.Option(min=1, max=86_400, help="Seconds until the query is stopped.")] = 30,
) -> None:
    """Ask the catalogue in SQL. Nothing can be changed, and no other file read."""
    from spooflens.app.services.results.query import preview_query, save_query_result, write_query_result
    from spooflens.data_catalog.query.execution import run_query
    from spooflens.data_catalog.storage.workspace import Workspace

    if out:
        save_query_result(Workspace(), sql, out, timeout)
    elif form == RowFormat.CSV:
        write_query_result(Workspace(), sql, sys.stdout.buffer, "csv", timeout)
    elif form == RowFormat.TABLE:
        table = preview_query(Workspace(), sql, MAX_TABLE_ROWS, timeout)
        print_rows(table.columns, table.rows)
        if table.is_truncated:
            stderr_console.print(f"These are the first {MAX_TABLE_ROWS} rows. --format csv or jsonl gives them all.")
    else:
        with run_query(Workspace(), sql, timeout=timeout) as result:
            print_rows(result.columns, result.rows, form)
