"""The add-on's background work, and the timer that polls it and redraws the sidebar."""

import bpy

from .background_task import BackgroundTask
from .rig_view import RigView
from .sample_preview import SamplePreview

_POLL_INTERVAL_SECONDS = 0.15


class Session:
    """The background work of this Blender process. It continues when another file is opened."""

    def __init__(self) -> None:
        self.preview: SamplePreview | None = None
        self.job: BackgroundTask | None = None
        self.rig: RigView | None = None
        self._drawn_state: object = None
        # Blender compares timers by identity, and each attribute access binds a new method.
        self._timer = self.poll

    @property
    def is_job_running(self) -> bool:
        return bool(self.job and self.job.is_running)

    def start_polling(self) -> None:
        """Start the timer, which stops itself when no background work remains."""
        if not bpy.app.timers.is_registered(self._timer):
            bpy.app.timers.register(self._timer, persistent=True)

    def poll(self) -> float | None:
        """Collect results and redraw. Return the seconds until the next call, or None to stop."""
        is_busy = self.is_job_running
        state: list[object] = [is_busy, self.job and (self.job.progress, self.job.output)]
        if self.rig and self.rig.task:
            is_busy = True
            if self.rig.poll_task():
                self.refresh_preview()
        state.append(self.rig and self.rig.task)
        if preview := self.preview:
            preview.update(bpy.context.scene.pettrack)
            state += [preview.is_rendering, preview.image, preview.caption]
        if state != self._drawn_state:
            self._drawn_state = state
            _redraw_sidebars()
        return _POLL_INTERVAL_SECONDS if is_busy or self.preview else None

    def close_preview(self) -> None:
        """Close the preview if it is open."""
        if self.preview:
            self.preview.close()
        self.preview = None

    def refresh_preview(self) -> None:
        """Restart the preview if it is open, so that it reads changed files."""
        if self.preview:
            self.preview.close()
            self.preview = SamplePreview()

    def show_rig(self, rig: RigView | None) -> None:
        """Replace the rig that the assets panel shows with ``rig``."""
        if self.rig:
            self.rig.close()
        self.rig = rig

    def close(self) -> None:
        """Stop the timer and all background work."""
        if bpy.app.timers.is_registered(self._timer):
            bpy.app.timers.unregister(self._timer)
        self.close_preview()
        self.show_rig(None)
        if self.job:
            self.job.close()
        self.job = self._drawn_state = None


def _redraw_sidebars() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if (area.type, region.type) == ("VIEW_3D", "UI"):
                    region.tag_redraw()


session = Session()
