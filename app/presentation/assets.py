"""Lookup of templates, scripts and style sheets."""

from pathlib import Path
from typing import Literal

APP_DIRECTORY = Path(__file__).parents[1]
SUFFIXES = {"templates": ".html", "scripts": ".js", "styles": ".css"}


def read_asset(kind: Literal["templates", "scripts", "styles"], name: str) -> str:
    """Return the text of an asset.

    Args:
        kind: The asset directory within a package.
        name: `<package>/<stem>`. `tabs/score/cards` is in `ui.tabs.score`, `presentation/results/run` is in
            `presentation.results`, and a bare stem is in `presentation`.
    """
    package, _, stem = name.rpartition("/")
    directory = (
        APP_DIRECTORY / (package or "presentation")
        if not package or package.startswith("presentation/")
        else APP_DIRECTORY / "ui" / package
    )
    return (directory / kind / f"{stem}{SUFFIXES[kind]}").read_text(encoding="utf-8")


def list_style_sheets(app: Path = APP_DIRECTORY) -> list[Path]:
    """Return all style sheets, shared ones first. Hidden files, such as macOS's `._*`, are skipped."""
    return [
        *sorted(app.glob("presentation/styles/[!.]*.css")),
        *(
            sheet
            for layer in ("presentation", "ui", "ui/tabs")
            for sheet in sorted(app.glob(f"{layer}/*/styles/[!.]*.css"))
        ),
    ]
