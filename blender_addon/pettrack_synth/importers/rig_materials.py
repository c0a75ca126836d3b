"""Read a Blender mesh's base colours from its images, colour attributes and material constants."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..geometry.colour import srgb_to_linear
from ..render.blender.arrays import read_array
from ..rigs.readers.assemble import MaterialGroup, is_inside_out

_MAX_IMAGE_SIDE = 1024  # pixels
_SHADER_TYPES = ("BSDF_PRINCIPLED", "BSDF_DIFFUSE", "EMISSION")


def read_material_groups(
    mesh: Any, vertices: np.ndarray, warnings: list[str]
) -> list[MaterialGroup]:
    """Return the outward-facing triangles of an evaluated ``mesh``, grouped by material.

    ``vertices`` (V, 3) are in world space. Messages for the user are appended to ``warnings``.
    """
    mesh.calc_loop_triangles()
    loops = read_array(mesh.loop_triangles, "loops", 3, np.int32)
    faces = read_array(mesh.loops, "vertex_index", 1, np.int32)[loops, 0]
    if is_inside_out(vertices, faces):
        loops, faces = loops[:, ::-1], faces[:, ::-1]
    slots = read_array(mesh.loop_triangles, "material_index", 1, np.int32)[:, 0]
    layout = _read_uv_layer(mesh) if mesh.uv_layers else None
    groups = []
    for slot in np.unique(slots).tolist():
        in_slot = slots == slot
        group = _read_material(mesh, slot, faces[in_slot], loops[in_slot], warnings)
        groups.append(replace(group, layout_uv=None if layout is None else layout[loops[in_slot]]))
    return groups


def _iterate_upstream(socket: Any) -> Iterator[Any]:
    """Yield the nodes that feed ``socket``, breadth first."""
    queue = [link.from_node for link in socket.links]
    for node in queue:
        yield node
        sources = (link.from_node for node_input in node.inputs for link in node_input.links)
        queue.extend(source for source in sources if source not in queue)


def _find_upstream(socket: Any, *node_types: str) -> Any:
    """Return the nearest node of one of ``node_types`` that feeds ``socket``, or None."""
    return next((node for node in _iterate_upstream(socket) if node.type in node_types), None)


def _read_material(
    mesh: Any, slot: int, faces: np.ndarray, loops: np.ndarray, warnings: list[str]
) -> MaterialGroup:
    material: Any = mesh.materials[slot] if slot < len(mesh.materials) else None
    tree = material.original.node_tree if material else None
    output = tree and tree.get_output_node("CYCLES")
    shader = output and _find_upstream(output.inputs["Surface"], *_SHADER_TYPES)
    tint = np.ones((*faces.shape, 3), np.float32)
    if not shader:
        return MaterialGroup(faces, tint * (material.diffuse_color[:3] if material else 0.8))
    colour, alpha = shader.inputs[0], shader.inputs.get("Alpha")
    opacity = alpha.default_value if alpha and not alpha.is_linked else 1.0
    image_node = _find_upstream(colour, "TEX_IMAGE")
    attribute_node = _find_upstream(colour, "VERTEX_COLOR", "ATTRIBUTE")
    has_image = image_node and image_node.image and mesh.uv_layers
    image = _read_pixels(image_node.image) if has_image else None
    if image_node and image is None:
        warnings.append(f"the image or UVs of the material {material.name!r} are missing")
    elif colour.is_linked and not (image_node or attribute_node):
        warnings.append(
            f"the material {material.name!r} is procedural; bake it to an image to use it"
        )
    if image is None and not attribute_node:
        return MaterialGroup(faces, tint * colour.default_value[:3], opacity)
    for node in _iterate_upstream(colour):
        if getattr(node, "blend_type", "") == "MULTIPLY":
            for factor in node.inputs:
                if factor.type == "RGBA" and factor.enabled and not factor.is_linked:
                    tint *= factor.default_value[:3]
    if attribute_node and len(layers := mesh.color_attributes):
        is_vertex_colour = attribute_node.type == "VERTEX_COLOR"
        name = attribute_node.layer_name if is_vertex_colour else attribute_node.attribute_name
        layer = layers.get(name) or layers[max(layers.render_color_index, 0)]
        tint *= read_array(layer.data, "color", 4)[faces if layer.domain == "POINT" else loops, :3]
    if image is None:
        return MaterialGroup(faces, tint, opacity)
    if not (alpha and _find_upstream(alpha, "TEX_IMAGE")):
        image[..., 3] = 1
    uv = _read_uv(mesh, image_node.inputs["Vector"])
    return MaterialGroup(faces, tint, opacity, image, uv[loops])


def _read_pixels(image: Any) -> np.ndarray | None:
    """Return linear RGBA (H, W, 4), or None if the file of ``image`` is missing."""
    if not all(image.size):
        return None
    if max(image.size) > _MAX_IMAGE_SIDE:
        image.scale(*(min(side, _MAX_IMAGE_SIDE) for side in image.size))
    pixels = np.empty(len(image.pixels), np.float32)
    image.pixels.foreach_get(pixels)
    pixels = pixels.reshape(image.size[1], image.size[0], -1)
    if pixels.shape[2] < 4:
        pixels = np.dstack([pixels * np.ones(3, np.float32), np.ones_like(pixels[..., 0])])
    if not image.is_float:
        pixels[..., :3] = srgb_to_linear(pixels[..., :3])
    return pixels


def _read_uv_layer(mesh: Any, name: str = "") -> np.ndarray:
    """Return the UV map ``name`` of ``mesh``, or else the one that it renders with, as (L, 2)."""
    layers = mesh.uv_layers
    render_layer = next((layer for layer in layers if layer.active_render), layers[0])
    return np.nan_to_num(read_array((layers.get(name) or render_layer).uv, "vector", 2))


def _read_uv(mesh: Any, vector_socket: Any) -> np.ndarray:
    """Return the texture coordinates (L, 2) that reach ``vector_socket``, for each loop."""
    uv_node, mapping = (
        _find_upstream(vector_socket, "UVMAP"),
        _find_upstream(vector_socket, "MAPPING"),
    )
    uv = _read_uv_layer(mesh, uv_node.uv_map if uv_node else "")
    if mapping:
        translation, rotation, scale = (mapping.inputs[i].default_value for i in (1, 2, 3))
        cos, sin = np.cos(rotation[2]), np.sin(rotation[2])
        uv = (uv * scale[:2]) @ np.array([[cos, sin], [-sin, cos]]) + translation[:2]
    return uv
