"""Shade opaque meshes with one sample per pixel, approximating Cycles without bounces."""

import numpy as np
from PIL import Image

from ...geometry.colour import linear_to_packed_srgb
from ...geometry.columns import dot_columns, normalize_columns, to_columns
from ...scene.types import Light, Scene
from .fragments import Fragments, iterate_fragments
from .layers import OpaqueLayer
from .lighting import compute_ambient_light, compute_direct_light, fit_occlusion_spheres
from .shadow_map import ShadowMap

GLOSSY_SPECULAR, GLOSSY_ROUGHNESS = 0.03, 0.2  # the material of Mesh.glossy_faces
_AMBIENT_SPECULAR_SCALE = 0.6  # specular response to ambient light, relative to diffuse
_FILTER_CENTER_WEIGHT = 8  # of the separable 3 x 3 pixel filter; each neighbour has a weight of 1


def _evaluate_ggx(
    normals: np.ndarray, to_light: np.ndarray, to_camera: np.ndarray, roughness: np.ndarray
) -> np.ndarray:
    """Return the GGX BRDF (N,) with approximate Smith masking, relative to Lambertian white."""
    alpha = roughness * roughness
    n_dot_l = np.abs(dot_columns(normals, to_light))
    n_dot_v = np.abs(dot_columns(normals, to_camera))
    n_dot_h = dot_columns(normals, normalize_columns(to_light + to_camera))
    lobe = alpha / (n_dot_h * n_dot_h * (alpha * alpha - 1) + 1)
    masking = 2 * n_dot_l * n_dot_v * (1 - alpha) + (n_dot_l + n_dot_v) * alpha
    return lobe * lobe / (2 * masking + np.float32(1e-4))


def _evaluate_ambient_specular(normals: np.ndarray, to_camera: np.ndarray) -> np.ndarray:
    """Return the response (N,) to ambient light: highest for upward and grazing reflections."""
    n_dot_v = dot_columns(normals, to_camera)
    upward = np.maximum(2 * n_dot_v * normals[2] - to_camera[2] + np.float32(0.2), 0)
    fresnel = 1 + 2 * (1 - np.abs(n_dot_v)) ** 2
    return _AMBIENT_SPECULAR_SCALE * (0.1 + 2 * upward * upward) * fresnel


def _shade_fragments(
    fragments: Fragments, attributes: np.ndarray, key_light: Light | None, shadows: ShadowMap | None
) -> np.ndarray:
    """Return linear RGB (3, N). ``attributes`` (6, V) are the vertex normals and ambient light."""
    mesh, to_camera = fragments.mesh, fragments.to_camera
    normals, ambient = np.split(fragments.interpolate_attributes(attributes), 2)
    normals, albedo = normalize_columns(normals), fragments.sample_texture()
    is_glossy = [False] if mesh.glossy_faces is None else mesh.glossy_faces.take(fragments.faces)
    specular = np.where(is_glossy, np.float32(GLOSSY_SPECULAR), np.float32(mesh.specular))
    colours = (albedo + specular * _evaluate_ambient_specular(normals, to_camera)) * ambient
    if key_light:
        intensity, to_light = compute_direct_light(key_light, fragments.points, normals)
        if shadows:
            intensity *= shadows.compute_visibility(fragments.points, normals)
        roughness = np.where(is_glossy, np.float32(GLOSSY_ROUGHNESS), np.float32(mesh.roughness))
        reflectance = albedo + specular * _evaluate_ggx(normals, to_light, to_camera, roughness)
        colours += reflectance * intensity * key_light.colour.astype(np.float32)[:, None]
    return colours


def _shade_layer(scene: Scene, layer: OpaqueLayer, environment_map: np.ndarray) -> np.ndarray:
    """Return the packed RGBA pixels (H, W) of ``layer``, which are 0 on the background."""
    packed_pixels = np.zeros(layer.depth.size, "<u4")
    spheres = fit_occlusion_spheres(scene.animals)
    key_light = scene.lights[0] if scene.lights else None
    shadows = ShadowMap(scene, key_light) if key_light else None
    for instance_id, mesh in layer.meshes.items():
        pixels = np.flatnonzero(layer.instance_id == instance_id)
        if not len(pixels):
            continue
        ambient = compute_ambient_light(mesh, environment_map, scene.lights[1:], spheres)
        attributes = np.concatenate([to_columns(mesh.normals), ambient])
        for fragments in iterate_fragments(mesh, scene.camera, pixels, layer.face.take(pixels)):
            colours = _shade_fragments(fragments, attributes, key_light, shadows)
            packed_pixels[fragments.pixels] = linear_to_packed_srgb(colours)
    return packed_pixels.reshape(layer.depth.shape)


def _apply_pixel_filter(packed_pixels: np.ndarray) -> Image.Image:
    """Blur ``packed_pixels`` (H, W) slightly, in place of anti-aliasing, and return RGBA."""
    image, is_covered = Image.new("RGBA", packed_pixels.shape[::-1]), packed_pixels != 0
    rows, columns = np.flatnonzero(is_covered.any(1)), np.flatnonzero(is_covered.any(0))
    if not len(rows):
        return image
    left, top = max(int(columns[0]) - 2, 0), max(int(rows[0]) - 2, 0)
    crop = packed_pixels[top : rows[-1] + 3, left : columns[-1] + 3].copy()
    channels = crop.view(np.uint8)  # (H, 4 W); its outermost pixels are not filtered
    sums = channels.astype(np.uint16)
    sums = sums[:-2] + sums[2:] + _FILTER_CENTER_WEIGHT * sums[1:-1]
    sums = sums[:, :-8] + sums[:, 8:] + _FILTER_CENTER_WEIGHT * sums[:, 4:-4]
    total_weight = (_FILTER_CENTER_WEIGHT + 2) ** 2
    channels[1:-1, 4:-4] = (sums + total_weight // 2) // total_weight
    premultiplied = Image.frombytes("RGBa", crop.shape[::-1], crop.tobytes())
    image.paste(premultiplied.convert("RGBA"), (left, top))
    return image


def shade_scene(scene: Scene, layer: OpaqueLayer, environment_map: np.ndarray) -> Image.Image:
    """Return the RGBA image of ``layer`` of ``scene``. Only the key light casts shadows."""
    return _apply_pixel_filter(_shade_layer(scene, layer, environment_map))
