"""The state of the rig that the assets panel displays."""

from pathlib import Path

from PIL import Image

from ..assets.editing import load_manifest_if_exists
from ..assets.manifest import RigAsset
from ..importers.add_asset import get_preview_path
from ..rigs.rig import load_rig
from ..utils.errors import SynthError, describe_error
from .background_task import BackgroundTask
from .keypoint_overlay import fit_to_square
from .widgets import SidebarImage

_IMAGE_SIZE = 1024  # pixels


class RigView:
    """A cache of the entry ``name`` of ``manifest``, as a panel is redrawn many times a second.

    Attributes:
        task: The import of the rig, while it runs.
        lines: The import report or the error message.
    """

    def __init__(self, manifest: Path, name: str, task: BackgroundTask | None = None) -> None:
        self.manifest, self.name, self.task = manifest, name, task
        self.lines: list[str] = []
        self.has_failed = False
        self.asset: RigAsset | None = None
        self.bone_names: list[str] = []
        self.image: SidebarImage | None = None

    def reload_entry(self, lines: list[str]) -> None:
        """Read the entry and its preview image, and display the report ``lines``."""
        self.lines = lines
        self.asset = load_manifest_if_exists(self.manifest).rigs.get(self.name)
        if self.asset:  # motion capture adds poses and no rig
            self.bone_names = load_rig(Path(self.asset.path)).bone_names.tolist()
            self._free_image()
            with Image.open(get_preview_path(self.asset)) as image:
                self.image = SidebarImage(fit_to_square(image, _IMAGE_SIZE))

    def poll_task(self) -> bool:
        """If the import has just finished, display its result and return True."""
        if not self.task or self.task.is_running:
            return False
        self.lines, self.has_failed = self.task.output, self.task.has_failed
        self.task = None
        if not self.has_failed:
            try:
                self.reload_entry(self.lines)
            except (SynthError, OSError) as error:
                self.lines, self.has_failed = [describe_error(error)], True
        return True

    def _free_image(self) -> None:
        if self.image:
            self.image.close()
        self.image = None

    def close(self) -> None:
        """Stop the import and free the image."""
        if self.task:
            self.task.close()
        self._free_image()
