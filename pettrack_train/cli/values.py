"""Click callbacks that parse times, seeds, identity edits, heights and vectors."""

import re
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pettrack_train.tracking.seeds import Seed

_MAX_VALUE_LENGTH = 200  # characters
_DECIMAL = r"-?\d+(\.\d*)?"


def parse_seeds(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[Seed]:
    """Parse the values of ``--seed-box``."""
    seeds = []
    for text in texts:
        from pettrack_train.tracking.seeds import Seed

        pattern = rf"\d+@\d+:{_DECIMAL}(,{_DECIMAL}){{3}}"
        example = "ANIMAL@FRAME:LEFT,TOP,WIDTH,HEIGHT, as 1@0:40,60,200,150"
        animal, frame, *bbox = _split_value(text, pattern, "[@:,]", example)
        left, top, width, height = map(float, bbox)
        seeds.append(Seed(int(animal), int(frame), (left, top, width, height)))
    return seeds


def parse_seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    """Parse ``[[hours:]minutes:]seconds`` into seconds."""
    if text is None:
        return None
    pattern = r"(\d+:){0,2}(\d+\.?\d*|\.\d+)"
    parts = _split_value(text, pattern, ":", "95.5 or 1:35.5, in seconds from 0")
    return sum(float(part) * 60.0**power for power, part in enumerate(reversed(parts)))


def parse_swaps(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[list[int]]:
    """Parse the values of ``--swap`` into the arguments of ``Swap``."""
    pattern, example = r"\d+,\d+@\d+(-\d+)?", "1,2@120 or 1,2@120-180"
    return [list(map(int, _split_value(text, pattern, "[,@-]", example))) for text in texts]


def parse_splits(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[list[int]]:
    """Parse the values of ``--split`` into the arguments of ``Split``."""
    return [list(map(int, _split_value(text, r"\d+@\d+", "@", "1@120"))) for text in texts]


def parse_joins(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[list[int]]:
    """Parse the values of ``--join`` into groups of animal numbers."""
    return [list(map(int, _split_value(text, r"\d+(,\d+)+", ",", "1,3"))) for text in texts]


def parse_withers_heights(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> dict[int | None, float] | None:
    """Parse ``M`` and ``N=M`` into metres by animal number, which is None for the first form."""
    heights = {}
    for text in texts:
        *number, height = _split_value(text, r"(0*[1-9]\d*=)?[^=]+", "=", "1.62 or 2=1.62")
        animal = int(number[0]) if number else None
        if animal in heights:
            raise click.BadParameter(f"{text!r} is a second height for the same animal")
        heights[animal] = click.FLOAT(height)
    return heights or None


def parse_vector(_: click.Context, __: click.Parameter, text: str) -> list[float]:
    """Parse three comma-separated numbers."""
    number = r"[-+]?(\d+\.?\d*|\.\d+)"
    return list(map(float, _split_value(text, rf"{number}(,{number}){{2}}", ",", "0.1,0,-0.05")))


def _split_value(text: str, pattern: str, separator: str, example: str) -> list[str]:
    """Check that ``text`` matches ``pattern`` without its spaces, and split it."""
    stripped = "".join(text.split())
    if len(stripped) > _MAX_VALUE_LENGTH or not re.fullmatch(pattern, stripped):
        raise click.BadParameter(f"{text!r} is not of the form {example}")
    return re.split(separator, stripped)
