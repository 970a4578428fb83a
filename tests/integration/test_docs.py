"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys

import onnx.parser
import pytest
import typer
from typer.testing import CliRunner

import spooflens
from spooflens.app.cli.main import cli
from spooflens.data_catalog.storage.models import rename_model
from tests.helpers.paths import REPOSITORY_ROOT

ROOT = REPOSITORY_ROOT
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def read_code_blocks(page, language):
    (path,) = (path for path in PAGES if path.name == page)
    return re.findall(rf"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.S)


@pytest.fixture
def example_directory(tmp_path, face_directory, trained_workspace, monkeypatch):
    """With the files, datasets and model that the manual speaks of."""
    shutil.copytree(face_directory, tmp_path / "captures", ignore=shutil.ignore_patterns("[2-5].jpg"))
    for name in ("selfie.jpg", "photo.jpg"):
        shutil.copy(face_directory / "live/hopper/5.jpg", tmp_path / name)
    for label in ("live", "spoof"):
        for camera, subject in (("door", "hopper"), ("lobby", "collins")):
            shutil.copytree(tmp_path / "captures" / label / subject, tmp_path / "cameras" / camera / label)
    shutil.copy(face_directory / "spoof/hopper/2.jpg", tmp_path / "cameras/door/live")
    graph = '<ir_version: 10, opset_import: ["": 18]> toy (float[1, 3, 16, 16] x) => (float[1, 3, 1, 1] y)'
    onnx.save(onnx.parser.parse_model(graph + "{ y = GlobalAveragePool(x) }"), tmp_path / "current.onnx")
    for name in ("demo-stream", "msu"):
        spooflens.import_dataset(trained_workspace, tmp_path / "captures", name)
    rename_model(trained_workspace, "tiny", "mine")
    for setting in ("INTEGRATION_STEPS", "OCCLUSION_CELLS"):  # at full detail, these two maps take half a minute
        monkeypatch.setattr(f"spooflens.explain.attribution.input_attribution.{setting}", 2)
    # The default number of anchors takes a minute.
    monkeypatch.setattr("spooflens.core.calibration.anchor_samples.GENERIC_ANCHOR_COUNT", 12)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPOOFLENS_HOME", str(trained_workspace.root))


@pytest.mark.parametrize("page", [page.name for page in PAGES if "```sh" in page.read_text(encoding="utf-8")])
def test_documented_commands_run(page, example_directory):
    """Those in `sh` blocks. The others need gated data, GPUs or minutes."""
    for line in "".join(read_code_blocks(page, "sh")).splitlines():
        done = CliRunner().invoke(cli, shlex.split(line, comments=True)[1:])
        if "--require" in line:  # a few captures pass no gate
            assert "the gate is not passed" in str(done.exception)
        else:
            assert done.exit_code == 0, (done.output, done.exception)
        assert line.split()[1] != "score" or re.search(r"\.jpg +ok +live", done.stdout)


def test_every_command_in_the_manual_has_known_options():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", "")
    commands = typer.main.get_command(cli).commands
    code = "\n".join(re.findall(r"```.*?```|`.*?`", text, re.S))
    lines = re.findall(r"spooflens ([a-z][a-z-]*)([^`#\n]*)", code)
    assert len(lines) > 40
    for name, rest in lines:
        known = {option for parameter in commands[name].params for option in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= known | {"--help"}, name + rest


def test_library_examples_run(example_directory, capsys):
    exec(
        "\n".join(
            block for block in read_code_blocks("library.md", "python") if not re.search("Client|import ray", block)
        ),
        {},
    )
    assert capsys.readouterr().out.startswith("ok ")


def test_metrics_example_runs():
    exec(*read_code_blocks("metrics.md", "python"), names := {})
    assert names["result"].hter == 0.5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]


@pytest.mark.parametrize("line", ["--help", "evaluate --scores scores.csv"])
def test_light_commands_import_no_torch(line, tmp_path):
    (tmp_path / "scores.csv").write_text("label,p_live\nlive,0.9\nspoof,0.2\n")
    command = [sys.executable, "-X", "importtime", "-m", "spooflens", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert re.search(r"\| +typer$", done.stderr, re.M)
    assert not re.search(r"\| +torch$", done.stderr, re.M)
