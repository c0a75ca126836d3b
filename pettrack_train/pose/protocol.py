"""The model interface that prediction and evaluation require."""

import os
from pathlib import Path
from typing import Protocol

import numpy as np

from pettrack_train.core.paths import StrPath
from pettrack_train.core.skeleton import Skeleton
from pettrack_train.pose.types import Pose


class PoseModel(Protocol):
    """A loaded ``Predictor``, or any object with the same interface."""

    @property
    def skeleton(self) -> Skeleton: ...

    @property
    def mean_pose(self) -> np.ndarray: ...

    def predict(
        self,
        image: np.ndarray,
        boxes: np.ndarray | None,
        *,
        focal: float | None,
        withers_height: float | None,
        principal_point: tuple[float, float],
    ) -> list[Pose]: ...


# A loaded model, a model directory, the name of a packaged model, or None for the default one.
ModelSource = PoseModel | StrPath | None


def load_pose_model(
    source: ModelSource,
    device: str = "auto",
    backbone: StrPath | None = None,
    detector: StrPath | None = None,
) -> PoseModel:
    """Load ``source`` with ``Predictor.load``. A loaded model is returned unchanged."""
    if not (source is None or isinstance(source, str | os.PathLike)):
        return source
    from pettrack_train.pose.predictor import Predictor

    path = None if source is None else Path(source)
    return Predictor.load(path, device=device, backbone=backbone, detector=detector)
