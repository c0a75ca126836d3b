"""Control a Blender window on a virtual display with xdotool, and query it through a probe."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

from PIL import ImageGrab

from support.jobs import CHECKOUT, TIMEOUT_SECONDS, run_successfully, wait_until

BLENDER = CHECKOUT / "scripts" / "chroot-blender.sh"
PROBE = CHECKOUT / "tests" / "blender" / "window_probe.py"
WIDTH, HEIGHT = 1280, 900
PANEL_ANIMATION_SECONDS = 0.35


class Window:
    def __init__(self, directory: Path, display: str, process=None):
        self.directory, self.display, self.process = directory, display, process

    def evaluate_expression(self, expression):
        """Return the value of ``expression`` in Blender. This fails if the window hangs."""
        (self.directory / "request.partial").write_text(expression)
        (self.directory / "request.partial").rename(self.directory / "request")
        response_path = self.directory / "response"
        wait_until(
            lambda: response_path.exists() or (self.process and self.process.poll() is not None)
        )
        assert response_path.exists(), self.read_log()
        reply = json.loads(response_path.read_text())
        response_path.unlink()
        assert "error" not in reply, reply["error"]
        return reply["value"]

    def wait_until(self, expression, timeout=TIMEOUT_SECONDS / 5):
        deadline = time.monotonic() + timeout
        while not (value := self.evaluate_expression(expression)):
            if time.monotonic() > deadline:
                self.take_screenshot().save(self.directory / "timeout.png")
                raise AssertionError(
                    f"timed out waiting for {expression}; see {self.directory}\n{self.read_log()}"
                )
            time.sleep(0.2)
        return value

    def _send_input(self, *arguments):
        run_successfully(["xdotool", *arguments], env=os.environ | {"DISPLAY": self.display})
        # Wait two iterations of the event loop: one handles the input, and one redraws.
        self.evaluate_expression("None")
        self.evaluate_expression("None")

    def move_pointer(self, x, y):
        self._send_input("mousemove", x - 1, y, "mousemove", x, y)

    def click_at(self, x, y):
        self.move_pointer(x, y)
        self._send_input("click", 1)

    def toggle_panel(self, x, y):
        """Open or close a panel, and wait for the animation to end."""
        self.click_at(x, y)
        self.move_pointer(5, HEIGHT - 5)
        time.sleep(PANEL_ANIMATION_SECONDS)
        self.move_pointer(5, HEIGHT - 6)

    def drag_to(self, x, y, to_x):
        self.move_pointer(x, y)
        self._send_input("mousedown", 1)
        # Blender needs the first motion events to distinguish a drag from a click.
        for next_x in (x + 8, x + 16, (x + to_x) // 2, to_x):
            self._send_input("mousemove", next_x, y)
        self._send_input("mouseup", 1)

    def press_keys(self, *keys):
        self._send_input("key", *keys)

    def enter_text(self, x, y, text):
        """Replace the contents of the field at (``x``, ``y``) with ``text``."""
        self.click_at(x, y)
        self.press_keys("ctrl+a")
        self._send_input("type", "--", text)
        self.press_keys("Return")

    def take_screenshot(self):
        return ImageGrab.grab(xdisplay=self.display)

    def read_log(self):
        return (self.directory / "log").read_text()


@contextlib.contextmanager
def open_window(directory, environment):
    screen = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", f"{WIDTH}x{HEIGHT}x24"]
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(screen, stdout=subprocess.PIPE, text=True))
        stack.callback(server.terminate)
        display = f":{server.stdout.readline().strip()}"
        geometry = ["--window-geometry", "0", "0", str(WIDTH), str(HEIGHT)]
        blender = subprocess.Popen(
            [BLENDER, *geometry, "-P", PROBE, "--", directory],
            stdout=stack.enter_context((directory / "log").open("w")),
            stderr=subprocess.STDOUT,
            cwd=directory,
            env=environment | {"DISPLAY": display},
        )
        stack.enter_context(blender)
        stack.callback(blender.kill)
        yield Window(directory, display, blender)
