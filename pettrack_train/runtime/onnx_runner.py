"""Run a graph template with its weights in ONNX Runtime."""

import hashlib
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from pettrack_train.core.threads import resolve_thread_count
from pettrack_train.models.graph_template import ONNX_FILE, GraphTemplate
from pettrack_train.runtime.graph_cache import open_cache_entry
from pettrack_train.runtime.onnx_session import (
    import_onnxruntime,
    open_session,
    write_weighted_graph,
)


@dataclass(eq=False)
class OnnxRunner:
    """A thread-safe callable from a graph's positional inputs to its outputs by name.

    Each batch item runs separately, so its int8 activation scales are independent of the batch.
    Every input except ``mirror`` has one entry per item, and may be a list of unequal arrays.
    """

    template: GraphTemplate
    load_weights: Callable[[], Mapping[str, np.ndarray]]
    """Called only if the graph cache has no entry for ``weights_version``."""
    weights_version: Any
    """JSON values that identify the weights."""
    thread_count: int = field(default_factory=lambda: resolve_thread_count(None))

    def __post_init__(self) -> None:
        self._session: Any = None
        self._session_lock = threading.Lock()
        with self._open_weighted_graph():
            pass  # Reject mismatched weights before any input is processed.

    def with_threads(self, thread_count: int) -> Self:
        """Return a runner that uses ``thread_count`` threads per call."""
        if thread_count == self.thread_count:
            return self
        return replace(self, thread_count=thread_count)

    def __call__(self, *inputs: Any) -> dict[str, np.ndarray]:
        with self._session_lock:
            if self._session is None:
                with self._open_weighted_graph() as directory:
                    self._session = open_session(directory / ONNX_FILE, self.thread_count)
        session = self._session
        input_names = [node.name for node in session.get_inputs()]
        feeds = (
            {
                name: values if name == "mirror" else values[index][None]
                for name, values in zip(input_names, inputs, strict=False)
            }
            for index in range(len(inputs[0]))
        )
        outputs = zip(*(session.run(None, feed) for feed in feeds), strict=True)
        output_names = [node.name for node in session.get_outputs()]
        return dict(zip(output_names, map(np.concatenate, outputs), strict=True))

    def _open_weighted_graph(self) -> AbstractContextManager[Path]:
        graph_hash = hashlib.sha256(self.template.graph).hexdigest()
        return open_cache_entry(
            [graph_hash, self.weights_version, import_onnxruntime().__version__],
            lambda directory: write_weighted_graph(self.template, self.load_weights(), directory),
        )
