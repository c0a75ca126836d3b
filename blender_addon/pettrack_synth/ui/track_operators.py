"""The operators and the panel that import a track, or retarget it to a rig."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty

from ..importers.retarget import retarget_track
from ..io.track_reader import TrackReader, open_track
from ..utils.errors import SynthError, describe_error
from ..utils.progress import format_count
from .animal_object import get_active_rig
from .config_properties import resolve_path
from .operator import Operator
from .track_import import (
    add_camera,
    add_rig,
    animate_rig,
    compute_camera_to_scene,
    find_video,
    load_video,
    show_video,
)
from .widgets import Panel


class ImportTrack(Operator):
    """Animate a rig with a track.h5 from pettrack track or pettrack horse"""

    bl_idname, bl_label, bl_options = "pettrack.import_track", "Import Track", {"UNDO"}
    __annotations__ = {
        "filepath": StringProperty(description="Path of a track.h5", subtype="FILE_PATH"),
        "filter_glob": StringProperty(default="*.h5", options={"HIDDEN"}),
        "space": EnumProperty(
            name="Space",
            description="The coordinate system of the animals and the camera",
            items=[
                ("WORLD", "World", "On the ground at z = 0, with the camera's motion"),
                ("CAMERA", "Camera", "In front of a camera at the origin that looks along +Y"),
            ],
        ),
        "show_video": BoolProperty(
            name="Show Video",
            description="Show the video behind the camera, and give the scene its size and rate",
            default=True,
        ),
        "video": StringProperty(
            name="Video",
            description="Path of the video. If empty, it is looked for near the track's directory",
            options={"SKIP_SAVE"},
        ),
        "onto_animal": BoolProperty(
            name="Onto the Scene's Animal",
            description="Animate the active animal instead of adding the tracked ones",
        ),
        "number": IntProperty(
            name="Tracked Animal",
            description="The tracked animal whose motion is applied, counted from 1",
            default=1,
            min=1,
        ),
    }

    @classmethod
    def poll(cls, context: Any) -> bool:
        return cls.check_precondition(context.mode == "OBJECT", "Switch to Object Mode first")

    def invoke(self, context: Any, _event: Any) -> set[str]:
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def _load_video(self, track: TrackReader, path: Path) -> tuple[Any, str]:
        """Return the video's movie clip, or None and a note. An invalid ``video`` is an error."""
        if self.video:
            return load_video(Path(bpy.path.abspath(self.video)), track), ""
        if not (video_path := find_video(track, path.absolute())):
            return None, f". To see the video, set Video to the path of {track.video_name}"
        try:
            return load_video(video_path, track), ""
        except SynthError as error:
            return None, f". The video is not shown: {describe_error(error)}"

    def run(self, context: Any) -> str:
        path = Path(bpy.path.abspath(self.filepath))
        first_frame = context.scene.frame_start
        with open_track(path) as track:
            if (self.number if self.onto_animal else 1) > len(track.bodies):
                raise SynthError(f"{path} has {format_count(len(track.bodies), 'animal')}")
            camera_to_scene = compute_camera_to_scene(track, self.space == "WORLD")
            note = ""
            if not self.onto_animal:
                clip, note = self._load_video(track, path) if self.show_video else (None, "")
                for animal, body in enumerate(track.bodies):
                    animate_rig(add_rig(context, body), track, animal, camera_to_scene, first_frame)
                camera = add_camera(context, track, camera_to_scene, first_frame)
                if clip:
                    show_video(context.scene, camera, clip, track)
            elif rig := get_active_rig(context):
                animate_rig(rig, track, self.number - 1, camera_to_scene, first_frame)
            else:
                raise SynthError("Add an animal first")
            return (
                f"Imported {format_count(len(track.timestamps), 'frame')} from frame "
                f"{first_frame}; the video has {track.frame_rate:.5g} fps{note}"
            )


class RetargetTrack(Operator):
    """Write your rig with the track's motion to a new file. Its bone names are kept"""

    bl_idname, bl_label = "pettrack.retarget", "Retarget"

    def run(self, context: Any) -> str:
        settings = context.scene.pettrack
        return retarget_track(
            resolve_path(settings.retarget_track, "a track"),
            resolve_path(settings.retarget_rig, "a rig"),
            resolve_path(settings.retarget_out, "an output file"),
            animal_id=settings.retarget_animal or None,
        )


class TrackPanel(Panel):
    bl_idname, bl_label, bl_options = "PETTRACK_PT_track", "Track", {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        layout = self.get_form_layout()
        layout.operator(ImportTrack.bl_idname, icon="IMPORT")
        column = layout.column()
        for name in ("retarget_track", "retarget_rig", "retarget_out", "retarget_animal"):
            column.prop(context.scene.pettrack, name)
        layout.operator(RetargetTrack.bl_idname, icon="ARMATURE_DATA")
