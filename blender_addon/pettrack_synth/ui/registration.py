"""Register and unregister the add-on's classes and properties."""

import bpy

from . import (
    animal_operators,
    animal_panels,
    config_operators,
    dataset_operators,
    job_operators,
    job_panels,
    keypoint_operators,
    rig_operators,
    rig_panels,
    track_operators,
)
from .config_panels import create_config_classes
from .scene_properties import create_settings_groups, is_unset
from .session import session
from .sliders import create_sliders_group

_OPERATORS = (
    animal_operators.AddAnimal,
    animal_operators.TogglePoseMode,
    animal_operators.AddPose,
    config_operators.LoadConfig,
    config_operators.SaveConfig,
    config_operators.ResetConfig,
    config_operators.ToggleName,
    dataset_operators.UseAnimal,
    dataset_operators.UseRig,
    dataset_operators.UseScene,
    keypoint_operators.AddSurfaceKeypoint,
    keypoint_operators.AddBuiltinKeypoint,
    keypoint_operators.RemoveKeypoint,
    job_operators.ShowSample,
    job_operators.OpenSample,
    job_operators.ClosePreview,
    job_operators.StartJob,
    job_operators.CancelJob,
    rig_operators.AddRig,
    rig_operators.ShowRig,
    rig_operators.EnlargeRig,
    rig_operators.AddRigMesh,
    rig_operators.CloseRig,
    rig_operators.SetBone,
    rig_operators.SetKeypoint,
    rig_operators.SetRigAttributes,
    track_operators.ImportTrack,
    track_operators.RetargetTrack,
)

registered_classes: list[type] = []


def register() -> None:
    """Register all classes, and add ``scene.pettrack`` and ``object.pettrack``."""
    settings_groups = create_settings_groups()
    sliders_group = create_sliders_group()
    panels = (  # in display order
        animal_panels.AnimalPanel,
        animal_panels.BuildPanel,
        animal_panels.BreedPanel,
        animal_panels.PosePanel,
        animal_panels.CoatPanel,
        job_panels.PreviewPanel,
        *create_config_classes(),
        job_panels.JobPanel,
        rig_panels.RigMenu,
        rig_panels.AssetsPanel,
        rig_panels.BonesPanel,
        keypoint_operators.KeypointsPanel,
        dataset_operators.EnvironmentPanel,
        track_operators.TrackPanel,
    )
    for cls in (*settings_groups, sliders_group, *_OPERATORS, *panels):
        bpy.utils.register_class(cls)
        registered_classes.append(cls)
    bpy.types.Scene.pettrack = bpy.props.PointerProperty(type=settings_groups[-1])
    bpy.types.Object.pettrack = bpy.props.PointerProperty(type=sliders_group)


def unregister() -> None:
    """Stop background work and undo ``register``. The user's objects and settings are kept."""
    session.close()
    # Drawing the tab stores an empty property group in the scene.
    for scene in bpy.data.scenes:
        if is_unset(scene.pettrack):
            scene.property_unset("pettrack")
    del bpy.types.Scene.pettrack, bpy.types.Object.pettrack
    while registered_classes:
        bpy.utils.unregister_class(registered_classes.pop())
