"""``scene.pettrack``, called ``settings``: the config and the job options that a scene stores."""

import typing
from functools import partial
from pathlib import Path
from typing import Any

from bpy.props import BoolProperty, EnumProperty, IntProperty, PointerProperty, StringProperty

from ..assets.manifest import get_user_manifest_path
from ..config.settings import Config
from ..jobs.options import DEVICES, MAX_COUNT, MAX_WORKERS
from ..render.blender.compat import get_path_property_options
from .config_properties import (
    create_enum_items,
    create_group,
    create_property_groups,
    read_values,
    resolve_path,
)
from .pass_images import DEFAULT_PASSES


def create_settings_groups() -> list[type]:
    """Return the property groups in registration order. The last is that of ``scene.pettrack``."""
    config_groups = create_property_groups(Config)
    int_property = partial(IntProperty, min=0, options=set())
    path_property = partial(StringProperty, options=get_path_property_options())
    config_passes = typing.get_args(typing.get_args(typing.get_type_hints(Config)["passes"])[0])
    image_passes = [name for name in config_passes if name != "vertices"]
    properties = {
        "config": PointerProperty(type=config_groups[-1]),
        "manifest": path_property(
            name="Manifest",
            description="Your rigs, poses and coats. If empty: ~/.pettrack/manifest.yaml",
            subtype="FILE_PATH",
        ),
        "seed": int_property(name="Seed", description="Random seed of the dataset"),
        "sample": int_property(
            name="Sample", description="Index of the sample to preview", max=MAX_COUNT - 1
        ),
        "preview_pass": EnumProperty(
            name="Pass",
            description="The array that the preview shows. It does not change the dataset",
            items=create_enum_items((*DEFAULT_PASSES, *image_passes)),
            options=set(),
        ),
        "show_labels": BoolProperty(
            name="Labels",
            description="Draw the keypoints on the preview",
            default=True,
            options=set(),
        ),
        "keypoint_name": StringProperty(
            name="Name", description="Your name for the next keypoint, such as ribs_left"
        ),
        "keypoint_flip": StringProperty(
            name="Mirror Of",
            description="The surface keypoint that the next one becomes in a flipped image. "
            "Names that differ only in left and right are paired without it",
        ),
        "retarget_track": path_property(
            name="Track", description="The track.h5 with the motion", subtype="FILE_PATH"
        ),
        "retarget_rig": path_property(
            name="Rig", description="Your rig: a glTF, FBX or .blend file", subtype="FILE_PATH"
        ),
        "retarget_out": path_property(
            name="Output", description="A new .glb, .fbx or .blend file", subtype="FILE_PATH"
        ),
        "retarget_animal": int_property(
            name="Animal", description="The tracked animal, from 1; 0 is the most prominent one"
        ),
        "out": path_property(
            name="Directory",
            description="A new directory, or a dataset to resume or extend",
            subtype="DIR_PATH",
        ),
        "count": int_property(
            name="Samples",
            description="Total number of samples in the dataset",
            default=1000,
            min=1,
            max=MAX_COUNT,
        ),
        "workers": int_property(
            name="Workers", description="Worker processes; 0 is one per CPU", max=MAX_WORKERS
        ),
        "device": EnumProperty(
            name="Device",
            description="The Cycles device. Auto selects a GPU if there is one",
            items=[(name, "Auto" if name == "auto" else name.upper(), "") for name in DEVICES],
            options=set(),
        ),
    }
    return [*config_groups, create_group("PetTrackSettings", properties)]


def get_manifest_path(settings: Any) -> Path | None:
    """Return the manifest that ``settings`` names, or None for the default."""
    return resolve_path(settings.manifest, "a manifest") if settings.manifest else None


def get_writable_manifest_path(settings: Any) -> Path:
    """Return the manifest to which new assets are added. It need not exist."""
    return get_manifest_path(settings) or get_user_manifest_path()


def get_config_values(settings: Any) -> dict[str, Any]:
    """Return the unvalidated config of ``settings``, as a config file would contain it."""
    return read_values(settings.config, Config)


def is_unset(group: Any) -> bool:
    """Return whether no property of ``group`` or of its nested groups has been assigned."""
    return all(
        is_unset(getattr(group, name))
        if definition.type == "POINTER"
        else not group.is_property_set(name)
        for name, definition in group.bl_rna.properties.items()
        if definition.is_runtime
    )
