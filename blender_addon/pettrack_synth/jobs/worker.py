"""The worker process, which renders what its job requests and exits with that job.

Each request is a JSON line on standard input that names a method of ``_RequestHandler``. Each
reply is a JSON line on standard output that starts with ``REPLY_PREFIX``.
"""

import base64
import errno
import io
import json
import os
import queue
import shutil
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NoReturn, TextIO

from ..config.spec import load_spec
from ..io.dataset_directory import describe_differences
from ..io.shard import write_shard
from ..labels.sample import Sample
from ..pipeline import create_renderer, generate_sample, sample_group, sample_scene
from ..render.blender.loading import require_bpy
from ..render.skylights import load_background_jpeg
from ..utils.errors import SynthError, describe_error
from ..utils.files import compute_checksum, create_partial_path, fsync_file
from ..utils.process import limit_cpu_affinity

REPLY_PREFIX = "pettrack-reply "
_PROBE_TIMEOUT_SECONDS = 10.0
_MIN_FREE_BYTES = 1 << 20  # a disk with less is reported as full

Message = dict[str, Any]


def _measure_shard_bytes(samples: list[Sample]) -> int:
    buffer = io.BytesIO()
    write_shard(buffer, samples)
    return buffer.getbuffer().nbytes


class _RequestHandler:
    """Implements each request as a method, and writes replies to ``reply_stream``."""

    def __init__(self, reply_stream: TextIO) -> None:
        self._reply_stream = reply_stream
        self._probed_samples: dict[int, Sample] = {}
        self._temp_directory: str | None = None
        self._partial_path: Path | None = None

    def start(
        self,
        config: str | None,
        manifest: str | None,
        overrides: Message,
        metadata: Message,
        device: str,
        threads: int,
        temp_directory: str,
    ) -> Message:
        """Load the spec, check it against the job's ``metadata``, and create the renderer."""
        self._temp_directory = temp_directory
        config_path, manifest_path = (Path(path) if path else None for path in (config, manifest))
        self._spec = load_spec(config_path, manifest_path, metadata["seed"], overrides, metadata)
        for difference in describe_differences(metadata, self._spec.to_metadata()):
            raise SynthError(f"the settings changed while the job ran: {difference}")
        if self._spec.requires_blender:
            with limit_cpu_affinity(threads):
                require_bpy()
        self._renderer = create_renderer(self._spec, device, threads)
        return {
            "device": self._renderer.device,
            "uses_gpu": self._renderer.uses_gpu,
        }

    def measure_samples(self, start: int, count: int) -> Message:
        """Measure up to ``count`` samples from index ``start``, and cache them for their shard."""
        sampling_seconds, rendering_seconds = [], []
        group_size = self._spec.config.group_size
        deadline = time.perf_counter() + _PROBE_TIMEOUT_SECONDS
        for index in range(start, start + count):
            self._renderer.warm_up(sample_scene(self._spec, index))
            if index == start or index % group_size == 0:
                sample_group.cache_clear()
                start_time = time.perf_counter()
                sample_group(self._spec, index // group_size)
                sampling_seconds.append((time.perf_counter() - start_time) / group_size)
            start_time = time.perf_counter()
            self._probed_samples[index] = generate_sample(self._spec, index, self._renderer)
            rendering_seconds.append(time.perf_counter() - start_time)
            if time.perf_counter() > deadline:
                break
        # A clip's audio is stored with its first frame, and is small compared with all its frames.
        samples = [replace(sample, clip={}) for sample in self._probed_samples.values()]
        # Two shard sizes separate the bytes per sample from the overhead per shard.
        start_time = time.perf_counter()
        single_bytes = _measure_shard_bytes(samples)
        double_bytes = _measure_shard_bytes(samples * 2)
        writing_seconds = (time.perf_counter() - start_time) / (3 * len(samples))
        return {
            "seconds": fmean(sampling_seconds) + fmean(rendering_seconds) + writing_seconds,
            "sample_count": len(samples),
            "sample_bytes": (double_bytes - single_bytes) / len(samples),
            "shard_bytes": max(2 * single_bytes - double_bytes, 0),
        }

    def encode_panoramas(self) -> Message:
        """Return each skylight as a base64 JPEG, by name. Some formats need Blender to read."""
        return {
            name: base64.b64encode(load_background_jpeg(asset)).decode()
            for name, asset in self._spec.manifest.skylights.items()
        }

    def render_shard(self, path: str, start: int, count: int) -> Message:
        """Write ``count`` samples from index ``start`` to ``path``, and return its checksum."""

        def generate_samples() -> Iterator[Sample]:
            for index in range(start, start + count):
                cached_sample = self._probed_samples.pop(index, None)
                yield cached_sample or generate_sample(self._spec, index, self._renderer)
                self.send_reply(event="sample")
            self._probed_samples.clear()

        self._partial_path = Path(path)
        write_shard(self._partial_path, generate_samples())
        fsync_file(self._partial_path)
        return vars(compute_checksum(self._partial_path))

    def save_blend(self, index: int, name: str, path: str) -> None:
        """Save sample ``index``, with all frames of its clip, as the scene ``name`` in ``path``."""
        from ..render.blender.blend_file import save_blend_file
        from ..render.blender.renderer import BlenderRenderer

        assert isinstance(self._renderer, BlenderRenderer)
        config = self._spec.config
        frame_count = config.clip_frames or 1
        offset = index % frame_count
        first_index = index - offset
        scenes = (sample_scene(self._spec, first_index + frame) for frame in range(frame_count))
        self._partial_path = create_partial_path(Path(path))
        save_blend_file(
            self._renderer.load_scene,
            scenes,
            offset + 1,
            config.clip.frame_rate,
            name,
            self._partial_path,
        )
        self._partial_path.replace(path)

    def send_reply(self, **message: Any) -> None:
        """Send ``message`` to the job, or exit if the job has closed the pipe."""
        try:
            print(f"\n{REPLY_PREFIX}{json.dumps(message)}", file=self._reply_stream, flush=True)
        except OSError:
            self.exit_process(1)

    def find_full_disk(self) -> OSError | None:
        """Return an ENOSPC error if the shard's or the temporary directory's disk is full.

        Blender and HDF5 report some failed writes without an error number.
        """
        for path in (self._partial_path and self._partial_path.parent, self._temp_directory):
            if path and Path(path).is_dir() and shutil.disk_usage(path).free < _MIN_FREE_BYTES:
                return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return None

    def exit_process(self, status: int) -> NoReturn:
        """Remove temporary files, and exit with ``status``.

        Interpreter shutdown is skipped, as Blender and a failed HDF5 file can hang or crash in it.
        """
        try:
            if self._partial_path:
                self._partial_path.unlink(missing_ok=True)
            if self._temp_directory:
                shutil.rmtree(self._temp_directory)
        finally:
            os._exit(status)


def _find_expected_error(error: BaseException | None) -> BaseException | None:
    """Return the first ``SynthError`` or system error in the context chain of ``error``, if any.

    h5py raises a failure to close the file while it handles a failed write.
    """
    while error and not (isinstance(error, SynthError) or getattr(error, "errno", None)):
        error = error.__context__
    return error


def serve_requests() -> NoReturn:
    """Handle requests until standard input closes or one fails."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Replies use a duplicate of standard output, and Blender's own output goes to standard error.
    handler = _RequestHandler(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def read_requests() -> None:
        for line in os.fdopen(0, "rb"):
            requests.put(json.loads(line))
        handler.exit_process(0)

    threading.Thread(target=read_requests, daemon=True).start()
    while True:
        request = requests.get()
        try:
            result = getattr(handler, request["method"])(**request["arguments"])
        except Exception as error:
            stack_trace = traceback.format_exc().rstrip()
            expected_error = _find_expected_error(error) or handler.find_full_disk()
            cause = describe_error(expected_error) if expected_error else stack_trace
            handler.send_reply(event="failed", cause=cause, traceback=stack_trace)
            handler.exit_process(1)
        handler.send_reply(event="done", result=result)
