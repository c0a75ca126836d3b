"""Log-mel spectrograms, the audio input of the CLHOP networks."""

import numpy as np
from scipy import ndimage, signal

SAMPLE_RATE = 16_000  # Hz
MEL_BAND_COUNT = 32
HOP_LENGTH = 160  # samples per spectrogram step (10 ms)
PATCH_STEPS = 128  # steps around a video frame, enough for one stride at a walk
STEPS_PER_FRAME = 4  # at 25 frames per second
_FFT_SIZE = 512
_DYNAMIC_RANGE_DB = 60.0
# Slaney's mel scale is linear below 1 kHz (15 mels) and logarithmic above.
_BREAK_HERTZ, _BREAK_MELS = 1000.0, 15.0
_LOG_STEP_PER_MEL = np.log(6.4) / 27


def create_mel_filter_bank() -> np.ndarray:
    """Return Slaney's unit-area triangular mel filters, (bands, FFT bins) float32."""
    nyquist_mels = _BREAK_MELS + np.log(SAMPLE_RATE / 2 / _BREAK_HERTZ) / _LOG_STEP_PER_MEL
    mels = np.linspace(0, nyquist_mels, MEL_BAND_COUNT + 2)
    linear_hertz = _BREAK_HERTZ / _BREAK_MELS * mels
    logarithmic_hertz = _BREAK_HERTZ * np.exp(_LOG_STEP_PER_MEL * (mels - _BREAK_MELS))
    edges = np.where(mels < _BREAK_MELS, linear_hertz, logarithmic_hertz)
    bin_frequencies = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
    triangles = [
        np.interp(bin_frequencies, edges[band : band + 3], (0, 1, 0))
        for band in range(MEL_BAND_COUNT)
    ]
    heights = 2 / (edges[2:] - edges[:-2])
    return (np.array(triangles, np.float32) * heights[:, None]).astype(np.float32)


def compute_log_mel(waveform: np.ndarray | None, duration_seconds: float) -> np.ndarray:
    """Return the (steps, bands) spectrogram of ``waveform``, padded by half a patch at each end.

    Each band's median is subtracted, which removes gain and stationary noise, and one unit is
    15 dB. Silence and missing audio give 0.
    """
    step_count = round(duration_seconds * SAMPLE_RATE / HOP_LENGTH) + 1
    padded = np.zeros((step_count + PATCH_STEPS, MEL_BAND_COUNT), np.float32)
    if waveform is not None and len(waveform) >= _FFT_SIZE:
        spectrum = signal.stft(waveform, nperseg=_FFT_SIZE, noverlap=_FFT_SIZE - HOP_LENGTH)[2]
        decibels = 10 * np.log10(create_mel_filter_bank() @ np.abs(spectrum) ** 2 + 1e-14).T
        decibels = np.maximum(decibels, decibels.max() - _DYNAMIC_RANGE_DB)[:step_count]
        padded[PATCH_STEPS // 2 :][: len(decibels)] = (decibels - np.median(decibels, axis=0)) / 15
    return padded


def get_patch_starts(timestamps: np.ndarray) -> np.ndarray:
    """Return the first row in :func:`compute_log_mel` of the patch around each timestamp."""
    return np.rint(timestamps * SAMPLE_RATE / HOP_LENGTH).astype(np.int64)


def extract_patches(log_mel: np.ndarray, patch_starts: np.ndarray) -> np.ndarray:
    """Return the (N, PATCH_STEPS, bands) patches of ``log_mel`` at ``patch_starts`` (N,)."""
    return log_mel[patch_starts[:, None] + np.arange(PATCH_STEPS)]


def subtract_noise(waveform: np.ndarray) -> np.ndarray:
    """Apply spectral subtraction, with each frequency's median power as its noise level."""
    if len(waveform) < _FFT_SIZE:
        return waveform
    spectrum = signal.stft(waveform, nperseg=_FFT_SIZE)[2]
    power = ndimage.uniform_filter(np.abs(spectrum) ** 2, (5, 1))
    # The over-subtraction factor is 2, and the spectral floor is 0.02.
    gain = 1 - 2 * np.median(power, axis=1, keepdims=True) / np.maximum(power, 1e-20)
    denoised = signal.istft(spectrum * np.sqrt(gain.clip(0.02, 1)), nperseg=_FFT_SIZE)[1]
    return np.asarray(denoised[: len(waveform)], np.float32)
