"""Import the bpy module, with an error that names what is missing."""

import importlib

from ...utils.errors import SynthError

_DEBIAN_LIBRARIES = "libx11-6 libxrender1 libxfixes3 libxi6 libxkbcommon0 libxxf86vm1 libsm6 libgl1"
_FEDORA_LIBRARIES = "libX11 libXrender libXfixes libXi libxkbcommon libXxf86vm libSM libglvnd-glx"


def require_bpy() -> None:
    """Import ``bpy`` into this process, or raise an error that says what to install."""
    try:
        importlib.import_module("bpy")
    except ModuleNotFoundError as error:
        raise SynthError(f"{error}; run `pettrack install-blender`") from error
    except ImportError as error:
        raise SynthError(
            f"bpy cannot be imported: {error}. Install the system libraries that it needs: "
            f"`sudo apt-get install {_DEBIAN_LIBRARIES}` (Debian, Ubuntu) or "
            f"`sudo dnf install {_FEDORA_LIBRARIES}` (Fedora, RHEL)"
        ) from error
