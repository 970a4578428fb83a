"""The time that splitting, choosing a threshold, comparing and gating take, apart from the models' own.

python -m benchmarks.timing.model_selection [--faces 200 20000]

The five models only average a crop's colours.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx.parser
import pandas as pd
from playwright.sync_api import Page

import spooflens
from benchmarks.timing.synthetic_faces import SMALL_CROP, Steps, create_synthetic_dataset, make_command, time_steps
from spooflens.app.services.models.external_onnx import add_onnx
from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers.browsers import launch_chromium
from tests.helpers.server import run_server

MODELS = [f"model-{index}" for index in range(5)]
GRAPH = """<ir_version: 8, opset_import: ["" : 13]> colours (float[N, 3, 32, 32] x) => (float[N, 2] y)
<float[3, 2] w = {{4, 0, 0, {}, 0, 1}}> {{ mean = ReduceMean<axes = [2, 3], keepdims = 0>(x) y = MatMul(mean, w) }}"""


def add_models(workspace: Workspace) -> None:
    for number, name in enumerate(MODELS):
        onnx.save(onnx.parser.parse_model(GRAPH.format(2 + number / 2)), file := workspace.root / "model.onnx")
        add_onnx(workspace, file, name, margin=SMALL_CROP.margin, shape="square", live_index=1)


def iter_library_steps(workspace: Workspace) -> Steps:
    options = {"model": MODELS[0], "data": ["faces"], "max_apcer": 0.05}
    yield "split", lambda: spooflens.split_dataset(workspace, "faces")
    yield "threshold", lambda: spooflens.set_threshold(workspace, "library", **options)
    yield "evaluate and gate", lambda: spooflens.evaluate(workspace, ["faces"], MODELS[0]).gate("apcer<=1")
    yield "compare five", lambda: spooflens.compare(workspace, MODELS, ["faces"])


def iter_command_steps(workspace: Workspace) -> Steps:
    def run(line: str) -> Callable[[], object]:
        return make_command(workspace, *line.split())

    yield "split", run("split faces")
    yield "threshold", run(f"threshold command --model {MODELS[0]} --data faces --max-apcer 0.05")
    yield "evaluate and gate", run(f"evaluate --model {MODELS[0]} --data faces --require apcer<=1")
    yield "compare five", run(f"compare --models {','.join(MODELS)} --data faces --out {workspace.root}/out.html")


def iter_ui_steps(page: Page, url: str) -> Steps:
    def click_button(button: str, until: str) -> None:
        page.get_by_role("button", name=button, exact=True).click()
        page.locator(until).first.wait_for()

    def open_url(query_string: str, until: str) -> None:
        page.goto(f"{url}/?{query_string}")
        page.locator(until).first.wait_for()

    def evaluate() -> None:
        click_button("Evaluate", f"#run-title:has-text('evaluate {MODELS[1]} on')")
        page.get_by_role("button", name="Release gate").click()
        click_button("Check", "#run-gate .notice")

    def choose_threshold() -> None:
        page.get_by_label("Name of the new model").fill("page")
        page.get_by_role("button", name="Or choose the threshold").click()
        click_button("Choose and save", "#threshold-job .notice.success")

    open_url("tab=data&dataset=faces", "#data-overview img")
    page.get_by_role("tab", name="Split", exact=True).click()
    yield "split", lambda: click_button("Split the dataset", "#data-split-outcome .notice")
    open_url(f"tab=results&model={MODELS[1]}", "#run-errors h3")
    yield "evaluate and gate", evaluate
    yield "threshold", choose_threshold
    open_url("tab=results&part=compare" + "".join(f"&models={name}" for name in reversed(MODELS)), "#comparison table")
    yield "compare five", lambda: click_button("Compare", f"#comparison:has-text('compare {MODELS[-1]},')")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faces", type=int, nargs="+", default=[200, 20_000])
    for faces in parser.parse_args().faces:
        with tempfile.TemporaryDirectory() as directory:
            create_synthetic_dataset(workspace := Workspace(Path(directory, "home")), Path(directory, "source"), faces)
            add_models(workspace)
            table = {
                "library": time_steps(iter_library_steps(workspace)),
                "command": time_steps(iter_command_steps(workspace)),
            }
            with run_server(workspace.root) as server, launch_chromium() as browser:
                (page := browser.new_page()).set_default_timeout(1_200_000)
                table["page"] = time_steps(iter_ui_steps(page, server.url))
        print(f"{faces:,} faces", pd.DataFrame(table).to_string(), sep="\n", flush=True)
