"""A message names an argument with `Parameter`, and each interface renders it in its own terms."""

import ast
import pickle
import re
from functools import cache
from unittest.mock import Mock

import pytest
import typer.main

from spooflens.app.cli import main
from spooflens.app.cli.terminal import format_flag
from spooflens.app.presentation.control_labels import CONTROL_LABELS, format_ui_error
from spooflens.app.presentation.markup import render_notice
from spooflens.core.utils.errors import Parameter, SpooflensError, UsageError
from spooflens.data_catalog.runs.records import RunRecorder, find_run
from tests.helpers.paths import REPOSITORY_ROOT

SHARED_PACKAGES = ("app/ui", "app/presentation", "app/services", "core", "data_catalog", "explain")
LAUNCH_FLAGS = {"--import-folder", "--nproc-per-node"}
"""Options of the command that started the server or torchrun, which are flags in every interface."""

USER_TEXT = "'a --replace (--restart) `size`'"
ERROR = UsageError(f"{USER_TEXT} exists; resume it", Parameter("resume"), ", or check it", Parameter("live_label"))


@cache
def parse_shared_code():
    files = (file for package in SHARED_PACKAGES for file in (REPOSITORY_ROOT / package).rglob("*.py"))
    return [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]


def test_library_renders_argument_names():
    assert str(ERROR) == f"{USER_TEXT} exists; resume it (`resume`), or check it (`live_label`)"


def test_cli_renders_flags(monkeypatch, capsys):
    monkeypatch.setattr(main, "cli", Mock(side_effect=ERROR))
    monkeypatch.setattr(main, "export_cpu_quota", Mock())
    monkeypatch.setattr(main, "configure_stdout_encoding", Mock())
    with pytest.raises(SystemExit, match="2"):
        main.main()
    expected = f"spooflens: {USER_TEXT} exists; resume it (--resume), or check it (--live-label)\n"
    assert capsys.readouterr().err == expected


def test_ui_renders_controls_and_omits_parameters_without_one():
    assert format_ui_error(ERROR) == f"{USER_TEXT} exists; resume it, or check it (“Live label”)"
    assert "a --replace (--restart) `size`" in render_notice(format_ui_error(ERROR))


def test_parameters_survive_pickling_by_a_job():
    assert pickle.loads(pickle.dumps(ERROR)).args == ERROR.args


def test_stored_run_error_names_no_parameter(workspace):
    with pytest.raises(SpooflensError), RunRecorder(workspace, "train", {}) as run:
        raise ERROR
    assert find_run(workspace, run.id).error == f"{USER_TEXT} exists; resume it, or check it"


def test_every_parameter_is_a_cli_option_and_every_control_label_is_used():
    calls = [node for node in parse_shared_code() if isinstance(node, ast.Call)]
    names = {call.args[0].value for call in calls if getattr(call.func, "id", None) == "Parameter"}
    commands = typer.main.get_command(main.cli).commands.values()
    flags = {flag for command in commands for parameter in command.params for flag in parameter.opts}
    assert set(map(format_flag, names)) <= flags
    assert CONTROL_LABELS.keys() <= names


def test_shared_messages_contain_no_cli_flags():
    docstrings = {node.value for node in parse_shared_code() if isinstance(node, ast.Expr)}
    values = [node.value for node in parse_shared_code() if isinstance(node, ast.Constant) and node not in docstrings]
    messages = [value for value in values if isinstance(value, str) and " " in value]
    assert {flag for message in messages for flag in re.findall(r"(?<![\w'-])--[a-z][a-z-]*", message)} <= LAUNCH_FLAGS
