"""Arithmetic, entry by entry: a table of derivatives."""

import numpy as np

from ..operators import implements
from ..primitive import primitive
from ..tensor import Array


def _share(a: Array, b: Array, g: Array) -> Array:
    """All of `g` where a is the larger, and half of it at a tie."""
    return np.where(a > b, g, np.where(a == b, g / 2, 0))


@implements(np.add)
@primitive(lambda g, y, a, b: g, lambda g, y, a, b: g)
def add(a: Array, b: Array) -> Array:
    return a + b


@implements(np.subtract)
@primitive(lambda g, y, a, b: g, lambda g, y, a, b: -g)
def subtract(a: Array, b: Array) -> Array:
    return a - b


@implements(np.multiply)
@primitive(lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)
def multiply(a: Array, b: Array) -> Array:
    return a * b


@implements(np.divide)
@primitive(lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b)
def divide(a: Array, b: Array) -> Array:
    return a / b


@implements(np.power)
@primitive(
    lambda g, y, a, b: g * b * a ** (b - 1 + (b == 0)),
    lambda g, y, a, b: g * y * np.log(a + (a == 0)),
)
def power(a: Array, b: Array) -> Array:
    return a**b


@implements(np.negative)
@primitive(lambda g, y, x: -g)
def negative(x: Array) -> Array:
    return -x


@implements(np.absolute)
@primitive(lambda g, y, x: g * np.sign(x))
def absolute(x: Array) -> Array:
    return np.abs(x)


@implements(np.sign)
@primitive(lambda g, y, x: np.where(False, g, 0))
def sign(x: Array) -> Array:
    return np.sign(x)


@implements(np.floor)
@primitive(lambda g, y, x: np.where(False, g, 0))
def floor(x: Array) -> Array:
    return np.floor(x)


@implements(np.sqrt)
@primitive(lambda g, y, x: g / (2 * y))
def sqrt(x: Array) -> Array:
    return np.sqrt(x)


@implements(np.exp)
@primitive(lambda g, y, x: g * y)
def exp(x: Array) -> Array:
    return np.exp(x)


@implements(np.expm1)
@primitive(lambda g, y, x: g * np.exp(x))
def expm1(x: Array) -> Array:
    return np.expm1(x)


@implements(np.log)
@primitive(lambda g, y, x: g / x)
def log(x: Array) -> Array:
    return np.log(x)


@implements(np.log1p)
@primitive(lambda g, y, x: g / (1 + x))
def log1p(x: Array) -> Array:
    return np.log1p(x)


@implements(np.sin)
@primitive(lambda g, y, x: g * np.cos(x))
def sin(x: Array) -> Array:
    return np.sin(x)


@implements(np.cos)
@primitive(lambda g, y, x: -g * np.sin(x))
def cos(x: Array) -> Array:
    return np.cos(x)


@implements(np.tanh)
@primitive(lambda g, y, x: g * (1 - y**2))
def tanh(x: Array) -> Array:
    return np.tanh(x)


@implements(np.maximum)
@primitive(lambda g, y, a, b: _share(a, b, g), lambda g, y, a, b: _share(b, a, g))
def maximum(a: Array, b: Array) -> Array:
    return np.maximum(a, b)


@implements(np.minimum)
@primitive(lambda g, y, a, b: _share(b, a, g), lambda g, y, a, b: _share(a, b, g))
def minimum(a: Array, b: Array) -> Array:
    return np.minimum(a, b)


@implements(np.square)
def square(x: Array) -> Array:
    return power(x, 2)


@implements(np.clip)
def clip(a: Array, a_min: Array = None, a_max: Array = None) -> Array:
    a = a if a_min is None else maximum(a, a_min)
    return a if a_max is None else minimum(a, a_max)
