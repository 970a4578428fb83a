"""Every command validates its output path."""

import pytest
from typer.testing import CliRunner

from spooflens.app.cli import main
from spooflens.core.utils.errors import UsageError


@pytest.mark.parametrize(
    "arguments",
    [
        ["report", "1"],
        ["query", "SELECT 1"],
        ["export"],
        ["build-starter", "."],
        ["explain", "a.jpg"],
        ["protocol", "cfpl-1"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_output_with_wrong_suffix_is_refused(arguments, workspace, tmp_path):
    output_path = tmp_path / "x.pdf"
    result = CliRunner().invoke(
        main.cli, [*arguments, "--out", str(output_path)], env={"SPOOFLENS_HOME": str(workspace.root)}
    )
    assert isinstance(result.exception, UsageError)
    assert "x.pdf" in str(result.exception)
    assert not output_path.exists()
