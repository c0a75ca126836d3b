"""Check that this process has a supported Blender version and the add-on's libraries."""

import importlib
import sys

from .errors import SynthError
from .process import format_command, get_running_blender

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_MIN_BLENDER_VERSION = (4, 2)
# The pip requirement of each module. h5py 3.16 fails to import in a Blender that has loaded the
# system's HDF5.
_REQUIREMENTS = {"numpy": "numpy", "h5py": "h5py==3.15.1", "yaml": "PyYAML", "PIL": "pillow"}


def add_library_directory() -> str:
    """In a Blender binary, put the directory of the add-on's libraries on ``sys.path``.

    Returns:
        That directory, or "" in a Python interpreter.

    Raises:
        SynthError: This Blender is too old.
    """
    bpy = get_running_blender()
    if not bpy:
        return ""
    if bpy.app.version < _MIN_BLENDER_VERSION:
        raise SynthError(f"this is Blender {bpy.app.version_string}; 4.2 or newer is required")
    directory = bpy.utils.user_resource("DATAFILES", path=f"pettrack-python{PYTHON_VERSION}")
    sys.path.insert(0, directory)
    return directory


def find_missing_requirements() -> list[str]:
    """Return the pip requirement of each library of the add-on that cannot be imported."""
    missing = []
    for module, requirement in _REQUIREMENTS.items():
        try:
            importlib.import_module(module)
        except ImportError:
            missing.append(requirement)
    return missing


def require_libraries() -> None:
    """Make the add-on's libraries importable, or raise the command that installs them."""
    directory = add_library_directory()
    missing = find_missing_requirements()
    if not missing:
        return
    if bpy := get_running_blender():
        install = format_command("pettrack", "install-blender", "--blender", bpy.app.binary_path)
        pip = ["python3", "-m", "pip", "install", "--upgrade", "--target", directory]
        pip += ["--python-version", PYTHON_VERSION, "--only-binary", ":all:", "--no-deps"]
        raise SynthError(
            f"this Blender lacks {', '.join(missing)}. Run `{install}` or, without PetTrack:\n"
            f"  {format_command(*pip, *missing)}"
        )
    install = format_command(sys.executable, "-m", "pip", "install", *missing)
    raise SynthError(f"this Python lacks {', '.join(missing)}. Run:\n  {install}")
