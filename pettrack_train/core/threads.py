"""A thread pool whose results, and their order, do not depend on the number of threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from itertools import count, repeat, takewhile
from queue import PriorityQueue
from typing import Any, Self

from threadpoolctl import ThreadpoolController

from pettrack_train.errors import PetTrackError

MAX_THREADS = 1024
_END_OF_ITEMS: Any = object()
# Creating a controller scans every loaded shared library.
_get_controller = cache(ThreadpoolController)


def count_available_cores() -> int:
    """Return the number of cores that this process may use, capped by ``OMP_NUM_THREADS``."""
    core_count = os.process_cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(core_count, int(limit) or core_count) if limit.isdecimal() else core_count


def resolve_thread_count(threads: int | None) -> int:
    """Validate and return ``threads``. ``None`` selects one thread per available core."""
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise PetTrackError(f"threads must be from 1 to {MAX_THREADS:,}, got {threads}")
    return threads or count_available_cores()


def limit_blas_threads() -> AbstractContextManager[object]:
    """Restrict BLAS to one thread, process-wide, for a ``with`` block.

    On small matrices BLAS threads only busy-wait, and their number changes the rounding.
    """
    return _get_controller().limit(limits=1, user_api="blas")


class ThreadPool:
    """A context manager that runs jobs on ``thread_count`` threads, with single-threaded BLAS.

    With ``thread_count=1``, every job runs immediately on the calling thread.
    """

    def __init__(self, thread_count: int = 1) -> None:
        self.thread_count = thread_count
        self._executor = ThreadPoolExecutor(thread_count)
        self._queue = PriorityQueue[tuple[bool, int, Future[Any], Callable[[], Any]]]()
        self._job_counter = count()
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(limit_blas_threads())
        return self

    def __exit__(self, *_: object) -> None:
        # A prefetch thread may be waiting for a job, so the executor shuts down last.
        self._exit_stack.close()
        self._executor.shutdown(cancel_futures=True)

    def submit[R](self, job: Callable[[], R], high_priority: bool = False) -> Future[R]:
        """Queue ``job``, which must not wait for another job. High-priority jobs start first."""
        future = Future[R]()
        if self.thread_count == 1:
            future.set_result(job())
        else:
            self._queue.put((not high_priority, next(self._job_counter), future, job))
            self._executor.submit(self._run_next_job)
        return future

    def _run_next_job(self) -> None:
        *_, future, job = self._queue.get()
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    def map[T, R](
        self, function: Callable[[T], R], items: Iterable[T], high_priority: bool = False
    ) -> Iterator[R]:
        """Yield ``function(item)`` in order, with at most two pending items per thread."""
        pending = deque[Future[R]]()
        for item in items:
            pending.append(self.submit(partial(function, item), high_priority))
            if len(pending) >= 2 * self.thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def prefetch[T](self, items: Iterable[T], depth: int) -> Iterator[T]:
        """Iterate over ``items`` while a dedicated thread produces up to ``depth`` in advance."""
        if self.thread_count == 1:
            return iter(items)
        executor = ThreadPoolExecutor(1)
        self._exit_stack.callback(executor.shutdown, cancel_futures=True)
        results = executor.map(next, repeat(iter(items)), repeat(_END_OF_ITEMS), buffersize=depth)
        return takewhile(lambda item: item is not _END_OF_ITEMS, results)


# Runs every job on the calling thread.
SERIAL_POOL = ThreadPool()
