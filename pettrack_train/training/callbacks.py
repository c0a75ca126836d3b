"""Lightning callbacks: progress reports, and the handling of interruptions."""

import logging
import multiprocessing
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Callback

from pettrack_train.core.progress import ProgressBar
from pettrack_train.errors import PetTrackError
from pettrack_train.training.run_directory import LOG_FILE, SIGTERM_MESSAGE, RunDirectory

logger = logging.getLogger(__name__)

_FIRST_REPORT_SECONDS = 15  # training time after which the first time estimate is logged
_REPORT_INTERVAL_SECONDS = 60


def log_progress(run: RunDirectory | None, message: str) -> None:
    """Log ``message`` at the INFO level, and append it to the log file of ``run``."""
    logger.info(message)
    if run:
        with (run.path / LOG_FILE).open("a", encoding="utf-8") as file:
            print(f"{datetime.now():%Y-%m-%d %H:%M:%S}", message, file=file)


class ProgressCallback(Callback):
    """Shows a progress bar, and logs the loss, the remaining time and each round's metrics."""

    def __init__(self) -> None:
        self._log_level = logger.getEffectiveLevel()
        self._progress_bar: ProgressBar | None = None

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # A process that ``ddp_spawn`` starts does not inherit the logging configuration.
        if multiprocessing.parent_process() and not logger.hasHandlers():
            logger.addHandler(logging.StreamHandler(sys.stdout))
            logger.setLevel(self._log_level)
        self._start_step, self._start_time = module.global_step, time.monotonic()
        self._next_report_time = self._start_time + _FIRST_REPORT_SECONDS
        if self._start_step and trainer.is_global_zero:
            position = f"{self._start_step} of {module.plan.total_steps}"
            log_progress(module.run, f"{module.title}: resuming after {position} steps")

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        if not trainer.is_global_zero:
            return
        step, total_steps, now = module.global_step, module.plan.total_steps, time.monotonic()
        if self._progress_bar is None:
            self._progress_bar = ProgressBar(desc=module.title, total=total_steps, initial=step - 1)
        self._progress_bar.update()
        if now >= self._next_report_time and module.run:
            self._next_report_time = now + _REPORT_INTERVAL_SECONDS
            seconds_per_step = (now - self._start_time) / (step - self._start_step)
            remaining_minutes = max(1, round((total_steps - step) * seconds_per_step / 60))
            self._progress_bar.clear()
            log_progress(
                module.run,
                f"{module.title}: loss {outputs['loss']:.3f} after {step} of {total_steps} steps; "
                f"about {remaining_minutes} min left",
            )

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if self._progress_bar is not None:
            self._progress_bar.close()
            self._progress_bar = None
            if module.validation_batches:
                log_progress(module.run, module.round_summary)


class InterruptionCallback(Callback):
    """Saves a checkpoint on Ctrl-C, and reports SIGTERM and exhausted shared memory as errors."""

    is_interrupted = False

    @contextmanager
    def defer_interrupt(self, is_enabled: bool) -> Iterator[None]:
        """Delay the first Ctrl-C until the end of the current step. A second one is immediate."""
        previous_handler = signal.getsignal(signal.SIGINT)
        is_main_thread = threading.current_thread() is threading.main_thread()

        def record_interrupt(*_: object) -> None:
            self.is_interrupted = True
            signal.signal(signal.SIGINT, previous_handler)

        if is_enabled and is_main_thread and previous_handler is signal.default_int_handler:
            signal.signal(signal.SIGINT, record_interrupt)
        try:
            yield
        finally:
            if is_main_thread:
                signal.signal(signal.SIGINT, previous_handler)

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        # The last step of a round continues to its validation.
        if self.is_interrupted and not trainer.is_last_batch:
            trainer.save_checkpoint(module.run.get_checkpoint_path(module.stage))
            log_progress(
                module.run,
                f"{module.title}: saved a checkpoint after {module.global_step} steps; "
                "the same command resumes",
            )
            raise KeyboardInterrupt

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        # Lightning would exit with status 0 on SIGTERM, and turn Ctrl-C into SystemExit.
        if trainer.received_sigterm:
            raise PetTrackError(SIGTERM_MESSAGE) from None
        if isinstance(exception, KeyboardInterrupt):
            raise exception
        # Torch names the shared memory files of its data loader workers /torch_*.
        if re.search(r"shared memory|</torch_", str(exception)):
            raise PetTrackError(
                "the data loader workers ran out of shared memory; enlarge /dev/shm "
                "(in Docker, with --shm-size), or pass --workers 0"
            ) from exception
