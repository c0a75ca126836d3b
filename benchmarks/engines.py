"""Render the same scenes with raster and Cycles, side by side, and print their CPU time.

Run it in the environment of `pettrack install-blender`:

PYTHONPATH=blender_addon $(pettrack install-blender) benchmarks/engines.py docs/images/engines.jpg
"""

import argparse
import sys
import time
from pathlib import Path

from PIL import Image, ImageFilter

from pettrack_synth.config.spec import load_spec
from pettrack_synth.pipeline import create_renderer, generate_sample
from pettrack_synth.render.skylights import PANORAMA_DIRECTORY

SIZE = 368
# The sample index and the background panorama of each column.
COLUMNS = ((22, "sunrise"), (18, "courtyard"), (16, "sunrise"), (4, "city"))
CONFIG = {
    "size": SIZE,
    "ground": True,
    "coat": {"fur": 1, "fringe": 1, "blend": 0},
    "camera": {"far": 0, "elevation": [3, 25]},
    "occluders": {"share": 0},
}


def read_background(name: str) -> Image.Image:
    """Return a defocused square of the panorama ``name``, mostly below its horizon."""
    with Image.open(PANORAMA_DIRECTORY / f"{name}.jpg") as panorama:
        side, top = panorama.height * 0.3, panorama.height * 0.42
        crop = panorama.resize((SIZE, SIZE), box=(0, top, side, top + side))
    return crop.filter(ImageFilter.GaussianBlur(2.5)).convert("RGBA")


def main() -> None:
    """Write one row for raster and one for Cycles."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output_path", type=Path)
    parser.add_argument("--quality", default="standard", choices=("draft", "standard", "high"))
    parser.add_argument("--count", type=int, default=len(COLUMNS), help="number of columns")
    arguments = parser.parse_args()
    columns = COLUMNS[: arguments.count]
    sheet = Image.new("RGB", (len(columns) * SIZE, 2 * SIZE))
    for row, engine in enumerate(({}, {"engine": "cycles", "quality": arguments.quality})):
        spec = load_spec(overrides=CONFIG | engine)
        renderer = create_renderer(spec, "cpu")
        # The first raster pass only fills the caches of body models and pose libraries.
        for _ in range(1 if engine else 2):
            start_time = time.process_time()
            images = [generate_sample(spec, index, renderer).image for index, _ in columns]
            seconds = (time.process_time() - start_time) / len(columns)
        print(f"{engine or 'raster'}: {seconds:.3f} CPU seconds per sample", file=sys.stderr)
        for column, (image, (_, name)) in enumerate(zip(images, columns, strict=True)):
            tile = Image.alpha_composite(read_background(name), Image.fromarray(image))
            sheet.paste(tile, (column * SIZE, row * SIZE))
    sheet.save(arguments.output_path, quality=88)


if __name__ == "__main__":
    main()
