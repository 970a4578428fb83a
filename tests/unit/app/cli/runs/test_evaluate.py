"""TODO"""

import pytest
from typer.testing import CliRunner

from spooflens.app.cli.main import cli
from spooflens.core.utils.errors import UsageError


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "--data a --scores b",
        "--data a --threshold 0",
        "--scores b --model m",
        "--scores b --save-scores b",
        "--scores b --threshold nan",
        "--scores b --threshold 0.5 --dev-scores c",
    ],
)
def test_conflicting_options_raise_usage_error(arguments):
    assert isinstance(CliRunner().invoke(cli, ["evaluate", *arguments.split()]).exception, UsageError)
