"""Users' own primitives."""

import pickle

import numpy as np
import pytest
from scipy import special

import tinygrad_nn as tn
from tinygrad_nn import Tensor

X = np.array([[0.5, 1.0, 2.0], [1.5, 0.2, 3.0]])


@tn.primitive(lambda g, y, a, b, n: g * n * a ** (n - 1) * b, lambda g, y, a, b, n: g * a**n)
def scaled_power(a, b, n=2):
    return a**n * b


@tn.primitive(lambda g, y, x: g * special.digamma(x))
def log_gamma(x):
    return special.gammaln(x)


def test_it_broadcasts_and_has_derivatives_of_any_order():
    tn.gradcheck(scaled_power, X, X[0])
    tn.gradcheck(tn.hessian(lambda a, b: scaled_power(a, b, n=3).sum(), (0, 1)), X, X[:, :1])


def test_arguments_come_by_position_by_keyword_or_by_default():
    for f in (
        lambda x: scaled_power(x, 5),
        lambda x: scaled_power(x, 5, 2),
        lambda x: scaled_power(a=x, b=5, n=2),
        lambda x: scaled_power(1, b=x * 30),
    ):
        assert tn.grad(f)(3.0).item() == 30
    assert type(scaled_power(X, [1, 2, 3])) is np.ndarray
    assert pickle.loads(pickle.dumps(tn.exp)) is tn.exp


def test_it_follows_the_policy_for_zero_gradients():
    join = tn.primitive(lambda g, y, *xs: [g / x for x in xs], kind="variadic")(
        lambda *xs: sum(map(np.log, xs))
    )
    with np.errstate(all="ignore"):
        for f in (lambda x: scaled_power(x, 1, 0.5), lambda x: join(x, x) / 4):
            assert tn.grad(lambda x, f=f: f(x)[1])(np.array([0.0, 1.0])).tolist() == [0, 0.5]


def test_a_rule_that_calls_scipy_gives_all_first_derivatives():
    tn.gradcheck(log_gamma, X)
    w = Tensor(2.0, requires_grad=True)
    slope = special.digamma(3.0)
    assert tn.jvp(log_gamma, (3.0,), (1.0,))[1].item() == pytest.approx(slope)
    assert tn.grad(lambda x: w * log_gamma(x))(3.0).item() == pytest.approx(2 * slope)
    assert tn.gradients(log_gamma(w + 1), [w])[0].item() == pytest.approx(slope)
    with pytest.raises(TypeError, match=r"log_gamma.*arrays only"):
        tn.grad(tn.grad(log_gamma))(3.0)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([lambda g, y, a, b: g.T, None], r"bad for input 0 returned shape \(1, 3\)"),
        ([lambda g, y, a, b: g * a.T, None], r"bad for input 0 returned shape \(3, 3\)"),
        ([None, lambda g, y, a, b: g.sum()], r"bad for input 1 returned shape \(\)"),
        ([lambda g, y, a, b: None, None], "bad for input 0 returned None"),
        ([lambda g, y, a: g, None], "in the rule of bad for input 0"),
        ([lambda g, y, a, b: g], "bad has no rule for input 1"),
    ],
)
def test_a_faulty_rule_is_reported_by_name_and_changes_nothing(rules, message):
    @tn.primitive(*rules)
    def bad(a, b):
        return a + b

    x = Tensor(np.ones((3, 1)), requires_grad=True)
    with pytest.raises((TypeError, ValueError), match=message):
        (bad(x, x) + x).sum().backward()
    assert x.grad is None


def test_a_rule_that_fills_an_array_gives_a_jacobian():
    def rule(g, y, x):
        out = np.zeros(x.shape)
        out[0] = g.sum() * 2 * x.flat[0]
        return out

    spread = tn.primitive(rule)(lambda x: np.full(6, x[0] ** 2))
    assert tn.jacobian(spread)(np.array([3.0, 1.0])).tolist() == [[6, 0]] * 6


def test_other_mistakes_are_named():
    with pytest.raises(TypeError, match="takes the rules first"):
        tn.primitive(lambda x: x)(Tensor(1.0))
    with pytest.raises(TypeError, match="complex128 from fft"):
        tn.primitive(lambda g, y, x: g)(np.fft.fft)(Tensor([1.0], requires_grad=True))
