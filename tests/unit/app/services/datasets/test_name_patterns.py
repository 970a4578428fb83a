from fnmatch import fnmatchcase
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spooflens.app.services.datasets import name_patterns
from spooflens.app.services.datasets.name_patterns import match_patterns


@given(st.sets(st.text("ab/*?[]!", max_size=6)), st.lists(st.text("ab/[]!", max_size=6), unique=True))
def test_match_patterns_equals_brute_force(patterns, names):
    matches = match_patterns(patterns, names)
    for pattern in patterns - set(names):  # the caller resolves exact names
        expected = [name for name in names if name.startswith(f"{pattern}/") or fnmatchcase(name, pattern)]
        assert matches.get(pattern, []) == expected


@pytest.mark.parametrize("template", ["live/p{:04}", "live/p{:04}/*", "*/p{:04}/frame.png", "*p{:04}*/frame.pn?"])
def test_glob_comparison_count_is_linear(template):
    names = [f"live/p{index:04}/frame.png" for index in range(500)]
    patterns = [template.format(index) for index in range(500)]
    with patch.object(name_patterns, "fnmatchcase", wraps=fnmatchcase) as compare:
        matches = match_patterns(patterns, names)
    assert matches == {pattern: [name] for pattern, name in zip(patterns, names, strict=True)}
    assert compare.call_count <= len(names)
