"""Every function against NumPy and against finite differences, and proof that this has teeth."""

import functools
import re

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.engine.catalogue import DIFFERENTIABLE, NUMPY, QUERIES, function_of, inputs_for
from tinygrad_nn import Tensor
from tinygrad_nn.engine.backward import backpropagate, topological_order
from tinygrad_nn.engine.mode import Observer, switched
from tinygrad_nn.engine.operators import FUNCTIONS
from tinygrad_nn.engine.primitive import PRIMITIVES, as_tensor
from tinygrad_nn.engine.tensor import wrap
from tinygrad_nn.engine.trees import leaves

OURS = [
    op
    for op in PRIMITIVES
    if op.__module__.startswith(("tinygrad_nn.engine.ops", "tinygrad_nn.losses"))
]
RULES = [(op, position) for op in OURS for position, rule in enumerate(op.rules) if rule]


def tracked(inputs):
    return [Tensor(x, requires_grad=True) for x in inputs]


def arrays(result):
    return [x.numpy() if isinstance(x, Tensor) else np.asarray(x) for x in leaves(result)]


def assert_same(ours, theirs, tolerance=1e-11):
    for x, y in zip(arrays(ours), arrays(theirs), strict=True):
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance, strict=True)


def total_of(formula):
    """One number that depends on each output in a way of its own, and not linearly."""

    def total(*inputs):
        y = np.concatenate([as_tensor(y).ravel() for y in leaves(function_of(formula)[0](*inputs))])
        return np.sin(y / (1 + abs(y) / 20) + np.arange(y.size)).sum()

    return total


def gradient_of(formula):
    return tn.grad(total_of(formula), range(len(function_of(formula)[1])))


def check_derivatives(formula, seed=0):
    tn.gradcheck(function_of(formula)[0], *inputs_for(formula, seed), atol=1e-7)
    tn.gradcheck(gradient_of(formula), *inputs_for(formula, seed), atol=1e-6)


class Log(Observer):
    def __init__(self):
        self.ops, self.events = set(), set()

    def applied(self, node):
        self.ops.add(node.op)

    def noticed(self, event, tensor):
        self.events.add(event)


@functools.cache
def ops_behind(formula):
    with switched(observers=(log := Log(),)):
        gradient_of(formula)(*tracked(inputs_for(formula)))
    return log.ops


class Spelled:
    """Stands for `np` in a formula, and gives `tn.f` where there is one."""

    def __getattr__(self, name):
        return getattr(tn, name, None) or getattr(np, name)


@pytest.mark.parametrize("formula", NUMPY + QUERIES)
def test_values_are_those_of_numpy(formula):
    f, inputs = function_of(formula)[0], inputs_for(formula)
    expected = f(*inputs)
    assert_same(f(*tracked(inputs)), expected)
    if not re.search(r"\.dot\(v|\[np\.arg", formula):  # an array's own methods ignore Tensors
        for i, x in enumerate(inputs):
            assert_same(f(*inputs[:i], Tensor(x), *inputs[i + 1 :]), expected)
    if not re.search(r"np\.(add|multiply|maximum|minimum|logaddexp)\.|dtype=", formula):
        on_arrays = function_of(formula, Spelled())[0](*inputs)
        assert_same(on_arrays, expected)
        assert not any(isinstance(y, Tensor) for y in leaves(on_arrays))


PIXELS, GAPS = np.uint8([200, 3, 100]), np.array([[np.nan, np.nan], [np.nan, -2]])
SINGULAR = np.array([[1.0, 0], [0, 0]])


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.average(x, weights=x, returned=True), PIXELS),
        (lambda x: np.interp([0.5, 1.5], [0, 1, 2], x), PIXELS),
        (lambda x: np.linspace(x[0], x[1], 3, retstep=True), PIXELS),
        (lambda x: (np.vander(x), np.cov(x), np.polyfit(x, x[::-1], 1)), PIXELS),
        (lambda x: np.linspace(x, 39, 50, dtype=int), np.float64(-10)),
        (np.modf, np.array([-np.inf, -1.5, np.inf])),
        (lambda x: np.quantile(x, [0.25, 0.375]), np.array([0, 1, 2, 3, np.inf])),
        (lambda x: (np.nanmax(x, 1, initial=-3), np.nanmin(x, 1, None, True, 5)), GAPS),
        (lambda x: np.nanmax(x, 1, keepdims=True), GAPS),
        (lambda x: [np.linalg.cond(x, p) for p in (None, 1, "fro", -2)], SINGULAR),
        (lambda x: np.linalg.lstsq(x, [1, 2], rcond=-1)[0], SINGULAR),
        (lambda x: np.piecewise(x, [True, False, True], [np.min, 2]), PIXELS),
        (lambda x: np.piecewise(x, x > 9, [np.max, lambda x: x // 2]), PIXELS),
    ],
)
@pytest.mark.filterwarnings("ignore:All-NaN")
def test_values_are_those_of_numpy_for_small_integers_gaps_and_singular_matrices(f, x):
    assert_same(f(Tensor(x, requires_grad=x.dtype.kind == "f")), f(x))


@pytest.mark.parametrize(
    "formula",
    ["np.linalg.matrix_power(a, 1)", "np.linalg.matrix_power(m, 2.5)", "np.bincount([0, 1], s)"],
)
def test_what_numpy_refuses_is_refused(formula):
    for inputs in (inputs_for(formula), tracked(inputs_for(formula))):
        with pytest.raises((TypeError, ValueError)):
            function_of(formula)[0](*inputs)


@pytest.mark.parametrize("formula", DIFFERENTIABLE)
def test_first_and_second_derivatives_match_finite_differences(formula):
    check_derivatives(formula)


@pytest.mark.parametrize("formula", DIFFERENTIABLE)
def test_float32_stays_float32_where_it_does_in_numpy(formula):
    f, inputs = function_of(formula)[0], inputs_for(formula)
    singles = [x.astype(np.float32) for x in inputs]
    for ours, theirs in zip(arrays(f(*tracked(singles))), arrays(f(*singles)), strict=True):
        assert ours.dtype in (theirs.dtype, np.float32)
    if "tn." in formula or "ACTIVATIONS" in formula:
        assert f(*singles).dtype == np.float32
    found, exact = gradient_of(formula)(*singles), gradient_of(formula)(*inputs)
    assert_same(found, [g.astype(np.float32) for g in exact], 2e-3)


@pytest.mark.parametrize("formula", DIFFERENTIABLE)
def test_one_rule_runs_on_arrays_tensors_and_symbols(formula):
    xs = tracked(inputs_for(formula))
    y = total_of(formula)(*xs)
    on_arrays = backpropagate(y, Tensor(1.0), xs)
    on_tensors = backpropagate(y, Tensor(1.0), xs, on_tensors=True)
    # No rule may look at the numbers inside a symbol, or its formula would hold for those alone.
    with switched(observers=(log := Log(),), tracing=True):
        on_symbols = backpropagate(y, Tensor(1.0, name="g"), xs, on_tensors=True)
    assert "leave" not in log.events
    assert all(on_symbols[x].node or on_symbols[x].name for x in on_arrays)
    for found in (on_tensors, on_symbols):
        assert_same([found[x] for x in on_arrays], list(on_arrays.values()))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0.0])
@pytest.mark.parametrize("formula", DIFFERENTIABLE)
def test_a_zero_gradient_contributes_zero_whatever_the_input(formula, bad):
    xs = tracked(inputs_for(formula))
    for x in xs:
        x.data.flat[: x.size and 1] = bad
    try:
        with np.errstate(all="ignore"):
            ys = [y for y in leaves(function_of(formula)[0](*xs)) if getattr(y, "requires_grad", 0)]
    except (ValueError, ZeroDivisionError):  # NumPy refuses such a matrix or q, a loss such labels
        assert re.search(r"linalg|polyfit|losses|quantile\(l, u", formula)
        return
    for y in ys:
        found = backpropagate(y, wrap(np.zeros(y.shape)))
        assert all((found[tensor] == 0).all() for tensor in topological_order(y))


@pytest.mark.parametrize("formula", DIFFERENTIABLE)
def test_a_jacobian_in_one_pass_is_that_row_by_row(formula):
    inputs = inputs_for(formula)
    jacobian = tn.jacobian(function_of(formula)[0], range(len(inputs)))
    assert_same(jacobian(*inputs), jacobian(*tracked(inputs)))


def test_all_real_functions_of_hips_autograd_are_covered():
    pytest.importorskip("autograd.numpy.linalg")
    from autograd.core import primitive_vjps

    names = {getattr(f, "__name__", "") for f in primitive_vjps}
    theirs = {name for name in names if callable(getattr(np, name, getattr(np.linalg, name, None)))}
    assert len(theirs) > 95
    missing = {name for name in theirs if not hasattr(tn, name) and not hasattr(tn.linalg, name)}
    assert missing == {"eig"}  # its results are complex


def test_the_catalogue_calls_every_function(monkeypatch):
    called = set()
    for theirs, ours in FUNCTIONS.items():

        def spy(*args, theirs=theirs, ours=ours, **options):
            called.add(theirs)
            return ours(*args, **options)

        monkeypatch.setitem(FUNCTIONS, theirs, spy)
    for formula in NUMPY + QUERIES:
        function_of(formula)[0](*tracked(inputs_for(formula)))
    assert set(FUNCTIONS) - called == {np.full}  # NumPy never hands it a Tensor, so it is in OWN


@pytest.mark.parametrize(("op", "position"), RULES, ids=[f"{op.name}-{i}" for op, i in RULES])
def test_each_rule_broken_in_turn_is_caught(op, position, monkeypatch):
    formulas = [formula for formula in DIFFERENTIABLE if op in ops_behind(formula)]
    formulas.sort(key=lambda formula: op.name not in formula)
    rule = op.rules[position]
    flat = rule.__name__ == "_flat"

    def slightly_off(part):
        return part + 0.001 if flat else part * 1.001

    def right_to_first_order_only(part):
        return part.detach() if isinstance(part, Tensor) else part

    for damage in [slightly_off] if flat else [slightly_off, right_to_first_order_only]:

        def broken(*args, damage=damage, **options):
            part = rule(*args, **options)
            return list(map(damage, part)) if op.kind == "variadic" else damage(part)

        monkeypatch.setattr(
            op, "rules", [broken if i == position else r for i, r in enumerate(op.rules)]
        )
        with pytest.raises(tn.GradientError):
            for formula in formulas:
                check_derivatives(formula)
