"""Running sums and products, and the differences that undo them."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..operators import implements
from ..primitive import as_array, primitive
from ..tensor import Array
from .elementwise import times
from .indexing import along
from .reductions import axes_of, prepared


@primitive(lambda g, y, x, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis))
def _cumsum(x: Array, *, axis: int) -> Array:
    return x.cumsum(axis=axis)


def _cumprod_rule(g: Array, y: Array, x: Array, axis: int) -> Array:
    """The product before each entry, times s[i] = g[i] + x[i + 1] s[i + 1]. No 0 / 0 arises."""
    size = x.shape[axis]

    def shifted(a: Array, by: int) -> Array:
        return along(np.pad(a, _widths(a, axis, (0, by))), axis, by, None)

    total, factor, reach = g, shifted(x, 1), 1
    while reach < size:  # each pass doubles the number of terms in the sum
        total = total + times(shifted(total, reach), factor)
        factor, reach = factor * shifted(factor, reach), 2 * reach
    return times(
        total, along(np.pad(y, _widths(y, axis, (1, 0)), constant_values=1), axis, 0, size)
    )


def _widths(a: Array, axis: int, pair: tuple[int, int]) -> list[tuple[int, int]]:
    return [pair if i == axis else (0, 0) for i in range(a.ndim)]


@primitive(_cumprod_rule)
def _cumprod(x: Array, *, axis: int) -> Array:
    return x.cumprod(axis=axis)


def _scan(op: Any, neutral: int, *functions: Any) -> Any:
    def scan(
        a: Array,
        axis: int | None = None,
        dtype: Any = None,
        out: None = None,
        include_initial: bool = False,
    ) -> Array:
        a = prepared(a, dtype, out)
        a = a.ravel() if axis is None or not a.ndim else a
        axis = normalize_axis_index(axis or 0, a.ndim)
        if include_initial:
            a = np.pad(a, _widths(a, axis, (1, 0)), constant_values=neutral)
        return op(a, axis=axis)

    return implements(*functions)(scan)


cumsum = _scan(_cumsum, 0, np.cumsum, np.cumulative_sum, np.add.accumulate)
cumprod = _scan(_cumprod, 1, np.cumprod, np.cumulative_prod, np.multiply.accumulate)


@implements(np.diff)
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    a = as_array(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n < 0:
        raise ValueError(f"diff needs an order of 0 or more, not {n}.")
    if n and (prepend is not None or append is not None):
        edge = np.zeros([1 if i == axis else size for i, size in enumerate(a.shape)], a.dtype)
        parts = [part for part in (prepend, a, append) if part is not None]
        a = np.concatenate(
            [edge + p if np.isscalar(p) or not as_array(p).ndim else p for p in parts], axis
        )
    for _ in range(n):
        later, earlier = along(a, axis, 1, None), along(a, axis, None, -1)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    parts = (to_begin, diff(as_array(ary).ravel()), to_end)
    return np.concatenate([as_array(part).ravel() for part in parts if part is not None])


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = np.moveaxis(as_array(y), axis, -1)
    if x is not None:
        x = as_array(x)
        dx = diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    return (dx * (y[..., 1:] + y[..., :-1]) / 2).sum(axis=-1)


@implements(np.gradient)
def gradient(f: Array, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Array:
    f = as_array(f)
    axes, slopes = axes_of(f, axis), []
    spacings = spacings * len(axes) if len(spacings) == 1 else spacings or (1.0,) * len(axes)
    for one, spacing in zip(axes, spacings, strict=True):
        # Each slope mixes three neighbours. NumPy's answer for a comb gives the weights.
        places, moved = np.arange(f.shape[one]), np.moveaxis(f, one, -1)
        total: Array = 0
        first = np.clip(places - 1, 0, max(places.size - 3, 0))
        for tooth in range(min(places.size, 3)):
            comb = (places % 3 == tooth).astype(np.result_type(f.dtype, 1.0))
            weights = np.gradient(comb, np.asarray(spacing), edge_order=edge_order)  # type: ignore
            neighbours = moved[..., first + (tooth - first) % 3]
            total = total + weights * np.where(weights == 0, 0, neighbours)
        slopes.append(np.moveaxis(total, -1, one))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)
