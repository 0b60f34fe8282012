"""The names that the package offers, and the page that lists them."""

import ast
import runpy
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nn as tn

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="the page lists functions of NumPy 2.2")
def test_the_table_of_functions_is_current():
    page = runpy.run_path(str(DOCS / "functions.py"))["page"]()
    assert page == (DOCS / "functions.md").read_text(encoding="utf-8"), "run docs/functions.py"


def test_dir_and_type_checkers_see_the_lazy_names():
    tree = ast.parse(Path(tn.__file__).read_text(encoding="utf-8"))
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    assert {name.name for line in block.body for name in line.names} == set(tn._LAZY)
    assert {"fit", "draw", "jit", "einsum", "gelu"} <= set(dir(tn))


def test_a_star_import_leaves_the_builtins_alone():
    namespace = {}
    exec("from tinygrad_nn import *", namespace)
    assert "Tensor" in namespace and not {"sum", "max", "abs", "round"} & set(namespace)
