"""TODO"""

from spooflens.app.presentation.glossary import format_glossary
from tests.helpers.paths import REPOSITORY_ROOT


def test_documented_glossary_matches_terms():
    """Regenerate it with `python -m spooflens.app.presentation.glossary > docs/glossary.md`."""
    assert (REPOSITORY_ROOT / "docs/glossary.md").read_text(encoding="utf-8").strip() == format_glossary()
