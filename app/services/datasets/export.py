"""Export a dataset, with its edits applied, as a CSV list. Importing the list reproduces the dataset."""

from pathlib import Path
from typing import Any

from spooflens.app.services.datasets.browse import get_overview
from spooflens.app.services.output_paths import validate_output_file
from spooflens.core.utils.csv_writer import save_csv
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.edits import read_files
from spooflens.data_catalog.datasets.records import get_dataset, list_datasets
from spooflens.data_catalog.storage.workspace import Workspace

METADATA_COLUMNS = ("path", "label", "attack", "subject", "domain", "split", "video")
BOX_COLUMNS = ("box_x", "box_y", "box_width", "box_height")


def export_list(workspace: Workspace, name: str, out: Path | str) -> Path:
    """Write a dataset as a CSV list. Its paths are absolute, so it can be stored anywhere.

    Args:
        workspace: The workspace that holds the dataset.
        name: The dataset's name.
        out: The `.csv` file to write.

    Returns:
        The path of the written file.

    Raises:
        SpooflensError: `out` is the source of a dataset.
    """
    out, dataset = validate_output_file(Path(out).expanduser(), ".csv"), get_dataset(workspace, name)
    if any(Path(other.source) == out.resolve() for other in list_datasets(workspace)):
        raise SpooflensError(
            f"a dataset was imported from {out.name}, so it cannot be overwritten; choose another name"
        )
    rows = [_to_csv_row(file) for file in read_files(workspace, dataset)]
    columns = [
        *METADATA_COLUMNS,
        "excluded",
        *(name for name in ("cropped", "array_row", *BOX_COLUMNS) if any(name in row for row in rows)),
    ]
    return save_csv(out, columns, ([row.get(column) for column in columns] for row in rows))


def export_skipped(workspace: Workspace, name: str, out: Path) -> Path:
    """Write the skipped files of dataset `name` and their reasons to the CSV file `out`."""
    return save_csv(out, ("file", "reason"), get_overview(workspace, name, max_skipped=None).skipped)


def _to_csv_row(file: dict[str, Any]) -> dict[str, Any]:
    row = {column: file[column] for column in METADATA_COLUMNS} | {
        flag: "yes" for flag in ("excluded", "cropped") if file[flag]
    }
    if file["array_row"] is not None:
        row["array_row"] = file["array_row"]
    if file["status"] == "ok" and file["frame"] is None and not (file["cropped"] or file["turn"]):
        row |= {side: file[side] for side in BOX_COLUMNS}
    return row
