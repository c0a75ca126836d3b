"""Open the user's .blend scene without running scripts, and extract its geometry and cameras."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils.bvhtree import BVHTree

from ...config.settings import Config
from ...geometry.mesh import Mesh, compute_face_normals, concatenate_meshes
from ...scene.types import Camera, Environment
from ...utils.errors import SynthError
from ...utils.schema import create_unknown_name_error
from .arrays import read_array

_SURFACE_TYPES = ("MESH", "CURVE", "SURFACE", "FONT", "META")
_MAX_FLOOR_SLOPE = np.radians(30)
# Without scene.floor_object, the floor is the lowest object with this fraction of the largest area.
_MIN_FLOOR_AREA_FRACTION = 0.5

_environments: dict[tuple[Any, ...], Environment] = {}  # only the latest, by _get_cache_key


class BvhCollider:
    """Implements ``Collider`` with a bounding volume hierarchy."""

    def __init__(self, mesh: Mesh) -> None:
        vertices, faces = mesh.vertices.tolist(), mesh.faces.tolist()
        self._tree = BVHTree.FromPolygons(vertices, faces, all_triangles=True)

    def cast_rays(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the distance (N,) along each unit direction to the first hit, or infinity."""
        hits = map(self._tree.ray_cast, origins.tolist(), directions.tolist())
        return np.array([np.inf if distance is None else distance for *_, distance in hits])

    def intersects_mesh(self, mesh: Mesh) -> bool:
        """Return whether any triangle of ``mesh`` crosses a triangle of this mesh."""
        return bool(self._tree.overlap(BvhCollider(mesh)._tree))


def load_environment(config: Config) -> Environment:
    """Return the environment of ``config.scene``. The first call replaces the open .blend file."""
    return _environments.get(_get_cache_key(config)) or open_user_scene(config)


def open_user_scene(config: Config) -> Environment:
    """Replace the open .blend file by ``config.scene.file``, frozen at its current frame.

    Raises:
        SynthError: the file is unreadable, or lacks the floor or a camera.
    """
    path = Path(config.scene.file)
    if not bpy.app.background:
        raise SynthError(f"{path} can be loaded only in a background Blender process")
    try:
        bpy.ops.wm.open_mainfile(filepath=str(path), load_ui=False, use_scripts=False)
    except RuntimeError as error:
        cause = " ".join(str(error).removeprefix("Error: ").split())
        raise SynthError(f"scene.file {path} cannot be opened: {cause}") from error
    scene = bpy.context.scene
    if not np.isclose(scene.unit_settings.scale_length, 1):
        raise SynthError(
            f"scene.file {path} must be in metres, with a unit scale of 1, "
            f"got {scene.unit_settings.scale_length:g}"
        )
    _make_static(scene)
    key = _get_cache_key(config)
    if key not in _environments:
        _environments.clear()
        _environments[key] = _extract_environment(scene, config)
    return _environments[key]


def _get_cache_key(config: Config) -> tuple[Any, ...]:
    return config.scene, config.size, Path(config.scene.file).stat().st_mtime_ns


def _make_static(scene: Any) -> None:
    """Disable what would run code, write files, or make the image differ from the labels."""
    scene.frame_set(scene.frame_current)
    for datablock in bpy.data.user_map():
        for animated in filter(None, (datablock, getattr(datablock, "node_tree", None))):
            animated.animation_data_clear()
    scene.timeline_markers.clear()  # a marker can switch the camera
    render = scene.render
    render.use_freestyle = scene.cycles.shading_system = False  # Python and OSL scripts
    render.use_compositing = render.use_sequencer = False
    render.use_multiview = render.use_stamp = render.use_motion_blur = False
    for view_layer in scene.view_layers:
        view_layer.use = view_layer == bpy.context.view_layer


def _evaluate_for_render(scene: Any, read: Callable[[Any], None]) -> None:
    """Call ``read`` with the dependency graph of a final render.

    Only a render engine receives it. The viewport's graph has other subdivision levels, modifiers
    and hidden objects.
    """
    errors = []

    class CaptureEngine(bpy.types.RenderEngine):
        bl_idname = bl_label = "PETTRACK_CAPTURE"

        def render(self, depsgraph: Any) -> None:
            try:
                read(depsgraph)
            except Exception as error:  # Blender would print it and continue
                errors.append(error)

    render = scene.render
    settings = scene.camera, render.engine, render.resolution_percentage
    camera = bpy.data.objects.new("capture", bpy.data.cameras.new("capture"))
    scene.collection.objects.link(camera)
    bpy.utils.register_class(CaptureEngine)
    try:
        scene.camera, render.engine = camera, CaptureEngine.bl_idname
        render.resolution_percentage = 1
        bpy.ops.render.render()
    finally:
        scene.camera, render.engine, render.resolution_percentage = settings
        bpy.utils.unregister_class(CaptureEngine)
        bpy.data.cameras.remove(camera.data)
    if errors:
        raise errors[0]


def _has_surface(material: Any) -> bool:
    """Return whether ``material`` shades a surface, unlike one with only a volume, such as fog."""
    output = material and material.node_tree and material.node_tree.get_output_node("CYCLES")
    return not output or output.inputs["Surface"].is_linked or not output.inputs["Volume"].is_linked


def _read_surface(obj: Any, matrix: np.ndarray) -> Mesh | None:
    """Return the evaluated triangles of ``obj`` in world space, if the camera sees any."""
    is_opaque = [_has_surface(slot.material) for slot in obj.material_slots] or [True]
    if obj.type not in _SURFACE_TYPES or not obj.visible_camera or not (data := obj.to_mesh()):
        return None
    vertices = read_array(data.vertices, "co", 3, np.float32) @ matrix[:3, :3].T + matrix[:3, 3]
    faces = read_array(data.loop_triangles, "vertices", 3, np.int32)
    slots = read_array(data.loop_triangles, "material_index", 1, np.int32)[:, 0]
    obj.to_mesh_clear()
    faces = faces[np.take(is_opaque, slots, mode="clip")]
    is_mirrored = np.linalg.det(matrix) < 0
    return Mesh(vertices.astype(np.float32), faces[:, ::-1] if is_mirrored else faces)


def _convert_camera(obj: Any, size: tuple[int, int]) -> Camera:
    """Return the view of the Blender camera ``obj`` for an image of ``size`` (width, height)."""
    data, (width, height) = obj.data, size
    if data.type != "PERSP":
        raise SynthError(f"scene.cameras: {obj.name} must be a perspective camera, got {data.type}")
    fitted_pixels = {"AUTO": max(size), "HORIZONTAL": width, "VERTICAL": height}[data.sensor_fit]
    sensor = data.sensor_height if data.sensor_fit == "VERTICAL" else data.sensor_width
    focal = data.lens / sensor * fitted_pixels
    center_x = (width - 1) / 2 - data.shift_x * fitted_pixels
    center_y = (height - 1) / 2 + data.shift_y * fitted_pixels
    # Blender's cameras look along -z with y up, and ignore their scale.
    camera_to_world = np.array(obj.matrix_world) * (1, -1, -1, 1)
    left, _, right = np.linalg.svd(camera_to_world[:3, :3])
    camera_to_world[:3, :3] = left @ right
    intrinsics = np.array([[focal, 0, center_x], [0, focal, center_y], [0, 0, 1]])
    return Camera(size, intrinsics, np.linalg.inv(camera_to_world), is_fixed=True)


def _select_walkable_faces(mesh: Mesh) -> Mesh:
    """Return the faces that point up, or if there are none, as on a flipped plane, down."""
    normals = compute_face_normals(mesh.vertices, mesh.faces)
    min_vertical = np.cos(_MAX_FLOOR_SLOPE) * np.linalg.norm(normals, axis=1)
    is_upward = normals[:, 2] > min_vertical
    is_walkable = is_upward if is_upward.any() else -normals[:, 2] > min_vertical
    return Mesh(mesh.vertices, mesh.faces[is_walkable])


def _find_floor(surfaces: dict[str, Mesh], name: str) -> Mesh:
    """Return the walkable faces of the object ``name``, or by default of the lowest large one."""
    if name and name not in surfaces:
        raise create_unknown_name_error("visible object in scene.floor_object", name, surfaces)
    candidates = [_select_walkable_faces(surfaces[key]) for key in ([name] if name else surfaces)]
    areas = [
        np.linalg.norm(compute_face_normals(mesh.vertices, mesh.faces), axis=1).sum()
        for mesh in candidates
    ]
    if not any(areas):
        raise SynthError(f"{name or 'scene.file'} has no face that is level enough to be a floor")
    min_area = _MIN_FLOOR_AREA_FRACTION * max(areas)
    large = (mesh for mesh, area in zip(candidates, areas, strict=True) if area >= min_area)
    return min(large, key=lambda mesh: mesh.vertices[mesh.faces, 2].mean())


def _require_linked_files(depsgraph: Any, scene_path: str) -> None:
    """Raise if a library, or an image that the render uses, is missing. Blender would continue."""
    images = (block.original for block in depsgraph.ids if isinstance(block, bpy.types.Image))
    for block in (*bpy.data.libraries, *(image for image in images if image.source == "FILE")):
        path = Path(bpy.path.abspath(block.filepath, library=block.library))
        if not block.packed_file and not path.exists():
            raise SynthError(f"scene.file {scene_path} needs {path}, which does not exist")


def _extract_environment(scene: Any, config: Config) -> Environment:
    instances = defaultdict(list)

    def read_instances(depsgraph: Any) -> None:
        _require_linked_files(depsgraph, config.scene.file)
        for instance in depsgraph.object_instances:
            mesh = instance.show_self and _read_surface(
                instance.object, np.array(instance.matrix_world)
            )
            if mesh:
                instances[(instance.parent or instance.object).name].append(mesh)

    camera_objects = {obj.name: obj for obj in scene.objects if obj.type == "CAMERA"}
    for name in config.scene.cameras:
        if name not in camera_objects:
            raise create_unknown_name_error("camera in scene.cameras", name, camera_objects)
    cameras = tuple(_convert_camera(camera_objects[n], config.size) for n in config.scene.cameras)
    _evaluate_for_render(scene, read_instances)
    surfaces = {name: concatenate_meshes(meshes) for name, meshes in instances.items()}
    floor = _find_floor(surfaces, config.scene.floor_object)
    mesh = concatenate_meshes(list(surfaces.values()))
    return Environment(mesh, floor, BvhCollider(mesh), BvhCollider(floor), cameras)
