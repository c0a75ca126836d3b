"""Operators that make an animal, a rig or the open scene part of the dataset."""

from typing import Any

import bpy
from bpy.props import BoolProperty, StringProperty
from PIL import Image

from ..animal.breeds import get_breed_names
from ..assets.editing import load_manifest_if_exists, write_entry
from ..assets.manifest import DesignedAnimalAsset, validate_name
from ..assets.pose_files import allocate_asset_path
from ..config.settings import Config
from ..utils.errors import SynthError
from . import sliders
from .animal_object import SPECIES_KEY, get_active_rig, list_body_meshes
from .config_properties import split_names
from .operator import Operator
from .scene_properties import get_writable_manifest_path
from .session import session
from .widgets import Panel


def _select_animal(settings: Any, name: str) -> str:
    """Add ``name`` to the config's animals, replacing the default list, and return a message."""
    names = split_names(settings.config.animals)
    if tuple(names) == Config.animals:
        names = []
    settings.config.animals = ", ".join(names if name in names else [*names, name])
    session.refresh_preview()
    return f"The dataset's animals are {settings.config.animals}"


class UseAnimal(Operator):
    """Save the sliders' shape and coat in your manifest, and render this animal in the dataset"""

    bl_idname, bl_label, bl_options = "pettrack.use_animal", "Add to Dataset", {"UNDO"}
    __annotations__ = {
        "name": StringProperty(
            name="Name",
            description="Its name in the manifest. An animal saved under this name is replaced",
            options={"SKIP_SAVE"},
        )
    }

    @classmethod
    def poll(cls, context: Any) -> bool:
        return cls.check_precondition(get_active_rig(context), "Add an animal first")

    def invoke(self, context: Any, _event: Any) -> set[str]:
        self.name = f"my_{get_active_rig(context)[SPECIES_KEY]}"
        return context.window_manager.invoke_props_dialog(self)

    def run(self, context: Any) -> str:
        rig = get_active_rig(context)
        species = rig[SPECIES_KEY]
        name = validate_name(self.name or f"my_{species}")
        manifest = get_writable_manifest_path(context.scene.pettrack)
        existing = load_manifest_if_exists(manifest).animals.get(name)
        if existing and not isinstance(existing, DesignedAnimalAsset):
            raise SynthError(f"The name {name} is taken; choose another")
        height, weights = sliders.compute_shape_parameters(rig.pettrack, species)
        texture_path = allocate_asset_path(manifest, name, ".coat.png")
        texture_path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(sliders.paint_texture(rig.pettrack, species)).save(texture_path)
        entry = {
            "species": species,
            "breeds": [max(get_breed_names(species), key=weights.__getitem__)],
            "height": round(float(height), 4),
            "blendshapes": {key: round(weight, 4) for key, weight in weights.items() if weight},
            "path": texture_path.relative_to(manifest.parent).as_posix(),
        }
        write_entry(manifest, "animals", name, entry)
        return _select_animal(context.scene.pettrack, name)


class UseRig(Operator):
    """Add this rig to the animals that the dataset renders"""

    bl_idname, bl_label, bl_options = "pettrack.use_rig", "Add to Dataset", {"UNDO"}

    @classmethod
    def poll(cls, _context: Any) -> bool:
        return cls.check_precondition(session.rig and session.rig.asset, "Show a rig first")

    def run(self, context: Any) -> str:
        assert session.rig
        return _select_animal(context.scene.pettrack, session.rig.name)


class UseScene(Operator):
    """Save a copy of this scene as the dataset's environment. The active object is its floor"""

    bl_idname, bl_label, bl_options = "pettrack.use_scene", "Use This Scene", {"UNDO"}
    __annotations__ = {
        "use_camera": BoolProperty(
            name="Use Scene Camera",
            description="Render through the scene's active camera instead of sampled ones",
            default=True,
        )
    }

    @classmethod
    def poll(cls, context: Any) -> bool:
        floor = context.active_object
        is_floor = floor and floor.type == "MESH" and floor not in list_body_meshes(context.scene)
        return cls.check_precondition(is_floor, "Select the floor first")

    def run(self, context: Any) -> str:
        scene = context.scene
        path = allocate_asset_path(get_writable_manifest_path(scene.pettrack), "scene", ".blend")
        path.parent.mkdir(parents=True, exist_ok=True)
        # The add-on's animals are for editing, and are not part of the environment.
        animal_meshes = [obj for obj in list_body_meshes(scene) if not obj.hide_render]
        try:
            for obj in animal_meshes:
                obj.hide_render = True
            bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True, compress=True)
        except RuntimeError as error:
            raise SynthError(f"Cannot write {path}: {str(error).strip()}") from error
        finally:
            for obj in animal_meshes:
                obj.hide_render = False
        config = scene.pettrack.config
        config.scene.file = str(path)
        config.scene.floor_object = context.active_object.name
        config.scene.cameras = scene.camera.name if self.use_camera and scene.camera else ""
        if config.engine == "raster":
            config.engine = "cycles"
        return f"Saved the environment as {path}. Press the button again after editing the scene"


class EnvironmentPanel(Panel):
    bl_idname, bl_label, bl_options = "PETTRACK_PT_environment", "Environment", {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        layout = self.get_form_layout()
        layout.operator(UseScene.bl_idname, icon="SCENE_DATA")
        column = layout.column()
        for name in ("file", "floor_object", "cameras"):
            column.prop(context.scene.pettrack.config.scene, name)
