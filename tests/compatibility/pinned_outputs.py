"""Record what both pretrained models give for fixed inputs: scores, maps, streams and JSON reports.

    python -m tests.compatibility.pinned_outputs tests/compatibility/pinned_outputs.json

Record again only for a change that is meant to change results. To check a refactoring to the last bit, record before
and after it on one machine, and compare the two files.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import matplotlib.cbook
import numpy as np
import skimage.data
from PIL import Image, ImageOps
from typer.testing import CliRunner

from spooflens import Workspace
from spooflens.app.cli.main import cli
from spooflens.app.services.explanations.explain import explain_file

MODELS = ("starter", "swift")
SHARED_MAP_METHODS = ("evidence", "gradcam", "relevance", "rollout", "gate")
MAP_METHODS = {"starter": (*SHARED_MAP_METHODS, "queries"), "swift": SHARED_MAP_METHODS}
MAP_GRID_SIZE = 3
UNPINNED_FIELDS = {"notes", "warnings", "ms_per_face", "seconds"}  # prose and timings


def record_outputs(directory, engine="fp32"):
    """Return the outputs by command. `directory` receives the inputs and the workspace."""
    write_inputs(directory / "faces")
    with mock.patch.dict(os.environ, SPOOFLENS_HOME=str(directory / "workspace"), SPOOFLENS_ENGINE=engine):
        run_command("import", directory / "faces", "--name", "faces")
        outputs = {model: record_model(model, directory) for model in MODELS}
        outputs["compare"] = read_json_rows("compare", "--data", "faces", "--models", ",".join(MODELS))
    return json.loads(json.dumps(outputs).replace(json.dumps(str(directory))[1:-1], ""))


def record_model(model, directory):
    data_options = ("--data", "faces", "--model", model)
    return {
        "score": read_json_rows("score", directory / "faces", "--model", model, output_format="jsonl"),
        "evaluate": read_json_rows("evaluate", *data_options),
        "maps": record_maps(model, directory),
        **{
            method: record_stream(*data_options, "--method", method, "--set", "batch_size=2")
            for method in ("guarded", "3a")
        },
    }


def record_stream(*options):
    (report,) = read_json_rows("adapt", *options)
    query = f"SELECT list(p_live ORDER BY path) AS p_live FROM predictions WHERE run = {report['run']}"
    return {"report": report, "scores": read_json_rows("query", query, output_format="jsonl")}


def record_maps(model, directory):
    """Return each map's range, and its means over a coarse grid."""
    maps, image_path = {}, directory / "faces/spoof/hopper/0.png"
    for _, _, explanation in explain_file(Workspace(), image_path, model, MAP_METHODS[model]):
        grids = {name: downsample_map(values) for name, values in explanation.maps.items()}
        maps[explanation.method] = {"min": explanation.floor, "max": explanation.peak, **grids}
    return maps


def downsample_map(values):
    grid = Image.fromarray(values).resize((MAP_GRID_SIZE,) * 2, Image.Resampling.BOX)
    return np.asarray(grid).ravel().tolist()


def write_inputs(directory):
    """Write two public-domain portraits as live faces, and tinted, framed copies of them as attacks."""
    portraits = {
        "collins": Image.fromarray(skimage.data.astronaut()).crop((70, 0, 390, 320)),
        "hopper": Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg")).convert("RGB").reduce(2),
    }
    for subject, portrait in portraits.items():
        attack = ImageOps.expand(Image.blend(portrait, Image.new("RGB", portrait.size, "lightblue"), 0.3), 24, "black")
        attack.paste("gray", (0, 0, 4, 4))  # otherwise the frame is trimmed as a border
        for label, image in (("live", portrait), ("spoof", attack)):
            (directory / label / subject).mkdir(parents=True)
            for index, variant in enumerate((image, ImageOps.mirror(image))):
                variant.save(directory / label / subject / f"{index}.png")


def run_command(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def read_json_rows(*arguments, output_format="json"):
    text = run_command(*arguments, "--format", output_format)
    documents = text.splitlines() if output_format == "jsonl" else [text]
    return [json.loads(document, object_hook=drop_unpinned_fields) for document in documents]


def drop_unpinned_fields(fields):
    return {name: value for name, value in fields.items() if name not in UNPINNED_FIELDS}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        recorded = record_outputs(Path(temporary_directory), os.environ.get("SPOOFLENS_ENGINE", "fp32"))
    Path(sys.argv[1]).write_text(json.dumps(recorded, indent=1) + "\n")
