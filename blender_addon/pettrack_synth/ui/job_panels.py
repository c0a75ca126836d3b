"""The panels of the sample preview and of the generation job."""

from typing import Any

from ..utils.progress import format_duration
from .background_task import BackgroundTask
from .session import session
from .widgets import Panel, draw_wrapped_text


class PreviewPanel(Panel):
    bl_idname, bl_label = "PETTRACK_PT_preview", "Preview"

    def draw(self, context: Any) -> None:
        layout, preview = self.layout, session.preview
        if not preview:
            layout.operator("pettrack.show_sample", icon="RENDER_STILL")
            return
        row = layout.row(align=True)
        row.operator("pettrack.show_sample", text="", icon="TRIA_LEFT").step = -1
        row.prop(context.scene.pettrack, "sample")
        row.operator("pettrack.show_sample", text="", icon="TRIA_RIGHT").step = 1
        row.separator()
        row.operator("pettrack.show_sample", text="", icon="FILE_REFRESH")
        row.operator("pettrack.close_preview", text="", icon="X")
        preview.image.draw(layout, context)
        row = layout.row()
        row.alert = preview.has_failed and not preview.is_rendering
        row.label(text="Rendering…" if preview.is_rendering else preview.caption, translate=False)
        row = layout.row(align=True)
        row.prop(context.scene.pettrack, "preview_pass", text="")
        row.prop(context.scene.pettrack, "show_labels", toggle=True)
        layout.operator("pettrack.open_sample", icon="SCENE_DATA")


def _format_progress(job: BackgroundTask) -> tuple[float, str]:
    """Return the completed fraction of ``job``, and the text of its progress bar."""
    if job.is_cancelled or not (progress := job.progress):
        return 0.0, "Stopping…" if job.is_cancelled else "Starting…"
    text = f"{progress['label']} {progress['done']:,} / {progress['total']:,}"
    if progress["left"]:
        text += f", {format_duration(progress['left'])} left"
    return progress["done"] / max(progress["total"], 1), text


class JobPanel(Panel):
    bl_idname, bl_label = "PETTRACK_PT_job", "Dataset"

    def draw(self, context: Any) -> None:
        layout, job = self.get_form_layout(), session.job
        column = layout.column()
        for name in ("out", "count", "seed", "workers", "device"):
            column.prop(context.scene.pettrack, name)
        if job and job.is_running:
            fraction, text = _format_progress(job)
            layout.progress(factor=fraction, text=text)
            layout.operator("pettrack.cancel_job", icon="CANCEL")
        else:
            layout.operator("pettrack.start_job", icon="RENDER_ANIMATION")
        if job and job.is_cancelled and not job.is_running:
            text = "Cancelled. Generate resumes from the finished shards."
            draw_wrapped_text(layout, context, [text])
        elif job:
            lines = job.output if job.has_failed else job.output[-1:]
            draw_wrapped_text(layout, context, lines, alert=job.has_failed)
