"""Run tests/blender in the environment that ``pettrack install-blender`` creates.

Arguments are passed to pytest. pytest and psutil are imported from ``blender-test-packages`` in
this interpreter's environment, which ``make test`` fills, so Blender's environment is unchanged.
"""

import subprocess
import sys
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).resolve().parents[1] / "tests"
sys.path.insert(0, str(TESTS_DIRECTORY))

from support.interpreters import build_environment, get_blender_python  # noqa: E402


def main() -> int:
    """Run pytest in Blender's Python, and return its exit status."""
    environment = build_environment(Path(sys.prefix) / "blender-test-packages")
    environment["PETTRACK_TEST_MAIN_PYTHON"] = sys.executable
    environment.setdefault("OMP_NUM_THREADS", "1")
    arguments = sys.argv[1:]
    has_paths = any(Path(argument.partition("::")[0]).exists() for argument in arguments)
    if not has_paths:
        arguments.append(str(TESTS_DIRECTORY / "blender"))
    return subprocess.call([get_blender_python(), "-m", "pytest", *arguments], env=environment)


if __name__ == "__main__":
    sys.exit(main())
