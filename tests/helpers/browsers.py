"""Browsers for tests and benchmarks. Run as a program, it installs a Chromium if none on this machine starts."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Error, Playwright, sync_playwright

PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
PACKAGE_MANAGERS = {
    "apt-get": "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium",
    "dnf": "dnf install -y chromium",
    "pacman": "pacman -S --noconfirm chromium",
}


class NoBrowserError(Exception):
    pass


@contextmanager
def launch_chromium(*flags: str, downloads: Path | None = None) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield _launch(playwright, ["--disable-quic", *flags], downloads)


@contextmanager
def launch_firefox(downloads: Path) -> Iterator[Browser]:
    """The system's own, over WebDriver BiDi."""
    if not (program := shutil.which(os.environ.get("FIREFOX", "firefox"))):
        raise NoBrowserError("There is no Firefox here. Install one, or name one in FIREFOX.")
    with sync_playwright() as playwright:
        yield playwright.firefox.launch(channel="moz-firefox", executable_path=program, downloads_path=downloads)


def _launch(playwright: Playwright, flags: list[str], downloads: Path | None) -> Browser:
    named = os.environ.get("CHROMIUM")
    failures = []
    for program in filter(
        None, map(shutil.which, [named] if named else [*PROGRAMS, playwright.chromium.executable_path])
    ):
        try:
            return playwright.chromium.launch(executable_path=program, args=flags, downloads_path=downloads)
        except Error as error:  # such as a missing library, or a stub that only advertises a snap
            failures.append(f"{program}: {error}")
    raise NoBrowserError("\n".join([*failures, "No Chromium starts here. Install one, or name one in CHROMIUM."]))


def _iter_install_commands() -> Iterator[list[str]]:
    """The one that needs no administrator comes first."""
    playwright = [sys.executable, "-m", "playwright"]
    yield [*playwright, "install", "--no-shell", "chromium"]
    for manager, script in PACKAGE_MANAGERS.items():
        if shutil.which(manager):
            yield [*(["sudo"] if os.geteuid() and shutil.which("sudo") else []), "sh", "-c", script]
    yield [*playwright, "install-deps", "chromium"]


def ensure_chromium() -> None:
    installers = iter(()) if os.environ.get("CHROMIUM") else _iter_install_commands()
    while True:
        try:
            with launch_chromium():
                return
        except NoBrowserError as error:
            if (command := next(installers, None)) is None:
                sys.exit(str(error))
        print("The tests need Chromium. Running:", *command, flush=True)
        subprocess.run(command)


if __name__ == "__main__":
    ensure_chromium()
