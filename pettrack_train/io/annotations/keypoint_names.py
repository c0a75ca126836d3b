"""Normalize keypoint names such as ``L_B_Paw``, ``leftHindPaw`` and ``Left rear leg: paw``."""

import re

SYNONYMS = {
    "l": "left",
    "r": "right",
    "f": "front",
    "fore": "front",
    "b": "back",
    "hind": "back",
    "rear": "back",
    "root": "base",
    "start": "base",
    "end": "tip",
    "hoof": "paw",
    "tailbase": "tail base",
    "earbase": "ear base",
    "of": "",
    "leg": "",
    "joint": "",
}
_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")


def normalize_keypoint_name(name: str) -> tuple[str, ...]:
    """Return the sorted canonical words of ``name``. Names of one keypoint give equal results."""
    words = split_words(name)
    # The ear root is a joint, whereas the ear base is a landmark on the skin.
    synonyms = SYNONYMS | {"root": "root"} if "ear" in words else SYNONYMS
    return tuple(sorted(" ".join(synonyms.get(word, word) for word in words).split()))


def split_words(name: str) -> list[str]:
    """Split ``name`` into lower-case words at punctuation, digits and case changes."""
    return [word.lower() for word in _WORD_PATTERN.findall(name)]
