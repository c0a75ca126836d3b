"""Translucent, flat-shaded meshes on video frames, drawn with the painter's algorithm."""

from itertools import pairwise

import cv2
import numpy as np

from pettrack_train.core.camera import project_points
from pettrack_train.core.kinematics import quaternions_to_matrices
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.visualization.overlay_video import Painter
from pettrack_train.visualization.skeletons import Color
from pettrack_train.visualization.video_skeletons import SUBPIXEL_BITS, to_fixed_point

_ANIMAL_COLORS = ((130, 200, 255), (255, 190, 120), (160, 240, 160), (240, 160, 230))
_LIGHT_DIRECTION = np.array([-0.3, -0.6, -0.74], np.float32)  # camera axes, towards the light
_AMBIENT = 0.35
_OPACITY = 0.7
_NEAR_PLANE = 0.1  # metres
# Triangles are binned by depth and shade, and each bin is filled in one call.
_DEPTH_BINS = 12
_SHADE_BINS = 12


def make_mesh_painter(sequence: PoseSequence) -> Painter:
    """Return a painter that draws the mesh of each animal, from far to near."""
    faces = [body.skin.faces.T.astype(np.intp, order="C") for body in sequence.bodies]

    def paint_meshes(canvas: np.ndarray, frame: int, scale: float) -> None:
        layer, keypoints = canvas.copy(), sequence.keypoints_3d[frame]
        animals = np.flatnonzero(sequence.present[frame])
        for animal in animals[np.argsort(-keypoints[animals, 0, 2])]:
            body = sequence.bodies[animal]
            rotations = quaternions_to_matrices(sequence.rotations[frame, animal])
            joints = keypoints[animal, : len(rotations)]
            vertices = body.skin.pose_vertices(body.rest, joints, rotations)
            visible_faces, depths, diffuse = _cull_and_shade(vertices, faces[animal])
            vertices[:, 2] = np.maximum(vertices[:, 2], _NEAR_PLANE)
            pixels = to_fixed_point((project_points(sequence.camera, vertices) + 0.5) * scale - 0.5)
            if len(visible_faces):
                color = _ANIMAL_COLORS[animal % len(_ANIMAL_COLORS)]
                _fill_triangles(layer, pixels.take(visible_faces, axis=0), depths, diffuse, color)
        cv2.addWeighted(layer, _OPACITY, canvas, 1 - _OPACITY, 0, canvas)

    return paint_meshes


def _cull_and_shade(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, ...]:
    """Apply back-face and near-plane culling to ``faces`` (3, F) of camera-space ``vertices``.

    Returns:
        The N remaining faces (N, 3), their depths (N,) and their Lambertian shading (N,).
    """
    first, second, third = vertices.T.take(faces, axis=1).swapaxes(0, 1)
    # The cross product by components is faster than np.cross.
    (ax, ay, az), (bx, by, bz) = second - first, third - first
    normals = np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
    is_in_front = np.minimum(np.minimum(first[2], second[2]), third[2]) > _NEAR_PLANE
    visible = np.flatnonzero(((normals * first).sum(axis=0) < 0) & is_in_front)
    normals = normals.take(visible, axis=1)
    diffuse = _LIGHT_DIRECTION @ normals / np.sqrt(np.square(normals).sum(axis=0))
    return faces.T.take(visible, axis=0), first[2].take(visible), diffuse.clip(0, 1)


def _fill_triangles(
    canvas: np.ndarray, triangles: np.ndarray, depths: np.ndarray, diffuse: np.ndarray, color: Color
) -> None:
    """Fill fixed-point ``triangles`` (N, 3, 2) from far to near."""
    depth_bins = (depths.max() - depths) * ((_DEPTH_BINS - 1) / (np.ptp(depths) + 1e-9))
    shade_bins = (diffuse * (_SHADE_BINS - 1)).round().astype(np.int16)
    bins = depth_bins.round().astype(np.int16) * _SHADE_BINS + shade_bins
    order = bins.argsort(kind="stable")
    triangles = triangles.take(order, axis=0)
    palette = np.outer(np.linspace(_AMBIENT, 1, _SHADE_BINS), color).tolist()
    starts = np.flatnonzero(np.diff(bins[order], prepend=-1)).tolist()
    for start, stop in pairwise([*starts, len(order)]):
        shade = palette[shade_bins[order[start]]]
        cv2.fillPoly(canvas, triangles[start:stop], shade, shift=SUBPIXEL_BITS)
