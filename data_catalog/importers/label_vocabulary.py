"""Keywords for labels, splits and attack types, as they occur in directory names, file names and table cells."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

from spooflens.core.utils.labels import LIVE, SPOOF, Label

LIVE_WORDS = ("live", "real", "bonafide", "genuine", "living")
SPOOF_WORDS = ("spoof", "fake", "attack", "spoofed", "spoofing", "imposter", "impostor")
LABELS: dict[str, Label] = {**dict.fromkeys(LIVE_WORDS, LIVE), **dict.fromkeys(SPOOF_WORDS, SPOOF)}
LABEL_HINTS: dict[str, Label] = {
    **dict.fromkeys(
        ("true", "client", "original", "authentic", "legit", "alive", "normal", "liveness", "positive", "human"), LIVE
    ),
    **dict.fromkeys(("false", "negative", "unreal", "recaptured"), SPOOF),
}
"""Words that imply a label only if a sibling has the opposite one: `True` is live beside `Fake`, not beside `False`."""
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
ATTACKS = {
    "print": "print",
    "printed": "print",
    "printout": "print",
    "replay": "replay",
    "screen": "screen",
    "mask": "mask",
}
INSTRUMENTS = {
    "paper",
    "cutout",
    "silicone",
    "latex",
    "mannequin",
    "makeup",
    "partial",
    "monitor",
    "display",
    "outline",
}
DEVICE_WORDS = {"phone", "smartphone", "mobile", "tablet", "ipad", "laptop", "tv", "poster", "deepfake"}
"""Words that denote an attack type only if the label is spoof. Otherwise, a phone may be the camera."""
STOP_WORDS = {
    "image",
    "img",
    "picture",
    "pic",
    "photo",
    "video",
    "frame",
    "face",
    "sample",
    "data",
    "dataset",
    "set",
    "list",
}
NEGATIONS = {"not", "non", "no"}

T = TypeVar("T")


@dataclass(frozen=True)
class ParsedName:
    """The keywords found in a name. A field with conflicting keywords, as in real_and_fake, is None."""

    label: Label | None
    attack: str | None
    split: str | None
    is_unambiguous: bool
    """All words are keywords, as in training_real or fake_01, but not in CelebA_Spoof or real_madrid."""


def lookup_label(text: str) -> Label | None:
    """Return the label if all of `text` is one label keyword."""
    return LABELS.get(_normalize_word(text))


def get_label_hint(text: str) -> Label | None:
    """Return the label that `text` suggests through LABEL_HINTS. An instrument, such as paper, suggests spoof."""
    words = _tokenize(text)
    if not INSTRUMENTS.isdisjoint(words) and has_only_keywords(text):
        return SPOOF
    return get_unique_value(LABEL_HINTS.get(word) for word in words)


def has_only_keywords(text: str) -> bool:
    """Return whether every token of `text` is a known keyword, label hint or attack instrument."""
    return all(word in _KEYWORDS or word in LABEL_HINTS or word in INSTRUMENTS for word in _tokenize(text))


def lookup_split(text: str) -> str | None:
    """Return the split if all of `text` is one split keyword."""
    return SPLITS.get(_normalize_word(text))


def lookup_attack(text: str) -> str | None:
    """Return the attack type if all of `text` is one attack keyword, optionally followed by "attack"."""
    return ATTACKS.get(_normalize_word(text).removesuffix("attack"))


def infer_attack_type(text: str) -> str | None:
    """Derive an attack type from a name that is known to be spoof: Mask_HalfMask gives mask-half-mask."""
    words = [word for word in _tokenize(text, keep_digits=True) if word not in LABELS]
    if not any(word in ATTACKS or word in INSTRUMENTS or word in DEVICE_WORDS for word in words):
        return None
    parsed = parse_name(text)
    return (parsed.is_unambiguous and parsed.attack) or "-".join(words)


@lru_cache(maxsize=1024)
def parse_name(text: str) -> ParsedName:
    """Find the label, attack type and split among the words of `text`, applying negations such as not-live."""
    words = _tokenize(text)
    labels = {
        (SPOOF if LABELS[word] == LIVE else LIVE) if previous_word in NEGATIONS else LABELS[word]
        for previous_word, word in zip(["", *words], words, strict=False)
        if word in LABELS
    }
    attacks = {ATTACKS[word] for word in words if word in ATTACKS and NEGATIONS.isdisjoint(words)}
    return ParsedName(
        get_unique_value(labels | {SPOOF} if labels and attacks else labels),
        None if LIVE in labels else get_unique_value(attacks),
        get_unique_value(
            SPLITS.get(word) for previous_word, word in pairwise(["", *words]) if previous_word not in NEGATIONS
        ),
        bool(words) and _KEYWORDS.issuperset(words),
    )


def get_unique_value(values: Iterable[T | None]) -> T | None:
    """Return the only distinct value other than None, or None if there are none or several."""
    distinct = set(values) - {None}
    return distinct.pop() if len(distinct) == 1 else None


_KEYWORDS = {*LABELS, *SPLITS, *ATTACKS, *STOP_WORDS, *NEGATIONS}
_KEYWORD_PATTERN = re.compile("|".join(sorted(_KEYWORDS - NEGATIONS, key=len, reverse=True)))


def _tokenize(text: str, keep_digits: bool = False) -> list[str]:
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    text = re.sub(
        r"bona[\s_-]fide", "bonafide", re.sub(r"\b(anti|cut)[\s_-](spoof|out)", r"\1\2", text.replace("_", " "))
    )
    text = re.sub(r"(?<![a-z])(not|non)(?=live|real|spoof)", r"\1 ", text)
    words = re.findall(r"[^\W_]+" if keep_digits else r"[^\W\d_]+", text)
    return [part for word in words for part in _split_compound(word)]


def _split_compound(word: str) -> list[str]:
    """Split concatenated keywords with an optional plural, such as trainrealfaces."""
    parts = _KEYWORD_PATTERN.findall(word)
    return parts if parts and "".join(parts) in (word, word.removesuffix("s")) else [word]


def _normalize_word(text: str) -> str:
    """Remove case, separators and a plural, so that 'Bona Fide', 'bona_fide' and 'bonafides' are equal."""
    return re.sub(r"[\s_-]", "", text.casefold()).removesuffix("s")
