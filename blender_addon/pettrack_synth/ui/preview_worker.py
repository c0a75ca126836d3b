"""Render single samples with a job's worker process, which is reused between samples."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from ..config.spec import load_spec
from ..jobs.worker_pool import WorkerPool, build_start_arguments
from ..utils.launcher import build_host_command
from ..utils.process import create_temp_directory
from .keypoint_overlay import draw_shard


@dataclass(frozen=True)
class PreviewSettings:
    """The settings that determine the previewed samples."""

    config: dict[str, Any]
    manifest: Path | None
    seed: int
    device: str


class PreviewWorker:
    """Waits for the worker on a thread that never calls ``bpy``, so the UI stays responsive."""

    def __init__(self) -> None:
        self._command = [*build_host_command(), "--as-worker"]
        self._executor = ThreadPoolExecutor(1)
        self._temp_directory = create_temp_directory()
        self._pool: WorkerPool | None = None
        self._settings: PreviewSettings | None = None

    def submit_sample(
        self, settings: PreviewSettings, index: int, pass_name: str, show_labels: bool
    ) -> Future[tuple[Image.Image, str]]:
        """Start rendering sample ``index``. The future's result is that of ``draw_shard``."""
        return self._executor.submit(self._render_sample, settings, index, pass_name, show_labels)

    def _load_settings(self, settings: PreviewSettings) -> None:
        spec = load_spec(None, settings.manifest, settings.seed, settings.config)
        arguments = build_start_arguments(
            spec, None, settings.manifest, settings.config, settings.device, threads=1
        )
        if self._pool and self._pool.workers:
            self._pool.workers[0].send_start_request(arguments)
            self._pool.wait_for_replies(1)
        else:
            self._pool = WorkerPool(self._command, arguments)
            self._pool.grow_to(1)
        self._settings = settings

    def _render_sample(
        self, settings: PreviewSettings, index: int, pass_name: str, show_labels: bool
    ) -> tuple[Image.Image, str]:
        path = Path(self._temp_directory.name, "sample.h5")
        try:
            if settings != self._settings:
                self._load_settings(settings)
            assert self._pool
            self._pool.workers[0].send_request(
                f"rendering sample {index}", "render_shard", path=str(path), start=index, count=1
            )
            self._pool.wait_for_replies(1)
        except Exception:
            self._stop_worker()
            raise
        return draw_shard(path, pass_name, show_labels)

    def _stop_worker(self) -> None:
        self._settings = None
        if self._pool:
            self._pool.close()

    def close(self) -> None:
        """Stop the worker, even if it is rendering."""
        self._stop_worker()
        self._executor.shutdown(cancel_futures=True)
        self._stop_worker()  # the thread may have started another one before it finished
        self._temp_directory.cleanup()
