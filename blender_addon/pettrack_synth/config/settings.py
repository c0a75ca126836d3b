"""The settings from which a dataset's scenes are sampled.

The sidebar reads each field's docstring from this source file, as its tooltip.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ..utils.errors import SynthError
from ..utils.schema import FloatRange, IntRange, bounded_field, parse_dataclass, read_yaml
from .calibration import read_calibrations

MAX_VIEWS = 32


def path_field(default: Any, kind: str) -> Any:
    """Declare a field that holds paths of ``kind`` ``file`` or ``directory``. Empty means unset."""
    return field(default=default, metadata={"path": kind})


@dataclass(frozen=True)
class ShapeConfig:
    """Variation of body shapes around the pure breeds."""

    variation: float = bounded_field(1.0, 0, 1.5)
    """Scale of the variation in breed mix, age, proportions and size; 0 gives pure breeds."""
    cross_species: float = bounded_field(0.15, 0, 1)
    """Probability that an animal's shape is blended with another species."""


@dataclass(frozen=True)
class PoseConfig:
    """Gaussian sampling in the pose library's principal components."""

    kinds: tuple[str, ...] = ()
    """Pose kinds to sample from; an empty list means all."""
    components: int = bounded_field(48, 1, 117)
    """Number of principal components that are sampled."""
    spread: float = bounded_field(0.35, 0, 2)
    """Standard deviation around a library pose, relative to that of its kind."""
    mixed: float = bounded_field(0.04, 0, 1)
    """Probability of sampling from one Gaussian fitted to all kinds."""


@dataclass(frozen=True)
class CoatConfig:
    """Coat blending and hair."""

    blend: float = bounded_field(0.25, 0, 1)
    """Probability that a coat is a patchwise blend of two coats."""
    fur: float = bounded_field(0.6, 0, 1)
    """Probability that an animal has fur strands over its texture."""
    fringe: float = bounded_field(0.0, 0, 1)
    """Fraction of a hair's length that may extend beyond the body; the mask includes it."""
    harness: float = bounded_field(0.3, 0, 1)
    """Probability of a collar, halter or rug painted into the texture."""


@dataclass(frozen=True)
class CameraConfig:
    """A camera on a sphere around the subject."""

    azimuth: FloatRange = bounded_field(FloatRange(-180.0, 180.0), -360, 360)
    """Range in degrees: 0 is in front of the animal, and 90 at its left."""
    elevation: FloatRange = bounded_field(FloatRange(-5.0, 60.0), -90, 90)
    """Range in degrees above the horizontal."""
    distance: FloatRange = bounded_field(FloatRange(1.0, 1.15), 0.3, 100)
    """Range of the relative distance; at 1 the subject exactly fills the frame."""
    focal: FloatRange = bounded_field(FloatRange(35.0, 140.0), 12, 1200)
    """Range of the focal length in millimetres, on a 36 mm sensor."""
    aim_offset: float = bounded_field(0.03, 0, 1)
    """Maximum lateral offset of the camera, as a fraction of the frame."""
    jitter: float = bounded_field(4.0, 0, 180)
    """Maximum roll in degrees; pan and tilt are this scaled by the field of view."""
    facing: float = bounded_field(0.45, 0, 1)
    """Probability of a view from approximately the direction in which the head points."""
    close_up: float = bounded_field(0.18, 0, 1)
    """Probability that a single animal is framed on its head and shoulders."""
    far: float = bounded_field(0.06, 0, 1)
    """Probability that any other view is 2 to 4 times as distant, unless ``distance`` is set."""
    calibration: tuple[str, ...] = path_field((), "file")
    """Calibration files of fixed cameras, which replace the sampled ones and set size and views."""


@dataclass(frozen=True)
class PlacementConfig:
    """Where animals stand in the world."""

    bounds: tuple[tuple[float, ...], ...] = bounded_field((), -10_000, 10_000)
    """Two opposite corners (x, y) of a rectangle on the ground, in metres."""

    def __post_init__(self) -> None:
        if self.bounds and [len(corner) for corner in self.bounds] != [2, 2]:
            raise SynthError(f"placement.bounds must be [[x, y], [x, y]], got {self.bounds}")


@dataclass(frozen=True)
class BackgroundConfig:
    """What is behind the animals in a fixed camera's images."""

    images: str = path_field("", "directory")
    """Directory of that camera's empty views; with several cameras, one subdirectory for each."""


@dataclass(frozen=True)
class SceneConfig:
    """A Blender scene as the environment."""

    file: str = path_field("", "file")
    """A .blend file whose objects, materials, lights and world are rendered."""
    floor_object: str = ""
    """Name of the object in that file on which animals stand."""
    cameras: tuple[str, ...] = ()
    """Names of cameras in that file, which replace the sampled ones and set views."""

    def __post_init__(self) -> None:
        if (self.floor_object or self.cameras) and not self.file:
            raise SynthError("scene.floor_object and scene.cameras require scene.file")


@dataclass(frozen=True)
class LightConfig:
    """Point and spot lights, and the blended skylight. Strength 1 makes white look white."""

    count: IntRange = bounded_field(IntRange(1, 3), 0, 8)
    """Minimum and maximum number of lights."""
    strength: FloatRange = bounded_field(FloatRange(0.15, 1.0), 0, 20)
    """Range of the strength; at 1 a white surface that faces the light is white."""
    tint: float = bounded_field(0.12, 0, 1)
    """Standard deviation of the lights' log colour."""
    spot: float = bounded_field(0.3, 0, 1)
    """Probability that a light is a spot light and not a point light."""
    flash: float = bounded_field(0.15, 0, 1)
    """Probability that a still's strongest light is at the camera."""
    sky_strength: FloatRange = bounded_field(FloatRange(0.3, 0.85), 0, 20)
    """Range of the skylight's strength."""


@dataclass(frozen=True)
class OccluderConfig:
    """Textured shapes that float between the camera and the subject."""

    share: float = bounded_field(0.25, 0, 1)
    """Probability that a scene has floating shapes; 0 also removes riders and all surroundings."""
    count: IntRange = bounded_field(IntRange(1, 3), 0, 32)
    """Minimum and maximum number of shapes in such a scene."""
    size: FloatRange = bounded_field(FloatRange(0.1, 0.35), 0.01, 1)
    """Range of a shape's width, as a fraction of the frame."""
    rider: float = bounded_field(0.3, 0, 1)
    """Probability that a standing or moving adult horse has a rider."""

    @property
    def is_enabled(self) -> bool:
        """Whether a scene may contain any geometry other than animals."""
        return self.share > 0 and self.count.high > 0


@dataclass(frozen=True)
class SurroundingsConfig:
    """Objects around the animals of a still. The mask labels all of them as occluders."""

    people: float = bounded_field(0.2, 0, 1)
    """Probability of a person on foot; above 0, a held animal also gets a holder."""
    tack: float = bounded_field(0.3, 0, 1)
    """Probability that an animal has a collar or halter, or a ridden horse has boots."""
    footing: float = bounded_field(0.15, 0, 1)
    """Probability of grass, sand or bedding; above 0, a draped animal also gets a seat."""
    hurdles: float = bounded_field(0.7, 0, 1)
    """Probability that a single jumping horse or dog is above a hurdle."""


@dataclass(frozen=True)
class ClipConfig:
    """Animal and camera motion, when ``clip_frames`` is above 0."""

    frame_rate: float = bounded_field(25.0, 5, 240)
    """Frames per second."""
    gaits: tuple[Literal["stand", "walk", "pace", "trot", "canter", "gallop", "jump"], ...] = (
        *("canter", "gallop", "trot", "walk"),
    )
    """Gaits, which are sampled uniformly."""
    change: float = bounded_field(0.2, 0, 1)
    """Probability of a transition to the next faster or slower gait."""
    turning: float = bounded_field(0.3, 0, 1)
    """Probability that a single animal that is not on a treadmill follows a curve."""
    treadmill: float = bounded_field(0.2, 0, 1)
    """Probability that a single animal is on a treadmill, with a fixed camera."""
    camera_motion: float = bounded_field(1.0, 0, 1)
    """Scale of the drift and shake of a following or panning camera."""
    room: FloatRange = bounded_field(FloatRange(1.05, 1.6), 1, 20)
    """Range of the relative camera distance; at 1 the animals exactly stay in the frame."""
    cameras: tuple[Literal["following", "panning", "fixed"], ...] = ("following",)
    """Camera motions, which are sampled uniformly. A panning camera rotates in place."""
    limp: FloatRange = bounded_field(FloatRange(0.0, 0.0), 0, 60)
    """Range of lameness at the trot, in millimetres of the head's or the pelvis's MinDiff."""
    lame_limbs: tuple[Literal["left_front", "right_front", "left_hind", "right_hind"], ...] = (
        *("left_front", "left_hind", "right_front", "right_hind"),
    )
    """Limbs from which the lame limb is sampled."""

    def __post_init__(self) -> None:
        for key, noun in (("gaits", "gait"), ("cameras", "camera"), ("lame_limbs", "limb")):
            if not getattr(self, key):
                raise SynthError(f"clip.{key} must name at least one {noun}")
            object.__setattr__(self, key, tuple(sorted(set(getattr(self, key)))))


@dataclass(frozen=True)
class Config:
    """Everything that determines a sample, apart from the seed and the assets."""

    size: tuple[int, int] = bounded_field((368, 368), 32, 4096)
    """Width and height in pixels."""
    animals: tuple[str, ...] = ("dog", "cat", "horse")
    """Names in the manifest, sampled uniformly; repeat a name to increase its frequency."""
    animals_per_scene: IntRange = bounded_field(IntRange(1, 1), 1, 5)
    """Minimum and maximum number of animals in a scene."""
    touching: float = bounded_field(0.4, 0, 1)
    """Probability that each animal after the first touches another."""
    together: bool = False
    """Whether every scene contains exactly the listed animals."""
    passes: tuple[Literal["depth", "normal", "uv", "vertices", "parts", "flow"], ...] = ()
    """Dense labels to store besides the image and the mask."""
    quality: Literal["draft", "standard", "high"] = "draft"
    """Samples per pixel of cycles and eevee. Without an engine, standard and high select cycles."""
    # Blender stores an enum property by its index, so the order of these values is fixed.
    engine: Literal["cycles", "eevee", "raster"] = "raster"
    """Raster shades with NumPy; cycles and eevee run in Blender. The labels are identical."""
    ground: bool = False
    """Whether to render ground shadows, as partly transparent black."""
    clip_frames: int = bounded_field(0, 0, 2000)
    """Above 0, samples are the frames of clips of this length, with sound."""
    animations: tuple[str, ...] = ()
    """Animations of your own rigs that clips play instead of the built-in gaits."""
    views: int = bounded_field(1, 1, MAX_VIEWS)
    """Number of calibrated cameras per scene; each gives one sample, or one clip."""
    keypoints: str = path_field("", "file")
    """A keypoint file, which renames built-in keypoints and adds points on the surface."""
    shape: ShapeConfig = ShapeConfig()
    pose: PoseConfig = PoseConfig()
    coat: CoatConfig = CoatConfig()
    camera: CameraConfig = CameraConfig()
    lights: LightConfig = LightConfig()
    occluders: OccluderConfig = OccluderConfig()
    surroundings: SurroundingsConfig = SurroundingsConfig()
    clip: ClipConfig = ClipConfig()
    placement: PlacementConfig = PlacementConfig()
    background: BackgroundConfig = BackgroundConfig()
    scene: SceneConfig = SceneConfig()

    def __post_init__(self) -> None:
        if not self.animals:
            raise SynthError("animals must name at least one animal")
        if self.together and len(self.animals) > 5:
            raise SynthError(f"together allows at most 5 animals, got {len(self.animals)}")
        lights = self.lights
        if lights.sky_strength.high == 0 and lights.count.high * lights.strength.high == 0:
            raise SynthError(
                "lights.sky_strength and lights.count or lights.strength are 0: the scene is unlit"
            )
        if self.engine == "raster" and self.quality != "draft":
            raise SynthError(f"quality {self.quality} requires engine cycles or eevee, got raster")
        if "flow" in self.passes and not self.clip_frames:
            raise SynthError("the pass flow requires clip_frames above 0, got 0")
        if self.background.images and not self.camera.calibration:
            raise SynthError("background.images requires camera.calibration")
        if self.scene.file and self.engine == "raster":
            raise SynthError("scene.file requires engine cycles or eevee, got raster")
        if self.scene.file and (self.background.images or self.ground):
            raise SynthError("scene.file cannot be used with background.images or ground")
        if self.scene.cameras and self.camera.calibration:
            raise SynthError("scene.cameras cannot be used with camera.calibration")
        object.__setattr__(self, "passes", tuple(sorted(set(self.passes))))

    @property
    def group_size(self) -> int:
        """Number of consecutive samples that share sampled content: clip frames, or views."""
        return self.clip_frames or self.views


def map_paths(config: Any, convert: Callable[[str, str], str], prefix: str = "") -> Any:
    """Return the dataclass ``config`` with each non-empty path replaced by ``convert(key, path)``.

    ``prefix`` is prepended to the dotted keys.
    """
    changes = {}
    for entry in fields(config):
        key, value = prefix + entry.name, getattr(config, entry.name)
        if is_dataclass(value):
            changes[entry.name] = map_paths(value, convert, f"{key}.")
        elif "path" in entry.metadata and isinstance(value, tuple):
            changes[entry.name] = tuple(convert(key, path) for path in value)
        elif "path" in entry.metadata and value:
            changes[entry.name] = convert(key, value)
    return replace(config, **changes)


def _apply_fixed_cameras(config: Config) -> Config:
    """Return ``config`` with the ``size`` and ``views`` that its fixed cameras determine."""
    cameras = [c for path in config.camera.calibration for c in read_calibrations(Path(path))]
    sizes = sorted({camera.size for camera in cameras}) or [config.size]
    if len(sizes) > 1:
        raise SynthError(f"camera.calibration: all cameras must have one size, got {sizes}")
    view_count = len(cameras or config.scene.cameras) or config.views
    if view_count > MAX_VIEWS:
        raise SynthError(f"there must be at most {MAX_VIEWS} cameras, got {view_count}")
    return replace(config, size=sizes[0], views=view_count)


def load_config(path: Path | None, overrides: dict[str, object]) -> Config:
    """Read the YAML file ``path``, if any, and replace its top-level keys with ``overrides``.

    Paths are made absolute: those in the file relative to it, and those in ``overrides`` relative
    to the working directory.
    """
    values = {**(read_yaml(path) if path else {}), **overrides}
    has_scene = isinstance(scene := values.get("scene"), dict) and scene.get("file")
    if has_scene or str(values.get("quality")).lower() in ("standard", "high"):
        values.setdefault("engine", "cycles")

    def resolve_path(key: str, value: str) -> str:
        directory = path.parent if path and key.partition(".")[0] not in overrides else Path()
        return str((directory / Path(value).expanduser()).absolute())

    return _apply_fixed_cameras(map_paths(parse_dataclass(Config, values), resolve_path))
