"""Read the arrays of a pickle without calling anything that it references.

Every global, including NumPy's, resolves to an inert class that records its arguments. The arrays
are then built from the recorded bytes, so no object dtype or foreign constructor is ever used.
"""

import io
import math
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from ...utils.errors import SynthError
from ...utils.npz import MAX_UNPACKED_BYTES

_ALLOWED_GLOBALS = re.compile(
    r"numpy\.(ndarray|dtype|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))"
    r"|chumpy\.(ch\.Ch|reordering\.Select)"
    r"|scipy\.sparse\._?(cs[cr]\.cs[cr]|coo\.coo)_(matrix|array)"
    r"|(copy_reg|copyreg)\._reconstructor|_codecs\.encode|collections\.OrderedDict"
    r"|(__builtin__|builtins)\.(object|set|frozenset|bytes|bytearray)"
)


class _RecordedCall(dict[Any, Any]):
    """The name (``kind``), arguments and state of an object that a pickle would construct."""

    kind = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        if self.kind == "_reconstructor":
            self.kind = arguments[0].kind

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not _ALLOWED_GLOBALS.fullmatch(f"{module}.{name}"):
            raise SynthError(
                f"it references {module}.{name}, and only arrays are allowed; "
                "save the model's arrays with numpy.savez and add that file"
            )
        return type(name, (_RecordedCall,), {"kind": name})


def read_pickled_arrays(path: Path, keys: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return the entries ``keys`` of the pickled dict at ``path``, as dense arrays.

    Missing keys are omitted. NumPy, chumpy and SciPy sparse arrays are supported.
    """
    content = path.read_bytes()
    if re.match(rb"\(d[p\w]*\r\n", content):  # protocol 0 with Windows line endings
        content = content.replace(b"\r\n", b"\n")
    try:
        model = _RestrictedUnpickler(io.BytesIO(content), encoding="latin1").load()
        if not isinstance(model, dict):
            raise ValueError("it does not contain a dict")
        return {key: _decode_array(model[key]) for key in keys if key in model}
    except SynthError:
        raise
    except Exception as error:  # a corrupt pickle can raise any exception
        raise SynthError(f"it is not a pickled model: {error or type(error).__name__}") from error


def _decode_bytes(value: Any) -> bytes:
    if isinstance(value, _RecordedCall):
        value = value.arguments[0] if value.arguments else b""
    return value.encode("latin1") if isinstance(value, str) else bytes(memoryview(value))


def _decode_buffer(data: Any, dtype: _RecordedCall, shape: Any, is_fortran: bool) -> np.ndarray:
    code = dtype.state[1] + dtype.arguments[0]
    if not re.fullmatch(r"[<>|=][fiub][1248]", code):
        raise ValueError(f"arrays must have a numeric dtype, got {code!r}")
    return np.frombuffer(_decode_bytes(data), code).reshape(shape, order="F" if is_fortran else "C")


def _decode_array(record: _RecordedCall) -> np.ndarray:
    kind = getattr(record, "kind", type(record).__name__)
    state: Any = getattr(record, "state", None)
    if kind == "_reconstruct":
        shape, dtype, is_fortran, data = record.state[-4:]
        return _decode_buffer(data, dtype, shape, is_fortran)
    if kind == "_frombuffer":
        # NumPy 2.3 and later add an axis order for a transposed view of a contiguous array.
        data, dtype, shape, order, *axis_order = record.arguments
        array = _decode_buffer(data, dtype, shape, order == "F")
        return array.transpose(*axis_order) if order == "K" else array
    if state is None:
        raise ValueError(f"expected an array, got {kind}")
    if kind == "Ch":
        return _decode_array(state["x"])
    if kind == "Select":
        return (
            _decode_array(state["a"])
            .ravel()[_decode_array(state["idxs"])]
            .reshape(state["preferred_shape"])
        )
    return _decode_sparse_matrix(kind, state)


def _decode_sparse_matrix(kind: str, state: dict[str, Any]) -> np.ndarray:
    shape = state.get("_shape") or state["shape"]
    if 8 * math.prod(shape) > MAX_UNPACKED_BYTES:
        raise ValueError("a sparse matrix is larger than the limit of 1 GiB")
    if kind.startswith("coo"):
        indices = tuple(map(_decode_array, state.get("coords") or (state["row"], state["col"])))
    else:
        inner, starts = _decode_array(state["indices"]), _decode_array(state["indptr"])
        outer = np.searchsorted(starts, np.arange(len(inner)), "right") - 1
        indices = (inner, outer) if kind.startswith("csc") else (outer, inner)
    dense = np.zeros(shape)
    np.add.at(dense, indices, _decode_array(state["data"]))
    return dense
