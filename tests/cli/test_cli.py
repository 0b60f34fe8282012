"""The `tinygrad-nn` command."""

import subprocess
import sys
import types

import pytest

from tinygrad_nn.cli import main


@pytest.fixture
def explain(capsys):
    def run(*words, status=0):
        assert main(["explain", *words]) == status
        return "".join(capsys.readouterr())

    return run


def test_draw_writes_the_picture(tmp_path):
    words = ["draw", "tanh(w*x + b)**2", "w=0.5", "x=2", "-o", str(tmp_path / "g.svg"), "b=-1"]
    done = subprocess.run([sys.executable, "-m", "tinygrad_nn", *words], capture_output=True)
    assert done.returncode == 0 and b"g.svg" in done.stdout
    assert "tanh(v₂)" in (tmp_path / "g.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["w*x + x**2", "w=3", "x=2"], "dy/dx = 7"),
        (["-x^2 + 1", "x=3"], "dy/dx = −2x"),
        (["-x*2", "x=3"], "y = -6"),
        (["sin(x) * a"], "dy/dx = a · cos(x)"),
        (["z = w*x; L = z**2", "w=3", "x=2"], "dL/dw = 24"),
        (["sum(W @ v)", "W=[[1, 2], [3, 4]]", "v=[1, 1]"], "dloss/dv = [4 6]"),
        (["max(x, 0) * pi", "x=2"], "dy/dx = 3.14159"),
        (["min(x, 4, z)", "x=3", "z=2"], "dy/dz = 1"),
        (["sum(max(W, axis=0))", "W=[[1, 2], [3, 0]]"], "loss = 5"),
        (["sum(W - max(W, axis=1, keepdims=True))", "W=[[1, 2, 4], [3, 0, 1]]"], "loss = -10"),
        (["-omega*t", "omega=2", "t=3"], "dy/dt = -2"),
        (["sin(x) + sum(v)", "x=pi/3", "v=[1/2, -1]"], "dy/dx = 0.5"),
        (["x**2", "--latex"], r"\frac{\partial y}{\partial x} &= 2x"),
        (["x**2", "--python"], "'x': 2 * x,"),
    ],
)
def test_explain(explain, words, expected):
    assert expected in explain(*words)


def test_wrt_chooses_the_gradients(explain):
    text = explain("w*x", "w=1", "x=2", "--wrt", "w")
    assert "dy/dw" in text and "dy/dx" not in text


def test_no_numbers_are_made_up_for_names_without_values(explain):
    assert "At these values" not in explain("w*x")


@pytest.mark.parametrize(
    ("formula", "message", "marks"),
    [
        ("1 + tahn(x)", "Did you mean tanh?", "    ^^^^"),
        ("x * xx", "xx has no value", "    ^^"),
        ("x^2 + x^z", "z has no value", "        ^"),
        ("2 * lambda * x", "reserves lambda", "    ^^^^^^"),
        ("tanh(x + 1", "never closed", "    ^"),
        ("x + * 2", "Cannot read", "    ^"),
        ("3 + 2x", "missing?", "    ^"),
        ("x(x + 1)", "write x*(...)", "^"),
        ("1 + cos(x, x)", "takes 1 argument", "    ^^^^^^^^^"),
        ("1 + sum(x, 0)", "as in sum(W, axis=0)", "    ^^^^^^^^^"),
        ("max(x, 1, axis=0)", "axis= goes with one array", "^^^^^^^^^^^^^^^^^"),
        ("θ = x; θ + x @ x", "shapes", "           ^^^^^"),
    ],
)
def test_a_typo_is_pointed_at(explain, formula, message, marks):
    text = explain(formula, "x=1", status=2)
    assert message in text and text.splitlines()[-2:] == [f"    {formula}", f"    {marks}"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x", "x=two"], "Cannot read 'x=two'"),
        (["x", "x=None"], "Cannot read 'x=None'"),
        (["x", "x=[[1], [2, 3]]"], "Cannot read"),
        (["x", "x="], "Cannot read"),
        (["x", "x=1", "x=2"], "two values"),
        (["mass", "mass=1", "mas=2"], "Did you mean mass?"),
        (["x >= 1"], "A comparison has no derivative"),
        (["1 + 2"], "needs a variable"),
        ([""], "needs a variable"),
        (["+".join("x" * 4000)], "nested too deeply"),
    ],
)
def test_bad_input_is_named(explain, words, message):
    assert message in explain(*words, status=2)


@pytest.mark.parametrize(
    "code", ["open('made', 'w')", "__import__('os').mkdir('made')", "import os"]
)
def test_python_is_not_run(explain, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    explain(code, status=2)
    explain("x", f"x={code}", status=2)
    assert not list(tmp_path.iterdir())


def test_a_tower_of_powers_does_not_hang(explain):
    assert "dy/dx = inf" in explain("x * 9**9**9**9", "x=1")


def test_demo_runs_the_demo(monkeypatch):
    runs = []
    monkeypatch.setitem(
        sys.modules, "tinygrad_nn.demo", types.SimpleNamespace(main=lambda: runs.append(1))
    )
    assert main(["demo"]) == 0 and runs == [1]
