"""The materials of the built-in props and of the holdout bodies."""

from typing import Any

import bpy

from ...render.blender.datablocks import create_shader_nodes

# The vertex attributes that the materials read.
COLOUR_ATTRIBUTE, SHADOW_ATTRIBUTE = "colour", "shadow"


def create_prop_material() -> Any:
    """Return a material with the vertex colours, whose alpha is the emission strength."""
    material = bpy.data.materials.new("prop")
    material.cycles.emission_sampling = "NONE"
    link, colour, bsdf, output = create_shader_nodes(
        material, "Attribute", "BsdfPrincipled", "OutputMaterial"
    )
    colour.attribute_name = COLOUR_ATTRIBUTE
    bsdf.inputs["Roughness"].default_value = 0.45
    link(colour.outputs["Color"], bsdf.inputs["Base Color"])
    link(colour.outputs["Color"], bsdf.inputs["Emission Color"])
    link(colour.outputs["Alpha"], bsdf.inputs["Emission Strength"])
    link(bsdf.outputs[0], output.inputs[0])
    return material


def create_holdout_material() -> Any:
    """Return a material that blends from a holdout to opaque black with the shadow attribute."""
    material = bpy.data.materials.new("holdout")
    link, shadow, holdout, mix, output = create_shader_nodes(
        material, "Attribute", "Holdout", "MixShader", "OutputMaterial"
    )
    shadow.attribute_name = SHADOW_ATTRIBUTE
    link(shadow.outputs[2], mix.inputs[0])  # named "Fac" or "Factor", depending on the version
    link(holdout.outputs[0], mix.inputs[1])
    link(mix.outputs[0], output.inputs[0])
    return material
