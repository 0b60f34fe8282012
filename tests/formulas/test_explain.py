"""Derivations read as a person would write them."""

import math
import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses, nn
from tinygrad_nn.formulas import explanation as module


def leaves(**shapes):
    rng = np.random.default_rng(0)
    return [Tensor(rng.uniform(0.1, 0.9, shape), True, name) for name, shape in shapes.items()]


def last_word(y, name):
    """The right-hand side of the last equation for this leaf."""
    lines = [line for line in str(tn.explain(y)).splitlines() if f"/d{name} = " in line]
    return lines[-1].partition(" = ")[2]


CROSS_ENTROPIES = {
    "the loss": lambda scores, T: losses.cross_entropy(scores, T, reduction="sum"),
    "log of softmax": lambda scores, T: -(T * np.log(tn.softmax(scores).named("Y"))).sum(),
    "log_softmax": lambda scores, T: -(tn.log_softmax(scores) * T).sum(axis=1).sum(),
}


@pytest.fixture(params=CROSS_ENTROPIES)
def network(request):
    W, w0, V, v0 = leaves(W=(3, 4), w0=4, V=(4, 2), v0=2)
    X, T = Tensor(np.ones((5, 3)), name="X"), Tensor(np.eye(2)[[0, 1, 1, 0, 1]], name="T")
    Z = tn.sigmoid(X @ W + w0).named("Z")
    return CROSS_ENTROPIES[request.param](Z @ V + v0, T).named("C")


def test_the_textbooks_formulas_appear(network):
    text = str(tn.explain(network))
    assert "dC/dV = Zᵀ(Y − T)" in text
    assert "dC/dW = Xᵀ[(Y − T)Vᵀ * Z * (1 − Z)]" in text
    assert "dC/dv0 = Σ_rows(Y − T)" in text


def test_shared_terms_are_computed_once(network):
    source = tn.explain(network).python
    assert source.count("V.T") == source.count("(1 - Z)") == 1


def test_latex_is_the_same_derivation_and_parses(network):
    explanation = tn.explain(network)
    assert r"\frac{\partial C}{\partial V} &= Z^{\top}\,\left(Y - T\right)" in explanation.latex
    assert explanation._repr_latex_() == f"$${explanation.latex}$$"
    for row in explanation.latex.splitlines()[1:-1]:
        row = row.removesuffix(r" \\").replace("&", "").replace(r"\nolimits", "")
        MathTextParser("path").parse("$" + row.replace(r"\textbf", r"\mathbf") + "$")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, a: x * 1 * a, "a"),
        (lambda x, a: x * x * x, "3x²"),
        (lambda x, a: x**2 / 2, "x"),
        (lambda x, a: -(a - x), "1"),
        (lambda x, a: x - x + a, "0"),
        (lambda x, a: a / x + 1, "−a / x²"),
        (lambda x, a: x**a, "a · x^(a − 1)"),
        (lambda x, a: np.log(a * x), "1 / x"),
        (lambda x, a: 0.1 * x**2, "0.2x"),
        (lambda x, a: np.cos(x), "−sin(x)"),
        (lambda x, a: np.maximum(x, a), "where(x > a, 1, 0)"),
        (lambda x, a: np.where(a == 7, x, 2 * x) + 1, "where(u, 1, 0) + where(u, 0, 2)"),
    ],
)
def test_school_derivatives(function, expected):
    assert last_word(function(*leaves(x=(), a=())), "x") == expected


def test_logistic_regression_written_by_hand():
    (s,), t = leaves(s=()), Tensor(1.0, name="t")
    p = tn.sigmoid(s).named("p")
    assert last_word(-(t * np.log(p) + (1 - t) * np.log(1 - p)), "s") == "p − t"


def test_a_term_is_not_called_a_gradient_because_it_has_a_1_in_it():
    @tn.primitive(lambda g, y, x: g * np.sin(1 + x) * np.cos(1 + x))
    def wave(x):
        return np.sin(1 + x) ** 2 / 2

    assert "  u = 1 + x\n" in str(tn.explain(wave(*leaves(x=()))))


def test_double_transposes_cancel():
    A, B, C = leaves(A=(2, 3), B=(4, 3), C=(2, 4))
    assert last_word((A @ B.T * C).sum(), "A") == "CB"


def test_an_assumption_is_stated_and_made_only_where_true():
    def text(targets):
        (S,) = leaves(S=(1, 2))
        return str(tn.explain(-(Tensor(targets, name="T") * tn.log_softmax(S)).sum()))

    assert "each row of T sums to 1" in text([[0.0, 1.0]])
    assert "Σ_columns(T)" in text([[1.0, 1.0]])


def test_the_formula_is_the_rules_own_even_if_the_rule_is_wrong():
    @tn.primitive(lambda g, y, x: g * 7 * x**4)
    def cube(x):
        return x**3

    assert last_word(cube(*leaves(x=())), "x") == "7x⁴"


def test_layers_get_unique_names_and_no_grad_changes():
    model = nn.MLP([3, 4, 2])
    explanation = tn.explain(losses.cross_entropy(model(np.ones((5, 3))), [0, 1, 0, 1, 1]))
    assert "W2: 4 × 2, layers.1.weight" in str(explanation)
    assert "dloss/dW2 = Zᵀδ₁" in str(explanation)
    assert explanation.tensors["b1"] is model.layers[0].bias
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_name_is_text_in_latex():
    x = Tensor(1.0, True, r"$\input{a}%_&")
    assert r"\mathrm{\${\backslash}input\{a\}\%\_\&}" in tn.explain(x * x).latex


def test_what_cannot_be_explained_says_why(monkeypatch):
    with pytest.raises(TypeError, match="got MLP"):
        tn.explain(nn.MLP([1, 1]))
    with pytest.raises(ValueError, match="requires_grad=True"):
        tn.explain(Tensor(1.0) * 2)
    monkeypatch.setattr(module, "MOST_TENSORS", 2)
    with pytest.raises(ValueError, match="3 tensors"):
        tn.explain(Tensor(1.0, True) * 2 + 1)


def test_a_transposed_product_is_turned_round():
    X, W = leaves(X=(2, 3), W=(4, 3))
    assert last_word(np.sin((X @ W.T).named("A")).sum(), "W") == "cos(A)ᵀX"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_dropped_nan_is_a_remark_and_not_a_formula():
    x = Tensor([-1.0, 4.0], True, "x")
    y = np.sqrt(x).named("r")[1]
    assert last_word(y, "x") == "scatter(1, at [1]) / (2r)"
    assert "count as 0" in str(tn.explain(y)) and "isnan" not in tn.draw(y).source


@pytest.mark.parametrize(
    ("function", "expected"), [(np.linalg.det, "det′(A)"), (lambda A: A[0].prod(), "prod′(")]
)
def test_a_rule_with_tables_of_its_own_is_not_spelled_out(function, expected):
    assert expected in last_word(function(*leaves(A=(2, 2))), "A")


def test_only_a_rule_that_scales_each_entry_is_written_as_a_slope():
    @tn.primitive(lambda g, y, x: np.asarray(g)[::-1])
    def mirror(x):
        return x[::-1]

    @tn.primitive(lambda g, y, x: np.asarray(g) * 2)
    def twice(x):
        return 2 * x

    x, w = leaves(x=3, w=3)
    assert last_word((mirror(x) * w).sum(), "x") == "mirror_backward(w, x)"
    assert last_word((twice(x) * w).sum(), "x") == "w * twice′(x)"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, W_h: np.e**W_h, "exp(W_h)"),
        (lambda x, W_h: np.pi * W_h, "π · W_h"),
        (lambda x, W_h: 1 / 3 * W_h, "W_h / 3"),
        (lambda x, W_h: x * (x @ W_h), "x * (x @ W_h)"),
        (lambda x, W_h: x @ (np.cos(W_h) + x), "x @ [cos(W_h) + x]"),
        (lambda x, W_h: W_h.transpose(0, 1).reshape(2, 2) ** 2, "W_h²"),
    ],
)
def test_notation(function, expected):
    f = function(Tensor(np.eye(2), name="x"), *leaves(W_h=(2, 2))).named("f")
    assert f"Forward\n  f = {expected}\n" in str(tn.explain(f))


STEPS = [
    *(np.add, np.subtract, np.multiply),
    lambda a, b: a / (b**2 + 1),
    lambda a, b: -a * np.sin(b),
    lambda a, b: 1 / 3 * np.tanh(a) - 2 * -b,
    lambda a, b: (-a) ** 3 / np.exp(np.cos(b)),
    lambda a, b: (2 + np.sin(a)) ** -np.tanh(b),
    lambda a, b: b - (1 / 7 * a + 1) * -0.5,
]


def as_python(line):
    """A line of a derivation in numbers, read as a student would."""
    line = re.sub("[⁻⁰¹²³⁴-⁹]+", r"**(\g<0>)", line).replace("^", "**")
    line = re.sub(r"(?<=\d)(?=[(\[xwyuδ])", "*", line)
    return unicodedata.normalize("NFKC", line).translate(str.maketrans("−·[]", "-*()"))


@settings(max_examples=200)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9)), min_size=1, max_size=5))
def test_the_printed_text_works_out_to_the_gradient(steps):
    pool = leaves(w=(), x=())
    for step, pick in steps:
        pool.append(step(pool[-1], pool[pick % len(pool)]))
    pool[-1].backward()
    known = {**vars(math), "w": pool[0].item(), "x": pool[1].item()}
    for line in str(tn.explain(pool[-1])).splitlines():
        if " = " in line:
            name, *_, formula = map(as_python, line.strip().split(" = "))
            known[name] = eval(formula, known)
    assert known["y"] == pytest.approx(pool[-1].item(), rel=1e-4, abs=1e-5)
    assert known["dy/dx"] == pytest.approx(pool[1].grad.item(), rel=1e-4, abs=1e-5)


def test_a_vector_that_scales_rows_is_written_as_a_column():
    S, T = Tensor(np.eye(2, 3), True, "S"), Tensor(np.eye(2, 3), name="T")
    each = losses.cross_entropy(S, T, reduction="none").named("L")
    C = (each @ Tensor([1.0, 2.0], name="w")).named("C")
    assert "dC/dS = column(w) * (Y − T)" in str(tn.explain(C))
    assert "column(∂C/∂L) * [softmax(S) − T]" in tn.draw(C).source
    assert "reshape(S, 2 × 3 × 1)" in str(tn.explain(S[..., None]))
