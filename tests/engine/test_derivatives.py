"""`grad` and its kin."""

from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import tinygrad_nn as tn
from tinygrad_nn import Tensor

A = np.arange(6.0).reshape(2, 3)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_derivatives_of_any_order():
    f = np.sin
    for order in range(1, 7):
        f = tn.grad(f)
        assert float(f(1)) == pytest.approx(np.sin(1 + order * np.pi / 2))


def test_nested_derivatives_keep_their_variables_apart():
    assert tn.grad(lambda x: x * tn.grad(lambda y: x + y)(x))(1.0).item() == 1
    assert tn.grad(lambda x: x * tn.grad(lambda y: x * y)(2.0))(3.0).item() == 6
    x = Tensor(2.0, requires_grad=True)
    assert [g.item() for g in tn.grad(lambda a, b: a * b**2 * x, (0, 1))(x, x)] == [8, 16]


def test_results_are_tracked_only_through_a_tensor_outside():
    w = Tensor(3.0, requires_grad=True)
    assert not tn.grad(lambda x: x**2)(1.0).requires_grad
    value, slope = tn.value_and_grad(lambda x: x**2 + w)(1.0)
    assert value.requires_grad and not slope.requires_grad and w.grad is None
    assert not tn.jvp(np.sin, (1.0,), (1.0,))[1].requires_grad
    (tn.grad(lambda x: w * x**2)(5.0) + tn.grad(lambda x: x**2)(w)).backward()
    assert w.grad.item() == 12
    with tn.no_grad():
        slope = tn.grad(tn.grad(lambda x: w * x**3))(w)
    assert slope.item() == 54 and not slope.requires_grad


def test_lists_and_dicts_keep_their_form():
    Pair = namedtuple("Pair", "a b")
    params = {"w": [np.float32([1, 2]), 3], "pair": Pair(2.0, None), "unused": np.ones(2)}
    found = tn.grad(lambda p, k=0: k * (p["w"][0] * p["w"][1]).sum() * p["pair"].a)(params, k=1)
    assert found["w"][0].tolist() == [6, 6] and found["w"][0].dtype == np.float32
    assert (found["w"][1].item(), found["pair"].a.item(), found["pair"].b) == (6, 9, None)
    assert found["unused"].tolist() == [0, 0]


def test_a_constant_has_the_gradient_zero():
    assert tn.grad(lambda x: 3.0)(A).tolist() == np.zeros_like(A).tolist()
    assert tn.hessian(np.sum)(A).shape == (2, 3, 2, 3) and not tn.hessian(np.sum)(A).any()


def test_jacobians_have_the_output_axes_first():
    assert_allclose(tn.jacobian(lambda x: A @ x)(np.ones(3)), A)
    found = tn.jacobian(lambda a, b: {"sum": a + b, "total": b.sum()}, (0, 1))(1.0, np.ones(2))
    assert [x.tolist() for x in found["sum"]] == [[1, 1], [[1, 0], [0, 1]]]
    assert [x.tolist() for x in found["total"]] == [0, [1, 1]]
    assert tn.jacobian(lambda x: x[:0])(np.ones(3)).shape == (0, 3)


def test_a_large_jacobian_follows_the_policy_and_takes_any_rule():
    x = np.arange(8.0)
    with np.errstate(divide="ignore"):
        assert_allclose(tn.jacobian(np.sqrt)(x), np.diag(0.5 / np.sqrt(x)))
    for rule in (lambda g, y, x: np.asarray(g) * 2, lambda g, y, x: g + Tensor(g.tolist())):
        assert_allclose(tn.jacobian(tn.primitive(rule)(lambda x: 2 * x))(x), 2 * np.eye(8))
    x = np.linspace(-1, 2, 700)  # in several passes
    assert_allclose(tn.hessian(rosenbrock)(x), optimize.rosen_hess(x), atol=1e-9)


def test_the_hessian_is_that_of_scipy_and_can_be_differentiated():
    x = np.linspace(-1, 2, 5)
    assert_allclose(tn.hessian(rosenbrock)(x), optimize.rosen_hess(x))
    tn.gradcheck(tn.hessian(rosenbrock), x)
    assert tn.hessian(lambda p: p["a"] ** 2 * p["b"])({"a": 3, "b": 5})["a"]["b"].item() == 6


def test_jvp_and_vjp_multiply_by_the_jacobian():
    def f(x):
        return np.tanh(A @ x / 9)

    x, u, v = np.array([1.0, -2, 0.5]), np.array([2.0, 3]), np.array([1.0, 0, -1])
    J = tn.jacobian(f)(x).numpy()
    assert_allclose(tn.jvp(f, (x,), (v,))[1], J @ v)
    assert_allclose(tn.vjp(f, x)[1](u)[0], u @ J)
    assert_allclose(tn.jvp(tn.grad(rosenbrock), [x], [v])[1], optimize.rosen_hess_prod(x, v))
    tn.gradcheck(lambda x, v: tn.jvp(f, (x,), (v,)), x, v)
    tn.gradcheck(lambda x, u: tn.vjp(f, x)[1](u), x, u)
    assert tn.jvp(lambda p: [p["a"] * p["b"]], [{"a": 2, "b": 5}], [{"b": 0, "a": 1}])[1][0] == 5


def test_none_is_a_weight_or_tangent_of_zero():
    assert tn.jvp(lambda a, b: a * b, (2.0, 3.0), (1.0, None))[1].item() == 3
    assert tn.jvp(lambda a, p: a * p["b"].sum(), (2.0, {"b": np.ones(3)}), (1.0, None))[1] == 3
    assert tn.vjp(lambda x: (2 * x, x), 5.0)[1]((1.0, None))[0].item() == 2


def test_a_rule_that_assigns_into_an_array_gives_a_jacobian_of_any_size():
    def to_first(g, y, x):
        gradient = np.zeros_like(x)
        gradient[0] = g
        return gradient

    first = tn.primitive(to_first)(lambda x: x[0])
    found = tn.jacobian(lambda x: first(x) * np.arange(6))(np.ones(2))
    assert found.tolist() == [[k, 0] for k in range(6)]


def test_gradients_are_tracked_and_leave_grad_alone():
    x, unused = Tensor(2.0, True), Tensor([1.0], True)
    inner = x * 3
    slope, at_inner, nothing = tn.gradients(inner**2, [x, inner, unused])
    assert (slope.item(), at_inner.item(), nothing.tolist(), x.grad) == (36, 12, [0], None)
    (curvature,) = tn.gradients(slope, [x])
    assert curvature.item() == 18 and tn.gradients(curvature, [x])[0].item() == 0


@pytest.mark.parametrize(
    "method", ["BFGS", "L-BFGS-B", "CG", "TNC", "SLSQP", "Newton-CG", "trust-exact", "trust-constr"]
)
def test_scipy_takes_them_as_jac_and_hess(method):
    hess = tn.hessian(rosenbrock) if method.startswith(("Newton", "trust")) else None
    ways = [(rosenbrock, tn.grad(rosenbrock)), (tn.value_and_grad(rosenbrock), True)]
    for f, jac in ways:
        result = optimize.minimize(f, [0.8, 0.9], method=method, jac=jac, hess=hess)
        assert type(result.x) is np.ndarray
        assert_allclose(result.x, 1, atol=0.01)


def test_scipys_fitters_and_root_finders_take_a_jacobian():
    def residuals(x):
        return x**2 - np.array([4.0, 9.0])

    for method in ("trf", "dogbox", "lm"):
        found = optimize.least_squares(residuals, [1, 1], tn.jacobian(residuals), method=method)
        assert_allclose(found.x, [2, 3])
    assert_allclose(optimize.root(residuals, [1, 1], jac=tn.jacobian(residuals)).x, [2, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tn.grad(lambda x: np.sum(x**2))([1.0, 2.0]), "item by item"),
        (lambda: tn.grad(np.sin)(A), r"shape \(2, 3\).*jacobian"),
        (lambda: tn.grad(np.sin, 1)(1.0), "argnums=1"),
        (lambda: tn.grad(np.add, (0, 0))(1.0, 2.0), "different"),
        (lambda: tn.grad(lambda x: None)(1.0), "returned None"),
        (lambda: tn.jvp(np.add, (1.0, 2.0), (1.0,)), "one weight or tangent for each"),
        (lambda: tn.jvp(np.sin, (A,), (A.T,)), r"shape \(2, 3\)"),
        (lambda: tn.gradients(Tensor(1.0, True), [Tensor(1.0)]), "requires_grad=True"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_they_can_be_compiled():
    def f(x):
        slope = tn.jvp(rosenbrock, [x], [x])[1]
        return tn.grad(rosenbrock)(x), tn.hessian(rosenbrock)(x), slope

    compiled = tn.jit(f)
    for x in np.random.default_rng(0).normal(size=(4, 3)):
        for found, expected in zip(compiled(x), f(x), strict=True):
            assert_allclose(found.numpy(), expected.numpy(), atol=1e-9)
    assert "loop" in compiled.source
