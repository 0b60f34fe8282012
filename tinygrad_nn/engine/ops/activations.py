"""Activation functions, finite and accurate at extreme inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..primitive import primitive
from ..tensor import Array
from .elementwise import tanh
from .shapes import identity


@primitive(lambda g, y, x: g * (y > 0))
def relu(x: Array) -> Array:
    """max(x, 0)."""
    return np.maximum(x, 0)


@primitive(lambda g, y, x: g * y * (1 - y))
def sigmoid(x: Array) -> Array:
    """The logistic function, 1 / (1 + exp(-x))."""
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


@primitive(lambda g, y, x: g * sigmoid(x))
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), a smooth ReLU."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@primitive(lambda g, y, x, axis: y * (g - (g * y).sum(axis=axis, keepdims=True)))
def _softmax(x: Array, *, axis: Any) -> Array:
    powers = np.exp(x - x.max(axis=axis, keepdims=True))
    return powers / powers.sum(axis=axis, keepdims=True)


@primitive(lambda g, y, x, axis: g - np.exp(y) * g.sum(axis=axis, keepdims=True))
def _log_softmax(x: Array, *, axis: Any) -> Array:
    shifted = x - x.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def softmax(x: Array, axis: Any = -1) -> Array:
    """Scores as probabilities that sum to 1 along `axis`."""
    return _softmax(x, axis=axis)


def log_softmax(x: Array, axis: Any = -1) -> Array:
    """log(softmax(x)), without the loss of small probabilities."""
    return _log_softmax(x, axis=axis)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": identity,
    "relu": relu,
    "sigmoid": sigmoid,
    "softmax": softmax,
    "softplus": softplus,
    "tanh": tanh,
}
