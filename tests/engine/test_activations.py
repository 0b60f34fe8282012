"""Activations: their values, and their tails."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_nn as tn
from tinygrad_nn.engine.ops.activations import ACTIVATIONS

X = np.concatenate([np.linspace(-8, 8, 160), [-37, -20, -1e-12, 1e-12, 20, 37]])
FORMULAS = {
    "identity": X,
    "linear": X,
    "sigmoid": special.expit(X),
    "logistic": special.expit(X),
    "log_sigmoid": special.log_expit(X),
    "tanh": np.tanh(X),
    "relu": X.clip(0),
    "relu6": X.clip(0, 6),
    "squared_relu": X.clip(0) ** 2,
    "leaky_relu": np.maximum(X, X / 100),
    "elu": np.where(X > 0, X, np.expm1(X)),
    "celu": np.where(X > 0, X, np.expm1(X)),
    "selu": 1.05070098735548 * np.where(X > 0, X, 1.67326324235438 * np.expm1(X)),
    "gelu": X * special.ndtr(X),
    "gelu_tanh": X * special.expit(2 * math.sqrt(2 / math.pi) * (X + 0.044715 * X**3)),
    "silu": X * special.expit(X),
    "swish": X * special.expit(X),
    "mish": X * np.tanh(np.logaddexp(0, X)),
    "softplus": np.logaddexp(0, X),
    "softsign": X / (1 + abs(X)),
    "hard_sigmoid": (X / 6 + 0.5).clip(0, 1),
    "hard_tanh": X.clip(-1, 1),
    "hard_swish": X * (X / 6 + 0.5).clip(0, 1),
    "sin": np.sin(X),
    "gaussian": np.exp(-(X**2)),
    "softmax": special.softmax(X),
    "log_softmax": special.log_softmax(X),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_values_are_accurate_even_when_tiny(name):
    assert_allclose(ACTIVATIONS[name](X), FORMULAS[name], rtol=1e-12, atol=1e-300)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_values_and_two_derivatives_are_finite_at_extreme_inputs(name, dtype):
    top = np.finfo(dtype).max ** (0.49 if name == "squared_relu" else 0.97)
    x = np.array([-top, -1e4, -800, -100, 0, 100, 800, 1e4, top], dtype)
    slope = tn.grad(lambda x: ACTIVATIONS[name](x).sum())
    for found in (ACTIVATIONS[name](x), slope(x), tn.grad(lambda x: slope(x).sum())(x)):
        assert np.isfinite(found).all() and found.dtype == dtype


@pytest.mark.parametrize("name", sorted(set(ACTIVATIONS) - {"sin", "softmax", "log_softmax"}))
def test_at_infinity_the_value_is_the_limit_and_nan_stays_nan(name):
    far, limit = ACTIVATIONS[name](np.array([[-1e100, 1e100, np.nan], [-np.inf, np.inf, np.nan]]))
    assert_allclose(limit, np.where(abs(far) > 1e50, np.copysign(np.inf, far), far))
    assert np.isnan(limit[2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", sorted(set(ACTIVATIONS) - {"sin", "softmax", "log_softmax"}))
def test_at_infinity_the_slope_is_the_limit(name, dtype):
    def slope(x):
        return tn.vjp(ACTIVATIONS[name], x)[1](np.ones_like(x))[0]

    far = slope(np.array([-1e15, 1e15, 0.5], dtype)).numpy()
    limit = np.where(far > 1e10, np.inf, far)
    assert_allclose(slope(np.array([-np.inf, np.inf, 0.5], dtype)), limit, atol=1e-20)


@pytest.mark.parametrize("x", [np.uint8([0, 1, 254]), np.int8([-128, 127]), [True, False], 2])
@pytest.mark.parametrize("name", sorted({*FORMULAS, "erfc", "logsumexp"} - {"linear", "identity"}))
def test_integers_and_masks_count_as_the_numbers_that_they_are(name, x):
    f = getattr(tn, name)
    tolerance = 1e-3 if name in ("sin", "tanh") else 1e-12  # NumPy's own give float16
    for given in (x, tn.Tensor(x)):
        assert_allclose(f(given), f(np.array(x, float)), rtol=tolerance)


def test_erfc_and_logsumexp_are_those_of_scipy():
    x = np.linspace(-6, 26, 3201)
    assert_allclose(tn.erfc(x), special.erfc(x), rtol=2e-13)
    single = x[:1500].astype(np.float32)
    assert_allclose(tn.erfc(single), special.erfc(single.astype(float)), rtol=1e-5)
    rows = np.array([[1000, 1001], [-np.inf, -np.inf], [np.inf, 0], [-np.inf, -900]])
    assert_allclose(tn.logsumexp(rows, axis=1), special.logsumexp(rows, axis=1))
    assert tn.logsumexp(rows[:2, :0], axis=1).tolist() == [-np.inf, -np.inf]
