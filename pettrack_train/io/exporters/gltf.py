"""Write a pose sequence as binary glTF: a skinned mesh per animal, and the video's camera."""

import json
import math
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from pettrack_train.core.body_model import compute_vertex_normals
from pettrack_train.core.kinematics import matrices_to_quaternions
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.time_series import iter_blocks
from pettrack_train.core.world import Space
from pettrack_train.io.exporters.animation import (
    CAMERA_TO_FILE,
    REST_TO_FILE,
    compute_camera_poses,
    read_keyframes,
)

# Enumerations of the glTF 2.0 specification.
_COMPONENT_TYPES = {"uint8": 5121, "uint32": 5125, "float32": 5126}
_ACCESSOR_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 34962, 34963
_HEADER_BYTES = 12 + 2 * 8  # the file header and two chunk headers
_NEAR_CLIP_METERS = 0.05
_COAT_MATERIAL = {"baseColorFactor": [0.55, 0.42, 0.3, 1], "metallicFactor": 0}

# A node index, the name of its animated property, and the property's value in each frame.
type _Channel = tuple[int, str, np.ndarray]


class _Document:
    """The top-level arrays of a glTF file, and the binary buffer that its accessors refer to."""

    def __init__(self) -> None:
        self.arrays: dict[str, list[Any]] = defaultdict(list)
        self.buffer = bytearray()

    def add_item(self, array_name: str, **properties: Any) -> int:
        """Append an object with the ``properties`` that are not ``None``, and return its index."""
        self.arrays[array_name].append(
            {key: value for key, value in properties.items() if value is not None}
        )
        return len(self.arrays[array_name]) - 1

    def add_accessor(self, values: np.ndarray, target: int | None = None) -> int:
        """Append ``values`` (N, ...) to the buffer, and return the index of their accessor."""
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        rows = values.reshape(len(values), -1)
        view = self.add_item(
            "bufferViews",
            buffer=0,
            byteOffset=len(self.buffer),
            byteLength=rows.nbytes,
            target=target,
        )
        self.buffer += rows.tobytes()
        return self.add_item(
            "accessors",
            bufferView=view,
            componentType=_COMPONENT_TYPES[rows.dtype.name],
            count=len(rows),
            type=_ACCESSOR_TYPES[rows.shape[1]],
            min=rows.min(axis=0).tolist(),
            max=rows.max(axis=0).tolist(),
        )

    def write(self, path: Path) -> None:
        """Write the document in the GLB container format."""
        self.add_item("buffers", byteLength=len(self.buffer))
        root = {"asset": {"version": "2.0", "generator": "PetTrack"}, "scene": 0, **self.arrays}
        text = json.dumps(root).encode()
        text += b" " * (-len(text) % 4)
        with path.open("wb") as file:
            file.write(
                struct.pack("<4sII", b"glTF", 2, _HEADER_BYTES + len(text) + len(self.buffer))
            )
            for chunk_type, chunk in ((b"JSON", text), (b"BIN\0", self.buffer)):
                file.writelines([struct.pack("<I4s", len(chunk), chunk_type), chunk])


def write_glb(sequence: PoseSequence, path: str | Path, space: Space = "world") -> None:
    """Write the camera and every animal, in the coordinate frame ``space``.

    An animal has the scale 0 in the frames in which it is absent.
    """
    document = _Document()
    camera_node, channels = _add_camera(document, sequence, space)
    document.add_item("materials", name="coat", pbrMetallicRoughness=_COAT_MATERIAL)
    times = document.add_accessor(sequence.timestamps - sequence.timestamps[0])
    root_nodes = [camera_node]
    for animal in range(len(sequence.bodies)):
        joint_nodes, mesh_node = _add_animal(document, sequence, animal)
        root_nodes += [joint_nodes[0], mesh_node]
        channels += _compute_animal_channels(sequence, animal, joint_nodes, space)
    samplers = [
        {
            "input": times,
            "output": document.add_accessor(values),
            "interpolation": "STEP" if name == "scale" else "LINEAR",
        }
        for _, name, values in channels
    ]
    targets = [
        {"sampler": index, "target": {"node": node, "path": name}}
        for index, (node, name, _) in enumerate(channels)
    ]
    document.add_item("animations", name="track", samplers=samplers, channels=targets)
    document.add_item("scenes", nodes=root_nodes)
    document.write(Path(path))


def _add_camera(
    document: _Document, sequence: PoseSequence, space: Space
) -> tuple[int, list[_Channel]]:
    """Add the camera, and return its node and, in world space, its animation channels."""
    width, height = sequence.metadata.image_size
    perspective = {
        "yfov": 2 * math.atan(height / 2 / sequence.camera[1, 1]),
        "aspectRatio": width / height,
        "znear": _NEAR_CLIP_METERS,
    }
    camera = document.add_item("cameras", type="perspective", perspective=perspective)
    curves = {}
    if sequence.world is not None and space == "world":
        rotations, positions = compute_camera_poses(
            sequence, np.arange(sequence.frame_count), space
        )
        quaternions = _to_continuous_xyzw(matrices_to_quaternions(rotations @ CAMERA_TO_FILE))
        curves = {"translation": positions, "rotation": quaternions}
    initial_values = {name: values[0].tolist() for name, values in curves.items()}
    node = document.add_item("nodes", name="camera", camera=camera, **initial_values)
    return node, [(node, name, values) for name, values in curves.items()]


def _add_animal(document: _Document, sequence: PoseSequence, animal: int) -> tuple[list[int], int]:
    """Add an animal's skeleton and skinned mesh, and return the joint nodes and the mesh node."""
    body, parents = sequence.bodies[animal], sequence.skeleton.parents
    rest = body.rest[: len(parents)] @ REST_TO_FILE.T
    first_node = len(document.arrays["nodes"])
    joint_nodes = [
        document.add_item(
            "nodes",
            name=name,
            translation=(rest[joint] - rest[max(parents[joint], 0)]).tolist(),
            children=[first_node + child for child, parent in enumerate(parents) if parent == joint]
            or None,
        )
        for joint, name in enumerate(sequence.skeleton.joint_names)
    ]
    # glTF matrices are column-major, so the translation is in the last row.
    inverse_binds = np.tile(np.eye(4), (len(rest), 1, 1))
    inverse_binds[:, 3, :3] = -rest
    vertices = body.skin.vertices @ REST_TO_FILE.T
    attributes = {
        "POSITION": vertices,
        "NORMAL": compute_vertex_normals(vertices, body.skin.faces),
        "JOINTS_0": body.skin.joints,
        "WEIGHTS_0": body.skin.weights,
    }
    primitive = {
        "attributes": {
            name: document.add_accessor(values, _ARRAY_BUFFER)
            for name, values in attributes.items()
        },
        "indices": document.add_accessor(body.skin.faces.ravel(), _ELEMENT_ARRAY_BUFFER),
        "material": 0,
    }
    return joint_nodes, document.add_item(
        "nodes",
        name=f"animal{animal + 1}",
        mesh=document.add_item("meshes", primitives=[primitive]),
        skin=document.add_item(
            "skins", joints=joint_nodes, inverseBindMatrices=document.add_accessor(inverse_binds)
        ),
    )


def _compute_animal_channels(
    sequence: PoseSequence, animal: int, joint_nodes: list[int], space: Space
) -> list[_Channel]:
    """Return the translation and scale of the root, and the rotation of each joint."""
    roots = np.empty((sequence.frame_count, 3))
    quaternions = np.empty((sequence.frame_count, len(joint_nodes), 4), np.float32)
    for block in iter_blocks(sequence.frame_count):
        roots[block], rotations = read_keyframes(
            sequence, animal, np.arange(block.start, block.stop), space
        )
        quaternions[block] = matrices_to_quaternions(rotations)
    quaternions = _to_continuous_xyzw(quaternions)
    return [
        (joint_nodes[0], "translation", roots),
        (joint_nodes[0], "scale", np.outer(sequence.present[:, animal], np.ones(3))),
        *((node, "rotation", quaternions[:, joint]) for joint, node in enumerate(joint_nodes)),
    ]


def _to_continuous_xyzw(wxyz: np.ndarray) -> np.ndarray:
    """Reorder (T, ..., 4) quaternions to xyzw, with signs that interpolate the short way round."""
    xyzw = wxyz[..., [1, 2, 3, 0]]
    flips_sign = (xyzw[1:] * xyzw[:-1]).sum(axis=-1) < 0
    xyzw[1:][np.logical_xor.accumulate(flips_sign)] *= -1
    return xyzw
