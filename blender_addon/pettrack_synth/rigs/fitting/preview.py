"""A contact sheet on which the user checks the keypoints of a fitted rig. It needs no Blender."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from ...animal.motion.pose_library import build_pose_library
from ...animal.skeleton import JOINT_COUNT, KEYPOINT_NAMES, PARENTS
from ...geometry.mesh import compute_vertex_normals
from ...geometry.rasterizer import compute_barycentric_weights, rasterize_triangles
from ...geometry.rotations import euler_to_matrix, normalize_vectors
from ..rig import Rig
from .model import RiggedAnimal

_TILE_SIZE = 480  # pixels
_SIDE_COLOURS, _MIDLINE_COLOUR = {"left": "#1e90ff", "right": "#ff4030"}, "#ffe040"
_CAPTION = "Blue: left. Red: right. Dots: joints. Rings: landmarks. Crosses: not valid."
_FACE_SUFFIXES = ("nose", "chin", "poll", "throat", "eye", "ear", "ear_tip")


def draw_rig_preview(animal: RiggedAnimal) -> Image.Image:
    """Draw the rest pose from two sides, the face, and three built-in postures."""
    model, library = animal.model, build_pose_library(animal.asset.species)
    rest = animal.placement.measurements.cloud.vertices, animal.placement.keypoints
    all_indices = range(len(KEYPOINT_NAMES))
    left_indices = [i for i in all_indices if not KEYPOINT_NAMES[i].startswith("right")]
    face_indices = [i for i in all_indices if KEYPOINT_NAMES[i].endswith(_FACE_SUFFIXES)]
    tiles = [
        _draw_tile(animal, "left side, rest pose", *rest, left_indices, euler_to_matrix(90)),
        _draw_tile(animal, "front right", *rest, all_indices, euler_to_matrix(-40, 20)),
        _draw_tile(animal, "face", *rest, face_indices, euler_to_matrix(25, 5)),
    ]
    postures = [name for name in ("walk", "sit", "gallop", "lie") if name in library.poses]
    for posture in postures[:3]:
        body = model.apply_pose(np.zeros(len(model.shape_names)), library.poses[posture][0])
        tiles.append(
            _draw_tile(
                animal, posture, body.vertices, body.keypoints, all_indices, euler_to_matrix(70, 10)
            )
        )
    sheet = Image.new("RGB", (3 * _TILE_SIZE, 2 * _TILE_SIZE + 24))
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % 3 * _TILE_SIZE, index // 3 * _TILE_SIZE))
    ImageDraw.Draw(sheet).text((6, 2 * _TILE_SIZE + 6), _CAPTION)
    return sheet


def _draw_tile(
    animal: RiggedAnimal,
    title: str,
    vertices: np.ndarray,
    keypoints: np.ndarray,
    indices: Sequence[int],
    camera: np.ndarray,
) -> Image.Image:
    """Draw the keypoints ``indices``, orthographically along -x of the rotation ``camera``.

    A view of few keypoints is a close-up, in which they are labelled.
    """
    vertices, keypoints = vertices @ camera, keypoints @ camera
    is_close_up = len(indices) < JOINT_COUNT // 2
    framed = (keypoints[list(indices)] if is_close_up else vertices)[:, 1:]
    center = (framed.min(0) + framed.max(0)) / 2
    extent = _TILE_SIZE * (0.7 if is_close_up else 0.92)
    scale = extent / np.ptp(framed, axis=0).max() * np.array([1, -1])
    image = _render_mesh(animal.rig, vertices, (vertices[:, 1:] - center) * scale + _TILE_SIZE / 2)
    pixels = (keypoints[:, 1:] - center) * scale + _TILE_SIZE / 2
    draw = ImageDraw.Draw(image)
    draw.text((6, 6), title)
    for index in indices:
        name, (x, y) = KEYPOINT_NAMES[index], pixels[index]
        colour = _SIDE_COLOURS.get(name.partition("_")[0], _MIDLINE_COLOUR)
        if 0 < index < JOINT_COUNT:
            draw.line((x, y, *pixels[PARENTS[index]]), colour)
        if not animal.model.keypoint_valid[index]:
            draw.line((x - 4, y - 4, x + 4, y + 4, x, y, x - 4, y + 4, x + 4, y - 4), "magenta", 2)
        elif index < JOINT_COUNT:
            draw.ellipse((x - 3, y - 3, x + 3, y + 3), colour, "black")
        else:
            draw.ellipse((x - 5, y - 5, x + 5, y + 5), None, colour, 2)
        if is_close_up:
            draw.text((x + 7, y - 5), name)
    return image


def _render_mesh(rig: Rig, vertices: np.ndarray, pixels: np.ndarray) -> Image.Image:
    """Rasterize the textured mesh, given camera-space ``vertices`` (V, 3) and ``pixels`` (V, 2)."""
    depths = 20 - vertices[:, 0] / np.ptp(vertices)
    face_map = rasterize_triangles(pixels, depths, rig.faces, (_TILE_SIZE, _TILE_SIZE)).face
    rows, columns = np.nonzero(face_map >= 0)
    face_indices = face_map[rows, columns]
    corners = rig.faces[face_indices]
    weights = compute_barycentric_weights(np.stack([columns, rows], 1), pixels, depths, corners)
    corner_normals = compute_vertex_normals(vertices, rig.faces)[corners]
    normals = normalize_vectors(np.einsum("nc,ncd->nd", weights, corner_normals))
    size = np.array(rig.texture_size)
    uv = np.einsum("nc,ncd->nd", weights, rig.uv[face_indices])
    u, v = np.clip(uv * size, 0, size - 1).astype(int).T
    shading = 0.45 + 0.55 * np.abs(normals @ normalize_vectors(np.array([0.8, -0.3, 0.5])))
    image = np.full((_TILE_SIZE, _TILE_SIZE, 3), (70, 84, 78), np.uint8)
    image[rows, columns] = (20 + 0.9 * rig.texture[v, u]) * shading[:, None]
    return Image.fromarray(image)
