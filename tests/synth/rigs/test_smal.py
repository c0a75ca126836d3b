"""SMAL-layout files, built from the built-in horse as the real models are not redistributable."""

import pickle
import sys
import types

import numpy as np
import pytest
from scipy import sparse

from pettrack_synth.animal.quadruped import load_body_model
from pettrack_synth.animal.skeleton import PARENTS
from pettrack_synth.config.spec import load_spec
from pettrack_synth.importers.add_asset import AddOptions, add_asset
from pettrack_synth.rigs.readers.smal import read_smal
from pettrack_synth.rigs.readers.unpickle import read_pickled_arrays
from pettrack_synth.utils.errors import SynthError


@pytest.fixture
def chumpy(monkeypatch):
    """A function that wraps an array in an object that pickles like `chumpy.Ch`."""
    module = types.ModuleType("chumpy.ch")
    module.Ch = type("Ch", (), {"__module__": "chumpy.ch"})
    monkeypatch.setitem(sys.modules, "chumpy", module)
    monkeypatch.setitem(sys.modules, "chumpy.ch", module)

    def wrap_array(array):
        value = module.Ch()
        vars(value).update(x=array, _dirty_vars=set(), _itr=None, _depends_on_deps={})
        return value

    return wrap_array


def get_horse_arrays():
    model = load_body_model("horse")
    return {
        "v_template": model.template,
        "f": model.faces.astype(np.uint32),
        "shapedirs": model.blendshapes[1:4].transpose(1, 2, 0),
        "weights": model.weights,
        "J_regressor": model.regressor[:39],
        "kintree_table": np.array([PARENTS, range(39)]).astype(np.uint32),
    }


@pytest.mark.parametrize("protocol", range(6))
def test_all_pickle_protocols_decode_arrays(tmp_path, chumpy, protocol):
    rng = np.random.default_rng(protocol)
    dense = rng.normal(size=(5, 7)) * (rng.random((5, 7)) < 0.4)
    forms = [dense, np.asfortranarray(dense), dense.astype(">f8"), chumpy(dense)]
    forms += [sparse.csc_matrix(dense), sparse.csr_matrix(dense), sparse.coo_matrix(dense)]
    model = {str(index): form for index, form in enumerate(forms)}
    content = pickle.dumps({**model, "bs_style": "lbs", "scale": np.float32(2)}, protocol)
    for text in (content, content.replace(b"\n", b"\r\n"))[: 1 if protocol else 2]:
        (tmp_path / "m.pkl").write_bytes(text)
        arrays = read_pickled_arrays(tmp_path / "m.pkl", tuple(model))
        assert len(arrays) == len(forms) and all((a == dense).all() for a in arrays.values())


def test_transposed_array_keeps_its_axis_order(tmp_path):
    expected = np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0)
    (tmp_path / "m.pkl").write_bytes(pickle.dumps({"shapedirs": expected}, 5))
    actual = read_pickled_arrays(tmp_path / "m.pkl", ("shapedirs",))["shapedirs"]
    np.testing.assert_array_equal(actual, expected)


def test_pickle_code_is_not_executed(tmp_path):
    class FileCreator:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "m.pkl").write_bytes(pickle.dumps({"f": FileCreator()}))
    with pytest.raises(SynthError, match=r"io\.open, and only arrays"):
        read_smal(tmp_path / "m.pkl")
    assert not (tmp_path / "ran").exists()


def test_corrupt_pickles_raise_only_synth_error(tmp_path):
    content, rng = pickle.dumps({"f": sparse.csc_matrix(np.eye(4))}, 2), np.random.default_rng(0)
    rejected_count = 0
    for _ in range(200):
        corrupted = bytearray(content)
        corrupted[rng.integers(len(content))] = rng.integers(ord("r"))
        (tmp_path / "m.pkl").write_bytes(corrupted)
        try:
            read_pickled_arrays(tmp_path / "m.pkl", ("f",))
        except SynthError:
            rejected_count += 1
    assert rejected_count > 100


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": np.array([None, 1])}, "must have a numeric dtype"),
        ({"weights": np.ones((5, 39))}, r"weights must have shape \(V, J\)"),
        ({"f": np.array([[0, 1, 10**7]])}, "f must index"),
        ({"kintree_table": np.full((2, 39), 38)}, "parents first"),
        ({"v_template": "text"}, "expected an array"),
    ],
)
def test_malformed_model_is_rejected(tmp_path, changes, message):
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(get_horse_arrays() | changes))
    with pytest.raises(SynthError, match=message):
        read_smal(tmp_path / "m.pkl")


def test_imported_model_keeps_its_shape_space(tmp_path, manifest, chumpy):
    arrays, builtin = get_horse_arrays(), load_body_model("horse")
    np.savez(tmp_path / "m.npz", **arrays, extra=np.array([None]))
    arrays["shapedirs"] = chumpy(arrays["shapedirs"])
    arrays["J_regressor"] = sparse.csc_matrix(arrays["J_regressor"])
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(arrays, 2))
    assert (read_smal(tmp_path / "m.npz").keys == read_smal(tmp_path / "m.pkl").keys).all()

    add_asset(tmp_path / "m.pkl", "hsmal", manifest, AddOptions())
    pool = load_spec(None, manifest, 0, {"animals": ["hsmal"]}).asset_pools["hsmal"]
    model = pool.model
    assert pool.species == "horse" and model.keypoint_valid.sum() >= 58
    actual = model.apply_shape(np.equal(model.shape_names, "key.beta_1") * 1.0)[1]
    expected = builtin.apply_shape(np.eye(len(builtin.shape_names))[2])[1]
    assert np.linalg.norm(actual - expected, axis=1)[model.keypoint_valid].max() < 0.08
