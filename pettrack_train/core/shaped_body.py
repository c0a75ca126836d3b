"""A body model with fixed shape coefficients, posed in NumPy."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from pettrack_train.core.body_model import Skin
from pettrack_train.core.kinematics import Bones
from pettrack_train.core.pose_sequence import Body, BodyParameters
from pettrack_train.core.skeleton import Skeleton


def get_skeleton(model: Mapping[str, np.ndarray]) -> Skeleton:
    """Return the skeleton of a body model's arrays."""
    return Skeleton.from_dict({**model, "parents": [-1, *model["kintree_table"][0, 1:]]})


class ShapedBody:
    """One instance of a body model. Its points are in withers heights.

    Attributes:
        shape: (S,) blendshape coefficients.
        skeleton: the model's keypoints.
        height: the withers height in model units.
        rest_root: (3,) the root joint at rest, in model units.
        bones: the rest skeleton.
    """

    def __init__(self, model: Mapping[str, np.ndarray], shape: np.ndarray) -> None:
        self._model = model
        self.shape = shape
        self.skeleton = get_skeleton(model)
        vertices = model["v_template"] + model["shapedirs"] @ shape
        rest = np.concatenate([model["J_regressor"], model["landmark_regressor"]]) @ vertices
        withers = rest[self.skeleton.keypoint_names.index("withers")]
        self.height = float(withers[2] - rest[:, 2].min())
        self.rest_root = rest[0]
        self.bones = Bones(self.skeleton, (rest - self.rest_root) / self.height)
        self._vertices = (vertices - self.rest_root) / self.height
        is_used = model["landmark_regressor"].any(axis=0)
        self._landmark_regressor = model["landmark_regressor"][:, is_used]
        self._landmark_skin = Skin.from_dense_weights(
            self._vertices[is_used], np.empty((0, 3)), model["weights"][is_used]
        )

    def to_body(self, withers_height: float, species: str = "horse") -> Body:
        """Return the body scaled to ``withers_height`` metres, with its model parameters."""
        vertices, rest = withers_height * self._vertices, withers_height * self.bones.rest
        skin = Skin.from_dense_weights(vertices, self._model["f"], self._model["weights"])
        parameters = BodyParameters(self.shape, withers_height / self.height, self.rest_root)
        return Body(species, withers_height, rest, skin, parameters)

    def compute_global_rotations(self, orientation: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """Return global rotations (T, J, 3, 3).

        Args:
            orientation: (T, 3, 3) the root's rotation.
            pose: (T, J - 1, 3) rotation vectors, each relative to the joint's parent.
        """
        local = Rotation.from_rotvec(pose.reshape(-1, 3)).as_matrix().reshape(*pose.shape, 3)
        rotations = np.concatenate([orientation[:, None], local], axis=1)
        for joint, parent in enumerate(self.skeleton.parents[1:], start=1):
            rotations[:, joint] = rotations[:, parent] @ rotations[:, joint]
        return rotations

    def compute_keypoints(self, rotations: np.ndarray, root: np.ndarray) -> np.ndarray:
        """Return keypoints (T, P, 3) for global ``rotations`` (T, J, 3, 3) and ``root`` (T, 3).

        The landmarks are regressed from the skinned mesh, so they are not rigidly attached.
        """
        joints = self.bones.compute_keypoints(rotations, root)[:, : rotations.shape[1]]
        landmarks = [
            self._landmark_regressor @ self._landmark_skin.pose_vertices(self.bones.rest, *frame)
            for frame in zip(joints, rotations, strict=True)
        ]
        return np.concatenate([joints, landmarks], axis=1)
