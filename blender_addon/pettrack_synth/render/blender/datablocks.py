"""Create Blender objects and shader nodes, and write mesh attributes."""

from typing import Any

import bpy
import numpy as np

from .compat import reset_node_tree

# The property that holds the values of each attribute type.
_ATTRIBUTE_FIELDS = {
    "INT": "value",
    "FLOAT": "value",
    "FLOAT2": "vector",
    "FLOAT_VECTOR": "vector",
    "FLOAT_COLOR": "color",
}


def add_object(scene: Any, name: str, data: Any) -> Any:
    """Link a new object with ``data``, or an empty if that is None, into ``scene``."""
    obj = bpy.data.objects.new(name, data)
    scene.collection.objects.link(obj)
    return obj


def create_shader_nodes(owner: Any, *node_types: str) -> tuple[Any, ...]:
    """Replace the nodes of the material or world ``owner`` with one of each of ``node_types``.

    Returns:
        The function that links an output socket to an input socket, followed by the nodes.
    """
    tree = reset_node_tree(owner)
    return tree.links.new, *(tree.nodes.new(f"ShaderNode{name}") for name in node_types)


def add_world(scene: Any, *node_types: str) -> tuple[Any, ...]:
    """Give ``scene`` a new world. Returns as ``create_shader_nodes``, with a Background first."""
    scene.world = bpy.data.worlds.new("sky")
    scene.world.cycles.sampling_method = "NONE"
    link, output, *nodes = create_shader_nodes(
        scene.world, "OutputWorld", "Background", *node_types
    )
    link(nodes[0].outputs[0], output.inputs[0])
    return link, *nodes


def set_attribute(
    mesh: Any, name: str, data_type: str, values: np.ndarray, domain: str = "POINT"
) -> None:
    """Write ``values`` to the attribute ``name`` of ``mesh``, creating it if necessary."""
    attribute = mesh.attributes.get(name) or mesh.attributes.new(name, data_type, domain)
    values = np.ascontiguousarray(values, np.int32 if data_type == "INT" else np.float32)
    attribute.data.foreach_set(_ATTRIBUTE_FIELDS[data_type], values.ravel())
