"""`make test` gets a browser only where none starts, and fails where it cannot."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from tests.helpers import browsers


@pytest.fixture
def mock_installers(monkeypatch):
    """With apt, and a browser that starts after some installers have run. Returns the commands that are run."""

    def make(installers_needed):
        ran = []
        starts = [browsers.NoBrowserError("none starts")] * installers_needed + [nullcontext()]
        monkeypatch.delenv("CHROMIUM", raising=False)
        monkeypatch.setattr(browsers, "launch_chromium", Mock(side_effect=starts))
        monkeypatch.setattr(browsers.shutil, "which", lambda program: program == "apt-get")
        monkeypatch.setattr(browsers.subprocess, "run", lambda command: ran.append(" ".join(command)))
        return ran

    return make


@pytest.mark.parametrize("needed", range(3))
def test_installers_run_until_a_browser_starts(mock_installers, needed):
    ran = mock_installers(needed)
    browsers.ensure_chromium()
    assert all(words in run for words, run in zip(["playwright install", "apt-get install"][:needed], ran, strict=True))


def test_no_browser_is_a_failure(mock_installers):
    mock_installers(9)
    with pytest.raises(SystemExit, match="none starts"):
        browsers.ensure_chromium()
