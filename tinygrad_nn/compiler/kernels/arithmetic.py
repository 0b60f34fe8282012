"""NumPy's elementwise functions on vectors, with its results at NaN and infinity."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .code import Vector

# ln 2 in two parts. The first has few digits, so that its product with an exponent is exact.
LN2_HIGH = 0.693145751953125
LN2_LOW = 1.42860682030941723212e-6


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """c₀ + c₁x + c₂x² + ..., by Horner's rule."""
    total = x.matching(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.times_plus(x, coefficient)
    return total


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """exp(x) and exp(x) − 1. With x = n ln 2 + r, exp(x) is 2ⁿ times a short series in r."""
    info, integer = np.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    limit = (info.maxexp + info.nmant + 2) * math.log(2)  # beyond it, all is 0 or infinity
    x = (x > limit).choose(limit, x)
    x = (x < -limit).choose(-limit, x)
    magic = x.matching(1.5 * 2.0**info.nmant)  # adding this rounds to a whole number
    shifted = x.times_plus(1 / math.log(2), magic)
    n, exponent = shifted - magic, shifted.view(integer) - magic.view(integer)
    r = n.times_plus(-LN2_LOW, n.times_plus(-LN2_HIGH, x))
    terms = 7 if x.dtype.itemsize == 4 else 13
    series = r * _polynomial(r, [1 / math.factorial(k + 1) for k in range(terms)])
    result, half = series + 1, exponent >> 1
    for part in (half, exponent - half):  # in two steps, for 2ⁿ itself may not fit
        result = result * ((part + (info.maxexp - 1)) << info.nmant).view(x.dtype)
    return result, n.equals(0).choose(series, result - 1)


def _tanh(x: Vector) -> Vector:
    less_one = _exp_parts(abs(x) * -2)[1]
    return (less_one / (less_one + 2)).call("copysign", x)


def _log(x: Vector) -> Vector:
    """With x = 2ⁿ m and m near 1, log x is n ln 2 + 2 artanh((m − 1) / (m + 1))."""
    info, integer = np.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    tiny = x < info.smallest_normal
    bits = tiny.choose(x * 2.0**info.nmant, x).view(integer)
    exponent = (bits - x.matching(math.sqrt(0.5)).view(integer)) >> info.nmant
    m = (bits - (exponent << info.nmant)).view(x.dtype)
    n = exponent.astype(np.dtype(np.int32)).astype(x.dtype)
    n = tiny.choose(n - info.nmant, n)
    s = (m - 1) / (m + 1)
    terms = 5 if x.dtype.itemsize == 4 else 11
    series = s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(terms)])
    result = n.times_plus(LN2_HIGH, n.times_plus(LN2_LOW, series))
    unusual = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(result, unusual)


def _log1p(x: Vector) -> Vector:
    rounded = x + 1  # the factor below puts back what this rounding loses
    result = _log(rounded) * (x / (rounded - 1))
    return (rounded.equals(1) | x.equals(math.inf)).choose(x, result)


def _maximum(a: Vector, b: Vector) -> Vector:
    return a.differs(a).choose(a, (a > b).choose(a, b))


def _minimum(a: Vector, b: Vector) -> Vector:
    return a.differs(a).choose(a, (a < b).choose(a, b))


def _right_shift(a: Vector, b: Vector) -> Vector:
    bits = 8 * a.dtype.itemsize
    return ((b >= 0) & (b < bits)).choose(a >> b, a >> (bits - 1) >> 1)


Table = dict[str, tuple[str, Callable[..., Vector]]]  # the kinds of dtype taken, and the code

COMPARISONS: Table = {
    "less": ("fiub", operator.lt),
    "less_equal": ("fiub", operator.le),
    "greater": ("fiub", operator.gt),
    "greater_equal": ("fiub", operator.ge),
    "equal": ("fiub", Vector.equals),
    "not_equal": ("fiub", Vector.differs),
    "isnan": ("fiub", lambda x: x.differs(x)),
    "isinf": ("f", lambda x: abs(x).equals(math.inf)),
    "isfinite": ("f", lambda x: abs(x) < math.inf),
}

ELEMENTWISE: Table = COMPARISONS | {
    "identity": ("fiub", lambda x: x),
    "add": ("fiu", operator.add),
    "subtract": ("fiu", operator.sub),
    "multiply": ("fiu", operator.mul),
    "divide": ("f", operator.truediv),
    "negative": ("fiu", operator.neg),
    "absolute": ("fiu", abs),
    "sign": ("fi", lambda x: (x > 0).choose(1, (x < 0).choose(-1, abs(x)))),
    "square": ("fiu", lambda x: x * x),
    "reciprocal": ("f", lambda x: x.matching(1) / x),
    "maximum": ("fiub", _maximum),
    "minimum": ("fiub", _minimum),
    "where": ("fiub", Vector.choose),
    "floor": ("f", lambda x: x.call("floor")),
    "ceil": ("f", lambda x: x.call("ceil")),
    "sqrt": ("f", lambda x: x.call("sqrt")),
    "exp": ("f", lambda x: _exp_parts(x)[0]),
    "expm1": ("f", lambda x: _exp_parts(x)[1]),
    "tanh": ("f", _tanh),
    "log": ("f", _log),
    "log1p": ("f", _log1p),
    "logical_and": ("b", operator.and_),
    "logical_or": ("b", operator.or_),
    "logical_xor": ("b", operator.xor),
    "logical_not": ("b", operator.invert),
    "bitwise_and": ("iub", operator.and_),
    "bitwise_or": ("iub", operator.or_),
    "bitwise_xor": ("iub", operator.xor),
    "invert": ("iub", operator.invert),
    "right_shift": ("iu", _right_shift),
}

# Each reduction folds with an elementwise function.
REDUCTIONS = {
    "sum": "add",
    "max": "maximum",
    "min": "minimum",
    "any": "logical_or",
    "all": "logical_and",
}


def supports(op: str, dtype: np.dtype) -> bool:
    op = REDUCTIONS.get(op, op)
    return op in ELEMENTWISE and dtype.kind in ELEMENTWISE[op][0]


def neutral(reduction: str, dtype: np.dtype) -> Any:
    """The number that a reduction starts from."""
    if reduction in ("sum", "any", "forbid") or dtype.kind == "b":
        return reduction in ("all", "min")
    if dtype.kind == "f":
        return -math.inf if reduction == "max" else math.inf
    return np.iinfo(dtype).min if reduction == "max" else np.iinfo(dtype).max
