"""Read a live source on a background thread, and keep only its latest frame."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import chain
from queue import Empty, Queue, ShutDown
from threading import Event, Thread

import numpy as np

from pettrack_train.errors import PetTrackError
from pettrack_train.io.streams.clock import ReceivedFrame
from pettrack_train.io.streams.source import LiveSource

# A thread that is blocked on a silent sender for longer is left to its own read timeout.
_JOIN_TIMEOUT_SECONDS = 1.0


class LatestFrameReader:
    """Starts reading ``source`` on construction. Frames that are not taken in time are dropped."""

    def __init__(self, source: LiveSource) -> None:
        self._source = source
        self._queue = Queue[ReceivedFrame]()
        self._error: Exception | None = None
        self._stop_event = Event()
        frames = source.receive_frames(self._stop_event)
        self._thread = Thread(target=self._queue_frames, args=(frames,), daemon=True)
        self._thread.start()

    def iterate_frames(self) -> Iterator[tuple[ReceivedFrame, np.ndarray]]:
        """Yield the latest frame and its (H, W, 3) uint8 RGB pixels, waiting for a new one.

        Raises:
            PetTrackError: If the source fails, or sends no frame within its ``timeout``.
        """
        frames = iter(self._take_latest, None)
        first = next(frames, None)
        if first is None:
            raise PetTrackError(f"{self._source.name} has no frame that can be read")
        tagged = ((received, received.frame) for received in chain([first], frames))
        # Deinterlacing would add one frame of latency.
        yield from first.display.convert_frames(tagged, deinterlace=False)

    def close(self) -> None:
        """Stop reading, and release the source."""
        self._stop_event.set()
        self._thread.join(_JOIN_TIMEOUT_SECONDS)

    def _take_latest(self) -> ReceivedFrame | None:
        timeout = None if self._source.is_file else self._source.timeout
        try:
            return self._queue.get(timeout=timeout)
        except Empty:
            raise PetTrackError(
                f"{self._source.name} has sent no frame for {timeout:g} s (--timeout)"
            ) from None
        except ShutDown:
            if self._error:
                raise self._error from None
            return None

    def _queue_frames(self, frames: Generator[ReceivedFrame]) -> None:
        try:
            with closing(frames):
                for received in frames:
                    with suppress(Empty):
                        self._queue.get_nowait()  # Drop the previous frame.
                    self._queue.put(received)
        except Exception as error:  # It is raised on the consumer's thread.
            self._error = error
        finally:
            self._queue.shutdown()
