"""Onset detection, and the alignment of onsets with touch-downs."""

from pathlib import Path

import av
import numpy as np
import pytest

from pettrack_synth.audio.hoof_sound import SURFACES, synthesize_hoof_sound
from pettrack_train.gait import audio_alignment
from pettrack_train.gait.audio_alignment import align_audio
from pettrack_train.gait.onsets import AUDIO_SAMPLE_RATE, detect_onsets

AUDIO_DIRECTORY = Path(__file__).parents[4] / "shared" / "audio"
# The stride period in seconds, and the phase of each limb's touch-down.
GAITS = {
    "walk": (1.1, [0.25, 0.75, 0.0, 0.5]),
    "trot": (0.7, [0.0, 0.5, 0.51, 0.01]),
    "gallop": (0.46, [0.52, 0.34, 0.16, 0.0]),
}


def make_touch_downs(gait, duration=4.0, tempo=1.0):
    period, phases = GAITS[gait]
    cycles = np.arange(duration / period * tempo + 1)
    limb_times = [0.1 + (cycles + phase) * period / tempo for phase in phases]
    return [times[times < duration - 0.3] for times in limb_times]


@pytest.mark.parametrize("surface", SURFACES)
def test_onsets_are_accurate_to_milliseconds(surface):
    touch_downs = make_touch_downs("walk")
    expected = np.sort(np.concatenate(touch_downs))
    errors, false_positive_count = [], 0
    for seed in range(6):
        audio = synthesize_hoof_sound(np.random.default_rng(seed), touch_downs, 4, surface)
        distances = np.abs(detect_onsets(audio / 2**15) - expected[:, None])
        errors += distances.min(axis=1).tolist()
        false_positive_count += np.sum(distances.min(axis=0) > 0.03)
    assert np.median(errors) < 0.003 and np.mean(np.less(errors, 0.008)) > 0.9
    assert false_positive_count < 0.2 * len(errors)


@pytest.mark.parametrize(("name", "stride_count"), [("gallop_01.ogg", 10), ("gallop_02.ogg", 11)])
def test_recorded_gallop_has_four_onsets_per_stride(name, stride_count):
    if not (AUDIO_DIRECTORY / name).exists():
        pytest.skip("requires the recordings in ../shared/audio")
    resampler = av.AudioResampler("flt", "mono", AUDIO_SAMPLE_RATE)
    with av.open(str(AUDIO_DIRECTORY / name)) as file:
        chunks = [c.to_ndarray()[0] for f in file.decode(audio=0) for c in resampler.resample(f)]
    onsets = detect_onsets(np.concatenate(chunks))
    groups = np.split(onsets, np.flatnonzero(np.diff(onsets) > 0.2) + 1)
    assert list(map(len, groups)) == [4] * stride_count


def test_long_audio_gives_no_duplicate_onsets_and_stationary_audio_gives_none():
    rng, expected = np.random.default_rng(0), np.arange(0.5, 45, 0.25)
    audio = rng.normal(0, 1e-3, 45 * AUDIO_SAMPLE_RATE)
    tone = np.sin(np.arange(AUDIO_SAMPLE_RATE) * 0.05) / 2
    noisy_tone = tone + audio[:AUDIO_SAMPLE_RATE]
    for stationary in (audio, noisy_tone, 0 * tone, tone[:50], tone[:0], np.nan * tone):
        assert len(detect_onsets(stationary)) <= 1
    for start in (expected * AUDIO_SAMPLE_RATE).astype(int):
        audio[start : start + 400] += rng.normal(0, 0.3, 400) * np.linspace(1, 0, 400)
    np.testing.assert_allclose(detect_onsets(audio), expected, atol=0.004)


@pytest.mark.parametrize("gait", GAITS)
@pytest.mark.parametrize("offset", [-0.04, 0.03, 0.11])
def test_alignment_recovers_offset_and_corrects_touch_downs(gait, offset):
    rng, expected = np.random.default_rng(1), make_touch_downs(gait, 8)
    audio = synthesize_hoof_sound(rng, [times + offset for times in expected], 8, "road")
    noisy = [times + rng.normal(0, 0.01, len(times)) for times in expected]
    alignment = align_audio(noisy, detect_onsets(audio / 2**15), distance=15)
    assert alignment.ignored is None and alignment.offset == pytest.approx(offset, abs=0.008)
    corrected = [
        alignment.correct_touch_down(limb, time, GAITS[gait][0])
        for limb, times in enumerate(noisy)
        for time in times
    ]
    error_before = np.abs(np.concatenate(noisy) - np.concatenate(expected)).mean()
    error_after = np.abs(corrected - np.concatenate(expected)).mean()
    # The diagonal limbs of a trot produce a single onset, which cannot separate them.
    assert error_after < (0.9 if gait == "trot" else 0.5) * error_before


def test_unrelated_audio_is_ignored_with_reason():
    rng, touch_downs = np.random.default_rng(2), make_touch_downs("walk")
    other_gaits = (("gallop",), ("trot",), ("walk", 4, 1.2))
    unrelated = [np.concatenate(make_touch_downs(*arguments)) for arguments in other_gaits]
    unrelated += [rng.uniform(0, 4, count) for count in (8, 15, 30, 60, 100) for _ in range(10)]
    reasons = {align_audio(touch_downs, np.sort(onsets), 10).ignored for onsets in unrelated}
    assert reasons == {audio_alignment.UNCORRELATED_ONSETS}
    assert align_audio(touch_downs, np.empty(0), 10).ignored == audio_alignment.TOO_FEW_ONSETS
    one_limb = align_audio(touch_downs[:1], np.sort(np.concatenate(touch_downs)), 10)
    assert one_limb.ignored == audio_alignment.TOO_FEW_TOUCH_DOWNS
    silent = align_audio(touch_downs, None, 10)
    assert str(silent) == "Sound was not used: the video has none."
    assert silent.correct_touch_down(0, 1.5, 1.1) == 1.5
