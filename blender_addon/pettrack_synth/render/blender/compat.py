"""Hide the API differences between the supported Blender versions."""

from typing import Any

import bpy


def get_eevee_id() -> str:
    """Return EEVEE's identifier for ``scene.render.engine``."""
    return "BLENDER_EEVEE" if bpy.app.version >= (5, 0) else "BLENDER_EEVEE_NEXT"


def reset_node_tree(owner: Any) -> Any:
    """Remove all nodes of the material or world ``owner``, and return its node tree."""
    if bpy.app.version < (5, 0):
        owner.use_nodes = True
    owner.node_tree.nodes.clear()
    return owner.node_tree


def create_fcurve(owner: Any, path: str, index: int) -> Any:
    """Return a new F-curve for the data ``path`` and array ``index`` in the action of ``owner``."""
    action = owner.animation_data.action
    if bpy.app.version >= (4, 4):
        return action.fcurve_ensure_for_datablock(owner, path, index=index)
    return action.fcurves.new(path, index=index)


def get_path_property_options() -> set[str]:
    """Return the options of a path property that may be relative to the .blend file."""
    return {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()
