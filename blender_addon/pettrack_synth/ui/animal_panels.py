"""The panels that edit the active animal's shape, pose and coat."""

from collections.abc import Iterable
from typing import Any

from ..animal.breeds import MODIFIERS, SPECIES, get_breed_names
from .animal_object import SPECIES_KEY, get_active_rig
from .sliders import POSE_COMPONENT_COUNT, REST_POSTURE
from .widgets import Panel, draw_wrapped_text


class AnimalPanel(Panel):
    bl_idname, bl_label = "PETTRACK_PT_animal", "Animal"

    def draw(self, context: Any) -> None:
        self.layout.operator_menu_enum("pettrack.add_animal", "species", icon="ADD")
        if rig := get_active_rig(context):
            row = self.layout.row()
            row.label(text=rig.name, icon="ARMATURE_DATA", translate=False)
            row.operator("pettrack.use_animal")
            if rig.pettrack.problem:
                draw_wrapped_text(self.layout, context, [rig.pettrack.problem], alert=True)


class _SlidersPanel(Panel):
    bl_parent_id, bl_options = AnimalPanel.bl_idname, {"DEFAULT_CLOSED"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        return get_active_rig(context) is not None

    def draw_sliders(self, rig: Any, names: Iterable[str]) -> None:
        column = self.layout.column(align=True)
        for name in names:
            column.prop(rig.pettrack, name, slider=True)


class BuildPanel(_SlidersPanel):
    bl_idname, bl_label, bl_options = "PETTRACK_PT_build", "Build", set()

    def draw(self, context: Any) -> None:
        self.draw_sliders(get_active_rig(context), MODIFIERS)


class BreedPanel(_SlidersPanel):
    bl_idname, bl_label = "PETTRACK_PT_breed", "Breed and Species"

    def draw(self, context: Any) -> None:
        rig = get_active_rig(context)
        self.draw_sliders(rig, get_breed_names(rig[SPECIES_KEY]))
        self.draw_sliders(rig, (name for name in SPECIES if name != rig[SPECIES_KEY]))


class PosePanel(_SlidersPanel):
    bl_idname, bl_label = "PETTRACK_PT_pose", "Pose"

    def draw(self, context: Any) -> None:
        rig = get_active_rig(context)
        row = self.layout.row(align=True)
        row.prop(rig.pettrack, "posture", text="")
        variant_row = row.row(align=True)
        variant_row.active = rig.pettrack.posture != REST_POSTURE
        variant_row.prop(rig.pettrack, "variant")
        column = self.layout.column(align=True)
        for index in range(POSE_COMPONENT_COUNT):
            text = f"Component {index + 1}"
            column.prop(rig.pettrack, "components", index=index, text=text, slider=True)
        self.draw_sliders(rig, ["ear_droop"])
        column = self.layout.column(align=True)
        column.operator("pettrack.pose_by_hand", icon="POSE_HLT", depress=rig.mode == "POSE")
        column.operator("pettrack.add_pose", icon="ADD")


class CoatPanel(_SlidersPanel):
    bl_idname, bl_label = "PETTRACK_PT_coat", "Coat"

    def draw(self, context: Any) -> None:
        sliders = get_active_rig(context).pettrack
        row = self.layout.row(align=True)
        row.prop(sliders, "first_coat", text="")
        row.prop(sliders, "second_coat", text="")
        column = self.layout.column(align=True)
        column.prop(sliders, "coat_blend", slider=True)
        column.prop(sliders, "coat_seed")
        shading = context.space_data.shading
        if shading.type == "SOLID" and shading.color_type != "TEXTURE":
            self.layout.prop_enum(
                shading, "color_type", "TEXTURE", text="Show Textures in Viewport"
            )
