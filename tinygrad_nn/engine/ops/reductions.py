"""Operations that reduce axes. Each rule spreads the gradient back along them."""

import builtins
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..operators import implements, refuse_out
from ..primitive import Primitive, as_array, primitive
from ..tensor import Array
from .elementwise import over


def kept(reduced: Array, axis: Any, keepdims: bool) -> Array:
    """A reduction's result with its axes back as ones, so that it lines up with the input."""
    lined_up = keepdims or axis is None or not reduced.ndim
    return reduced if lined_up else np.expand_dims(reduced, axis)


def axes_of(a: Array, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def as_rows(a: Array, axis: Any) -> Array:
    """`a` with the axes to be reduced moved to the end, and merged into one."""
    axes = axes_of(a, axis)
    others = [i for i in range(a.ndim) if i not in axes]
    return a.transpose([*others, *axes]).reshape([a.shape[i] for i in others] + [count(a, axis)])


def with_dims(reduced: Array, a: Array, axis: Any, keepdims: bool) -> Array:
    """The result of reducing `as_rows(a, axis)`, in the shape that `keepdims` asks for."""
    if not keepdims:
        return reduced
    shape = [1 if i in axes_of(a, axis) else size for i, size in enumerate(a.shape)]
    extra = reduced.ndim - (a.ndim - len(axes_of(a, axis)))
    return reduced.reshape([*reduced.shape[:extra], *shape])


def count(a: Array, axis: Any, where: Array = True, keepdims: bool = False) -> Array:
    """How many entries go into each result."""
    if where is True:
        return math.prod(a.shape[i] for i in axes_of(a, axis))
    return sum(np.broadcast_to(where, a.shape), axis, np.result_type(a.dtype, 1.0), None, keepdims)


def prepared(a: Array, dtype: Any, out: None, where: Array = True, neutral: Any = 0) -> Array:
    """The input of a reduction, after the options that all of NumPy's share."""
    refuse_out(out)
    a = as_array(a) if dtype is None else as_array(a).astype(dtype)
    return a if where is True else np.where(where, a, neutral)


def _to_all(g: Array, y: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    """Each term of a sum gets the whole gradient."""
    if isinstance(g, np.floating):  # one number: to write it out is quicker than to broadcast it
        return np.full_like(x, g)
    return np.broadcast_to(kept(g, axis, keepdims), x.shape)


@primitive(_to_all)
def _sum(x: Array, *, axis: Any, keepdims: bool) -> Array:
    return x.sum(axis=axis, keepdims=keepdims)


def _to_winners(g: Array, y: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    """The entries that tie for the extreme share the gradient evenly."""
    winners = (x == kept(y, axis, keepdims)).astype(g.dtype)
    return kept(g, axis, keepdims) * winners / winners.sum(axis=axis, keepdims=True)


@primitive(_to_winners)
def _max(x: Array, *, axis: Any, keepdims: bool) -> Array:
    return x.max(axis=axis, keepdims=keepdims)


@primitive(_to_winners)
def _min(x: Array, *, axis: Any, keepdims: bool) -> Array:
    return x.min(axis=axis, keepdims=keepdims)


def product_of_the_others(x: Array) -> Array:
    """For each entry, what comes before it in its row times what comes after. No 0 / 0 arises."""
    ones = np.ones((*x.shape[:-1], 1), x.dtype)
    before = np.cumprod(np.concatenate([ones, x], -1), -1)[..., :-1]
    after = np.cumprod(np.concatenate([ones, x[..., ::-1]], -1), -1)[..., :-1]
    return before * after[..., ::-1]


@primitive(lambda g, y, x, axis: g[..., None] * product_of_the_others(x))
def _prod(x: Array, *, axis: int) -> Array:
    return x.prod(axis=axis)


@primitive(
    lambda g, y, x, axis, keepdims: kept(g, axis, keepdims) * over(x, kept(y, axis, keepdims))
)
def norm(x: Array, *, axis: Any, keepdims: bool) -> Array:
    """√Σx², whose gradient at 0 is 0, like that of abs."""
    return np.sqrt((x * x).sum(axis=axis, keepdims=keepdims))


def _reduction(function: Any, reduce: Callable[..., Array], combine: Any, neutral: int) -> Any:
    def reduction(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        result = reduce(prepared(a, dtype, out, where, neutral), axis=axis, keepdims=keepdims)
        return result if initial is None else combine(result, initial)

    return implements(function, combine.reduce)(reduction)


def _extreme(functions: Any, reduce: Primitive, combine: Any) -> Any:
    def extreme(
        a: Array,
        axis: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        if initial is None and where is not True:
            raise ValueError(f"{reduce.name} with `where` needs an `initial` value.")
        a = prepared(a, None, out, where, initial)
        if initial is None:
            return reduce(a, axis=axis, keepdims=keepdims)
        if not count(a, axis):
            return sum(a, axis, keepdims=keepdims) + initial
        return combine(reduce(a, axis=axis, keepdims=keepdims), initial)

    return implements(*functions, combine.reduce)(extreme)


def _query(function: Any) -> Any:
    op = primitive()(function)

    def query(a: Array, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
        return op(prepared(a, None, out), axis=axis, keepdims=keepdims)

    return implements(function)(query)


def _multiply_out(a: Array, axis: Any, keepdims: bool) -> Array:
    return with_dims(_prod(as_rows(a, axis), axis=-1), a, axis, keepdims)


sum = _reduction(np.sum, _sum, np.add, 0)
prod = _reduction(np.prod, _multiply_out, np.multiply, 1)
max = _extreme((np.max, np.amax), _max, np.maximum)
min = _extreme((np.min, np.amin), _min, np.minimum)
any, all, argmax, argmin = map(_query, (np.any, np.all, np.argmax, np.argmin))


@implements(np.mean)
def mean(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Array = True,
) -> Array:
    a = prepared(a, dtype, out, where)
    if a.dtype == np.float16:  # its sums overflow at 65,504
        return mean(a, axis, np.float32, None, keepdims, where=where).astype(a.dtype)
    return _sum(a, axis=axis, keepdims=keepdims) / count(a, axis, where, keepdims)


def _spread(function: Any, finish: Callable[..., Array]) -> Any:
    def spread(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Array = True,
        correction: float | None = None,
    ) -> Array:
        a = prepared(a, dtype, out)
        deviations = prepared(a - mean(a, axis, keepdims=True, where=where), None, None, where)
        freedom = count(a, axis, where, keepdims) - float(
            ddof if correction is None else correction
        )
        freedom = builtins.max(freedom, 0) if where is True else np.maximum(freedom, 0)
        return finish(deviations, freedom, axis=axis, keepdims=keepdims)

    return implements(function)(spread)


var = _spread(np.var, lambda deviations, n, **how: _sum(deviations**2, **how) / n)
std = _spread(np.std, lambda deviations, n, **how: norm(deviations, **how) / n**0.5)
