"""Each layer of the package imports only from those above it."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_nn

PACKAGE = Path(tinygrad_nn.__file__).parent
LAYERS = [
    {"engine"},
    {"nn", "losses", "optim"},
    {"formulas", "pictures"},
    {"compiler"},
    {"train"},
    {"datasets", "sklearn", "cli", "demo", "__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def parts_imported_by(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in names:
            top, part, *_ = [*name.split("."), "__init__"]
            if top == "tinygrad_nn":
                yield part if part in LEVEL else "__init__"


@pytest.mark.parametrize(
    "part",
    sorted(
        {p.stem for p in PACKAGE.glob("*.py")}
        | {p.parent.name for p in PACKAGE.glob("*/__init__.py")}
    ),
)
def test_a_layer_imports_only_from_those_above(part):
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    imported = {name for path in paths for name in parts_imported_by(path)}
    assert {name for name in imported if LEVEL[name] > LEVEL[part]} == set()


def test_importing_the_package_loads_no_other_than_numpy():
    script = (
        "import sys; before = set(sys.modules); import tinygrad_nn; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert set(run.stdout.split()) - sys.stdlib_module_names == {"numpy", "tinygrad_nn"}
