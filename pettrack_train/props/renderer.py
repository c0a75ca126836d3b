"""The client of the add-on's prop renderer, a subprocess that exchanges JSON lines."""

import json
import logging
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pettrack_train import synth
from pettrack_train.core.paths import StrPath
from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.reader import VideoFrame
from pettrack_train.io.video.writer import TimedImage

logger = logging.getLogger(__name__)

_MESSAGE_PREFIX = b"pettrack-props "  # separates messages from Blender's own output


class PropRenderer:
    """Starts Blender, whose first message says whether the props are valid."""

    def __init__(
        self,
        props: Sequence[StrPath],
        blender: str | None,
        temp_directory: Path,
        **options: object,
    ) -> None:
        """``options`` are JSON values: ``joint``, ``scale``, ``offset`` and ``rotation``."""
        request = {
            "props": list(map(str, props)),
            **options,
            "blender": blender,
            "folder": str(temp_directory.absolute()),
        }
        command = synth.build_script_command("--as-props", json.dumps(request))
        self._process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )

    def read_message(self) -> dict[str, Any]:
        """Wait for the next message, and raise if it reports a failure or the process exits."""
        last_output = b"no message"
        for line in self._process.stdout:
            if line.startswith(_MESSAGE_PREFIX):
                message = dict(json.loads(line.removeprefix(_MESSAGE_PREFIX)))
                if message["event"] == "failed":
                    raise PetTrackError(message["cause"])
                return message
            logger.debug("Blender: %s", line.decode(errors="replace").rstrip())
            last_output = line.strip() or last_output
        raise PetTrackError(f"Blender stopped: {last_output.decode(errors='replace')}")

    def composite_frames(
        self, track_path: Path, exposure: float, animal_id: int | None, frames: Iterable[VideoFrame]
    ) -> Iterator[TimedImage]:
        """Yield a track's ``frames`` with the props, motion-blurred over ``exposure`` seconds.

        Only the animal ``animal_id``, which counts from 1, wears them; with None, all do.
        """
        request = {
            "track": str(track_path.absolute()),
            "exposure": exposure,
            "animal_id": animal_id,
        }
        self._process.stdin.write(f"{json.dumps(request)}\n".encode())
        self._process.stdin.flush()
        for frame in frames:
            message, image = self.read_message(), Image.fromarray(frame.pixels)
            if message["corner"]:
                with Image.open(message["path"]) as layer:
                    image.paste(layer, tuple(message["corner"]), layer)
                Path(message["path"]).unlink()
            yield frame.timestamp, np.asarray(image)

    def close(self) -> None:
        """Kill the process. A Blender that it started exits when the pipes close."""
        with self._process:
            self._process.kill()
