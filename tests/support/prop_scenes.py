"""Tracks of a rigid animal in front of a known camera, and frames with a known shutter."""

from dataclasses import replace

import numpy as np

from pettrack_synth.animal.breeds import BREEDS
from pettrack_synth.animal.quadruped import build_shape_vector, load_body_model
from pettrack_synth.animal.skeleton import JOINT_NAMES, KEYPOINT_INDEX
from pettrack_synth.geometry.rasterizer import project_points, rasterize_triangles
from pettrack_synth.geometry.rotations import euler_to_matrix
from pettrack_synth.io.track_reader import TrackedBody, open_track
from support.interpreters import runs_in_main_python

IMAGE_SIZE, FRAME_RATE = (200, 160), 25
# Camera offsets in metres that accelerate from rest to about 17 pixels per frame.
ACCELERATING_OFFSETS = 0.015 * np.arange(-1, 8) ** 2 - 0.35
CAMERA_MATRIX = np.array(
    [[400, 0, (IMAGE_SIZE[0] - 1) / 2], [0, 400, (IMAGE_SIZE[1] - 1) / 2], [0, 0, 1]]
)


@runs_in_main_python
def build_breed_body(breed):
    """Return the ``TrackedBody`` of ``breed`` at rest, with its pelvis at the origin."""
    from pettrack_train.core.body_model import Skin

    species, height = BREEDS[breed].species, BREEDS[breed].height
    model = load_body_model(species)
    vertices, rest = model.apply_shape(build_shape_vector(model, height, {breed: 1}))
    skin = Skin.from_dense_weights(vertices - rest[0], model.faces, model.weights)
    return TrackedBody(species, rest - rest[0], *vars(skin).values())


@runs_in_main_python
def write_static_track(
    path,
    breed="shepherd",
    *,
    frames=1,
    view=(90, 10, 0),
    aim="chest",
    distance=7.0,
    slide=0.0,
    attitude=(0, 0, 0),
    unseen=(),
    world=True,
    shots=0,
):
    """Write the track of a rigid animal on the ground, and return ``world_to_camera`` (T, 4, 4).

    Args:
        path: The track file, which is replaced.
        breed: A key of ``BREEDS``.
        frames: The frame count T.
        view: The camera's azimuth, elevation and roll in degrees.
        aim: The keypoint at the image centre.
        distance: From that keypoint to the camera, in withers heights.
        slide: The camera's leftward motion in metres per frame, or its offset (T,) at each frame.
        attitude: The animal's yaw, pitch and roll in degrees.
        unseen: Names of the keypoints that get a low confidence.
        world: Whether the track has a world frame.
        shots: The shot index of every frame, or (T,) of each.
    """
    from pettrack_train.core.body_model import Skin
    from pettrack_train.core.pose_sequence import Body, PoseSequence, VideoMetadata
    from pettrack_train.core.world import World
    from pettrack_train.io.track_file import write_track
    from support.tracks import SKELETON, create_poses

    body, height = build_breed_body(breed), BREEDS[breed].height
    rotation, frame_indices = euler_to_matrix(*attitude), np.arange(frames)
    points = body.rest_keypoints @ rotation.T - (0, 0, (body.vertices @ rotation.T)[:, 2].min())
    axes = (euler_to_matrix(*view) @ np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]])).T
    cameras = np.tile(np.eye(4), (frames, 1, 1))
    cameras[:, :3, :3] = axes
    cameras[:, :3, 3] = (0, 0, distance * height) - axes @ points[KEYPOINT_INDEX[aim]]
    cameras[:, 0, 3] += slide if np.ndim(slide) else slide * (frame_indices - (frames - 1) / 2)

    points_camera = points @ axes.T + cameras[:, None, :3, 3]
    rotations = np.tile(axes @ rotation, (frames, len(JOINT_NAMES), 1, 1))
    poses = create_poses(0, frame_indices, CAMERA_MATRIX, points_camera, rotations)
    poses.confidence[:, [KEYPOINT_INDEX[name] for name in unseen]] = 0.1
    skin = Skin(body.vertices, body.faces, body.joint_indices, body.weights)
    metadata = VideoMetadata("grey.mp4", IMAGE_SIZE, FRAME_RATE)
    shot_indices = np.zeros(frames, int) + shots
    sequence = PoseSequence.create(
        SKELETON, CAMERA_MATRIX, frame_indices / FRAME_RATE, metadata, shot_indices
    )
    sequence = sequence.with_animals(
        [Body(body.species, height, body.rest_keypoints, skin)], [poses]
    )
    if world:
        contacts, is_grounded = np.ones((frames, 1, 4), bool), np.ones(frames, bool)
        world_frame = World(cameras, contacts, is_grounded, np.zeros(frames, np.uint8))
        sequence = replace(sequence, world=world_frame)
    path.unlink(missing_ok=True)
    write_track(sequence, path)
    return cameras


def render_blurred_frames(path, shutter):
    """Return RGB frames of the silhouette in the track ``path``, over a sharp striped background.

    ``shutter`` is the exposure time as a fraction of the frame interval.
    """
    background = np.random.default_rng(0).uniform(150, 190, (IMAGE_SIZE[1], 1))
    with open_track(path) as track:
        body = track.bodies[0]
        transforms = [
            body.compute_skinning_transforms(*track.read_pose(0, frame))
            for frame in range(len(track.timestamps))
        ]
    vertices = np.array([body.skin_vertices(pose) for pose in transforms])
    pixels = project_points(vertices, CAMERA_MATRIX)
    speeds = np.gradient(pixels[..., 0].mean(1), edge_order=2)
    frequencies = np.fft.rfftfreq(IMAGE_SIZE[0])
    lens_response = np.exp(-2 * (np.pi * 0.6 * frequencies) ** 2)
    images = []
    for frame_pixels, depths, speed in zip(pixels, vertices[..., 2], speeds, strict=True):
        mask = rasterize_triangles(frame_pixels, depths, body.faces, IMAGE_SIZE).face >= 0
        response = lens_response * np.sinc(shutter * speed * frequencies)
        alpha = np.fft.irfft(np.fft.rfft(mask) * response)
        gray = background + alpha * (60 - background)
        images.append(gray[..., None].repeat(3, 2).astype(np.uint8))
    return images
