"""Operators that add an animal to the scene, and its pose to the user's manifest."""

from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ..animal.breeds import SPECIES
from ..assets.pose_files import add_pose
from ..utils.progress import format_count
from . import animal_object, armature, sliders
from .config_properties import format_label
from .operator import Operator
from .scene_properties import get_writable_manifest_path
from .session import session


class AddAnimal(Operator):
    """Add an animal at the 3D cursor: a mesh with shape keys, parented to an armature"""

    bl_idname, bl_label, bl_options = "pettrack.add_animal", "Add Animal", {"UNDO"}
    __annotations__ = {
        "species": EnumProperty(
            name="Species",
            description="Determines the breeds and the pose library",
            items=[(name, format_label(name), f"Add a {name}") for name in SPECIES],
        )
    }

    @classmethod
    def poll(cls, context: Any) -> bool:
        return cls.check_precondition(context.mode == "OBJECT", "Switch to Object Mode first")

    def run(self, context: Any) -> None:
        rig = animal_object.add_animal(context, self.species)
        sliders.initialize_sliders(rig)
        # Change the active object only if the sliders would otherwise edit another animal.
        if animal_object.get_active_rig(context) != rig:
            context.view_layer.objects.active = rig


class TogglePoseMode(Operator):
    """Select the animal's armature and enter Pose Mode, or leave it"""

    bl_idname, bl_label, bl_options = "pettrack.pose_by_hand", "Pose by Hand", {"UNDO"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        rig = animal_object.get_active_rig(context)
        return cls.check_precondition(
            rig and rig.visible_get(), "Add an animal, or unhide its armature"
        )

    def run(self, context: Any) -> None:
        rig = animal_object.get_active_rig(context)
        was_in_pose_mode = rig.mode == "POSE"
        if context.mode != "OBJECT":
            bpy.ops.object.mode_set(mode="OBJECT")
        if not was_in_pose_mode:
            rig.select_set(True)
            context.view_layer.objects.active = rig
            bpy.ops.object.mode_set(mode="POSE")


class AddPose(Operator):
    """Add the armature's pose, with constraints applied, to the pose library in your manifest"""

    bl_idname, bl_label = "pettrack.add_pose", "Add Pose to Library"
    __annotations__ = {
        "name": StringProperty(
            name="Kind",
            description="Poses with the same name form one kind, which pose.kinds can select",
            default="my_poses",
        ),
        "every_species": BoolProperty(
            name="For Every Species", description="Sample this pose for all species"
        ),
    }

    @classmethod
    def poll(cls, context: Any) -> bool:
        return cls.check_precondition(animal_object.get_active_rig(context), "Add an animal first")

    def invoke(self, context: Any, _event: Any) -> set[str]:
        return context.window_manager.invoke_props_dialog(self)

    def run(self, context: Any) -> str:
        rig = animal_object.get_active_rig(context)
        manifest = get_writable_manifest_path(context.scene.pettrack)
        pose = armature.get_evaluated_pose(rig, context.evaluated_depsgraph_get())
        species = "" if self.every_species else rig[animal_object.SPECIES_KEY]
        pose_count = add_pose(manifest, self.name, pose, species)
        session.refresh_preview()
        return f"{self.name} in {manifest} has {format_count(pose_count, 'pose')}"
