"""Operators that preview samples, and start or cancel a generation job."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import IntProperty

from ..config.spec import load_spec
from ..io.dataset_directory import read_recorded_metadata
from ..jobs.blend_export import export_sample, get_scene_name
from ..utils.process import create_temp_directory
from .background_task import BackgroundTask, format_options
from .config_operators import save_config
from .config_properties import resolve_path, write_values
from .operator import Operator
from .sample_preview import SamplePreview
from .scene_properties import get_config_values, get_manifest_path
from .session import session


class ShowSample(Operator):
    """Render the sample exactly as the job will, and update it when the settings change"""

    bl_idname, bl_label, bl_options = "pettrack.show_sample", "Preview Sample", {"UNDO"}
    __annotations__ = {
        "step": IntProperty(
            name="Step", description="Added to the sample index", options={"SKIP_SAVE"}
        )
    }

    @classmethod
    def description(cls, _context: Any, properties: Any) -> str | None:
        tooltips = {-1: "Preview the previous sample", 1: "Preview the next sample"}
        return tooltips.get(properties.step)

    def run(self, context: Any) -> None:
        context.scene.pettrack.sample += self.step
        if not self.step:
            session.refresh_preview()
        session.preview = session.preview or SamplePreview()
        session.preview.update(context.scene.pettrack)
        session.start_polling()


class OpenSample(Operator):
    """Add the sample as a new scene of this file, and switch to it. A clip can be scrubbed"""

    bl_idname, bl_label, bl_options = "pettrack.open_sample", "Open as Scene", {"UNDO"}

    def run(self, context: Any) -> str:
        settings = context.scene.pettrack
        config, manifest = get_config_values(settings), get_manifest_path(settings)
        spec = load_spec(None, manifest, settings.seed, config)
        with create_temp_directory() as temp_directory:
            path = Path(temp_directory, "sample.blend")
            export_sample(spec, None, manifest, config, settings.sample, path)
            with bpy.data.libraries.load(str(path)) as (_, appended):
                appended.scenes = [get_scene_name(settings.sample)]
        (scene,) = appended.scenes
        # The preview follows the active scene's settings.
        write_values(scene.pettrack.config, spec.config)
        for name in ("seed", "sample", "out", "count", "workers", "device", "manifest"):
            setattr(scene.pettrack, name, getattr(settings, name))
        if context.window:
            context.window.scene = scene
        return f"Added the scene {scene.name}"


class ClosePreview(Operator):
    """Hide the preview, and stop the background process that renders it"""

    bl_idname, bl_label = "pettrack.close_preview", "Close Preview"

    @classmethod
    def poll(cls, _context: Any) -> bool:
        return cls.check_precondition(session.preview, "No preview is open")

    def run(self, _context: Any) -> None:
        session.close_preview()


class StartJob(Operator):
    """Render the dataset in the background. An existing dataset is resumed or extended"""

    bl_idname, bl_label = "pettrack.start_job", "Generate"

    @classmethod
    def poll(cls, _context: Any) -> bool:
        return cls.check_precondition(not session.is_job_running, "A job is running")

    def run(self, context: Any) -> None:
        settings = context.scene.pettrack
        output_directory = resolve_path(settings.out, "a directory for the dataset")
        manifest = get_manifest_path(settings)
        # Validate in this process, so that the button reports an error immediately.
        metadata = read_recorded_metadata(output_directory)
        load_spec(None, manifest, settings.seed, get_config_values(settings), metadata)
        temp_directory = create_temp_directory()
        config_path = Path(temp_directory.name, "config.yaml")
        save_config(settings, config_path)
        options = format_options(
            out=output_directory,
            count=settings.count,
            seed=settings.seed,
            config=config_path,
            manifest=manifest,
            workers=settings.workers or None,
            device=settings.device,
        )
        session.job = BackgroundTask(["--lifeline", *options], temp_directory)
        session.start_polling()


class CancelJob(Operator):
    """Stop the job. Finished shards are kept, and Generate resumes from them"""

    bl_idname, bl_label = "pettrack.cancel_job", "Cancel"

    @classmethod
    def poll(cls, _context: Any) -> bool:
        return cls.check_precondition(session.is_job_running, "No job is running")

    def run(self, _context: Any) -> None:
        assert session.job
        session.job.cancel()
