"""Measure the accuracy of `pettrack gait`.

    python benchmarks/gait.py gaits WORK [--split tune]
    python benchmarks/gait.py trots WORK [--split tune]
    python benchmarks/gait.py walks WORK annotations.json
    python benchmarks/gait.py videos WORK VIDEO ...
    python benchmarks/gait.py tracks annotations.json
    python benchmarks/gait.py mocap DIRECTORY

`gaits` and `trots` render the clips of `gait_clips.py`, and track them with a known height and an
unknown focal length. `walks` uses the labelled horses of `walks.py`. Clips and tracks are cached in
WORK. `tracks` and `mocap` run only the classifier, on real 2D tracks and on motion capture.
"""

import argparse
from pathlib import Path

import numpy as np
from gait_clips import CLIP_COUNTS, LAME_LIMBS, SEEDS, Case, iterate_cases, render_video
from gait_names import evaluate_mocap, evaluate_tracks
from walks import HOOVES, iter_labelled_clips

import pettrack_train as pettrack
from pettrack_train.core.interpolation import interpolate_linear
from pettrack_train.core.kinematics import project_to_rotations, quaternions_to_matrices
from pettrack_train.core.skeleton import TRUNK, Skeleton
from pettrack_train.gait.analysis import analyze_animal
from pettrack_train.gait.limbs import compute_joint_angles, get_limb_chains
from pettrack_train.gait.result import AnimalGait
from pettrack_train.gait.strides import STRIDE_PHASES, Stride
from pettrack_train.io.track_file import open_sequence
from pettrack_train.io.video.reader import Video

_TEST_SOUND_HORSE_COUNT = 10
_EVENTS = ("touch_down", "lift_off")
_DIFFERENCES = ("min_diff", "max_diff")


def analyze_video(
    path: Path, work_directory: Path, withers_height: float | None = None
) -> tuple[list[AnimalGait], Skeleton]:
    """Return the gaits of a video's animals, longest track first. The track is cached."""
    if not (track_directory := work_directory / path.stem).exists():
        pettrack.track(path, track_directory, withers_height=withers_height, overlay=False)
    with open_sequence(track_directory) as sequence:
        order = np.argsort(-sequence.present.sum(axis=0), kind="stable")
        return [analyze_animal(sequence, animal) for animal in order], sequence.skeleton


def _analyze_case(
    case: Case, work_directory: Path
) -> tuple[dict[str, np.ndarray], AnimalGait, Skeleton]:
    path = render_video(case, work_directory)
    labels = dict(np.load(path.with_suffix(".npz")))
    animals, skeleton = analyze_video(path, work_directory, float(labels["withers_height"]))
    return labels, animals[0], skeleton


def _is_skipped(case: Case, options: argparse.Namespace) -> bool:
    return options.kept and not (options.paths[0] / case.name).exists()


def _compute_angle_errors(
    labels: dict[str, np.ndarray], skeleton: Skeleton, stride: Stride
) -> np.ndarray:
    """Return (2, 4) degrees: the mean absolute error of each joint, and that of its range."""
    axes = project_to_rotations(quaternions_to_matrices(labels["rotations"][:, TRUNK]).mean(axis=1))
    chain_points = labels["keypoints_3d"][:, get_limb_chains(skeleton)] @ axes[:, None]
    angles = compute_joint_angles(chain_points)[:, stride.limb]
    frames = (stride.touch_down + stride.duration * STRIDE_PHASES) * labels["frame_rate"]
    expected = interpolate_linear(angles, np.arange(len(angles)), frames)
    range_errors = np.ptp(stride.angles, axis=0) - np.ptp(expected, axis=0)
    return np.abs([np.abs(stride.angles - expected).mean(axis=0), range_errors])


def evaluate_gaits(options: argparse.Namespace) -> None:
    """Print the errors of gait, lead, event times, stride length, frequency and joint angles."""
    is_correct, time_errors, length_errors, frequency_errors, angle_errors = [], [], [], [], []
    event_count = 0
    for case in iterate_cases("gaits", options.split):
        if _is_skipped(case, options):
            continue
        labels, animal, skeleton = _analyze_case(case, options.paths[0])
        gait = case.name.rpartition("-")[2]
        section = next((s for s in animal.by_gait if s.gait == gait == "jump"), animal.usual)
        has_gait = section.gait == gait
        is_correct.append((has_gait, has_gait and (section.lead or "") == labels["lead"]))
        note = ""
        if gait not in ("jump", "stand"):
            event_count += np.isfinite([labels[event] for event in _EVENTS]).sum()
            for stride in section.strides:
                time_errors += [
                    np.nanmin(np.abs(labels[event][stride.limb] - getattr(stride, event)))
                    for event in _EVENTS
                ]
                if stride.angles is not None:
                    angle_errors.append(_compute_angle_errors(labels, skeleton, stride))
            length_errors.append((section.stride_length or np.nan) / labels["stride_length"] - 1)
            frequency = section.stride_frequency or np.nan
            frequency_errors.append(frequency * labels["stride_duration"] - 1)
            note = f"length {length_errors[-1]:+.1%}"
        camera = "treadmill" if labels["treadmill"] else labels["camera"]
        print(f"{case.name} {camera} {labels['lead']}: {section} {note}", flush=True)
    gait_count, lead_count = np.sum(is_correct, axis=0)
    print(f"Of {len(is_correct)} clips, {gait_count} have the correct gait, {lead_count} also lead")
    print(
        f"{len(time_errors)} of {event_count} events are detected;"
        f" mean error {1000 * np.mean(time_errors):.1f} ms,"
        f" {np.mean(np.array(time_errors) <= 0.02):.0%} within 20 ms"
    )
    for name, values in (("Stride length", length_errors), ("Frequency", frequency_errors)):
        errors = np.abs(values)
        print(
            f"{name}: mean error {np.nanmean(errors):.1%}, maximum {np.nanmax(errors):.1%};"
            f" within 5% in {np.sum(errors <= 0.05)} of {len(errors)},"
            f" missing in {np.isnan(errors).sum()}"
        )
    mean_errors, range_errors = np.mean(angle_errors, axis=0).round()
    print(f"Joints, proximal to distal: angle errors {mean_errors}°, range errors {range_errors}°")


def evaluate_trots(options: argparse.Namespace) -> None:
    """Print the errors of MinDiff and MaxDiff, and the accuracy of the indicated limb."""
    clip_count, period = CLIP_COUNTS["trots", options.split], len(LAME_LIMBS)
    # The test split continues with sound horses only, to estimate the false positive rate.
    extended_count = period * _TEST_SOUND_HORSE_COUNT if options.split == "test" else clip_count
    errors, is_covered, lame_results, sound_results = [], [], [], []
    for index, case in enumerate(iterate_cases("trots", options.split, extended_count)):
        if (index >= clip_count and LAME_LIMBS[index % period]) or _is_skipped(case, options):
            continue
        labels, animal, _ = _analyze_case(case, options.paths[0])
        asymmetry = animal.usual.asymmetry
        limb = (asymmetry.limb or "") if asymmetry else "not measured"
        results = lame_results if labels["lame_limb"] != "" else sound_results
        results.append(limb == labels["lame_limb"])
        if not asymmetry or len(asymmetry.parts) != len(labels["min_diff"]):
            print(f"{case.name}: {animal.usual}, not all landmarks measured", flush=True)
            continue
        measured = [[part[name] for part in asymmetry.parts.values()] for name in _DIFFERENCES]
        expected = np.array([labels[name] for name in _DIFFERENCES])
        errors.append(np.array([[d.mean for d in row] for row in measured]) - expected)
        low, high = np.moveaxis([[d.interval for d in row] for row in measured], 2, 0)
        is_covered.append((low <= expected) & (expected <= high))
        print(f"{case.name}: {limb or 'even'}; MinDiff error {errors[-1][0].round(1)}", flush=True)
    min_errors, max_errors = np.abs(errors).mean(axis=0).round(1)
    print(f"Head, withers, pelvis: MinDiff errors {min_errors} mm, MaxDiff errors {max_errors} mm")
    print(f"Coverage of the 95% intervals: {np.mean(is_covered):.0%}")
    print(
        f"Correct in {sum(lame_results)} of {len(lame_results)} lame horses"
        f" and {sum(sound_results)} of {len(sound_results)} sound horses"
    )


def _fit_stride_frequency(hoof_x: np.ndarray, timestamps: np.ndarray) -> float:
    """Fit a sinusoid to the separation within each hoof pair of ``hoof_x`` (T, 2, 2), in Hz."""
    frequencies = np.linspace(0.4, 1.5, 1101)
    residuals = []
    for separation in np.diff(hoof_x, axis=2)[..., 0].T:
        is_finite = np.isfinite(separation)
        phasors = np.exp(2j * np.pi * frequencies[:, None] * timestamps[is_finite])
        bases = np.stack([phasors.real, phasors.imag, np.ones(phasors.shape)], axis=2)
        fits = bases @ (np.linalg.pinv(bases) @ separation[is_finite, None])
        residuals.append(np.square(fits[..., 0] - separation[is_finite]).mean(axis=1))
    return float(frequencies[np.sum(residuals, axis=0).argmin()])


def evaluate_walks(options: argparse.Namespace) -> None:
    """Print each real walk's gait, its frequency error against the labels, and its duty factor."""
    is_walk, errors, duty_factors = [], [], []
    for path, points, _ in iter_labelled_clips(options.paths[1]):
        section = analyze_video(path, options.paths[0])[0][0].usual
        timestamps = np.arange(len(points)) / float(Video(path).rate)
        expected = _fit_stride_frequency(points[:, HOOVES, 0], timestamps)
        is_walk.append(section.gait == "walk")
        errors.append((section.stride_frequency or np.nan) / expected - 1)
        duty_factors.append(np.mean([d for d in (section.duty_factor or {}).values() if d]))
        print(
            f"{path.stem}: {section} ({errors[-1]:+.1%}), duty {duty_factors[-1]:.2f}", flush=True
        )
    print(f"{sum(is_walk)} of {len(is_walk)} are classified as walks")
    print(f"Frequency: mean error {np.abs(errors).mean():.1%}, maximum {np.abs(errors).max():.1%}")
    print(
        f"Duty factor {np.mean(duty_factors):.3f},"
        f" from {min(duty_factors):.3f} to {max(duty_factors):.3f}"
    )


def print_sections(options: argparse.Namespace) -> None:
    """Print every section of every animal."""
    for path in options.paths[1:]:
        for animal in analyze_video(path, options.paths[0])[0]:
            sections = (f"{section.start:.1f} s {section}" for section in animal.sections)
            print(f"{path.stem}, {animal.species}: {'; '.join(sections)}", flush=True)


def main() -> None:
    """Run one benchmark."""
    benchmarks = {
        "gaits": evaluate_gaits,
        "trots": evaluate_trots,
        "walks": evaluate_walks,
        "videos": print_sections,
        "tracks": evaluate_tracks,
        "mocap": evaluate_mocap,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--split", choices=SEEDS, default="test")
    parser.add_argument("--kept", action="store_true", help="use only clips with a track in WORK")
    options = parser.parse_args()
    benchmarks[options.benchmark](options)


if __name__ == "__main__":
    main()
