"""The complementary error function, which the exact GELU needs and NumPy lacks."""

import functools
import math

import numpy as np

from ..primitive import primitive
from ..tensor import Array
from .shapes import as_floats


@primitive(lambda g, y, x: g * (-2 / math.sqrt(math.pi)) * np.exp(-(x**2)))
def erfc(x: Array) -> Array:
    """1 − erf(x), accurate far into the tail.

    For z ≥ 0, erfc(z) exp(z²) (1 + 2z) is so smooth in t = (z − 3) / (z + 3) that a polynomial
    matches it to rounding.
    """
    z = np.minimum(np.abs(as_floats(x)), 28.0)  # beyond this, exp(-z²) is 0
    t = (z - 3) / (z + 3)
    total, *rest = _polynomial(degree=22 if z.dtype == np.float64 else 9)
    for coefficient in rest:
        total = total * t + coefficient
    tail = total / (1 + 2 * z) * np.exp(-z * z)
    return np.where(x < 0, 2 - tail, tail)


@functools.cache
def _polynomial(degree: int) -> list[float]:
    """The coefficients, highest power first, fitted to Python's own erfc."""
    t = 0.898 * np.cos(np.linspace(0, np.pi, 200)) - 0.102
    z = (3 * (1 + t) / (1 - t)).astype(np.float32).astype(float)  # so that z² is exact
    smooth = [math.erfc(v) * math.exp(v * v) * (1 + 2 * v) for v in z]
    fitted = np.polynomial.Chebyshev.fit((z - 3) / (z + 3), smooth, degree)
    return fitted.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()
