"""The add-on keeps to the syntax of Python 3.11, which Blender 4.2 to 5.0 runs."""

import sys

from support.jobs import CHECKOUT, run_expecting_failure, run_successfully

# ast.parse(feature_version=...) accepts the f-strings of Python 3.12, so Ruff parses instead.
# F821 finds unquoted forward references in annotations, which need Python 3.14.
RUFF = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache"]
RUFF += ["--target-version=py311", "--select=F821"]


def test_addon_uses_python_3_11_syntax(tmp_path):
    assert "All checks passed" in run_successfully([*RUFF, CHECKOUT / "blender_addon"])

    for source in ("type Name = str", 'f"{"a"}"', "class Node:\n    parent: Node"):
        (tmp_path / "newer.py").write_text(source)
        assert "newer.py" in run_expecting_failure([*RUFF, tmp_path / "newer.py"])
