"""Match many glob patterns against many file names, without testing every pair."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

WILDCARD = re.compile(r"[*?]|\[!?\]?[^\]]*\]")


def match_patterns(patterns: Iterable[str], names: Iterable[str]) -> dict[str, list[str]]:
    """Return the names that each pattern matches as a glob or as a parent directory. Unmatched patterns are omitted.

    A glob is tested only against the names that contain its most selective literal substring.
    """
    patterns = set(patterns)
    globs_by_literal = _index_globs(patterns)
    literal_lengths = set(map(len, globs_by_literal))
    matches = defaultdict(list)
    for name in names:
        directories = {name[: separator.start()] for separator in re.finditer("/", name)}
        substrings = {name[start : start + size] for size in literal_lengths for start in range(len(name) - size + 1)}
        candidates = (glob for substring in substrings for glob in globs_by_literal.get(substring, ()))
        for pattern in (directories & patterns) | {glob for glob in candidates if fnmatchcase(name, glob)}:
            matches[pattern].append(name)
    return dict(matches)


def _index_globs(patterns: Iterable[str]) -> dict[str, list[str]]:
    """Key each glob by the literal that it shares with the fewest other globs, and of those the longest."""
    literals = {pattern: WILDCARD.split(pattern) for pattern in patterns if WILDCARD.search(pattern)}
    usage_counts = Counter(literal for parts in literals.values() for literal in set(parts))
    index = defaultdict(list)
    for pattern, parts in literals.items():
        index[min(filter(None, parts), key=lambda part: (usage_counts[part], -len(part)), default="")].append(pattern)
    return index
