"""What the training runs of both kinds of horse network have in common."""

from typing import Any

from pettrack_train.core.validation import Settings
from pettrack_train.io.migrations.horse_models import upgrade_weight_names
from pettrack_train.models.clhop_settings import HorsePreset
from pettrack_train.models.horse_description import DESCRIPTION_FILENAME, read_horse_description
from pettrack_train.models.motion_settings import SequencePreset
from pettrack_train.training.module import TrainingModule
from pettrack_train.training.run_directory import RunDirectory

STAGE = "regressor"


def is_run_finished(
    run: RunDirectory, model_format: str, preset: Settings, data_fingerprint: str, seed: int
) -> bool:
    """Return whether ``run`` has finished. Raise if it was started with other arguments."""
    if not run.has_started(DESCRIPTION_FILENAME):
        return False
    stored = read_horse_description(run.path)
    run.validate_unchanged(stored, {"format": model_format})
    run.validate_unchanged(
        stored | type(preset)(**stored["settings"]).model_dump(),
        preset.model_dump() | {"data": data_fingerprint, "seed": seed},
    )
    return bool(stored.get("finished"))


class HorseTrainingModule[PresetT: HorsePreset | SequencePreset](TrainingModule):
    """Keeps the weights with the lowest validation metric, of which there is one."""

    title, learning_rate_setting = "Horse", "rate"
    run: RunDirectory
    preset: PresetT

    def get_learning_rate(self, name: str) -> float:
        return self.preset.rate

    def is_better(self, scores: dict[str, float], best: dict[str, float]) -> bool:
        return all(scores[name] < best[name] for name in scores)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # Checkpoints load non-strictly, so weights under other names would be skipped silently.
        checkpoint["state_dict"] = upgrade_weight_names(checkpoint["state_dict"])
