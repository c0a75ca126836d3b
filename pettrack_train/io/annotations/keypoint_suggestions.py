"""Suggest the native keypoint for a user-defined name. Suggestions are printed, never applied."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache

from pettrack_train.io.annotations.keypoint_names import (
    SYNONYMS,
    normalize_keypoint_name,
    split_words,
)

_MAX_WORD_LENGTH = 40
_MIN_TYPO_SIMILARITY = 0.8  # difflib ratio
# Veterinary and equestrian terms and abbreviations.
_DOMAIN_TERMS = {
    **{
        abbreviation: f"{side} {limb}"
        for side in ("left", "right")
        for letter, limb in (("f", "front"), ("h", "back"), ("b", "back"))
        for abbreviation in (side[0] + letter, letter + side[0])
    },
    "h": "back",
    "near": "left",
    "off": "right",
    "limb": "",
    "foot": "paw",
    "snout": "nose",
    "muzzle": "nose",
    "wither": "withers",
    "wrist": "carpus",
    "carpal": "carpus",
    "ankle": "hock",
    "tarsus": "hock",
    "tarsal": "hock",
    "dock": "tail base",
}
# The native names of these joints omit the limb, which the joint implies.
_IMPLIED_LIMB = {
    **dict.fromkeys(("scapula", "shoulder", "carpus"), "front"),
    **dict.fromkeys(("hip", "stifle", "hock"), "back"),
}


def suggest_keypoint_name(name: str, native_names: Sequence[str]) -> str | None:
    """Return the native name that a ``name`` such as ``Nearhindhock`` most likely denotes."""
    by_words = {normalize_keypoint_name(native): native for native in native_names}
    vocabulary = frozenset(SYNONYMS).union(_DOMAIN_TERMS, *by_words)
    tokens = [token for word in split_words(name) for token in _tokenize_word(word, vocabulary)]
    words = set(
        normalize_keypoint_name(" ".join(_DOMAIN_TERMS.get(token, token) for token in tokens))
    )
    if "knee" in words and "back" not in words and {"near", "off"} & set(tokens):
        words = words - {"knee"} | {"carpus"}  # In equestrian usage, the knee is the carpus.
    words -= {_IMPLIED_LIMB.get(word) for word in words}
    return by_words.get(tuple(sorted(words)))


def _tokenize_word(word: str, vocabulary: frozenset[str]) -> tuple[str, ...]:
    """Segment ``word`` into ``vocabulary`` words, longest first, or else correct a typo."""

    @cache
    def segment_text(text: str) -> tuple[str, ...] | None:
        if not text:
            return ()
        for length in range(len(text), 0, -1):
            if text[:length] in vocabulary and (rest := segment_text(text[length:])) is not None:
                return (text[:length], *rest)
        return None

    if len(word) > _MAX_WORD_LENGTH:
        return (word,)
    return (
        segment_text(word)
        or tuple(get_close_matches(word, vocabulary, 1, _MIN_TYPO_SIMILARITY))
        or (word,)
    )
