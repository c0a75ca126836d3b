"""An animal's hair as a Blender curves object, shaded with the Principled Hair BSDF."""

from typing import Any

import bpy
import numpy as np

from .datablocks import add_object, create_shader_nodes, set_attribute

# Weight of a diffuse lobe. It stands for the multiple scattering that a few bounces omit, without
# which a pale coat renders grey.
_DIFFUSE_WEIGHT = 0.6


class HairObject:
    """A curves object in ``scene`` that displays successive sets of strands."""

    def __init__(self, scene: Any, name: str) -> None:
        self._material = bpy.data.materials.new(name)
        link, colour, hair, diffuse, mix, output = create_shader_nodes(
            self._material,
            *("Attribute", "BsdfHairPrincipled", "BsdfDiffuse", "MixShader", "OutputMaterial"),
        )
        colour.attribute_name = "colour"
        hair.parametrization = "COLOR"
        hair.inputs["Roughness"].default_value = 0.42
        hair.inputs["Radial Roughness"].default_value = 0.6
        mix.inputs[0].default_value = _DIFFUSE_WEIGHT
        for index, shader in enumerate((hair, diffuse), 1):
            link(colour.outputs["Color"], shader.inputs["Color"])
            link(shader.outputs[0], mix.inputs[index])
        link(mix.outputs[0], output.inputs[0])
        self.object = add_object(scene, name, bpy.data.hair_curves.new(name))

    def set_strands(self, points: np.ndarray, radii: np.ndarray, colours: np.ndarray) -> None:
        """Display S strands: ``points`` (S, K, 3), ``radii`` (S, K) and ``colours`` (S, 3)."""
        previous, data = self.object.data, bpy.data.hair_curves.new(self.object.name)
        data.materials.append(self._material)
        if len(points):
            data.add_curves([points.shape[1]] * len(points))
            set_attribute(data, "position", "FLOAT_VECTOR", points)
            set_attribute(data, "radius", "FLOAT", radii)
            set_attribute(data, "colour", "FLOAT_VECTOR", colours, "CURVE")
        self.object.data = data
        bpy.data.hair_curves.remove(previous)

    def clear_strands(self) -> None:
        """Remove all strands."""
        if len(self.object.data.curves):
            self.set_strands(np.zeros((0, 0, 3)), np.zeros((0, 0)), np.zeros((0, 3)))
