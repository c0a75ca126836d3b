"""Run jobs in worker processes, so that a crash fails only the job that caused it.

loky marks a whole executor as broken when one worker dies, so each worker has its own executor.
This module imports little, because a worker handles SIGINT only once it has imported it.
"""

import logging
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from multiprocessing.connection import Connection
from threading import RLock, Thread

import loky
from tqdm import tqdm

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2  # on Windows, Ctrl-C may not interrupt a wait that has no timeout


def run_in_processes[Result](
    jobs: Iterable[tuple[int, Callable[[], Result]]], worker_count: int, thread_count: int
) -> Generator[tuple[int, Result | str]]:
    """Run (index, job) pairs in order, and yield (index, result) pairs as they complete.

    The result of a job whose process dies is an error message. An exception that a job raises
    propagates. Closing the generator kills all workers.

    Args:
        jobs: picklable callables, with their indices.
        worker_count: the number of processes.
        thread_count: the number of threads that each process may use.
    """
    with ExitStack() as stack:
        # The workers see the end of this pipe when the parent exits, even by SIGKILL.
        reader, _ = map(stack.enter_context, multiprocessing.Pipe(duplex=False))

        def create_executor() -> loky.ProcessPoolExecutor:
            executor = loky.ProcessPoolExecutor(
                max_workers=1,
                initializer=_initialize_worker,
                initargs=(reader, logger.isEnabledFor(logging.DEBUG)),
                # PYTHONSAFEPATH keeps the working directory out of the worker's import path.
                env={"OMP_NUM_THREADS": str(thread_count), "PYTHONSAFEPATH": "1"},
            )
            stack.callback(executor.shutdown, kill_workers=True)
            return executor

        pending = deque(jobs)
        idle = [create_executor() for _ in range(worker_count)]
        running: dict[Future[Result], tuple[int, loky.ProcessPoolExecutor]] = {}
        while pending or running:
            while pending and idle:
                (index, job), executor = pending.popleft(), idle.pop()
                try:
                    future = executor.submit(job)
                except loky.BrokenProcessPool:
                    executor = create_executor()
                    future = executor.submit(job)
                running[future] = index, executor
            if not (done := wait(running, _POLL_SECONDS, FIRST_COMPLETED).done):
                continue
            future = done.pop()
            index, executor = running.pop(future)
            idle.append(executor)
            if isinstance(future.exception(), loky.BrokenProcessPool):
                logger.debug("A worker process died", exc_info=future.exception())
                yield index, "the worker process died, possibly from lack of memory"
            else:
                yield index, future.result()


def _initialize_worker(parent_pipe: Connection, is_debug: bool) -> None:
    """Leave SIGINT to the parent, exit when the parent does, and inherit its debug logging."""

    def exit_with_parent() -> None:
        parent_pipe.poll(timeout=None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_parent, daemon=True).start()
    tqdm.set_lock(
        RLock()
    )  # its default lock is a named semaphore, which a killed worker would leak
    if is_debug:
        logging.basicConfig()
        logging.getLogger("pettrack_train").setLevel(logging.DEBUG)
