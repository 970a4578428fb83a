"""Time `train --from` on a pretrained model through the library, the CLI and the UI.

python -m benchmarks.timing.improve [--model swift] [--faces 200 20000]
"""

import argparse
import tempfile
from pathlib import Path

import spooflens
from benchmarks.timing.synthetic_faces import Steps, create_synthetic_dataset, make_command, time_steps
from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.core.checkpoints.pretrained import get_pretrained_model
from tests.helpers.browsers import launch_chromium
from tests.helpers.controls import expand_accordion
from tests.helpers.server import run_server

TIMEOUT_MS = 7_200_000


def iter_interfaces(workspace: spooflens.Workspace, model: str) -> Steps:
    """Yield a timed step for each interface. Labels are trusted, since synthetic faces may look swapped."""
    yield "library", lambda: spooflens.improve(workspace, ["faces"], "library", model, trust_labels=True)
    yield (
        "command",
        make_command(workspace, "train", "--from", model, "--data=faces", "--name=command", "--trust-labels"),
    )
    with run_server(workspace.root) as server, launch_chromium() as browser:
        page = browser.new_page()
        page.goto(f"{server.url}/?tab=train&model={model}&dataset=faces")
        page.locator(".token:visible").wait_for()
        page.get_by_label("Name of the improved model").fill("page")
        expand_accordion(page, "Options")
        page.get_by_label("Go on if the classes look swapped").locator("visible=true").check()

        def click_improve() -> None:
            page.locator("#train-improve").click()
            page.locator("#train-improve-status table").wait_for(timeout=TIMEOUT_MS)

        yield "page", click_improve


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="swift")
    parser.add_argument("--faces", type=int, nargs="+", default=[200, 20_000])
    arguments = parser.parse_args()
    view = read_metadata(get_pretrained_model(arguments.model).file).spec.crop_spec
    for faces in arguments.faces:
        with tempfile.TemporaryDirectory() as directory:
            create_synthetic_dataset(
                workspace := spooflens.Workspace(Path(directory, "home")), Path(directory, "source"), faces, view
            )
            print(
                f"{faces:,} faces",
                time_steps(iter_interfaces(workspace, arguments.model)).to_string(),
                sep="\n",
                flush=True,
            )
