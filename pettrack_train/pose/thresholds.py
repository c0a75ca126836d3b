"""The thresholds of animal detection, for still images and video."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """Detection and suppression thresholds. All values are in [0, 1]."""

    min_center_score: float = 0.25
    """Minimum center score of a candidate from the built-in detection head."""
    min_detr_probability: float = 0.5
    """Minimum class probability of an animal or a person that DETR detects."""
    min_score_with_detr: float = 0.2
    """Minimum pose score in a box from DETR. It replaces the model's ``lowest_score``."""
    score_margin_without_detr: float = 0.15
    """Added to the model's ``lowest_score`` for a candidate that DETR did not detect."""
    max_person_iou: float = 0.25
    """A candidate above this IoU with a person is that person. Most held pets are below it."""
    max_containment: float = 0.8
    """A box with a larger fraction of its area inside an accepted box is a duplicate."""
    max_box_iou: float = 0.55
    """A box above this IoU with an accepted box is a duplicate."""
    keypoint_match_distance: float = 0.12
    """Two keypoints match below this distance, as a fraction of the longest side of their boxes."""
    max_pose_overlap: float = 0.5
    """Pose NMS removes a pose with this fraction of keypoints matched to a higher-scoring pose."""


THRESHOLDS = Thresholds()
