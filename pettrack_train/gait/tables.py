"""Writers of ``gait.json`` and ``strides.csv``."""

import csv
import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.gait.limbs import JOINTS, LIMBS
from pettrack_train.gait.result import AnimalGait, Section
from pettrack_train.gait.strides import Stride
from pettrack_train.io.migrations.gait import convert_to_horse_entry

_HEIGHT_DEPENDENT_KEYS = ("stride_length", "speed", "overreach", "asymmetry")
_SECTION_KEYS = ("start", "end", "gait", "lead", "stride_frequency", "stride_length", "speed")
_TIME_DEPENDENT_COLUMNS = ("duration", "stance", "swing", "speed")
_STRIDE_COLUMNS = (
    *("animal", "section", "gait", "limb", "touch_down_frame", "lift_off_frame"),
    *("touch_down", "lift_off", "duration", "stance", "swing", "duty_factor"),
    *("stride_length", "speed", "overreach"),
    *(
        f"{joint}_{statistic}"
        for joint in dict.fromkeys(JOINTS["front"] + JOINTS["hind"])
        for statistic in ("min", "max", "range")
    ),
)
_DECIMALS = 4


def _round_floats(value: Any) -> Any:
    """Round every float in a nested ``value`` to ``_DECIMALS``."""
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_round_floats, value))
    return round(float(value), _DECIMALS) if isinstance(value, float) else value


def _serialize_section(section: Section, assumed: Collection[str]) -> dict[str, Any]:
    asymmetry = section.asymmetry
    cause, advice = section.reason or (None, None)
    return {
        **{key: getattr(section, key) for key in _SECTION_KEYS},
        **dict.fromkeys(("start", "end") if "frame_rate" in assumed else ()),
        "duty_factor": section.duty_factor,
        "asymmetry": asymmetry and {"limb": asymmetry.limb, **asdict(asymmetry)["parts"]},
        "reason": cause,
        "advice": advice,
    }


def serialize_animal(animal: AnimalGait, assumed: Collection[str]) -> dict[str, Any]:
    """Return the ``gait.json`` entry of ``animal``. ``assumed`` is from the track's metadata."""
    dominant = animal.usual
    if animal.is_height_given:
        assumed = [name for name in assumed if name != "withers_height"]
    entry = {
        "species": animal.species,
        **_serialize_section(dominant, assumed),
        "withers_height": dominant.withers_height,
        "assumed": list(assumed),
        "rests_on_assumed_height": _HEIGHT_DEPENDENT_KEYS if "withers_height" in assumed else (),
    }
    if alignment := animal.audio_alignment:
        entry["sound"] = {"offset": alignment.offset, "ignored": alignment.ignored}
    sections = [_serialize_section(section, assumed) for section in animal.sections]
    return _round_floats(entry | {"sections": sections})


def write_gait_json(sequence: PoseSequence, animals: Sequence[AnimalGait], directory: Path) -> None:
    """Write ``gait.json``. A sequence with horse meshes also gets the key ``horses``."""
    entries = [serialize_animal(animal, sequence.metadata.assumed) for animal in animals]
    content = {"capture_rate": sequence.metadata.capture_rate, "animals": entries}
    if any(body.parameters for body in sequence.bodies):
        content["horses"] = list(map(convert_to_horse_entry, entries))
    (directory / "gait.json").write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")


def get_stride_measures(stride: Stride, section: Section) -> dict[str, float | None]:
    """Return the measures of ``stride`` by column. Durations need ``section``'s frequency."""
    is_real_time = section.stride_frequency is not None
    measures = {
        **{
            name: getattr(stride, name) if is_real_time else None
            for name in _TIME_DEPENDENT_COLUMNS
        },
        "duty_factor": stride.duty_factor,
        "stride_length": stride.length,
        "overreach": stride.overreach,
    }
    if stride.angles is not None:
        joints = JOINTS[LIMBS[stride.limb].partition("_")[2]]
        for joint, angles in zip(joints, stride.angles.T, strict=True):
            measures |= {
                f"{joint}_min": angles.min(),
                f"{joint}_max": angles.max(),
                f"{joint}_range": np.ptp(angles),
            }
    return measures


def write_strides_csv(
    sequence: PoseSequence, animals: Sequence[AnimalGait], directory: Path
) -> None:
    """Write ``strides.csv``, with one row for each stride of each limb."""
    frames = sequence.first_frame + np.arange(sequence.frame_count, dtype=float)
    has_times = "frame_rate" not in sequence.metadata.assumed
    rows = (
        {
            "animal": animal_id,
            "section": section_id,
            "gait": section.gait,
            "limb": LIMBS[stride.limb],
            "touch_down": stride.touch_down if has_times else None,
            "lift_off": stride.lift_off if has_times else None,
            "touch_down_frame": np.interp(stride.touch_down, sequence.timestamps, frames),
            "lift_off_frame": np.interp(stride.lift_off, sequence.timestamps, frames),
            **get_stride_measures(stride, section),
        }
        for animal_id, animal in enumerate(animals, start=1)
        for section_id, section in enumerate(animal.sections, start=1)
        for stride in section.strides
    )
    with (directory / "strides.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, _STRIDE_COLUMNS)
        writer.writeheader()
        writer.writerows(map(_round_floats, rows))
