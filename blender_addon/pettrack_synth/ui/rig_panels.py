"""The panels of the user's manifest and its rigs."""

from typing import Any

import bpy

from ..animal.skeleton import JOINT_NAMES, KEYPOINT_NAMES
from ..assets.editing import load_manifest_if_exists
from ..utils.errors import SynthError, describe_error
from .scene_properties import get_writable_manifest_path
from .session import session
from .widgets import Panel, draw_wrapped_text


class RigMenu(bpy.types.Menu):
    """The rigs in your manifest"""

    bl_idname, bl_label = "PETTRACK_MT_rigs", "Show Rig"

    def draw(self, context: Any) -> None:
        try:
            rigs = load_manifest_if_exists(get_writable_manifest_path(context.scene.pettrack)).rigs
        except SynthError as error:
            self.layout.label(text=describe_error(error), icon="ERROR")
            return
        for name in rigs:
            self.layout.operator("pettrack.show_rig", text=name).name = name
        if not rigs:
            self.layout.label(text="The manifest has no rig")


class AssetsPanel(Panel):
    bl_idname, bl_label, bl_options = "PETTRACK_PT_assets", "Own Assets", {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        layout, view = self.get_form_layout(), session.rig
        layout.prop(context.scene.pettrack, "manifest")
        row = layout.row(align=True)
        row.operator("pettrack.add_rig", icon="IMPORT")
        row.menu(RigMenu.bl_idname)
        if not view:
            return
        row = layout.row(align=True)
        row.label(text=f"Importing {view.name}…" if view.task else view.name, translate=False)
        row.operator("pettrack.close_rig", text="", icon="X")
        if view.asset and view.image:
            view.image.draw(layout, context)
            column = layout.column(align=True)
            column.operator("pettrack.enlarge_rig", icon="ZOOM_IN")
            column.operator("pettrack.use_rig", icon="ADD")
            column.operator("pettrack.add_rig_mesh", icon="OUTLINER_OB_MESH")
            column.operator("pettrack.set_stance", icon="ORIENTATION_GLOBAL")
        draw_wrapped_text(layout, context, view.lines, alert=view.has_failed)


class BonesPanel(Panel):
    bl_idname, bl_label = "PETTRACK_PT_bones", "Bones and Keypoints"
    bl_parent_id, bl_options = AssetsPanel.bl_idname, {"DEFAULT_CLOSED"}

    @classmethod
    def poll(cls, _context: Any) -> bool:
        return bool(session.rig and session.rig.asset)

    def draw(self, context: Any) -> None:
        assert session.rig and session.rig.asset
        bones, points = dict(session.rig.asset.bones), dict(session.rig.asset.points)
        column = self.layout.column(align=True)
        for name in KEYPOINT_NAMES:
            row = column.row(align=True)
            row.label(text=name, translate=False)
            if name in JOINT_NAMES:
                button = row.operator(
                    "pettrack.set_bone", text=bones.get(name, "-"), translate=False
                )
                button.keypoint, button.bone = name, bones.get(name, "")
            button = row.operator(
                "pettrack.set_point", text="", icon="CURSOR", depress=name in points
            )
            button.keypoint, button.place = name, points.get(name) or context.scene.cursor.location
