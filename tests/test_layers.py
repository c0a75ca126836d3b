"""Imports run one way. Every one counts: in a function, for typing only, or by a literal name."""

import ast
import graphlib
import importlib.util
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
SYNTH, TRAIN = "pettrack_synth", "pettrack_train"
ROOTS = {SYNTH: CHECKOUT / "blender_addon" / SYNTH, TRAIN: CHECKOUT / TRAIN}
# Each top-level directory or module may import only from those before it.
LAYERS = {
    SYNTH: """utils geometry animal migrations assets rigs config scene objects audio sampling
        render labels io props importers pipeline jobs ui cli __init__""",
    TRAIN: """errors synth core io models networks runtime visualization pose tracking gait horse
        props data evaluation pipelines training demo adapt formats pet cli __init__ __main__""",
}
BLENDER_MODULES = {"bpy", "bpy_extras", "bmesh", "mathutils", "gpu"}
TORCH_MODULES = {"torch", "torchvision", "timm", "lightning"}

for_both_packages = pytest.mark.parametrize("package", ROOTS)


def iter_imported_names(source, parent):
    """Yield the absolute dotted name of all that a module of the package ``parent`` imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), parent)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            literals = (name.value for name in node.args[:1] if isinstance(name, ast.Constant))
            yield from (importlib.util.resolve_name(name, parent) for name in literals)


@cache
def read_imports(root):
    """Return what each file imports. A file is its path's parts, such as ("job", "run")."""
    imports = {}
    for path in sorted(root.rglob("*.py")):
        file = path.relative_to(root).with_suffix("").parts
        imports[file] = set(
            iter_imported_names(path.read_bytes(), ".".join((root.name, *file[:-1])))
        )
    assert imports, f"{root} holds no source"
    return imports


def iter_file_edges(root):
    """Yield each pair of a package's files of which the first imports the second."""
    files = read_imports(root)
    for file, names in files.items():
        for top, *parts in (name.split(".") for name in sorted(names)):
            if top == root.name:
                prefixes = (tuple(parts[:length]) for length in range(len(parts), -1, -1))
                candidates = (candidate for p in prefixes for candidate in (p, (*p, "__init__")))
                target = next(candidate for candidate in candidates if candidate in files)
                if target != file:
                    yield file, target


def find_upward_imports(root, order):
    pairs = ((a, b) for a, b in iter_file_edges(root) if order.index(a[0]) < order.index(b[0]))
    return sorted({f"{'/'.join(a)} imports {'/'.join(b)}" for a, b in pairs})


def iter_directory_edges(root):
    """Yield each pair of sibling directories of which the first imports from the second."""
    for file, target in iter_file_edges(root):
        for depth in range(1, min(len(file), len(target))):
            if file[:depth] != target[:depth]:
                yield file[:depth], target[:depth]
                break


def find_cycle(pairs):
    """Return the members of some cycle, in order; there are none if there is no cycle."""
    graph = defaultdict(set)
    for importer, imported in pairs:
        graph["/".join(importer)].add("/".join(imported))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][:0:-1]
    return []


def find_importers(root, modules):
    """Return the files that import any of these top-level modules."""
    files = read_imports(root).items()
    return [file for file, names in files if modules & {name.split(".")[0] for name in names}]


@for_both_packages
def test_every_directory_has_layer(package):
    assert {file[0] for file in read_imports(ROOTS[package])} <= set(LAYERS[package].split())


@for_both_packages
def test_directories_import_only_lower_layers(package):
    assert find_upward_imports(ROOTS[package], LAYERS[package].split()) == []


@for_both_packages
def test_files_have_no_import_cycle(package):
    assert find_cycle(iter_file_edges(ROOTS[package])) == []


@for_both_packages
def test_sibling_directories_have_no_import_cycle(package):
    assert find_cycle(iter_directory_edges(ROOTS[package])) == []


@for_both_packages
def test_packages_do_not_import_each_other(package):
    assert find_importers(ROOTS[package], ROOTS.keys() - {package}) == []


def test_only_blender_directories_import_bpy():
    paths = {"/".join(file) for file in find_importers(ROOTS[SYNTH], BLENDER_MODULES)}
    assert paths
    directories = ("render/blender/", "props/blender/", "importers/", "ui/")
    assert [path for path in paths if not path.startswith(directories)] == []
    assert find_importers(ROOTS[TRAIN], BLENDER_MODULES) == []


def test_only_torch_directories_import_torch():
    root = ROOTS[TRAIN]
    files = find_importers(root, TORCH_MODULES)
    files += [file for file, target in iter_file_edges(root) if target[0] == "networks"]
    paths = {"/".join(file) for file in files}
    outside = {p for p in paths if not p.startswith(("networks/", "training/", "runtime/torch_"))}
    # The hub module imports torch lazily, to read a backbone that is a .pth file.
    assert outside == {"models/hub"}


def test_only_track_file_module_imports_h5py_for_tracks():
    paths = {"/".join(file) for file in find_importers(ROOTS[TRAIN], {"h5py"})}
    stage_directories = ("tracking/", "gait/", "horse/", "props/", "pipelines/", "visualization/")
    assert "io/track_file" in paths
    assert [path for path in paths if path.startswith(stage_directories)] == []


@pytest.mark.parametrize(
    "source",
    [
        "def late():\n    from ...high import top",
        "if TYPE_CHECKING:\n    from toy.high.top import Thing",
        "import toy.high.top as top",
        "importlib.import_module('toy.high.top')",
    ],
)
def test_checks_detect_every_import_form(tmp_path, source):
    root = tmp_path / "toy"
    for name, text in {
        "low/a/one.py": source,
        "low/a/two.py": "from ..b import three",
        "low/b/three.py": "",
        "low/b/four.py": "from ..a.two import name",
        "high/top.py": "from ..low.a import one",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    assert find_upward_imports(root, ["low", "high"]) == ["low/a/one imports high/top"]
    assert sorted(find_cycle(iter_file_edges(root))) == ["high/top", "low/a/one"]
    inner = (pair for pair in iter_directory_edges(root) if len(pair[0]) == 2)
    assert sorted(find_cycle(inner)) == ["low/a", "low/b"]
