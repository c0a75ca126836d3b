"""Synthesize hoof beats on a surface, with reverberation and background noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..animal.motion.parameters import sample_smooth_noise

SAMPLE_RATE = 16_000  # hertz
_BEAT_SECONDS = 0.3
_PREROLL_SECONDS = 1.0  # earlier beats still reverberate at time 0
# A beat on each surface is the sum of a thud, a resonance of the hoof and a hiss. Each is
# band-passed noise with an amplitude, a centre frequency in hertz and a decay time in seconds.
SURFACES = {
    "road": ((0.4, 150, 0.015), (1.0, 950, 0.014), (0.5, 2500, 0.008)),
    "gravel": ((0.6, 120, 0.02), (0.3, 700, 0.008), (0.6, 2800, 0.045)),
    "sand": ((1.0, 90, 0.03), (0.1, 400, 0.012), (0.3, 1000, 0.04)),
    "turf": ((1.0, 110, 0.025), (0.3, 350, 0.015), (0.2, 600, 0.025)),
    "belt": ((1.0, 100, 0.035), (0.5, 480, 0.02), (0.3, 1400, 0.012)),
}


@dataclass(frozen=True)
class _Timbre:
    """The variation of a surface's sound with the horse, its shoes and the microphone.

    Attributes:
        decay_scale: Factor on the surface's decay times.
        attack_seconds: Rise time of a beat.
        gains: (3,) factors on the thud, the resonance and the hiss.
        resonance_octaves: Bandwidth of the resonance.
        log_amplitude_std: Standard deviation of the beats' log amplitude.
        scrape_probability: Probability that a scrape follows a beat.
    """

    decay_scale: float
    attack_seconds: float
    gains: np.ndarray
    resonance_octaves: float
    log_amplitude_std: float
    scrape_probability: float


def _sample_timbre(rng: np.random.Generator) -> _Timbre:
    log_bounds = np.log([(0.2, 3e-4, 0.12), (1.4, 0.012, 0.6)])
    decay_scale, attack_seconds, resonance_octaves = np.exp(rng.uniform(*log_bounds))
    return _Timbre(
        decay_scale=decay_scale,
        attack_seconds=attack_seconds,
        resonance_octaves=resonance_octaves,
        gains=np.exp(rng.normal(0, 0.5, 3)),
        scrape_probability=max(rng.uniform(-0.5, 0.7), 0),
        log_amplitude_std=rng.uniform(0.1, 0.55),
    )


def _sample_band_noise(
    rng: np.random.Generator, count: int, center_hertz: float, octaves: float
) -> np.ndarray:
    """Return ``count`` samples of unit-variance noise within ``octaves`` of ``center_hertz``."""
    frequencies = np.maximum(np.fft.rfftfreq(count, 1 / SAMPLE_RATE), 1)
    response = 1 / (1 + (np.log2(frequencies / center_hertz) / octaves) ** 4)
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=count)) * response, count)
    return noise / noise.std()


def _synthesize_beat(
    rng: np.random.Generator, surface: str, timbre: _Timbre, pitch: float
) -> np.ndarray:
    """Return one beat, with the frequencies of ``surface`` multiplied by ``pitch``."""
    times = np.arange(round(_BEAT_SECONDS * SAMPLE_RATE)) / SAMPLE_RATE
    beat = np.zeros_like(times)
    bandwidths = (0.7, timbre.resonance_octaves, 1.3)
    for (amplitude, hertz, seconds), gain, octaves in zip(
        SURFACES[surface], timbre.gains, bandwidths, strict=True
    ):
        decay = timbre.attack_seconds + timbre.decay_scale * seconds * rng.uniform(0.8, 1.25)
        noise = _sample_band_noise(rng, len(times), hertz * pitch, octaves)
        beat += amplitude * gain * np.exp(-times / decay) * noise
    beat *= np.minimum(times / timbre.attack_seconds, 1)
    toe_delay = round(rng.uniform(0.008, 0.025) * SAMPLE_RATE)  # the toe lands after the heel
    beat[toe_delay:] += min(timbre.decay_scale, 1) * rng.uniform(0, 0.6) * beat[:-toe_delay]
    if rng.random() < timbre.scrape_probability:
        peak_time, width = rng.uniform(0.06, 0.25), rng.uniform(0.004, 0.02)
        envelope = np.exp(-np.abs(times - peak_time) / width)
        scrape = envelope * _sample_band_noise(rng, len(times), 2500, 1.5)
        beat += rng.uniform(0.02, 0.1) * np.abs(beat).max() * scrape
    return beat


def _add_reverb(rng: np.random.Generator, sound: np.ndarray, is_indoors: bool) -> np.ndarray:
    """Add to ``sound`` its convolution with an impulse response of exponentially decaying noise."""
    rt60_seconds = rng.uniform(0.25, 0.9) if is_indoors else rng.uniform(0.05, 0.2)
    times = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    noise = _sample_band_noise(rng, len(times), 700, 2.5)
    response = noise * 1000 ** (-times / rt60_seconds) * (times > 0.008)
    gain = rng.uniform(0.2, 0.7) if is_indoors else rng.uniform(0, 0.35)
    response *= gain / np.linalg.norm(response)
    size = len(sound) + len(response)
    reverb = np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(response, size))
    return sound + reverb[: len(sound)]


def _synthesize_background(rng: np.random.Generator, count: int, has_motor: bool) -> np.ndarray:
    """Return ``count`` samples of motor hum or wind over a faint hiss, at about unit level."""
    times, hiss = np.arange(count) / SAMPLE_RATE, 0.25 * _sample_band_noise(rng, count, 1500, 3)
    if not has_motor:
        wind = _sample_band_noise(rng, count, rng.uniform(60, 250), 1.5)
        return hiss + wind * np.exp(sample_smooth_noise(rng, times, 0.5, 0.6))
    harmonics = np.arange(1, 7)
    frequencies = rng.uniform(45, 130) * harmonics[:, None]
    amplitudes = rng.random(6) / harmonics
    hum = amplitudes @ np.sin(2 * np.pi * frequencies * times + rng.uniform(0, 7, (6, 1)))
    return hiss + hum + 0.6 * _sample_band_noise(rng, count, rng.uniform(200, 900), 1.5)


def synthesize_hoof_sound(
    rng: np.random.Generator, touch_down_times: Sequence[np.ndarray], duration: float, surface: str
) -> np.ndarray:
    """Return int16 audio at ``SAMPLE_RATE``, starting at time 0.

    Args:
        rng: The random generator.
        touch_down_times: Times in seconds for each hoof: two front, then two hind, per animal.
        duration: Length in seconds.
        surface: A key of ``SURFACES``.
    """
    count, preroll = round(duration * SAMPLE_RATE), round(_PREROLL_SECONDS * SAMPLE_RATE)
    sound = np.zeros(preroll + count + round(_BEAT_SECONDS * SAMPLE_RATE))
    base_pitch, timbre = np.exp(rng.normal(0, 0.25)), _sample_timbre(rng)
    for hoof_index, times in enumerate(touch_down_times):
        is_hind = hoof_index % 4 > 1  # hind hooves carry less weight: higher and quieter
        pitch = base_pitch * np.exp(rng.normal(0, 0.05)) * (1.15 if is_hind else 1)
        for time in times[(times >= -_PREROLL_SECONDS) & (times < duration)]:
            beat = _synthesize_beat(rng, surface, timbre, pitch)
            beat *= np.exp(rng.normal(-0.35 * is_hind, timbre.log_amplitude_std))
            start = preroll + int(time * SAMPLE_RATE)
            sound[start : start + len(beat)] += beat
    is_treadmill = surface == "belt"
    sound = _add_reverb(rng, sound, is_indoors=is_treadmill or rng.random() < 0.25)
    sound = sound[preroll : preroll + count]
    snr_decibels = rng.triangular(6, 15, 70)
    sound += 0.3 * 10 ** (-snr_decibels / 20) * _synthesize_background(rng, count, is_treadmill)
    peak = 32767 * 10 ** (-rng.uniform(1, 18) / 20)
    return np.rint(sound * peak / max(np.abs(sound).max(), 1)).astype(np.int16)
