"""Edit a dataset's labels and metadata, or exclude files. Original files and earlier runs are not modified."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd

from spooflens.app.services.datasets.browse import format_file_name
from spooflens.app.services.datasets.name_patterns import match_patterns
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.core.utils.file_search import Paths, to_path_list
from spooflens.core.utils.labels import SPOOF
from spooflens.data_catalog.datasets import edits
from spooflens.data_catalog.datasets.contents import FACETS, UNLABELED
from spooflens.data_catalog.datasets.edits import EXCLUDED, DatasetEdit
from spooflens.data_catalog.datasets.records import get_dataset, get_source_root
from spooflens.data_catalog.importers.label_vocabulary import lookup_attack, lookup_label
from spooflens.data_catalog.storage.names import MAX_LENGTH
from spooflens.data_catalog.storage.workspace import Workspace

FIELD_NAMES = {"label": "label", "attack": "attack type", "subject": "subject", "domain": "camera", "split": "split"}
MAX_VALUES = 3


@dataclass(frozen=True)
class EditResult:
    """The outcome of one edit request."""

    edit: int | None
    """The edit number, for `undo_edit`. None if the files already had the requested values."""
    file_count: int
    propagated_count: int
    """How many of the changed files were not selected, but belong to the same video as a selected file."""
    changes: dict[str, str | None]

    @property
    def message(self) -> str:
        if self.edit is None:
            return "Nothing changed: the files were like that already."
        description = describe_changes({field: [value] for field, value in self.changes.items()})
        propagated_text = (
            f" That includes {self.propagated_count:,} more of the same recording." if self.propagated_count else ""
        )
        count_text = f"{self.file_count:,} file{'s' * (self.file_count > 1)}"
        return f"Edit {self.edit}, {count_text}: {description}.{propagated_text} Earlier runs keep their labels."


def mend_dataset(
    workspace: Workspace,
    name: str,
    files: Paths = (),
    *,
    where: Mapping[str, str] | None = None,
    label: str | None = None,
    attack: str | None = None,
    subject: str | None = None,
    domain: str | None = None,
    excluded: bool | None = None,
) -> EditResult:
    """Change the labels or metadata of a dataset's files, as one edit that can be undone.

    A field that is None is left unchanged, and an empty string clears it.

    Args:
        workspace: The workspace that holds the dataset.
        name: The dataset's name.
        files: File paths, names within the dataset, directories or glob patterns.
        where: Field values that the files must have, such as `{"subject": "ana"}`.
        label: `live`, `spoof` or `unlabelled`.
        attack: The attack type. It applies only to spoof files.
        subject: The subject ID.
        domain: The camera or domain name. It cannot be empty.
        excluded: Whether to exclude the files from training, evaluation and all other work.

    Returns:
        The edit number and the counts of changed files.

    Raises:
        UsageError: No files or no changes are given, or a value is invalid.
        SpooflensError: No file matches `files` and `where`.
    """
    samples = _select_samples(workspace, name, to_path_list(files), where or {})
    return edit_samples(
        workspace, samples, label=label, attack=attack, subject=subject, domain=domain, excluded=excluded
    )


def edit_samples(workspace: Workspace, samples: Sequence[int], **fields: str | bool | None) -> EditResult:
    """Set `fields` on the files of the sample IDs `samples`, as one edit.

    A change applies to a whole video or image sequence, except that `excluded` applies only to the selected files.
    """
    changes = _validate_changes({field: value for field, value in fields.items() if value is not None})
    with workspace.transaction():
        files = edits.read_related_files(workspace, samples)
        if files.empty:
            raise SpooflensError("the selected samples are no longer in a dataset; select them again")
        if changes.get("attack") and "label" not in changes:
            files = files[files["label"] == SPOOF]
            if files.empty:
                raise SpooflensError("only a spoof has an attack type; set the label too")
        files[EXCLUDED] = files[EXCLUDED].map({True: "true", False: "false"})
        rows_by_field = {field: files[files["chosen"]] if field == EXCLUDED else files for field in changes}
        differing = [
            rows["id"][rows[field].fillna("") != (changes[field] or "")] for field, rows in rows_by_field.items()
        ]
        if (changed := files[files["id"].isin(pd.concat(differing))]).empty:
            return EditResult(None, 0, 0, changes)
        rows = pd.concat(
            pd.DataFrame({"sample": changed["id"][changed["id"].isin(rows["id"])], "field": field}).assign(
                value=changes[field]
            )
            for field, rows in rows_by_field.items()
        )
        return EditResult(edits.record_edit(workspace, rows), len(changed), int((~changed["chosen"]).sum()), changes)


def get_edit_history(workspace: Workspace, name: str) -> list[DatasetEdit]:
    """Return the edits of dataset `name`, newest first."""
    return edits.list_edits(workspace, get_dataset(workspace, name))


def undo_edit(workspace: Workspace, name: str, number: int | None = None) -> DatasetEdit:
    """Undo one edit. Later edits remain in effect.

    Args:
        workspace: The workspace that holds the dataset.
        name: The dataset's name.
        number: The edit number, or None for the most recent edit.

    Returns:
        The edit that was removed.

    Raises:
        SpooflensError: The dataset has no such edit.
    """
    with workspace.transaction():
        target = next((edit for edit in get_edit_history(workspace, name) if number in (None, edit.number)), None)
        if target is None:
            raise SpooflensError(f"{name!r} has no edit {'to undo' if number is None else number}")
        edits.remove_edit(workspace, target.number)
    return target


def describe_changes(changes: Mapping[str, Sequence[str | None]]) -> str:
    """Format an edit's values by field, such as "label spoof, attack type print"."""

    def describe_field(field: str, values: Sequence[str | None]) -> str:
        if field == EXCLUDED:
            return "excluded" if "true" in values else "included again"
        if not any(values):
            return f"no {FIELD_NAMES[field]}"
        listed = " or ".join(value or "none" for value in values[:MAX_VALUES])
        return f"{FIELD_NAMES[field]} {listed}{' or others' * (len(values) > MAX_VALUES)}"

    return ", ".join(describe_field(field, values) for field, values in changes.items())


def _validate_changes(fields: Mapping[str, str | bool]) -> dict[str, str | None]:
    if not fields:
        raise UsageError("say what to change: the label, attack type, subject or camera, or whether it is excluded")
    if unknown := fields.keys() - set(edits.FIELDS):
        raise UsageError(f"{unknown.pop()!r} is not an editable field")
    changes = {field: str(value).strip() or None for field, value in fields.items()}
    for field, value in changes.items():
        if value and (len(value) > MAX_LENGTH or not value.isprintable()):
            raise UsageError(f"the {FIELD_NAMES[field]} must be at most {MAX_LENGTH} printable characters")
    if label := changes.get("label"):
        changes["label"] = lookup_label(label)
        if not changes["label"] and label.lower() != UNLABELED:
            raise UsageError(f"label must be live, spoof or {UNLABELED}, not {label!r}")
    if attack := changes.get("attack"):
        changes["attack"] = lookup_attack(attack) or attack.lower()
        if changes.get("label", SPOOF) != SPOOF:
            raise UsageError("only a spoof has an attack type")
    if changes.get("domain", True) is None:
        raise UsageError("the camera name (domain) cannot be empty")
    if EXCLUDED in fields:
        changes[EXCLUDED] = "true" if fields[EXCLUDED] else "false"
    return changes


def _select_samples(workspace: Workspace, name: str, paths: Sequence[Path], where: Mapping[str, str]) -> list[int]:
    if not paths and not where:
        raise UsageError("name the files to change, or a condition that they meet; '*' names them all")
    where = {"domain" if field == "camera" else field: value for field, value in where.items()}
    if unknown := where.keys() - {"label", *FACETS}:
        raise UsageError(f"files are filtered by label, attack, subject, camera or split, not by {unknown.pop()}")
    dataset = get_dataset(workspace, name)
    root, files = get_source_root(workspace, dataset), edits.read_files(workspace, dataset)
    if paths:
        ids_by_name: dict[str, list[int]] = {}
        for file in files:
            display_name = format_file_name(root, file["path"], file["array_row"])
            for key in {display_name, format_file_name(root, file["path"])}:
                ids_by_name.setdefault(key, []).append(file["id"])
        samples = {sample for match in _match_names(ids_by_name, root, paths, name) for sample in ids_by_name[match]}
        files = [file for file in files if file["id"] in samples]
    sample_ids = [
        f["id"] for f in files if all((f[field] or UNLABELED) == (v or UNLABELED) for field, v in where.items())
    ]
    if not sample_ids:
        raise SpooflensError(f"no such file of {name!r} has {' and '.join(map('='.join, where.items()))}")
    return sample_ids


def _match_names(names: Collection[str], root: Path, paths: Sequence[Path], dataset_name: str) -> set[str]:
    """Match `paths` to `names`. Dataset names take priority over disk paths, and exact names over patterns."""
    selected, unmatched = set(), {}
    for path in dict.fromkeys(paths):
        locations = (path.expanduser().absolute(), path.expanduser().resolve())
        keys = [
            path.as_posix(),
            *("*" if location == root else format_file_name(root, str(location)) for location in locations),
        ]
        if exact := next((key for key in keys if key in names), None):
            selected.add(exact)
        else:
            unmatched[path] = keys
    matches = match_patterns(chain.from_iterable(unmatched.values()), names) if unmatched else {}
    for path, keys in unmatched.items():
        if not (matched_names := next(filter(None, map(matches.get, keys)), None)):
            example = next(iter(names), "none")
            raise SpooflensError(f"{dataset_name!r} has no file {path}; its files are named like {example}")
        selected.update(matched_names)
    return selected
