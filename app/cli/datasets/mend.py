"""The `mend` command, which edits a dataset's labels."""

from pathlib import Path
from typing import Annotated

import typer

from spooflens.app.cli.options import RowFormatOption
from spooflens.app.cli.terminal import RowFormat, print_rows, stdout_console
from spooflens.app.services.formatting import escape_control_characters
from spooflens.core.utils.errors import UsageError


def mend(
    name: Annotated[str, typer.Argument(help="The dataset. Alone, it lists the edits.")],
    files: Annotated[list[Path] | None, typer.Argument(help="Its files or folders, or patterns.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Only such files, as subject=ana. Repeatable.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="live, spoof or unlabelled.")] = None,
    attack: Annotated[str | None, typer.Option(help="The attack type, such as print.")] = None,
    subject: Annotated[str | None, typer.Option(help="Who is shown.")] = None,
    domain: Annotated[str | None, typer.Option("--camera", "--domain", help="The camera.")] = None,
    excluded: Annotated[bool | None, typer.Option("--exclude/--include", help="Leave them out of all work.")] = None,
    undo: Annotated[str | None, typer.Option(metavar="N|last", help="Take an edit back.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the mended dataset as a .csv list.")] = None,
    form: RowFormatOption = RowFormat.TABLE,
) -> None:
    """Relabel or exclude a dataset's files, undo that, or export the list. The originals stay as they are."""
    from spooflens.app.services.datasets.edit_labels import describe_changes, get_edit_history, mend_dataset, undo_edit
    from spooflens.app.services.datasets.export import export_list
    from spooflens.data_catalog.storage.workspace import Workspace

    has_edit = files or where or any(value is not None for value in (label, attack, subject, domain, excluded))
    if sum(map(bool, (has_edit, undo, out))) > 1:
        raise UsageError("an edit, --undo and --out are mutually exclusive; run them one at a time")
    if undo and undo != "last" and not undo.isdecimal():
        raise UsageError(f"--undo takes an edit number or 'last', not {undo!r}")
    if not all("=" in condition for condition in where or ()):
        raise UsageError("--where takes FIELD=VALUE, such as subject=ana")
    workspace = Workspace()
    if has_edit:
        conditions = dict(condition.split("=", 1) for condition in where or ())
        fields = {"label": label, "attack": attack, "subject": subject, "domain": domain}
        message = mend_dataset(workspace, name, files or (), where=conditions, excluded=excluded, **fields).message
    elif undo:
        edit = undo_edit(workspace, name, None if undo == "last" else int(undo))
        message = f"Undid edit {edit.number}: {describe_changes(edit.changes)}."
    elif out:
        message = f"Wrote {export_list(workspace, name, out)}."
    else:
        history = get_edit_history(workspace, name)
        rows = (
            (e.number, f"{e.made:%Y-%m-%d %H:%M}", e.files, e.missing, describe_changes(e.changes)) for e in history
        )
        return print_rows(("edit", "made", "files", "missing", "change"), rows, form)
    stdout_console.print(escape_control_characters(message), soft_wrap=True)
