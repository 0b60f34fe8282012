"""Sorting, order statistics, weighted means, and reductions that skip NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..operators import FUNCTIONS, implements
from ..primitive import as_array, primitive
from ..tensor import Array
from .elementwise import times
from .indexing import ARRAY, scatter
from .rearranging import atleast_2d, take_along_axis
from .reductions import as_rows, axes_of, prepared, with_dims
from .shapes import as_floats


def _ranks(x: Array) -> Array:
    return np.argsort(np.argsort(x, axis=-1), axis=-1)


def _unsort(g: Array, y: Array, x: Array) -> Array:
    """Each entry gets the gradient of the place that it went to, and equal entries share."""
    begins = np.concatenate([np.ones_like(y[..., :1], bool), y[..., 1:] != y[..., :-1]], -1)
    run = np.cumsum(begins) - 1  # equal neighbours are one run
    total, count = (
        scatter(part.ravel(), run, key=(ARRAY,), shape=(g.size,))[run]
        for part in (g, np.ones_like(g))
    )
    return take_along_axis((total / count).reshape(g.shape), _ranks(x))


@primitive(_unsort)
def _sort(x: Array) -> Array:
    return np.sort(x)


def _along_last(work: Callable[[Array], Array], a: Array, axis: int | None) -> Array:
    a = as_array(a)
    return work(a.ravel()) if axis is None else work(a.swapaxes(axis, -1)).swapaxes(axis, -1)


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return _along_last(_sort, a, axis)


@primitive()
def _partition_ranks(x: Array, *, kth: Any) -> Array:
    return _ranks(np.partition(x, kth))


@implements(np.partition)
def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    return _along_last(lambda x: take_along_axis(_sort(x), _partition_ranks(x, kth=kth)), a, axis)


def _quantiles(function: Any, whole: int, skip_nan: bool) -> Callable[..., Array]:
    def quantile(
        a: Array,
        q: Array,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Array:
        a, q = prepared(a, None, out), as_array(q)
        rows = _sort(as_rows(as_floats(a), axis))  # NaN goes last
        if method != "linear" or not rows.shape[-1]:
            raise TypeError("Quantiles have a derivative for method='linear' and some entries.")
        if ((q < 0) | (q > whole) | np.isnan(q)).any():
            raise ValueError(f"{function.__name__} needs q from 0 to {whole}.")
        gaps = np.isnan(rows).sum(axis=-1, keepdims=True)
        last = np.maximum(rows.shape[-1] - 1 - gaps, 0)
        place = last * (q.ravel() / whole)
        high = np.minimum(np.floor(place).astype(np.intp) + 1, last)
        low = np.maximum(high - 1, 0)
        share = (place - low).astype(rows.dtype)
        below, above = take_along_axis(rows, low), take_along_axis(rows, high)
        with np.errstate(invalid="ignore"):
            result = times(1 - share, below) + times(share, above)
        result = result if skip_nan else np.where(gaps > 0, np.nan, result)
        result = np.moveaxis(result, -1, 0).reshape(q.shape + rows.shape[:-1])
        return with_dims(result, a, axis, keepdims)

    return implements(function)(quantile)


def _median(function: Any, quantile: Callable[..., Array]) -> None:
    def median(
        a: Array,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Array:
        return quantile(a, 0.5, axis, out, keepdims=keepdims)

    implements(function)(median)


_median(np.median, _quantiles(np.quantile, 1, skip_nan=False))
_median(np.nanmedian, _quantiles(np.nanquantile, 1, skip_nan=True))
_quantiles(np.percentile, 100, skip_nan=False)
_quantiles(np.nanpercentile, 100, skip_nan=True)


@implements(np.ptp)
def ptp(a: Array, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
    a = prepared(a, None, out)
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.average)
def average(
    a: Array,
    axis: Any = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Array:
    a = as_floats(a)
    weights = np.ones(a.shape, a.dtype) if weights is None else as_floats(weights)
    if weights.shape != a.shape:
        axes = axes_of(a, axis)
        if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"Weights of shape {weights.shape} fit neither {a.shape} nor `axis`.")
        weights = weights.transpose(np.argsort(axes))
        weights = np.expand_dims(weights, [i for i in range(a.ndim) if i not in axes])
    total = np.broadcast_to(weights, a.shape).sum(axis, keepdims=keepdims)
    if (total == 0).any():
        raise ZeroDivisionError("The weights sum to zero, so there is no average.")
    mean = (a * weights).sum(axis, keepdims=keepdims) / total
    return (mean, total) if returned else mean


@implements(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Array = None,
    aweights: Array = None,
) -> Array:
    parts = [as_array(x) for x in (m, y) if x is not None]
    rows = np.concatenate([atleast_2d(x if rowvar else x.T) for x in parts])
    ones = np.ones(rows.shape[1], as_floats(rows).dtype)
    counts, trust = (ones if w is None else as_floats(w) for w in (fweights, aweights))
    weights = counts * trust
    deviations = rows - average(rows, 1, weights, keepdims=True)
    freedom = weights.sum() - (1 - bias if ddof is None else ddof) * average(trust, 0, weights)
    return (deviations * weights @ deviations.T / np.maximum(freedom, 0)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    c = cov(x, y, rowvar)
    return c / np.sqrt(np.outer(c.diagonal(), c.diagonal())) if c.ndim else c / c


@implements(np.bincount)
def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    counts = np.bincount(np.asarray(x), minlength=minlength)
    if weights is None:
        return counts
    if np.shape(weights) != np.shape(x):
        raise ValueError(f"bincount needs weights of shape {np.shape(x)}, not {np.shape(weights)}.")
    return scatter(prepared(weights, np.float64, None), x, key=(ARRAY,), shape=counts.shape)


def _skipping_nan(function: Any, plain: Any, filler: float | None) -> None:
    """`function` is `plain` with NaN replaced by `filler`, or, with none, left out."""

    def skipping(a: Array, *args: Any, **options: Any) -> Array:
        a = as_array(a)
        present = ~np.isnan(a)
        if filler is None:
            return FUNCTIONS[plain](a, *args, where=present & options.pop("where", True), **options)
        if a.dtype.kind != "f":
            return FUNCTIONS[plain](a, *args, **options)
        result = FUNCTIONS[plain](np.where(present, a, filler), *args, **options)
        if np.isinf(filler) and "initial" not in options and len(args) < 4:
            return np.where(present.any(*args, **options), result, np.nan)  # an extreme of nothing
        return result

    implements(function)(skipping)


for _name, _filler in {
    **{"sum": 0, "cumsum": 0, "prod": 1, "cumprod": 1, "max": -np.inf, "min": np.inf},
    **{"mean": None, "var": None, "std": None},
}.items():
    _skipping_nan(getattr(np, "nan" + _name), getattr(np, _name), _filler)
