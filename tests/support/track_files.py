"""Write ground-truth track files. These can be called from Blender's Python."""

from dataclasses import replace

import h5py
import numpy as np

from support.interpreters import runs_in_main_python


@runs_in_main_python
def write_camera_track(path, **options):
    """Write a track without a world frame, and return its camera-space joints (T, J, 3)."""
    from support.tracks import write_ground_truth_track

    return write_ground_truth_track(path, **options)


@runs_in_main_python
def write_world_track(directory):
    """Write ``track.h5`` with 10 frames of a galloping dog, filmed by a following camera.

    Returns:
        The camera-space joints (10, J, 3) and ``world_to_camera`` (10, 4, 4).
    """
    from pettrack_train.core.world import World
    from pettrack_train.io.track_file import open_sequence, write_track
    from support.world import generate_clip, write_noisy_track

    clip = generate_clip("dog", "gallop", "following")[::6]
    world = World(clip.world_to_camera, clip.contacts[:, None], np.ones(10, bool), np.ones(10, int))
    (directory / "camera").mkdir()
    with open_sequence(write_noisy_track(directory / "camera", clip)) as sequence:
        write_track(replace(sequence, world=world), directory / "track.h5")
    with h5py.File(directory / "track.h5") as file:
        return file["joints_3d"][:, 0], clip.world_to_camera


@runs_in_main_python
def write_uniform_video(path, size):
    """Write five black frames of ``size`` (width, height)."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=30, width=size[0], height=size[1])
        pixels = np.zeros((size[1], size[0], 3), np.uint8)
        for _ in range(5):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
