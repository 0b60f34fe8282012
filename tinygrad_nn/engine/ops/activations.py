"""Activation functions, finite and accurate at extreme inputs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..operators import implements
from ..primitive import primitive
from ..tensor import Array
from .elementwise import sin, tanh
from .reductions import kept
from .shapes import as_floats, identity
from .special import erfc

_FAR = 1000.0  # exp(-_FAR) is 0, so stopping here changes no result and avoids inf × 0


@primitive(lambda g, y, x: g * (y > 0))
def relu(x: Array) -> Array:
    """max(x, 0)."""
    return np.maximum(x, 0)


@primitive(lambda g, y, x, slope: np.where(x > 0, g, slope * g))
def _leaky_relu(x: Array, *, slope: float) -> Array:
    return np.where(x > 0, x, slope * x)


def leaky_relu(x: Array, slope: float = 0.01) -> Array:
    """x above 0, and slope × x below."""
    return _leaky_relu(x, slope=float(slope))


def squared_relu(x: Array) -> Array:
    """max(x, 0)²."""
    return relu(as_floats(x)) ** 2


@primitive(lambda g, y, x: np.where((x > 0) & (x < 6), g, 0))
def relu6(x: Array) -> Array:
    """x, held between 0 and 6."""
    return np.minimum(np.maximum(x, 0), 6)


@primitive(lambda g, y, x: np.where(abs(x) < 1, g, 0))
def hard_tanh(x: Array) -> Array:
    """x, held between −1 and 1."""
    return np.minimum(np.maximum(as_floats(x), -1), 1)


@primitive(lambda g, y, x: np.where(abs(x) < 3, g / 6, 0))
def hard_sigmoid(x: Array) -> Array:
    """x / 6 + ½, held between 0 and 1."""
    return relu6(as_floats(x) + 3) / 6


@primitive(lambda g, y, x: g * np.where(abs(x) < 3, x / 3 + 0.5, x > 0))
def hard_swish(x: Array) -> Array:
    """x × hard_sigmoid(x)."""
    return np.maximum(as_floats(x), -3) * hard_sigmoid(x)


@primitive(lambda g, y, x, alpha: np.where(x > 0, g, g * alpha * np.exp(np.minimum(x, 0))))
def _elu(x: Array, *, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def elu(x: Array, alpha: float = 1.0) -> Array:
    """x above 0, and alpha (exp(x) − 1) below."""
    return _elu(as_floats(x), alpha=float(alpha))


def celu(x: Array, alpha: float = 1.0) -> Array:
    """x above 0, and alpha (exp(x / alpha) − 1) below, which has no kink."""
    return alpha * elu(as_floats(x) / alpha)


def selu(x: Array) -> Array:
    """The ELU scaled so that layers keep mean 0 and variance 1 (Klambauer and others 2017)."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@primitive(lambda g, y, x: g * y * (1 - y))
def sigmoid(x: Array) -> Array:
    """The logistic function, 1 / (1 + exp(-x))."""
    small = np.exp(-np.abs(as_floats(x)))
    return np.where(x >= 0, 1, small) / (1 + small)


@primitive(lambda g, y, x: g * sigmoid(x))
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), a smooth ReLU."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(as_floats(x))))


def log_sigmoid(x: Array) -> Array:
    """log(sigmoid(x))."""
    return -softplus(-as_floats(x))


@primitive(lambda g, y, x: g / (1 + abs(x)) ** 2)
def softsign(x: Array) -> Array:
    """x / (1 + |x|)."""
    x = np.minimum(np.maximum(x, -1e30), 1e30)
    return x / (1 + np.abs(x))


@primitive(lambda g, y, x: g * sigmoid(x) * (1 + x * sigmoid(-x)))
def silu(x: Array) -> Array:
    """x × sigmoid(x), also called swish."""
    return np.maximum(x, -_FAR) * sigmoid(x)


@primitive(lambda g, y, x: g * (tanh(softplus(x)) + x * sigmoid(x) * (1 - tanh(softplus(x)) ** 2)))
def mish(x: Array) -> Array:
    """x × tanh(softplus(x))."""
    return np.maximum(x, -_FAR) * tanh(softplus(x))


@primitive(lambda g, y, x: g * -2 * (x * y))
def gaussian(x: Array) -> Array:
    """exp(−x²)."""
    return np.exp(-(np.minimum(np.abs(as_floats(x)), 30.0) ** 2))


def _normal_cdf(x: Array) -> Array:
    return erfc(-as_floats(x) / math.sqrt(2)) / 2


@primitive(lambda g, y, x: g * (_normal_cdf(x) + x * np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)))
def gelu(x: Array) -> Array:
    """x × Φ(x), where Φ is the normal distribution function."""
    return np.maximum(x, -_FAR) * _normal_cdf(x)


def _gelu_tanh_rule(g: Array, y: Array, x: Array) -> Array:
    x, scale = np.clip(x, -_FAR, _FAR), math.sqrt(8 / math.pi)
    u = scale * x * (1 + 0.044715 * x * x)
    return g * sigmoid(u) * (1 + x * sigmoid(-u) * scale * (1 + 3 * 0.044715 * x * x))


@primitive(_gelu_tanh_rule)
def gelu_tanh(x: Array) -> Array:
    """The usual approximation to the GELU, ½ x (1 + tanh(√(2/π) (x + 0.044715 x³)))."""
    x = np.maximum(x, -_FAR)
    near = np.minimum(x, _FAR)
    return x * sigmoid(math.sqrt(8 / math.pi) * near * (1 + 0.044715 * near * near))


@primitive(lambda g, y, x, axis: y * (g - (g * y).sum(axis=axis, keepdims=True)))
def _softmax(x: Array, *, axis: Any) -> Array:
    powers = np.exp(x - x.max(axis=axis, keepdims=True))
    return powers / powers.sum(axis=axis, keepdims=True)


def softmax(x: Array, axis: Any = -1) -> Array:
    """Scores as probabilities that sum to 1 along `axis`."""
    return _softmax(as_floats(x), axis=axis)


@primitive(lambda g, y, x, axis: g - np.exp(y) * g.sum(axis=axis, keepdims=True))
def _log_softmax(x: Array, *, axis: Any) -> Array:
    shifted = x - x.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def log_softmax(x: Array, axis: Any = -1) -> Array:
    """log(softmax(x)), without the loss of small probabilities."""
    return _log_softmax(as_floats(x), axis=axis)


@primitive(lambda g, y, x, axis, keepdims: kept(g, axis, keepdims) * softmax(x, axis))
def _logsumexp(x: Array, *, axis: Any, keepdims: bool) -> Array:
    top = x.max(axis=axis, keepdims=keepdims)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore", over="ignore"):  # all −inf, or one +inf, is no mistake
        powers = np.exp(x - kept(top, axis, keepdims))
        return top + np.log(powers.sum(axis=axis, keepdims=keepdims))


def logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))), without overflow. Like `sum`, it takes all entries by default."""
    x = as_floats(x)
    if not x.size:  # the sum of nothing is 0
        return x.sum(axis=axis, keepdims=keepdims) - np.inf
    return _logsumexp(x, axis=axis, keepdims=keepdims)


implements(np.logaddexp.reduce)(logsumexp)


def _gap(a: Array, b: Array) -> Array:
    return np.where(np.isinf(a) & (a == b), 0, a - b)  # two equal infinities are a tie


@implements(np.logaddexp)
@primitive(lambda g, y, a, b: g * sigmoid(_gap(a, b)), lambda g, y, a, b: g * sigmoid(_gap(b, a)))
def logaddexp(a: Array, b: Array) -> Array:
    return np.logaddexp(a, b)


@implements(np.logaddexp2)
@primitive(
    lambda g, y, a, b: g * sigmoid(_gap(a, b) * math.log(2)),
    lambda g, y, a, b: g * sigmoid(_gap(b, a) * math.log(2)),
)
def logaddexp2(a: Array, b: Array) -> Array:
    return np.logaddexp2(a, b)


ACTIVATIONS: dict[str, Callable[..., Array]] = {
    function.__name__: function
    for function in (
        *(identity, sigmoid, tanh, relu, leaky_relu, squared_relu, relu6, elu, celu, selu),
        *(gelu, gelu_tanh, silu, mish, softplus, softsign, log_sigmoid),
        *(hard_sigmoid, hard_tanh, hard_swish, sin, gaussian, softmax, log_softmax),
    )
} | {"linear": identity, "logistic": sigmoid, "swish": silu}
