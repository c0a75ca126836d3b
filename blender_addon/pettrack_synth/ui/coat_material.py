"""The material of an animal in the user's scene: two coats, blended with a noise mask."""

import io
from functools import lru_cache
from typing import Any

import bpy
import numpy as np
from PIL import Image

from ..animal.coat.canvas import TEXTURE_SIZE, Canvas, build_atlas
from ..animal.coat.painting import paint_coat
from ..geometry.colour import linear_to_srgb_bytes
from ..geometry.mesh import apply_smoothstep
from ..render.blender.compat import reset_node_tree
from ..utils.errors import SynthError

_NODE_NAME = "PetTrack Coat"
_BLEND_HALF_WIDTH = 0.3  # of the transition between the coats, in units of the noise


@lru_cache(maxsize=1)
def _paint_layers(species: str, patterns: tuple[str, str], seed: int) -> tuple[np.ndarray, ...]:
    """Return two linear RGB coats (H, W, 3), and the noise (H, W, 1) that blends them."""
    *coat_rngs, noise_rng = np.random.default_rng(seed).spawn(3)
    coats = [
        paint_coat(species, [pattern], rng)[..., :3]
        for pattern, rng in zip(patterns, coat_rngs, strict=True)
    ]
    noise = Canvas(species, noise_rng).sample_noise(patch=1, blotch=0.3)
    return *coats, noise[build_atlas().pixel_to_texel].reshape(TEXTURE_SIZE, TEXTURE_SIZE, 1)


def blend_coats(species: str, patterns: tuple[str, str], seed: int, blend: float) -> np.ndarray:
    """Return an sRGB texture (H, W, 3) of uint8, with the top row first.

    ``blend`` is the fraction of the area that has the second of ``patterns``.
    """
    first, second, noise = _paint_layers(species, patterns, seed)
    threshold = np.quantile(noise, blend) + (2 * blend - 1) * _BLEND_HALF_WIDTH
    first_weight = apply_smoothstep(noise - threshold, -_BLEND_HALF_WIDTH, _BLEND_HALF_WIDTH)
    return linear_to_srgb_bytes(second + (first - second) * first_weight)[::-1]


def add_material(mesh_object: Any) -> None:
    """Give ``mesh_object`` the material whose texture ``set_coat_texture`` sets."""
    material = bpy.data.materials.new(f"{mesh_object.name} Coat")
    tree = reset_node_tree(material)
    node_types = ("ShaderNodeTexImage", "ShaderNodeBsdfPrincipled", "ShaderNodeOutputMaterial")
    texture, shader, output = map(tree.nodes.new, node_types)
    texture.name = _NODE_NAME
    texture.location, output.location = (-320, 0), (320, 0)
    shader.inputs["Roughness"].default_value = material.roughness = 0.8
    shader.inputs["Specular IOR Level"].default_value = material.specular_intensity = 0.15
    tree.links.new(texture.outputs["Color"], shader.inputs["Base Color"])
    tree.links.new(shader.outputs[0], output.inputs["Surface"])
    tree.nodes.active = texture
    mesh_object.data.materials.append(material)


def _get_texture_node(mesh_object: Any) -> Any:
    """Return the coat's texture node. A material that a duplicate also uses is copied first."""
    for slot in mesh_object.material_slots:
        tree = slot.material and slot.material.node_tree
        if tree and _NODE_NAME in tree.nodes:
            if slot.material.users > 1:
                slot.material = slot.material.copy()
            return slot.material.node_tree.nodes[_NODE_NAME]
    raise SynthError(f"{mesh_object.name} has no material with the node {_NODE_NAME}")


def set_coat_texture(mesh_object: Any, pixels: np.ndarray) -> None:
    """Texture ``mesh_object`` with the sRGB ``pixels`` (H, W, 3).

    Each call packs a new image, because undo does not restore an image's pixels.
    """
    node = _get_texture_node(mesh_object)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    # Keep an image that the user assigned, painted on or uses elsewhere.
    if (
        node.image
        and _NODE_NAME in node.image
        and node.image.users == 1
        and not node.image.is_dirty
    ):
        bpy.data.images.remove(node.image)
    image = bpy.data.images.new(f"{mesh_object.name} Coat", TEXTURE_SIZE, TEXTURE_SIZE)
    image.pack(data=buffer.getvalue(), data_len=buffer.tell())
    image.source = "FILE"
    image[_NODE_NAME] = True
    node.image = image
