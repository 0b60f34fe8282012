"""Arithmetic, entry by entry: a table of derivatives."""

import math
from typing import Any

import numpy as np

from ..operators import implements, refuse_out
from ..primitive import as_array, primitive
from ..tensor import Array
from .shapes import astype, identity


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


def _one_less(b: Array, a: Array) -> Array:
    """b − 1, except in 0⁰, whose slope is 0 and not 0 × inf."""
    if isinstance(b, int | float):
        return b - 1 if b else 0
    return b - 1.0 + (abs(a) + abs(b) == 0)


@implements(np.power)
@primitive(
    lambda g, y, a, b: g * b * a ** _one_less(b, a),
    lambda g, y, a, b: g * y * np.log(a + (a == 0)),
)
def power(a: Array, b: Array) -> Array:
    return a**b


@implements(np.negative)
@primitive(lambda g, y, x: -g)
def negative(x: Array) -> Array:
    return -x


@implements(np.absolute, np.fabs)
@primitive(lambda g, y, x: g * np.sign(x))
def absolute(x: Array) -> Array:
    return np.abs(x)


@implements(np.reciprocal)
@primitive(lambda g, y, x: -g * y**2)
def reciprocal(x: Array) -> Array:
    return np.reciprocal(x)


@implements(np.square)
@primitive(lambda g, y, x: g * 2 * x)
def square(x: Array) -> Array:
    return np.square(x)


@implements(np.sqrt)
@primitive(lambda g, y, x: g / (2 * y))
def sqrt(x: Array) -> Array:
    return np.sqrt(x)


@implements(np.cbrt)
@primitive(lambda g, y, x: g / (3 * y**2))
def cbrt(x: Array) -> Array:
    return np.cbrt(x)


@implements(np.exp)
@primitive(lambda g, y, x: g * y)
def exp(x: Array) -> Array:
    return np.exp(x)


@implements(np.expm1)
@primitive(lambda g, y, x: g * np.exp(x))
def expm1(x: Array) -> Array:
    return np.expm1(x)


@implements(np.exp2)
@primitive(lambda g, y, x: g * y * math.log(2))
def exp2(x: Array) -> Array:
    return np.exp2(x)


@implements(np.log)
@primitive(lambda g, y, x: g / x)
def log(x: Array) -> Array:
    return np.log(x)


@implements(np.log1p)
@primitive(lambda g, y, x: g / (1 + x))
def log1p(x: Array) -> Array:
    return np.log1p(x)


@implements(np.log2)
@primitive(lambda g, y, x: g / (x * math.log(2)))
def log2(x: Array) -> Array:
    return np.log2(x)


@implements(np.log10)
@primitive(lambda g, y, x: g / (x * math.log(10)))
def log10(x: Array) -> Array:
    return np.log10(x)


@implements(np.sin)
@primitive(lambda g, y, x: g * np.cos(x))
def sin(x: Array) -> Array:
    return np.sin(x)


@implements(np.cos)
@primitive(lambda g, y, x: -g * np.sin(x))
def cos(x: Array) -> Array:
    return np.cos(x)


@implements(np.tan)
@primitive(lambda g, y, x: g * (1 + y**2))
def tan(x: Array) -> Array:
    return np.tan(x)


@implements(np.arcsin)
@primitive(lambda g, y, x: g / np.sqrt((1 - x) * (1 + x)))
def arcsin(x: Array) -> Array:
    return np.arcsin(x)


@implements(np.arccos)
@primitive(lambda g, y, x: -g / np.sqrt((1 - x) * (1 + x)))
def arccos(x: Array) -> Array:
    return np.arccos(x)


@implements(np.arctan)
@primitive(lambda g, y, x: g / (1 + x**2))
def arctan(x: Array) -> Array:
    return np.arctan(x)


@implements(np.sinh)
@primitive(lambda g, y, x: g * np.cosh(x))
def sinh(x: Array) -> Array:
    return np.sinh(x)


@implements(np.cosh)
@primitive(lambda g, y, x: g * np.sinh(x))
def cosh(x: Array) -> Array:
    return np.cosh(x)


@implements(np.tanh)
@primitive(lambda g, y, x: g * (1 - y**2))
def tanh(x: Array) -> Array:
    return np.tanh(x)


@implements(np.arcsinh)
@primitive(lambda g, y, x: g / np.hypot(x, 1))
def arcsinh(x: Array) -> Array:
    return np.arcsinh(x)


@implements(np.arccosh)
@primitive(lambda g, y, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
def arccosh(x: Array) -> Array:
    return np.arccosh(x)


@implements(np.arctanh)
@primitive(lambda g, y, x: g / ((1 - x) * (1 + x)))
def arctanh(x: Array) -> Array:
    return np.arctanh(x)


def times(g: Array, factor: Array) -> Array:
    """g × factor where 0 × inf is 0 (see zeros.py), for rules that add up such products."""
    return np.where((g == 0) & ~np.isfinite(factor), 0, g * factor)


def over(x: Array, length: Array) -> Array:
    """x / length, and 0 where the length is 0: like abs, a length has the slope 0 at its kink."""
    return np.where(length == 0, 0, x / np.where(length == 0, 1, length))


@implements(np.hypot)
@primitive(lambda g, y, a, b: g * over(a, y), lambda g, y, a, b: g * over(b, y))
def hypot(a: Array, b: Array) -> Array:
    return np.hypot(a, b)


@implements(np.arctan2)
@primitive(
    lambda g, y, a, b: g * over(over(b, np.hypot(a, b)), np.hypot(a, b)),
    lambda g, y, a, b: -g * over(over(a, np.hypot(a, b)), np.hypot(a, b)),
)
def arctan2(a: Array, b: Array) -> Array:
    return np.arctan2(a, b)


@implements(np.remainder)
@primitive(lambda g, y, a, b: g, lambda g, y, a, b: -g * (a // b))
def remainder(a: Array, b: Array) -> Array:
    return np.remainder(a, b)


@implements(np.fmod)
@primitive(lambda g, y, a, b: g, lambda g, y, a, b: -g * np.rint((a - y) / b))
def fmod(a: Array, b: Array) -> Array:
    return np.fmod(a, b)


@implements(np.maximum)
@primitive(lambda g, y, a, b: _share(a, b, g), lambda g, y, a, b: _share(b, a, g))
def maximum(a: Array, b: Array) -> Array:
    return np.maximum(a, b)


@implements(np.minimum)
@primitive(lambda g, y, a, b: _share(b, a, g), lambda g, y, a, b: _share(a, b, g))
def minimum(a: Array, b: Array) -> Array:
    return np.minimum(a, b)


def _flat(g: Array, y: Array, *inputs: Array, **options: Any) -> Array:
    """The rule of a staircase."""
    return np.where(False, g, 0)


for _stairs in (np.sign, np.floor, np.ceil, np.trunc, np.rint):
    implements(_stairs)(primitive(_flat)(_stairs))
implements(np.floor_divide)(primitive(_flat, _flat)(np.floor_divide))
_round = primitive(_flat)(np.round)


# The rest are composed from those above.


@implements(np.round, np.around)
def round(a: Array, decimals: int | None = 0, out: None = None) -> Array:
    refuse_out(out)
    return _round(a, decimals=decimals or 0)


@implements(np.clip)
def clip(
    a: Array,
    a_min: Array = None,
    a_max: Array = None,
    out: None = None,
    *,
    min: Array = None,
    max: Array = None,
) -> Array:
    refuse_out(out)
    for bound, limit in ((a_min, maximum), (min, maximum), (a_max, minimum), (max, minimum)):
        a = a if bound is None else limit(a, bound)
    return identity(a) if a_min is a_max is min is max is None else a


@implements(np.sinc)
def sinc(x: Array) -> Array:
    """sin(πx) / πx, which near 0 is its Taylor series, so that its derivatives are right there."""
    angle = as_array(x) * math.pi
    near = abs(angle) < 0.5
    series, small = 1, np.where(near, angle, 0) ** 2
    for n in range(16, 0, -2):
        series = 1 - series * small / (n * (n + 1))
    return np.where(near, series, np.sin(angle) / np.where(near, 1, angle))


@implements(np.nan_to_num)
def nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Array:
    x = as_array(x)
    if not copy:
        raise TypeError("nan_to_num cannot change a tensor in place. Use the returned value.")
    if x.dtype.kind != "f":
        return identity(x)
    top = float(np.finfo(x.dtype).max)
    high, low = top if posinf is None else posinf, -top if neginf is None else neginf
    finite = np.where(x == np.inf, high, np.where(x == -np.inf, low, x))
    return np.where(np.isnan(x), nan, finite)


def _operand(x: Array) -> Array:
    return x if isinstance(x, int | float) else as_array(x)  # a number never widens float32


def _composed(function: Any, formula: Any) -> None:
    implements(function)(lambda *xs: formula(*map(_operand, xs)))


_composed(np.float_power, lambda a, b: astype(a, np.float64) ** b)
_composed(np.ldexp, lambda x, n: x * np.exp2(astype(n, np.float64)).astype(np.result_type(x, 1.0)))
_composed(np.deg2rad, lambda x: x * (math.pi / 180))
_composed(np.radians, np.deg2rad)
_composed(np.rad2deg, lambda x: x * (180 / math.pi))
_composed(np.degrees, np.rad2deg)
_composed(np.fmax, lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, maximum(a, b))))
_composed(np.fmin, lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, minimum(a, b))))
_composed(np.copysign, lambda a, b: np.where(np.signbit(b), -abs(a), abs(a)))
_composed(np.heaviside, lambda x, at_zero: np.where(x == 0, at_zero, (np.sign(x) + 1) / 2))
_composed(np.divmod, lambda a, b: (a // b, a % b))
_composed(np.modf, lambda x: (np.fmod(np.where(np.isinf(x), 0, x), 1), np.trunc(x)))
_composed(np.fix, np.trunc)
_composed(np.real, identity)
_composed(np.real_if_close, identity)
_composed(np.angle, lambda x: np.arctan2(0, x))
_composed(np.conjugate, identity)
_composed(np.imag, lambda x: np.where(False, x, 0))
