"""The skeleton and keypoints that all species share.

In the rest pose the animal stands on z = 0 and faces +x, +y is its left, and every joint rotation
is the identity. The keypoints are the joints followed by the surface landmarks.
"""

from collections.abc import Sequence

import numpy as np

SIDES = ("left", "right")
SPINE = ("pelvis", "loin", "back", "chest", "neck_base", "neck_middle", "head")
TAIL = ("tail_1", "tail_2", "tail_3", "tail_4", "tail_5")
EAR = ("ear_root", "ear_middle")
FRONT_LEG = ("scapula", "shoulder", "elbow", "carpus", "front_fetlock", "front_toe")
HIND_LEG = ("hip", "stifle", "hock", "hind_fetlock", "hind_toe")
MIRROR_Y = (1, -1, 1)  # multiplying a point by this reflects it in the sagittal plane


def add_side_prefix(side: str, names: Sequence[str]) -> tuple[str, ...]:
    """Return each of ``names`` prefixed with ``side``, as in ``left_elbow``."""
    return tuple(f"{side}_{name}" for name in names)


def get_mirrored_name(name: str) -> str:
    """Return ``name`` with its left or right prefix swapped; a midline name is unchanged."""
    side, _, base_name = name.partition("_")
    return f"{SIDES[1 - SIDES.index(side)]}_{base_name}" if side in SIDES else name


def compute_ancestry(parents: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return a matrix (N, N) whose ``[a, b]`` is True if ``a`` is ``b`` or an ancestor of ``b``.

    ``parents`` (N,) is -1 for a root, and lists a parent before its children.
    """
    ancestry = np.eye(len(parents), dtype=bool)
    for child, parent in enumerate(parents):
        if parent >= 0:
            ancestry[:, child] |= ancestry[:, parent]
    return ancestry


def _link_chain(root_parent: str, names: Sequence[str]) -> dict[str, str]:
    """Map each joint of the chain ``names`` to its parent."""
    return dict(zip(names, (root_parent, *names), strict=False))


def _get_body_part(joint_name: str) -> str:
    side, _, base_name = joint_name.partition("_")
    if base_name in FRONT_LEG[2:]:
        return f"{side}_front_leg"
    if base_name in HIND_LEG[1:]:
        return f"{side}_hind_leg"
    if joint_name in ("head", "jaw") or base_name in EAR:
        return "head"
    return "tail" if joint_name in TAIL else "trunk"


_JOINT_PARENTS = {
    **_link_chain("", SPINE),
    "jaw": "head",
    **_link_chain("pelvis", TAIL),
    **{
        joint: parent
        for root_parent, chain in (("head", EAR), ("chest", FRONT_LEG), ("pelvis", HIND_LEG))
        for side in SIDES
        for joint, parent in _link_chain(root_parent, add_side_prefix(side, chain)).items()
    },
}
_PAIRED_LANDMARK_PARENTS = {
    "eye": "head",
    "ear": "head",
    "ear_tip": "{}_ear_middle",
    "front_elbow": "{}_elbow",
    "front_knee": "{}_carpus",
    "front_paw": "{}_front_toe",
    "back_elbow": "{}_stifle",
    "back_knee": "{}_hock",
    "back_paw": "{}_hind_toe",
}
_LANDMARK_PARENTS = {
    "nose": "head",
    "chin": "jaw",
    "poll": "head",
    "throat": "neck_middle",
    "withers": "neck_base",
    "tailbase": "pelvis",
    "tail_tip": "tail_5",
    **{
        f"{side}_{name}": joint.format(side)
        for name, joint in _PAIRED_LANDMARK_PARENTS.items()
        for side in SIDES
    },
}

JOINT_NAMES = tuple(_JOINT_PARENTS)
JOINT_COUNT = len(JOINT_NAMES)
LANDMARK_NAMES = tuple(_LANDMARK_PARENTS)
KEYPOINT_NAMES = JOINT_NAMES + LANDMARK_NAMES
KEYPOINT_INDEX = {name: index for index, name in enumerate(KEYPOINT_NAMES)}
PARENTS = tuple(KEYPOINT_INDEX.get(parent, -1) for parent in _JOINT_PARENTS.values())
KEYPOINT_PARENTS = PARENTS + tuple(KEYPOINT_INDEX[joint] for joint in _LANDMARK_PARENTS.values())
FLIP_INDEX = tuple(KEYPOINT_INDEX[get_mirrored_name(name)] for name in KEYPOINT_NAMES)
# The body part that each joint moves: trunk, head, tail, or one leg below the trunk.
JOINT_PARTS = tuple(map(_get_body_part, JOINT_NAMES))
