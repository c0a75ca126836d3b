"""The results of `tracker_speed.py` as Markdown."""

from collections.abc import Callable, Iterator
from pathlib import Path

Seconds = dict[str, float]
_PEER_ROWS: dict[str, Callable[[Seconds], str]] = {
    "RTMPose-m's backbone and SSDLite in torch, ms": lambda seconds: (
        f"{1000 * seconds['rtmpose']:.1f} + {1000 * seconds['ssdlite']:.1f}"
    ),
    "RTMPose-m's backbone alone in ONNX Runtime, ms": lambda seconds: (
        f"{1000 * seconds['rtmpose_onnx']:.1f}"
    ),
    "**Speed of `fast` over the two in torch**": lambda seconds: (
        f"{(seconds['rtmpose'] + seconds['ssdlite']) / seconds['fast']:.2f}"
    ),
    "**Speed of `live` over the backbone alone**": lambda seconds: (
        f"{seconds['rtmpose_onnx'] / seconds['live']:.2f}"
    ),
}
_TRACKER_ROWS: dict[str, Callable[[Seconds], str]] = {
    "The whole tracker, `fast`, ms": lambda seconds: f"{1000 * seconds['fast']:.1f}",
    "The whole tracker, `live`, ms": lambda seconds: f"{1000 * seconds['live']:.1f}",
    "The overlay adds to `fast`": lambda seconds: (
        f"{seconds['fast_overlay'] / seconds['fast'] - 1:.0%}"
    ),
    "The overlay adds to `live`": lambda seconds: (
        f"{seconds['live_overlay'] / seconds['live'] - 1:.0%}"
    ),
}
_VIDEO_LABELS = {
    "plain": "640x360",
    "in_4k": "The same at 4K",
    "herd": "Five of it, side by side",
    "longer": "Ten times the length",
}


def format_comparison(clips: dict[str, Seconds]) -> Iterator[str]:
    """Yield the lines of a table with one column for each clip."""
    has_peers = all("rtmpose" in seconds for seconds in clips.values())
    yield f"\n| A frame of 640x360 | {' | '.join(clips)} |\n|---|{'--:|' * len(clips)}"
    for label, cell in (_TRACKER_ROWS | (_PEER_ROWS if has_peers else {})).items():
        yield f"| {label} | {' | '.join(map(cell, clips.values()))} |"
    if not has_peers:
        yield f"\nTo compare with DeepLabCut, see {Path(__file__).with_name('install-peers.sh')}"


def format_photo_time(seconds: Seconds) -> Iterator[str]:
    """Yield the lines of a table with the time of a whole `predict` process."""
    yield "\n| The whole process, caches warm | Seconds | Of the earlier version's |\n|---|--:|--:|"
    now, earlier = seconds["now"], seconds.get("earlier")
    ratio = f"{now / earlier:.2f} of {earlier:.1f}" if earlier else ""
    yield f"| `predict` on one photo | {now:.1f} | {ratio} |"


def format_scaling(videos: dict[str, dict[str, float]]) -> Iterator[str]:
    """Yield the lines of a table that compares the larger videos with the baseline."""
    yield "\n| `fast` | Tracks | ms a frame | Ratio | Decoding, ms | Ratio beyond it | Peak MB |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    baseline = videos["plain"]
    for name, video in videos.items():
        total, decoding = video["seconds"], video["decoding"]
        ratio_without_decoding = (total - decoding) / (baseline["seconds"] - baseline["decoding"])
        yield (
            f"| {_VIDEO_LABELS[name]} | {video['animals']} | {1000 * total:.1f}"
            f" | {total / baseline['seconds']:.2f} | {1000 * decoding:.1f}"
            f" | {ratio_without_decoding:.2f} | {video['peak_bytes'] / 1e6:.0f} |"
        )
