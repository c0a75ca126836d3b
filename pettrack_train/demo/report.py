"""The demo's report: one HTML file with embedded images."""

import base64
import io
import shlex
from collections.abc import Sequence
from html import escape
from pathlib import Path

from PIL import Image

from pettrack_train.evaluation.coco_scores import EvaluationReport
from pettrack_train.evaluation.tables import Table, build_report_tables
from pettrack_train.io.shards.dataset import ShardDataset
from pettrack_train.pipelines.inspection import draw_sample_sheet

_SHEET_SAMPLE_COUNT = 15
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }
img { width: 100%; display: block }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(20em, 1fr)); gap: .5em }
table { border-collapse: collapse; margin-bottom: 1.5em; min-width: 60% }
caption { text-align: left; font-weight: 600 }
th, td { padding: .2em .8em; text-align: right; border-bottom: 1px solid #ccc }
th:first-child, td:first-child { text-align: left }
pre { background: #f3f3f5; padding: 1em; overflow-x: auto }
"""


def write_report(
    path: Path, dataset: ShardDataset, overlay_paths: Sequence[Path], scores: EvaluationReport
) -> None:
    """Write the report to ``path`` atomically.

    Args:
        path: The HTML file.
        dataset: The training set, from which sample sheets are drawn.
        overlay_paths: Images with the predictions on held-out renders.
        scores: The evaluation on the test set.
    """
    renders, labels = (
        _embed_image(
            Image.fromarray(draw_sample_sheet(dataset, _SHEET_SAMPLE_COUNT, labels=has_labels)),
            "Rendered samples",
        )
        for has_labels in (False, True)
    )
    predictions = []
    for overlay_path in overlay_paths:
        with Image.open(overlay_path) as image:
            predictions.append(_embed_image(image, f"Prediction on {overlay_path.name}"))
    run = shlex.quote(str(path.parent / "run"))
    commands = (
        f"pettrack predict photo.jpg --model {run} --out result\n"
        "pettrack generate --out data --count 10000\n"
        "pettrack train pet --data data --out run"
    )
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>PetTrack demo</title>
<style>{_STYLE}</style>
<h1>PetTrack demo</h1>
<p>A small network, trained here on {len(dataset):,} renders and tested on {scores["samples"]:,}
from another seed. The animal's left is blue and its right orange.</p>
<h2>1. Renders</h2>
{renders}
<h2>2. Their labels</h2>
<p>Hollow points are hidden from the camera.</p>
{labels}
<h2>3. Predictions on unseen renders</h2>
<p>The network was given each animal's box. Hollow points have low confidence. The side panels
show the predicted 3D pose.</p>
<div class="grid">{"".join(predictions)}</div>
<h2>4. Scores on unseen renders</h2>
<p>PCKh is the percentage of keypoints within that many head lengths of the ground truth. MPJPE is
the mean 3D error of a joint, also given as a percentage of the length from nose to tail base. The
mean pose is the baseline; it is given the true orientation.</p>
{"".join(map(_format_table, build_report_tables(scores)))}
<h2>5. Next</h2>
<p>Try this network on a photo of your own, or train a better one on more renders.</p>
<pre>{escape(commands)}</pre>
</html>
"""
    temporary_path = path.with_name(f".{path.name}.partial")
    temporary_path.write_text(page, encoding="utf-8", errors="replace")
    temporary_path.replace(path)


def _embed_image(image: Image.Image, description: str) -> str:
    """Return an ``img`` element that holds ``image`` as a JPEG data URL."""
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=85)
    source = base64.b64encode(encoded.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/jpeg;base64,{source}">'


def _format_table(table: Table) -> str:
    """Return ``table`` as HTML, with its first row as the header."""
    rows = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(("th", *["td"] * len(table.rows)), table.rows, strict=False)
    )
    body = "".join(f"<tr>{row}</tr>\n" for row in rows)
    return f"<table><caption>{escape(table.title)}</caption>\n{body}</table>\n"
