"""The UI relies on parts of Gradio that any release may change, so pyproject.toml allows only the tested series."""

import tomllib

import gradio as gr
from packaging.requirements import Requirement
from packaging.version import Version

from tests.helpers.paths import REPOSITORY_ROOT


def test_only_the_installed_minor_version_is_allowed():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    (allowed,) = (
        requirement.specifier
        for requirement in map(Requirement, project["dependencies"])
        if requirement.name == "gradio"
    )
    installed = Version(gr.__version__)
    assert installed in allowed
    assert f"{installed.major}.{installed.minor + 1}.0" not in allowed
    assert f"{installed.major}.{installed.minor - 1}.0" not in allowed
