"""Read a body model in the layout of SMAL, hSMAL or VAREN as a rig."""

from pathlib import Path

import numpy as np

from ...utils.errors import SynthError
from ...utils.npz import read_arrays
from ..rig import MAX_BONES, Rig, validate_array
from .assemble import MaterialGroup, SkinnedMesh, assemble_rig, is_inside_out, select_top_influences
from .unpickle import read_pickled_arrays

MAX_SHAPE_COMPONENTS = 16  # the leading components become shape keys

_SHAPES = {
    "v_template": "V3",
    "f": "F3",
    "shapedirs": "V3B",
    "weights": "VJ",
    "J_regressor": "JV",
    "kintree_table": "2J",
}


def read_smal(path: Path) -> Rig:
    """Read a ``.pkl`` or ``.npz`` model. Its pose-corrective blendshapes are ignored."""
    read = read_arrays if path.suffix.lower() == ".npz" else read_pickled_arrays
    arrays = read(path, tuple(_SHAPES))
    sizes: dict[str, int] = {}
    for key, dimensions in _SHAPES.items():
        if key not in arrays or not arrays[key].size:
            raise SynthError(f"it has no {key!r}; add the model itself, not a prior or a data file")
        validate_array(key, arrays[key], dimensions, "fiu", sizes)
    vertices, faces = arrays["v_template"].astype(float), arrays["f"].astype(np.int64)
    parents = np.r_[-1, arrays["kintree_table"][0, 1:].astype(np.int64)]
    if not 0 <= faces.min() <= faces.max() < len(vertices):
        raise SynthError(f"f must index the {len(vertices)} vertices of v_template")
    if len(parents) > MAX_BONES or (parents >= np.arange(len(parents))).any():
        raise SynthError(f"kintree_table must list up to {MAX_BONES:,} joints, parents first")
    if is_inside_out(vertices, faces):
        faces = faces[:, ::-1]
    components = np.moveaxis(arrays["shapedirs"], 2, 0)[:MAX_SHAPE_COMPONENTS]
    mesh = SkinnedMesh(
        vertices,
        *select_top_influences(arrays["weights"].astype(float)),
        [MaterialGroup(faces, np.full((*faces.shape, 3), 0.5))],
        {f"beta_{index}": (offsets, (-1.0, 1.0)) for index, offsets in enumerate(components)},
    )
    bone_names = [f"joint_{index}" for index in range(len(parents))]
    return assemble_rig([mesh], bone_names, parents, arrays["J_regressor"] @ vertices)
