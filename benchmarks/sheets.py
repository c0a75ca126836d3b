"""Render the contact sheet of each species for the manual.

python benchmarks/sheets.py docs/images
"""

import argparse
from pathlib import Path

from PIL import Image

from pettrack_synth.config.spec import load_spec
from pettrack_synth.pipeline import create_renderer, generate_sample

# The animals and the row count of each sheet.
SHEETS = {
    "cats": (["cat"], 2),
    "big-cats": (["lion", "tiger", "cheetah"], 1),
    "dogs": (["dog"], 2),
    "horses": (["horse"], 2),
    "cows": (["cow"], 1),
    "sheep": (["sheep"], 1),
}
SIZE, COLUMNS, BACKGROUND = 240, 6, (150, 155, 145)
CONFIG = {
    "size": SIZE,
    "coat": {"fur": 1, "fringe": 1, "blend": 0, "harness": 0},
    "shape": {"cross_species": 0},
    "camera": {"facing": 0.8, "close_up": 0.3, "far": 0, "elevation": [0, 30]},
    "occluders": {"share": 0},
}


def main() -> None:
    """Write each sheet from the first samples of its seed, without any selection."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory
    for seed, (name, (animals, rows)) in enumerate(SHEETS.items()):
        spec = load_spec(None, None, seed, {**CONFIG, "animals": animals})
        renderer = create_renderer(spec)
        sheet = Image.new("RGB", (COLUMNS * SIZE, rows * SIZE), BACKGROUND)
        for index in range(COLUMNS * rows):
            image = Image.fromarray(generate_sample(spec, index, renderer).frame["image"])
            sheet.paste(image, (index % COLUMNS * SIZE, index // COLUMNS * SIZE), image)
        sheet.save(output_directory / f"{name}.jpg", quality=85)


if __name__ == "__main__":
    main()
