"""The capture frame rate of slow-motion video, which exceeds its playback rate."""

from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.reader import Video

CAPTURE_RATE_RANGE = (1.0, 10_000.0)  # frames per second
_ANDROID_TAG = "com.android.capture.fps"
# Capture rate / playback rate. Phones also tag normal videos, with a nominal rate that they do not
# reach in low light.
_MIN_SLOWDOWN = 1.75


def read_capture_rate(video: Video) -> float | None:
    """Return the frames per second in an Android slow-motion tag, or ``None`` at normal speed.

    An original iPhone file needs no tag, because its timestamps are the capture times.
    """
    try:
        rate = float(video.metadata[_ANDROID_TAG])
    except KeyError, ValueError:
        return None
    return rate if _MIN_SLOWDOWN * video.rate <= rate <= CAPTURE_RATE_RANGE[1] else None


def validate_capture_rate(rate: float | None) -> None:
    """Raise ``PetTrackError`` if ``rate`` is outside :data:`CAPTURE_RATE_RANGE`."""
    low, high = CAPTURE_RATE_RANGE
    if rate is not None and not low <= rate <= high:
        raise PetTrackError(
            f"--capture-rate is in frames a second, from {low:g} to {high:,.0f}, not {rate:g}"
        )
