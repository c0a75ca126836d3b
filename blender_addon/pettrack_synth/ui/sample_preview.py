"""The state of the sample preview."""

from concurrent.futures import Future
from typing import Any

from PIL import Image

from ..utils.errors import SynthError, describe_error
from .keypoint_overlay import create_placeholder, draw_error
from .pass_images import DEFAULT_PASSES
from .preview_worker import PreviewSettings, PreviewWorker
from .scene_properties import get_config_values, get_manifest_path
from .widgets import SidebarImage


class SamplePreview:
    """Keeps an image of the selected sample up to date with the scene's settings.

    There is always one image and one line of text, so the widgets below the preview never move.

    Attributes:
        image: The last rendered sample. After an error, the message is drawn on it.
        caption: The description of the sample, or the error message.
    """

    def __init__(self) -> None:
        self._last_sample = create_placeholder()
        self.image = SidebarImage(self._last_sample)
        self.caption = ""
        self.has_failed = False
        self._worker = PreviewWorker()
        self._request: tuple[PreviewSettings, int, str, bool] | None = None
        self._future: Future[tuple[Image.Image, str]] | None = None

    @property
    def is_rendering(self) -> bool:
        return self._future is not None

    def update(self, settings: Any) -> None:
        """Collect a finished render, and start another if ``settings`` have changed."""
        if future := self._future:
            if not future.done():
                return
            self._future = None
            try:
                self._last_sample, caption = future.result()
                self._set_result(caption, has_failed=False)
            except (SynthError, OSError) as error:
                self._set_result(describe_error(error), has_failed=True)
        try:
            config, manifest = get_config_values(settings), get_manifest_path(settings)
        except SynthError as error:
            self._request = None
            if self.caption != str(error):
                self._set_result(describe_error(error), has_failed=True)
            return
        if settings.preview_pass not in DEFAULT_PASSES:
            config["passes"] = [*config["passes"], settings.preview_pass]
        request = (
            PreviewSettings(config, manifest, settings.seed, settings.device),
            settings.sample,
            settings.preview_pass,
            settings.show_labels,
        )
        if request != self._request:
            self._request = request
            self._future = self._worker.submit_sample(*request)

    def _set_result(self, caption: str, has_failed: bool) -> None:
        self.caption, self.has_failed = caption, has_failed
        self.image.close()
        self.image = SidebarImage(
            draw_error(self._last_sample, caption) if has_failed else self._last_sample
        )

    def close(self) -> None:
        """Stop the worker and free the image."""
        self._worker.close()
        self.image.close()
