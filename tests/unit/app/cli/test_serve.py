"""Option validation of the serve command."""

import pytest
from typer.testing import CliRunner

from spooflens.app.cli.main import cli
from spooflens.app.server import sockets
from spooflens.core.utils.errors import UsageError


@pytest.mark.parametrize("options", [[], ["--login", "ann:short"], ["--login", "no colon in this"]])
def test_serve_validates_login_before_listening(monkeypatch, options):
    monkeypatch.setattr(sockets, "create_listener", lambda *_: pytest.fail("it listened"))
    assert isinstance(CliRunner().invoke(cli, ["serve", "--host", "0.0.0.0", *options]).exception, UsageError)
