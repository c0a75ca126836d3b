"""``pettrack train horse``."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pettrack_train.core.paths import StrPath
from pettrack_train.core.validation import get_preset
from pettrack_train.errors import PetTrackError
from pettrack_train.models.clhop_settings import PRESETS, HorsePreset
from pettrack_train.models.horse_description import (
    CLHOP_FORMAT,
    DESCRIPTION_FILENAME,
    read_horse_description,
)
from pettrack_train.models.motion_settings import SEQUENCE_PRESET_NAME, SequencePreset
from pettrack_train.runtime.torch_devices import select_device
from pettrack_train.training.clhop.clips import PREPARED_FILENAME, RenderedClips, open_clips
from pettrack_train.training.clhop.train import train_clhop
from pettrack_train.training.hardware import Hardware
from pettrack_train.training.motion.train import train_sequence
from pettrack_train.training.run_directory import RunDirectory

logger = logging.getLogger(__name__)


def train_horse(
    data: StrPath,
    out: StrPath,
    preset: str | None = None,
    *,
    fusion: str = "early",
    supervision: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    body: StrPath | None = None,
    backgrounds: Sequence[StrPath] = (),
    backbone: StrPath | None = None,
    device: str = "auto",
    devices: int = 1,
    nodes: int = 1,
    seed: int = 0,
) -> Path:
    """Train a horse regressor. Repeating the call resumes an interrupted run.

    Args:
        data: a dataset of rendered clips, or the output of :func:`prepare_clips`.
        out: the run directory.
        preset: ``sequence`` for the packaged model's network, or ``default`` or ``paper`` for a
            CLHOP network. If omitted it is ``sequence``, unless the data, the options or the run
            in ``out`` require CLHOP, in which case it is ``default``.
        fusion: ``image`` for video only, ``early`` for audio in training and inference, or
            ``model`` for audio in training only.
        supervision: ``2d``, or ``3d`` to also use a rendered dataset's 3D labels, which
            ``sequence`` always does.
        overrides: settings of the preset to replace, by name.
        body: a body model file. The default is the dataset's, or else the packaged one.
        backgrounds: directories of background images for rendered clips.
        backbone: a file or directory of pretrained weights, in place of the model hub's.
        device: ``auto``, ``cpu``, ``mps``, ``cuda`` or ``cuda:N``.
        devices: the number of processes per node.
        nodes: the number of machines.
        seed: determines the initial weights and the batches.

    Returns:
        The run directory.
    """
    run, hardware = RunDirectory(Path(out)), Hardware(select_device(device), devices, nodes)
    overrides = dict(overrides or {})
    has_clhop_options = bool(fusion == "model" or supervision == "2d" or body)
    if preset is None:
        needs_clhop = has_clhop_options or _needs_clhop(Path(data), run, overrides)
        preset = "default" if needs_clhop else SEQUENCE_PRESET_NAME
        logger.info("Training the %s preset", preset)
    if preset == SEQUENCE_PRESET_NAME:
        if has_clhop_options:
            raise PetTrackError(
                f"--preset {preset} has no --fusion model, --supervision 2d or --body"
            )
        sequence_preset = SequencePreset(
            **({"hearing": 0} if fusion == "image" else {}) | overrides
        )
        clips = RenderedClips(Path(data), backgrounds)
        train_sequence(
            clips.dataset,
            clips.compositor,
            clips.fingerprint,
            run,
            sequence_preset,
            backbone,
            hardware,
            seed,
        )
    else:
        overrides = {"fusion": fusion, "supervision": supervision or "2d"} | overrides
        clhop_preset = get_preset(PRESETS, preset).apply_overrides(overrides)
        source = open_clips(Path(data), backgrounds)
        train_clhop(source, run, clhop_preset, body, backbone, hardware, seed)
    return run.path


def _needs_clhop(data: Path, run: RunDirectory, overrides: Mapping[str, Any]) -> bool:
    """Return whether the clips, a setting or an existing run rule out the sequence network."""
    clhop_settings = HorsePreset.model_fields.keys() - SequencePreset.model_fields.keys()
    if (run.path / DESCRIPTION_FILENAME).exists():
        return read_horse_description(run.path)["format"] == CLHOP_FORMAT
    return (data / PREPARED_FILENAME).exists() or not clhop_settings.isdisjoint(overrides)
