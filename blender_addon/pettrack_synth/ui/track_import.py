"""Convert a track to keyframed armatures and a camera.

``camera_to_scene`` is (T, 4, 4): the transform from camera to scene coordinates in each frame.
"""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..animal.skeleton import JOINT_NAMES, PARENTS
from ..io.track_reader import TrackedBody, TrackReader
from ..render.blender.keyframes import insert_keyframes
from ..utils.errors import SynthError
from . import armature

# The camera-to-scene transform of a camera at the origin that looks along +y.
_CAMERA_AT_ORIGIN = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_BLENDER_TO_OPENCV_CAMERA = np.diag([1.0, -1, -1, 1])
_STATIC_CAMERA_TOLERANCE = 1e-9


def compute_camera_to_scene(track: TrackReader, use_world: bool) -> np.ndarray:
    """Return the track's camera poses if ``use_world`` and it has them, or else a fixed camera."""
    if use_world and track.world_to_camera is not None:
        return np.linalg.inv(track.world_to_camera)
    return np.tile(_CAMERA_AT_ORIGIN, (len(track.timestamps), 1, 1))


def add_rig(context: Any, body: TrackedBody) -> Any:
    """Add the skinned mesh of ``body`` to the scene, and return its armature object."""
    rig = armature.create_armature(body.species.title(), body.rest_keypoints)
    mesh = bpy.data.meshes.new(f"{body.species.title()} Body")
    mesh.from_pydata(body.vertices.tolist(), [], body.faces.tolist(), shade_flat=False)
    mesh_object = bpy.data.objects.new(mesh.name, mesh)
    groups = [mesh_object.vertex_groups.new(name=name) for name in JOINT_NAMES]
    for vertex, slot in np.argwhere(body.weights).tolist():
        group = groups[body.joint_indices[vertex, slot]]
        group.add([vertex], float(body.weights[vertex, slot]), "ADD")
    armature.attach_mesh(context, rig, mesh_object)
    return rig


def add_camera(
    context: Any, track: TrackReader, camera_to_scene: np.ndarray, first_frame: int
) -> Any:
    """Add and return the camera of ``track``, keyframed from ``first_frame`` if it moves."""
    camera = bpy.data.objects.new("Track Camera", bpy.data.cameras.new("Track Camera"))
    camera.data.lens = track.camera_matrix[0, 0] / max(track.size) * camera.data.sensor_width
    transforms = camera_to_scene @ _BLENDER_TO_OPENCV_CAMERA
    camera.matrix_basis = transforms[0].T.tolist()
    context.collection.objects.link(camera)
    if np.ptp(transforms, axis=0).max() > _STATIC_CAMERA_TOLERANCE:
        camera.animation_data_create().action = bpy.data.actions.new(f"{camera.name} Track")
        insert_keyframes(camera, camera, first_frame + np.arange(len(transforms)), transforms)
    return camera


def find_video(track: TrackReader, track_path: Path) -> Path | None:
    """Return the tracked video if it is in the directory of ``track_path`` or the two above."""
    name = Path(track.video_name).name
    return next(filter(Path.is_file, (parent / name for parent in track_path.parents[:3])), None)


def load_video(path: Path, track: TrackReader) -> Any:
    """Return ``path`` as a movie clip. Raise ``SynthError`` unless it has the size of ``track``."""
    try:
        clip = bpy.data.movieclips.load(str(path))
    except RuntimeError as error:
        raise SynthError(f"cannot read the video {path}") from error
    size = tuple(clip.size)
    if size != track.size:
        bpy.data.movieclips.remove(clip)
        raise SynthError(f"{path} has the size {size}, but the tracked video has {track.size}")
    return clip


def show_video(scene: Any, camera: Any, clip: Any, track: TrackReader) -> None:
    """Show the movie ``clip`` behind ``camera``, and give ``scene`` its size and frame rate."""
    clip.frame_start = scene.frame_start
    clip.frame_offset = track.first_frame
    background = camera.data.background_images.new()
    background.source = "MOVIE_CLIP"
    background.clip = clip
    background.alpha = 1
    camera.data.show_background_images = True
    scene.camera = camera
    scene.frame_end = scene.frame_start + len(track.timestamps) - 1
    scene.render.resolution_x, scene.render.resolution_y = track.size
    scene.render.fps = max(round(track.frame_rate), 1)
    scene.render.fps_base = scene.render.fps / track.frame_rate


def animate_rig(
    rig: Any, track: TrackReader, animal: int, camera_to_scene: np.ndarray, first_frame: int
) -> None:
    """Keyframe ``rig`` from ``first_frame`` with the motion of the track's ``animal``.

    Bone locations are keyframed too, so a rig of any proportions gets the tracked joint positions.
    """
    bones = armature.get_pose_bones(rig)
    frames = np.flatnonzero(track.present[:, animal])
    joints, rotations = (array[frames] for array in track.read_pose(animal, slice(None)))
    rest_transforms = np.array([bone.bone.matrix_local for bone in bones])
    transforms = np.tile(np.eye(4), (*joints.shape[:2], 1, 1))
    transforms[..., :3, :3] = rotations @ rest_transforms[:, :3, :3]
    transforms[..., :3, 3] = joints
    transforms = camera_to_scene[frames, None] @ transforms
    animation = rig.animation_data or rig.animation_data_create()
    if animation.action:  # Blender does not save an action that has no users
        animation.action.use_fake_user = True
    animation.action = bpy.data.actions.new(f"{rig.name} Track")
    for joint, (bone, parent) in enumerate(zip(bones, PARENTS, strict=True)):
        inherited = rest_transforms[joint]
        if parent >= 0:
            inherited = transforms[:, parent] @ np.linalg.inv(rest_transforms[parent]) @ inherited
        bases = np.linalg.inv(inherited) @ transforms[:, joint]
        insert_keyframes(rig, bone, first_frame + frames, bases)
