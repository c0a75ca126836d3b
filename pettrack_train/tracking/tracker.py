"""A loaded pose model, which can track any number of videos."""

import numpy as np

from pettrack_train.core.estimates import EstimateStore
from pettrack_train.core.paths import StrPath
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.threads import ThreadPool, resolve_thread_count
from pettrack_train.io.annotations.keypoint_sets import keypoint_set
from pettrack_train.io.video.reader import Video
from pettrack_train.models.packaged import DEFAULT_VIDEO_MODEL, find_body_files, find_model
from pettrack_train.pose.estimator import Estimator
from pettrack_train.tracking.association.associator import Associator
from pettrack_train.tracking.association.stage import detect_and_associate
from pettrack_train.tracking.config import TrackConfig

_MAX_CONCURRENT_CROPS = 3  # keyframes supply no more, so further threads work within each call


class Tracker:
    """A pose model for video. Load it once and pass it as ``model=`` to process many videos.

    Attributes:
        threads: the number of threads per video.
        estimator: the pose network.
        skeleton: its keypoints.
        body_files: the body model file of each species.
    """

    def __init__(
        self,
        model: StrPath | None = None,
        *,
        device: str = "auto",
        backbone: StrPath | None = None,
        runtime: str = "auto",
        threads: int | None = None,
    ) -> None:
        """Load a model.

        Args:
            model: a model directory or a packaged model's name. The default is ``fast``.
            device: ``auto``, ``cpu``, ``mps`` or ``cuda``.
            backbone: a file or directory that replaces the backbone weights of the model hub.
            runtime: ``int8`` or ``onnx`` (fp32) in ONNX Runtime; ``bf16`` or ``fp32`` in torch.
                ``auto`` is ``int8`` on a CPU and ``fp32`` on a GPU.
            threads: by default one per core. The results do not depend on it.
        """
        self.threads = resolve_thread_count(threads)
        directory = find_model(model, DEFAULT_VIDEO_MODEL)
        self.body_files = find_body_files(directory)
        estimator = Estimator.load(directory, device, backbone, runtime, group_peaks=True)
        self.estimator = estimator.with_threads(self.threads)
        self.skeleton = estimator.model.skeleton
        self._concurrent_crops = min(self.threads, _MAX_CONCURRENT_CROPS)
        spare_threads = self.threads - self._concurrent_crops
        self._concurrent_estimator = estimator.with_threads(1 + spare_threads)

    def detect_and_associate(self, video: Video, config: TrackConfig) -> PoseSequence:
        """Run the first stage of every offline pipeline, which yields each track's estimates."""
        keypoint_set(config.keypoints, self.skeleton)  # Fail before tracking, not after it.
        with ThreadPool(self._concurrent_crops) as pool:
            return detect_and_associate(video, self._concurrent_estimator, config, pool)

    def create_live_associator(self, camera: np.ndarray, config: TrackConfig) -> Associator:
        """Return a causal associator that spends all threads on one crop at a time."""
        return Associator(self.estimator, camera, config, is_live=True)

    def classify_species(self, store: EstimateStore) -> str:
        """Return the most probable species of a track's confident estimates."""
        probabilities = store.sample_confident().species_probabilities.mean(axis=0)
        return self.estimator.model.get_species_name(probabilities)


def load_tracker(
    model: Tracker | StrPath | None, config: TrackConfig, default: str | None = None
) -> Tracker:
    """Return ``model`` if it is loaded; otherwise load it, or ``default``, as ``config`` says."""
    if isinstance(model, Tracker):
        return model
    return Tracker(
        model or default, device=config.device, backbone=config.backbone, runtime=config.runtime
    )
