"""Previewing, auditing, mending, undoing and exporting a dataset through the library, the command and the page.

    python -m benchmarks.timing.label_edits [--faces 200 20000]

It needs the `dev` packages and Chromium.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

import spooflens
from benchmarks.timing.synthetic_faces import create_synthetic_dataset, make_command, time_steps
from tests.helpers.browsers import launch_chromium
from tests.helpers.server import run_server


def time_library(workspace: spooflens.Workspace, source: Path) -> pd.Series:
    spooflens.preview_import(workspace, source)  # loads the modules
    return time_steps(
        {
            "preview": lambda: spooflens.preview_import(workspace, source),
            "mend one": lambda: spooflens.mend_dataset(workspace, "faces", "live/person-0/0.png", subject="ana"),
            "mend all": lambda: spooflens.mend_dataset(workspace, "faces", "*", domain="door"),
            "undo": lambda: spooflens.undo_edit(workspace, "faces"),
            "export": lambda: spooflens.export_list(workspace, "faces", source.with_name("list.csv")),
            "first audit": lambda: spooflens.audit_datasets(workspace, ["faces"]),
            "audit": lambda: spooflens.audit_datasets(workspace, ["faces"]),
        }.items()
    )


def time_commands(workspace: spooflens.Workspace, source: Path) -> pd.Series:
    run = partial(make_command, workspace)
    return time_steps(
        {
            "preview": run("import", source, "--dry-run"),
            "mend one": run("mend", "faces", "live/person-0/0.png", "--subject", "bo"),
            "mend all": run("mend", "faces", "*", "--camera", "door"),
            "undo": run("mend", "faces", "--undo", "last"),
            "export": run("mend", "faces", "--out", source.with_name("list.csv")),
            "audit": run("audit", "--data", "faces"),
        }.items()
    )


def time_ui(workspace: spooflens.Workspace, source: Path) -> pd.Series:
    """Each step ends when the page shows its result."""
    with run_server(workspace.root) as server, launch_chromium() as browser:
        tab = browser.new_page(viewport={"width": 1360, "height": 1000})
        tab.set_default_timeout(300_000)
        tab.goto(f"{server.url}/?tab=data&dataset=faces&part=browse")
        bar, faces = tab.locator(".label-editor"), tab.locator("#data-faces")
        faces.locator("figure").first.wait_for()

        def click_control(name: str, role: str = "button") -> None:
            tab.get_by_role(role, name=name, exact=True).click()

        def preview_import() -> None:
            tab.get_by_label("Folder, .zip or .csv list").fill(str(source))
            click_control("Preview")
            tab.locator("#data-import-status table").first.wait_for()

        def edit_label(checkbox_label: str, label: str) -> None:
            faces.get_by_label(checkbox_label).first.check()
            bar.get_by_label("New label").select_option(label)
            click_control("Apply")
            faces.locator(f"figure:first-child .badge:text-is('{label}')").wait_for()

        def undo_edit() -> None:
            click_control("Undo")
            faces.locator(".badge.live").first.wait_for()

        def export_list() -> None:
            click_control("Edits", "tab")
            with tab.expect_download():
                click_control("Download the dataset as a CSV list")

        def run_audit() -> None:
            click_control("Audit", "tab")
            click_control("Run the audit")
            tab.locator(".data-finding").first.wait_for()

        return time_steps(
            {
                "mend one": lambda: edit_label("Select live/", "spoof"),
                "mend all": lambda: edit_label("Select all", "unlabelled"),
                "undo": undo_edit,
                "export": export_list,
                "preview": preview_import,
                "audit": run_audit,
            }.items()
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faces", type=int, nargs="+", default=[200, 20_000])
    for faces in parser.parse_args().faces:
        with tempfile.TemporaryDirectory() as directory:
            create_synthetic_dataset(
                workspace := spooflens.Workspace(Path(directory, "home")), source := Path(directory, "source"), faces
            )
            interfaces = {"library": time_library, "commands": time_commands, "page": time_ui}
            table = {name: time_interface(workspace, source) for name, time_interface in interfaces.items()}
        print(f"{faces:,} faces", pd.DataFrame(table).to_string(), sep="\n", flush=True)
