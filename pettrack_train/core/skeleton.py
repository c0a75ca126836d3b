"""The names and the hierarchy of a dataset's or a model's keypoints."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

TRUNK = slice(0, 4)  # the joints from the pelvis to the chest


@dataclass(frozen=True)
class Skeleton:
    """P keypoints, of which the first J are joints. Parents precede their children.

    Attributes:
        joint_names: J names.
        parents: each joint's parent; -1 for the root.
        keypoint_names: P names.
        keypoint_parents: each keypoint's parent joint; -1 for the root.
        flip_index: each keypoint's counterpart on the other side of the body.
    """

    joint_names: tuple[str, ...]
    parents: tuple[int, ...]
    keypoint_names: tuple[str, ...]
    keypoint_parents: tuple[int, ...]
    flip_index: tuple[int, ...]

    @property
    def edges(self) -> tuple[tuple[int, int], ...]:
        """The (parent, child) pairs of keypoint indices."""
        pairs = enumerate(self.keypoint_parents)
        return tuple((parent, child) for child, parent in pairs if parent >= 0)

    def get_subtree(self, name: str) -> list[int]:
        """Return the indices of the keypoint ``name`` and its descendants; [] if it is unknown."""
        subtree = [index for index, other in enumerate(self.keypoint_names) if other == name]
        for parent, child in self.edges:
            if parent in subtree:
                subtree.append(child)
        return subtree

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the fields as JSON values."""
        return {key: list(value) for key, value in asdict(self).items()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Build a skeleton from the result of :meth:`to_dict` or from HDF5 attributes."""
        return cls(
            joint_names=tuple(map(str, values["joint_names"])),
            parents=tuple(map(int, values["parents"])),
            keypoint_names=tuple(map(str, values["keypoint_names"])),
            keypoint_parents=tuple(map(int, values["keypoint_parents"])),
            flip_index=tuple(map(int, values["flip_index"])),
        )
