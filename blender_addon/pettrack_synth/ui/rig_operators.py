"""Operators that add a rig to the user's manifest and edit its entry."""

import re
from collections.abc import Iterable
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, FloatVectorProperty, StringProperty
from bpy_extras.io_utils import ImportHelper

from ..animal.breeds import SPECIES
from ..assets.editing import read_raw_entry, write_entry
from ..assets.manifest import validate_name
from ..assets.rig_entry import AXES
from ..geometry.colour import linear_to_srgb_bytes
from ..importers.add_asset import SUFFIXES, ImportReport, check_rig, get_preview_path, update_rig
from ..rigs.fitting.model import load_animal
from ..utils.process import create_temp_directory
from .animal_object import RIG_KEY, create_mesh_object
from .background_task import BackgroundTask, format_options
from .coat_material import add_material, set_coat_texture
from .config_properties import create_enum_items, format_label, resolve_path
from .operator import Operator
from .rig_view import RigView
from .scene_properties import get_writable_manifest_path
from .session import session

# Property options. SKIP_SAVE resets a property to its default at each call of the operator.
_RESET = {"SKIP_SAVE"}
_HIDDEN = {"HIDDEN", "SKIP_SAVE"}


def _create_string_property(name: str, description: str) -> Any:
    return StringProperty(name=name, description=description, options=_RESET)


def _create_enum_property(name: str, description: str, choices: Iterable[str]) -> Any:
    items = create_enum_items(choices)
    return EnumProperty(name=name, description=description, items=items, options=_RESET)


def _create_attribute_properties(default: str) -> dict[str, Any]:
    """Return the properties for species, height and axes, with ``default`` as first choice."""
    return {
        "species": _create_enum_property(
            "Species", "The species whose poses and coats it uses", (default, *SPECIES)
        ),
        "height": FloatProperty(
            name="Height",
            description=f"Withers height in metres; 0 is {format_label(default)}",
            min=0,
            max=10,
            options=_RESET,
        ),
        "forward": _create_enum_property(
            "Forward", "The Blender axis from tail to head", (default, *AXES)
        ),
        "up": _create_enum_property("Up", "The Blender axis from feet to back", (default, *AXES)),
    }


def _get_specified_attributes(operator: Any) -> dict[str, Any]:
    """Return the species, height and axes of ``operator`` that are not at their default."""
    values = {key: getattr(operator, key) for key in ("species", "forward", "up")}
    values["height"] = round(operator.height, 4)
    return {key: value for key, value in values.items() if value not in ("auto", "same", 0)}


class AddRig(Operator, ImportHelper):
    """Add a rigged animal, a body model or motion capture to your manifest, in the background"""

    bl_idname, bl_label = "pettrack.add_rig", "Add Rig"
    __annotations__ = {
        "filter_glob": StringProperty(
            default=";".join(f"*{suffix}" for suffix in SUFFIXES), options=_HIDDEN
        ),
        "name": _create_string_property("Name", "Its name in the config. If empty: the file name"),
        **_create_attribute_properties("auto"),
        "licence": _create_string_property("Licence", "Recorded in each dataset that uses it"),
        "credit": _create_string_property("Credit", "Attribution, recorded with the licence"),
        "replace": BoolProperty(
            name="Replace", description="Overwrite an entry with the same name", options=_RESET
        ),
    }

    @classmethod
    def poll(cls, _context: Any) -> bool:
        is_importing = session.rig and session.rig.task
        return cls.check_precondition(not is_importing, "A file is being imported")

    def run(self, context: Any) -> None:
        path = resolve_path(self.filepath, "a file")
        manifest = get_writable_manifest_path(context.scene.pettrack)
        name = validate_name(self.name or re.sub(r"\W+", "_", path.stem)[:64])
        options = format_options(
            name=name,
            manifest=manifest,
            licence=self.licence,
            credit=self.credit,
            **_get_specified_attributes(self),
        )
        if self.replace:
            options.append("--replace")
        task = BackgroundTask(["--as-assets", "add", str(path), *options], create_temp_directory())
        session.show_rig(RigView(manifest, name, task))
        session.start_polling()


class ShowRig(Operator):
    """Show how this rig of your manifest is fitted, to check and correct it"""

    bl_idname, bl_label = "pettrack.show_rig", "Show Rig"
    __annotations__ = {"name": _create_string_property("Name", "The rig's name in the manifest")}

    @classmethod
    def poll(cls, context: Any) -> bool:
        return AddRig.poll(context)

    def run(self, context: Any) -> None:
        view = RigView(get_writable_manifest_path(context.scene.pettrack), self.name)
        view.reload_entry(check_rig(view.manifest, view.name).lines)
        session.show_rig(view)

    def invoke(self, context: Any, _event: Any) -> set[str]:
        result = self.execute(context)
        if "FINISHED" in result:
            bpy.ops.pettrack.enlarge_rig()
        return result


class EnlargeRig(Operator):
    """Open the image of the fitted rig in a new window, where you can zoom and pan"""

    bl_idname, bl_label = "pettrack.enlarge_rig", "Enlarge"

    @classmethod
    def poll(cls, _context: Any) -> bool:
        return cls.check_precondition(session.rig and session.rig.asset, "Show a rig first")

    def run(self, context: Any) -> None:
        assert session.rig and session.rig.asset
        image = bpy.data.images.load(str(get_preview_path(session.rig.asset)), check_existing=True)
        image.reload()
        bpy.ops.wm.window_new()
        window = context.window_manager.windows[-1]
        area = window.screen.areas[0]
        area.ui_type = "IMAGE_EDITOR"
        area.spaces.active.image = image
        region = next(region for region in area.regions if region.type == "WINDOW")
        with context.temp_override(window=window, area=area, region=region):
            bpy.ops.image.view_all(fit_view=True)


class AddRigMesh(Operator):
    """Add this rig's fitted mesh at the 3D cursor, so that you can click keypoints on it"""

    bl_idname, bl_label, bl_options = "pettrack.add_rig_mesh", "Add Mesh to Scene", {"UNDO"}

    @classmethod
    def poll(cls, _context: Any) -> bool:
        return cls.check_precondition(session.rig and session.rig.asset, "Show a rig first")

    def run(self, context: Any) -> None:
        assert session.rig and session.rig.asset
        animal = load_animal(session.rig.asset)
        mesh_object = create_mesh_object(session.rig.name, animal.model)
        mesh_object[RIG_KEY] = session.rig.name
        mesh_object.location = context.scene.cursor.location
        context.collection.objects.link(mesh_object)
        add_material(mesh_object)
        set_coat_texture(mesh_object, linear_to_srgb_bytes(animal.coat.base_texture[::-1, :, :3]))


class CloseRig(Operator):
    """Hide this report, and cancel the import if it is still running"""

    bl_idname, bl_label = "pettrack.close_rig", "Close"

    def run(self, _context: Any) -> None:
        session.show_rig(None)


class _EditRigOperator(Operator):
    """A dialog that edits the manifest entry of the displayed rig."""

    @classmethod
    def poll(cls, _context: Any) -> bool:
        return cls.check_precondition(session.rig and session.rig.asset, "Show a rig first")

    def invoke(self, context: Any, _event: Any) -> set[str]:
        assert session.rig
        title = f"{session.rig.name} {getattr(self, 'keypoint', '')}"
        return context.window_manager.invoke_props_dialog(self, title=title)

    def edit_entry(self, view: RigView, entry: dict[str, Any]) -> ImportReport:
        """Update the rig of ``view``, whose raw manifest entry is ``entry``."""
        raise NotImplementedError

    def run(self, _context: Any) -> str:
        view = session.rig
        assert view
        report = self.edit_entry(view, read_raw_entry(view.manifest, "animals", view.name))
        view.reload_entry(report.lines)
        session.refresh_preview()
        return report.lines[0]


class SetBone(_EditRigOperator):
    """Choose the bone whose head is at this joint. If another joint has it, the two are swapped"""

    bl_idname, bl_label = "pettrack.set_bone", "Set Bone"
    __annotations__ = {
        "keypoint": StringProperty(options=_HIDDEN),
        "bone": StringProperty(
            name="Bone",
            description="Leave it empty if the rig has no such bone",
            search=lambda _self, _context, _text: session.rig.bone_names if session.rig else [],
            options=_RESET,
        ),
    }

    def edit_entry(self, view: RigView, entry: dict[str, Any]) -> ImportReport:
        bones = entry.get("bones") or {}
        changes = {joint: bones.get(self.keypoint) for joint in bones if bones[joint] == self.bone}
        changes[self.keypoint] = self.bone or None
        return update_rig(view.manifest, view.name, {"bones": changes})


class SetKeypoint(_EditRigOperator):
    """Position this keypoint manually, mark it as not valid, or restore its automatic position"""

    bl_idname, bl_label = "pettrack.set_point", "Set Keypoint"
    __annotations__ = {
        "keypoint": StringProperty(options=_HIDDEN),
        "state": _create_enum_property(
            "Keypoint",
            "Training ignores a keypoint that is not valid",
            ("placed", "not_valid", "auto"),
        ),
        "place": FloatVectorProperty(
            name="Position",
            description="In the coordinates of the imported file. The default is the 3D cursor",
            subtype="XYZ",
            options=_RESET,
        ),
    }

    def edit_entry(self, view: RigView, entry: dict[str, Any]) -> ImportReport:
        if self.state == "auto":
            points = dict(entry.get("points") or {})
            points.pop(self.keypoint, None)
            write_entry(view.manifest, "animals", view.name, entry | {"points": points})
            return check_rig(view.manifest, view.name)
        position = [float(f"{coordinate:.6g}") for coordinate in self.place]
        points = {self.keypoint: position if self.state == "placed" else None}
        return update_rig(view.manifest, view.name, {"points": points})


class SetRigAttributes(_EditRigOperator):
    """Correct the rig's species, height or orientation"""

    bl_idname, bl_label = "pettrack.set_stance", "Species, Height, Facing"
    __annotations__ = _create_attribute_properties("same")

    def edit_entry(self, view: RigView, _entry: dict[str, Any]) -> ImportReport:
        return update_rig(view.manifest, view.name, _get_specified_attributes(self))
