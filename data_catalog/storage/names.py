"""Validation of dataset and model names. They are values in the catalog, and never paths."""

import unicodedata

from spooflens.core.utils.errors import UsageError

MAX_LENGTH = 100


def validate_name(name: str, kind: str) -> str:
    """Return `name` without surrounding whitespace.

    Raises:
        UsageError: It is empty or too long, or has a comma or a control character. The message calls it a `kind`.
    """
    name = name.strip()
    if not name:
        raise UsageError(f"give the {kind} a name")
    if (
        len(name) > MAX_LENGTH
        or "," in name
        or any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
    ):
        raise UsageError(f"a {kind}'s name has at most {MAX_LENGTH} characters, and no commas or control characters")
    return name
