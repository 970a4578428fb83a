"""The wheels are complete, and work outside the checkout without a network."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from functools import partial
from importlib.metadata import distribution

import pytest
from packaging.requirements import Requirement

import spooflens
from spooflens.core.checkpoints.backbone_weights import fetch_backbone
from spooflens.data_catalog.storage.models import find_model
from tests.helpers.paths import REPOSITORY_ROOT

ROOT = REPOSITORY_ROOT
PACKAGES = ("app", "core", "data_catalog", "explain")
OFFLINE_SCORE = """import socket, sys
import spooflens.app.cli.main as cli
assert cli.__file__.startswith(sys.argv.pop(1))
socket.socket.connect = socket.getaddrinfo = lambda *_, **__: sys.exit("it used the network")
cli.main()"""


def list_package_files(directory):
    files = (file for package in PACKAGES for file in (directory / package).rglob("*") if file.is_file())
    return {file.relative_to(directory) for file in files if "__pycache__" not in file.parts}


def install_project(tmp_path, project):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "tests", "*.egg-info"))
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--no-compile", "--target", site, source / project], check=True)
    assert list_package_files(site / "spooflens") == list_package_files(source)
    return site


def link_requirements(requirements, site):
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            package = distribution(requirement.name)
            for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(package.locate_file(name))
            link_requirements(package.requires or [], site)


def test_light_install_converts_and_scores_with_declared_dependencies_only(tmp_path, face_directory, trained_workspace):
    full, light = (tomllib.loads((ROOT / name / "pyproject.toml").read_text())["project"] for name in (".", "light"))
    assert set(light["dependencies"]) < set(full["dependencies"]) and light["version"] == full["version"]
    link_requirements(light["dependencies"], site := install_project(tmp_path, "light"))
    environment = os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    run = partial(subprocess.run, cwd=tmp_path, env=environment, capture_output=True, text=True)

    photo, model = face_directory / "live/hopper/0.jpg", find_model(trained_workspace, "tiny").file
    scored = run([sys.executable, "-S", "-m", "spooflens", "score", photo, "--model", model, "--format", "jsonl"])
    assert scored.returncode == 0, scored.stderr
    assert json.loads(scored.stdout)["p_live"] == pytest.approx(spooflens.Scorer(model).score(photo)[0].p_live)
    assert run([sys.executable, "-S", "-c", "import spooflens.app.server.api.service"]).stderr == ""
    assert "the whole install" in run([sys.executable, "-S", "-m", "spooflens", "datasets"]).stderr


def test_installed_wheel_is_complete_and_scores_offline(tmp_path, face_directory):
    site = install_project(tmp_path, ".")
    fetch_backbone("ViT-B-32")
    arguments = [site, "score", face_directory / "live/hopper/0.jpg", "--format", "jsonl"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    stdout = subprocess.check_output([sys.executable, "-c", OFFLINE_SCORE, *arguments], cwd=tmp_path, env=environment)
    assert json.loads(stdout)["verdict"] == "live"
