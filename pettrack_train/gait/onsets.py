"""Audio onset detection: peaks of the log-energy rise, averaged over eight frequency bands."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
from scipy import ndimage

from pettrack_train.io.video.reader import Video

AUDIO_SAMPLE_RATE = 16_000  # Hz
_FFT_SAMPLES = 128
_HOP_SAMPLES = 16  # one STFT frame per millisecond
_BAND_EDGES = np.array([1, 2, 4, 6, 9, 14, 22, 36, 56])  # FFT bins of 125 Hz
# The rise at time t compares the mean power in [t, t + _ATTACK_MS) with that in a reference
# window of _REFERENCE_MS that ends _GUARD_MS before t.
_ATTACK_MS = 14
_REFERENCE_MS = 22
_GUARD_MS = 3
# A noise floor of -27 dB relative to the local maximum of each band suppresses faint clicks.
_NOISE_FLOOR_RATIO = 10 ** (-27 / 10)
_NOISE_FLOOR_WINDOW_MS = 1500
_MIN_RISE_DB = 4.0
_MIN_ONSET_SPACING_MS = 35
# Long audio is processed in blocks that overlap by twice the margin.
_BLOCK_SAMPLES = 20 * AUDIO_SAMPLE_RATE
_MARGIN_SAMPLES = 2 * AUDIO_SAMPLE_RATE
_MIN_PAUSE_SECONDS = 30  # between frames; longer than a block, so that no audio is analysed twice


def _compute_band_power(audio: np.ndarray) -> np.ndarray:
    """Return the STFT power of ``audio`` summed per band, with shape (milliseconds, bands)."""
    padded = np.pad(np.nan_to_num(audio), _FFT_SAMPLES // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FFT_SAMPLES)[::_HOP_SAMPLES]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FFT_SAMPLES))) ** 2
    return np.add.reduceat(power[:, : _BAND_EDGES[-1]], _BAND_EDGES[:-1], axis=1)


def _compute_window_mean(power: np.ndarray, offset: int, length: int) -> np.ndarray:
    """Return, for each row i of ``power``, the mean of ``length`` rows from ``i + offset``."""
    means = ndimage.uniform_filter1d(power, length, axis=0)
    return means.take(np.arange(len(power)) + offset + length // 2, axis=0, mode="clip")


def _detect_onset_samples(audio: np.ndarray) -> np.ndarray:
    """Return the sample indices of the onsets in one block of ``audio``."""
    power = _compute_band_power(audio)
    attack = _compute_window_mean(power, 0, _ATTACK_MS)
    floor = _NOISE_FLOOR_RATIO * ndimage.maximum_filter1d(attack, _NOISE_FLOOR_WINDOW_MS, axis=0)
    floor += 1e-9
    reference = _compute_window_mean(power, -_GUARD_MS - _REFERENCE_MS, _REFERENCE_MS) + floor
    rise_db = 10 * np.log10((attack + floor) / reference).mean(axis=1)
    is_peak = rise_db == ndimage.maximum_filter1d(rise_db, 2 * _MIN_ONSET_SPACING_MS + 1)
    peaks = np.flatnonzero(is_peak & (rise_db > _MIN_RISE_DB))
    # Averaging blurs the peak, so the onset is where the unaveraged level reaches half its rise.
    neighbors = (peaks[:, None] + np.arange(-_ATTACK_MS, _ATTACK_MS + 1)).clip(0, len(power) - 1)
    level = np.log((power[neighbors] + floor[peaks, None]) / reference[peaks, None]).mean(axis=2)
    half_rise = (level > level.max(axis=1, keepdims=True) / 2).argmax(axis=1)
    return neighbors[np.arange(len(peaks)), half_rise] * _HOP_SAMPLES


def _iterate_block_onsets(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield onset times in seconds for consecutive audio ``chunks``, buffering one block."""
    buffer = [np.empty(0)]
    buffer_start = buffer_length = emitted_until = 0  # samples
    for chunk in chain(chunks, [None]):
        if chunk is not None:
            buffer.append(chunk)
            buffer_length += len(chunk)
        if buffer_length >= (_FFT_SAMPLES if chunk is None else _BLOCK_SAMPLES):
            audio = np.concatenate(buffer)
            stop = buffer_start + buffer_length - (0 if chunk is None else _MARGIN_SAMPLES)
            samples = buffer_start + _detect_onset_samples(audio)
            yield samples[(samples >= emitted_until) & (samples < stop)] / AUDIO_SAMPLE_RATE
            emitted_until = stop
            buffer = [audio[-2 * _MARGIN_SAMPLES :]]
            buffer_start, buffer_length = stop - _MARGIN_SAMPLES, 2 * _MARGIN_SAMPLES


def detect_onsets(audio: np.ndarray) -> np.ndarray:
    """Return sorted onset times in seconds for mono ``audio`` in [-1, 1] at 16 kHz."""
    chunks = np.split(audio, range(AUDIO_SAMPLE_RATE, len(audio), AUDIO_SAMPLE_RATE))
    return np.unique(np.concatenate([[], *_iterate_block_onsets(chunks)]))


def split_at_pauses(timestamps: np.ndarray) -> list[np.ndarray]:
    """Split frame ``timestamps`` (T,) where so much time passes that its audio can be skipped."""
    return np.split(timestamps, np.flatnonzero(np.diff(timestamps) > _MIN_PAUSE_SECONDS) + 1)


def detect_video_onsets(video: Video, timestamps: np.ndarray) -> np.ndarray | None:
    """Detect onsets in the audio track of ``video``, skipping pauses in the recording.

    Returns:
        Sorted onset times in seconds from the first frame of the file, covering at least the frames
        at ``timestamps`` (T,). None if the video has no audio track.
    """
    if not video.has_audio:
        return None
    seconds_per_block = (_BLOCK_SAMPLES - 2 * _MARGIN_SAMPLES) / AUDIO_SAMPLE_RATE
    onsets = [np.empty(0)]
    for times in split_at_pauses(timestamps):
        offset = max(math.floor(times[0]) - 1, 0)
        chunks = video.iterate_audio(AUDIO_SAMPLE_RATE, video.start_timestamp + offset, mono=True)
        block_count = math.floor((times[-1] + 1 - offset) / seconds_per_block) + 1
        blocks = islice(_iterate_block_onsets(chunk[0] for chunk in chunks), block_count)
        onsets += [offset + block for block in blocks]
    return np.unique(np.concatenate(onsets))
