"""Evenly spaced numbers, polynomials and interpolation."""

from typing import Any

import numpy as np

from ..operators import implements
from ..primitive import as_array
from ..tensor import Array
from .indexing import getitem
from .reductions import prepared
from .shapes import same_precision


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
    start, stop = same_precision([start, stop])
    share, step = np.linspace(0, 1, num, endpoint, retstep=True)
    share = share.astype(np.result_type(start, stop, 1.0))
    share = share.reshape([num] + [1] * max(start.ndim, stop.ndim))
    points = prepared(np.moveaxis(start * (1 - share) + stop * share, 0, axis), dtype, None)
    return (points, (stop - start) * float(step)) if retstep else points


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


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    x = as_array(x)
    powers = np.arange(len(x) if N is None else N, dtype=x.dtype)
    return x[:, None] ** (powers if increasing else powers[::-1])


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    x, xp, fp = same_precision([x, xp, fp])
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp needs two rows of one length, not {xp.shape} and {fp.shape}.")
    after = np.searchsorted(xp, x, side="right")
    low, high = np.maximum(after - 1, 0), np.minimum(after, len(xp) - 1)
    x0, x1, f0, f1 = (getitem(row, end) for row in (xp, fp) for end in (low, high))
    result = f0 + np.where(low == high, 0, (x - x0) / np.where(low == high, 1, x1 - x0)) * (f1 - f0)
    result = np.where(np.isnan(x), x, result)
    result = result if left is None else np.where(x < xp[0], left, result)
    return result if right is None else np.where(x > xp[-1], right, result)
