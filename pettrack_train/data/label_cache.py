"""All labels of a dataset in memory, so that creating a view reads only an image."""

import numpy as np

from pettrack_train.core.kinematics import quaternions_to_matrices
from pettrack_train.io.shards.dataset import ShardDataset

_ANIMAL_FIELDS = (
    *("sample", "species", "bbox", "keypoints_2d", "keypoints_3d", "visibility", "rotations"),
    *("keypoint_valid", "joint_valid", "withers_height"),
)
_MIN_BOX_SIDE = 8  # pixels


class LabelCache:
    """The labels of ``dataset``. A *row* is one animal in one sample.

    Attributes:
        arrays: the ``animals/`` arrays of all shards by name, indexed by row.
        species_index: (rows,) indices into ``species``.
        is_untruncated: (rows,) true where the animal is visible and touches no image border.
        intrinsics: (samples, 3, 3).
        world_to_camera: (samples, 4, 4).
        ground_covers: (samples,) the rendered cover: ``grass``, ``sand``, ``bedding`` or empty.
        render_size: width and height of the images.
    """

    def __init__(self, dataset: ShardDataset) -> None:
        self.dataset, self.skeleton = dataset, dataset.skeleton
        columns = dataset.read_columns(
            ["K", "world_to_camera", "footing", *(f"animals/{name}" for name in _ANIMAL_FIELDS)]
        )
        self.arrays = {name: columns[f"animals/{name}"] for name in _ANIMAL_FIELDS}
        names, self.species_index = np.unique(self.arrays.pop("species"), return_inverse=True)
        self.species = tuple(map(str, names))
        self.intrinsics, self.world_to_camera = columns["K"], columns["world_to_camera"]
        self.has_distortion = dataset.has_distortion
        self.ground_covers = columns["footing"].astype(str)
        height, width = dataset.read(0, ["mask"]).mask.shape
        self.render_size = (width, height)
        self._first_rows = self.arrays["sample"].searchsorted(np.arange(len(dataset) + 1))
        corner, extent = self.arrays["bbox"][:, :2], self.arrays["bbox"][:, 2:]
        is_inside = (corner > 0) & (corner + extent < self.render_size)
        self.is_untruncated = (is_inside & (extent >= _MIN_BOX_SIDE)).all(axis=1)

    def get_sample_rows(self, sample_index: int) -> range:
        """Return the rows of the animals in one sample."""
        return range(self._first_rows[sample_index], self._first_rows[sample_index + 1])

    def find_rows(self, sample_indices: np.ndarray) -> np.ndarray:
        """Return the rows of the animals in any of ``sample_indices``."""
        return np.flatnonzero(np.isin(self.arrays["sample"], sample_indices))

    def get_rotation_matrices(self, row: int) -> np.ndarray:
        """Return the (J, 3, 3) global rotations of a row, with the identity for invalid joints."""
        quaternions = self.arrays["rotations"][row].copy()
        quaternions[~self.arrays["joint_valid"][row].astype(bool)] = (1, 0, 0, 0)
        return quaternions_to_matrices(quaternions)

    def compute_mean_pose(self, sample_indices: np.ndarray) -> np.ndarray:
        """Return the (P, 3) mean keypoints in the root joint's frame, in withers heights."""
        rows = self.find_rows(sample_indices)
        keypoints, is_valid = self.arrays["keypoints_3d"][rows], self.arrays["keypoint_valid"][rows]
        root_rotations = quaternions_to_matrices(self.arrays["rotations"][rows, 0])
        heights = self.arrays["withers_height"][rows, None, None]
        local_keypoints = (keypoints - keypoints[:, :1]) @ root_rotations / heights
        total = np.where(is_valid[..., None], local_keypoints, 0).sum(axis=0)
        return total / np.maximum(is_valid.sum(axis=0), 1)[:, None]
