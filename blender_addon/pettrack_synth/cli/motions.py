"""Generate clips without images, to train the horse motion network: poses, touch-downs, audio."""

import json
from pathlib import Path

import numpy as np

from ..config.spec import GenerationSpec, load_spec
from ..geometry.mesh import apply_smoothstep
from ..labels.schema import label_clip
from ..sampling.animals import sample_animal
from ..sampling.clips import sample_clip
from ..sampling.priors import compute_priors
from ..sampling.random_streams import SeedDomain, create_rng
from ..utils.files import write_atomically
from ..utils.npz import write_arrays

_POSTURE_CLIP_INTERVAL = 8  # every eighth clip blends two postures and has no strides


def _sample_gait_clip(spec: GenerationSpec, index: int) -> dict[str, np.ndarray]:
    clip = sample_clip(spec, index)
    labels = label_clip(clip)
    arrays = {"shape": clip.animal.shape, "pose": clip.motion.poses}
    return arrays | {key: labels[key] for key in ("touch_down", "sound", "sound_delay")}


def _sample_posture_clip(
    spec: GenerationSpec, index: int, template: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return a silent clip that blends two poses, with the array shapes of ``template``."""
    rng = create_rng(spec.seed, SeedDomain.POSTURE_CLIP, index)
    first, second = (sample_animal(rng, spec, spec.config.animals[0]) for _ in range(2))
    start = rng.uniform(-0.2, 0.8)
    weights = apply_smoothstep(np.linspace(0, 1, spec.config.clip_frames), start, start + 0.4)
    return {
        "shape": first.shape,
        "pose": first.pose + weights[:, None, None] * (second.pose - first.pose),
        "touch_down": np.full_like(template["touch_down"], np.nan),
        "sound": np.zeros_like(template["sound"]),
        "sound_delay": np.zeros_like(template["sound_delay"]),
    }


def run_motions(request_json: str) -> None:
    """Write a range of clips to one ``.npz`` file, and with clip 0 also the body model.

    ``request_json`` has ``config``, ``seed``, ``folder`` (the output directory) and ``numbers``
    (the start and stop clip indices).
    """
    request = json.loads(request_json)
    spec = load_spec(seed=request["seed"], overrides=request["config"])
    output_directory, (start, stop) = Path(request["folder"]), request["numbers"]
    clips = [_sample_gait_clip(spec, start)]
    for index in range(start + 1, stop):
        if (index + 1) % _POSTURE_CLIP_INTERVAL:
            clips.append(_sample_gait_clip(spec, index))
        else:
            clips.append(_sample_posture_clip(spec, index, clips[0]))
    if start == 0:
        pool = spec.asset_pools[spec.config.animals[0]]
        write_atomically(output_directory / "body.npz", pool.model.to_npz(**compute_priors(pool)))
    arrays = {name: np.array([clip[name] for clip in clips]) for name in clips[0]}
    arrays["pose"] = arrays["pose"].astype(np.float16)
    write_arrays(output_directory / f"motions-{start:06d}.npz", arrays)
