"""A Blender object that displays successive meshes, reusing its data-blocks."""

from typing import Any

import bpy
import numpy as np

from ...geometry.mesh import Mesh
from ..raster.shading import GLOSSY_ROUGHNESS, GLOSSY_SPECULAR
from .datablocks import add_object, create_shader_nodes, set_attribute
from .texture import DynamicTexture

_SKIN_INPUTS = {
    "Specular IOR Level": 0,  # the material has a separate specular lobe
    "Subsurface Weight": 0.25,
    "Subsurface Radius": (1, 0.45, 0.3),
    "Sheen Weight": 0.4,
    "Sheen Roughness": 0.45,
}
_SCATTERING_DISTANCE, _BUMP_HEIGHT = 0.02, 0.004  # relative to the mesh's RMS radius
_BUMP_CYCLES = 170  # across the texture


def _set_specular(node: Any, specular: float, roughness: float) -> None:
    node.inputs["Color"].default_value = (specular, specular, specular, 1)
    node.inputs["Roughness"].default_value = roughness


class MeshObject:
    """An object in ``scene`` with a texture, a base material and a glossy material."""

    def __init__(self, scene: Any, name: str) -> None:
        self._texture = DynamicTexture(name)
        self.object = add_object(scene, name, bpy.data.meshes.new(name))
        self._data = self.object.data
        self._faces: np.ndarray | None = None
        self._specular_node = self._add_material(name)
        _set_specular(self._add_material(f"{name} glossy"), GLOSSY_SPECULAR, GLOSSY_ROUGHNESS)

    def _add_material(self, name: str) -> Any:
        """Append a textured diffuse material with a GGX lobe, and return the lobe's node."""
        material = bpy.data.materials.new(name)
        material.cycles.use_bump_map_correction = False
        link, albedo, specular, diffuse, add, output = create_shader_nodes(
            material, "TexImage", "BsdfAnisotropic", "BsdfDiffuse", "AddShader", "OutputMaterial"
        )
        specular.distribution = "GGX"
        link(albedo.outputs[0], diffuse.inputs[0])
        link(diffuse.outputs[0], add.inputs[0])
        link(specular.outputs[0], add.inputs[1])
        link(add.outputs[0], output.inputs[0])
        self._texture.nodes.append(albedo)
        self._data.materials.append(material)
        return specular

    def clear_mesh(self) -> None:
        """Remove the geometry."""
        if self._faces is not None:
            self._data.clear_geometry()
            self._faces = None

    def set_mesh(self, mesh: Mesh) -> None:
        """Display ``mesh``. The topology is rebuilt only if ``mesh.faces`` is another array."""
        if mesh.faces is not self._faces:
            self._set_topology(mesh)
        set_attribute(self._data, "position", "FLOAT_VECTOR", mesh.vertices)
        self._texture.set_pixels(mesh.texture)
        _set_specular(self._specular_node, mesh.specular, mesh.roughness)
        self._data.update()

    def _set_topology(self, mesh: Mesh) -> None:
        data, self._faces = self._data, mesh.faces
        data.clear_geometry()
        data.vertices.add(len(mesh.vertices))
        data.loops.add(mesh.faces.size)
        data.polygons.add(len(mesh.faces))
        data.polygons.foreach_set("loop_start", np.arange(0, mesh.faces.size, 3, dtype=np.int32))
        set_attribute(data, ".corner_vert", "INT", mesh.faces, "CORNER")
        data.uv_layers.new(name="UVMap", do_init=False)
        set_attribute(data, "UVMap", "FLOAT2", mesh.uv, "CORNER")
        if mesh.glossy_faces is not None:
            set_attribute(data, "material_index", "INT", mesh.glossy_faces, "FACE")
        data.update(calc_edges=True)


class SkinObject(MeshObject):
    """A ``MeshObject`` whose base material has subsurface scattering, sheen and hair-scale bump."""

    def __init__(self, scene: Any, name: str) -> None:
        super().__init__(scene, name)
        tree = self._data.materials[0].node_tree
        nodes = {node.type: node for node in tree.nodes}
        self._skin_node, noise, bump, coordinates = (
            tree.nodes.new(f"ShaderNode{node_type}")
            for node_type in ("BsdfPrincipled", "TexNoise", "Bump", "TexCoord")
        )
        self._skin_node.subsurface_method = "BURLEY"
        for key, value in _SKIN_INPUTS.items():
            self._skin_node.inputs[key].default_value = value
        noise.inputs["Scale"].default_value = _BUMP_CYCLES
        bump.inputs["Strength"].default_value = 0.5
        self._bump_node, albedo = bump, nodes["TEX_IMAGE"].outputs[0]
        for source, target in (
            (albedo, self._skin_node.inputs["Base Color"]),
            (albedo, self._skin_node.inputs["Sheen Tint"]),
            (coordinates.outputs["UV"], noise.inputs["Vector"]),
            (noise.outputs[0], bump.inputs["Height"]),
            (bump.outputs[0], self._skin_node.inputs["Normal"]),
            (bump.outputs[0], self._specular_node.inputs["Normal"]),
            (self._skin_node.outputs[0], nodes["ADD_SHADER"].inputs[0]),
        ):
            tree.links.new(source, target)
        tree.nodes.remove(nodes["BSDF_DIFFUSE"])

    def set_mesh(self, mesh: Mesh) -> None:
        """Display ``mesh``, and scale the material's lengths to its size."""
        super().set_mesh(mesh)
        size = float(np.sqrt(mesh.vertices.var(0).sum()))
        self._skin_node.inputs["Subsurface Scale"].default_value = _SCATTERING_DISTANCE * size
        self._bump_node.inputs["Distance"].default_value = _BUMP_HEIGHT * size
