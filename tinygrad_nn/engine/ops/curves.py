"""Evenly spaced numbers, polynomials and interpolation."""

from typing import Any

import numpy as np

from ..operators import implements
from ..primitive import as_array
from ..tensor import Array
from .indexing import getitem
from .linalg import lstsq
from .reductions import prepared
from .shapes import as_floats, same_precision


@implements(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    start, stop = map(as_floats, same_precision([start, stop]))
    gaps = max(int(num) - endpoint, 1)
    step = (stop - start) / gaps
    counts = np.linspace(0, gaps, num, endpoint, dtype=step.dtype).reshape([num] + [1] * step.ndim)
    points = np.moveaxis(np.where(counts == gaps, stop, start + counts * step), 0, axis)
    points = prepared(np.floor(points) if np.dtype(dtype).kind in "iu" else points, dtype, None)
    return (points, step) if retstep else points


@implements(np.logspace)
def logspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, base: float = 10.0
) -> Array:
    return base ** linspace(start, stop, num, endpoint)


@implements(np.geomspace)
def geomspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True) -> Array:
    start, stop = same_precision([start, stop])
    return start * np.exp(linspace(0, np.log(stop / start), num, endpoint))


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    p, x = same_precision([p, x])
    total = np.zeros(x.shape, x.dtype)
    for coefficient in p:  # Horner's scheme, highest power first
        total = total * x + coefficient
    return total


@implements(np.polyfit)
def polyfit(x: Array, y: Array, deg: int, *, w: Array = None) -> Array:
    """Least squares on the powers of `x`, each scaled to length 1 so that none is drowned."""
    powers, y = vander(as_floats(x), deg + 1), as_floats(y)
    if w is not None:
        powers, y = (powers.T * w).T, (y.T * w).T
    lengths = np.linalg.norm(powers, axis=0)
    return (lstsq(powers / lengths, y)[0].T / lengths).T


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    x = as_array(x)
    powers = np.arange(len(x) if N is None else N, dtype=x.dtype if x.dtype.kind == "f" else int)
    return x[:, None] ** (powers if increasing else powers[::-1])


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    x, xp, fp = map(as_floats, same_precision([x, xp, fp]))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp needs two rows of one length, not {xp.shape} and {fp.shape}.")
    after = np.searchsorted(xp, x, side="right")
    low, high = np.maximum(after - 1, 0), np.minimum(after, len(xp) - 1)
    x0, x1, f0, f1 = (getitem(row, end) for row in (xp, fp) for end in (low, high))
    result = f0 + np.where(low == high, 0, (x - x0) / np.where(low == high, 1, x1 - x0)) * (f1 - f0)
    result = np.where(np.isnan(x), x, result)
    result = result if left is None else np.where(x < xp[0], left, result)
    return result if right is None else np.where(x > xp[-1], right, result)
