"""Paths in the repository, so that a test does not depend on its own depth."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
