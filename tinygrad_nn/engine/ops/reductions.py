"""Operations that reduce axes. Each rule spreads the gradient back along them."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..operators import implements
from ..primitive import primitive
from ..tensor import Array


def kept(reduced: Array, axis: Any, keepdims: bool) -> Array:
    """A reduction's result with its axes back as ones, so that it lines up with the input."""
    return reduced if keepdims or axis is None else np.expand_dims(reduced, axis)


def _to_winners(g: Array, y: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    """The entries that tie for the extreme share the gradient evenly."""
    winners = (x == kept(y, axis, keepdims)).astype(g.dtype)
    return kept(g, axis, keepdims) * winners / winners.sum(axis=axis, keepdims=True)


@primitive(lambda g, y, x, axis, keepdims: np.broadcast_to(kept(g, axis, keepdims), x.shape))
def _sum(x: Array, *, axis: Any, keepdims: bool) -> Array:
    return x.sum(axis=axis, keepdims=keepdims)


@primitive(_to_winners)
def _max(x: Array, *, axis: Any, keepdims: bool) -> Array:
    return x.max(axis=axis, keepdims=keepdims)


@primitive(_to_winners)
def _min(x: Array, *, axis: Any, keepdims: bool) -> Array:
    return x.min(axis=axis, keepdims=keepdims)


def _with_numpy_signature(function: Any, op: Any) -> Any:
    def reduction(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
        return op(a, axis=axis, keepdims=keepdims)

    return implements(function)(reduction)


sum = _with_numpy_signature(np.sum, _sum)
max = _with_numpy_signature(np.max, _max)
min = _with_numpy_signature(np.min, _min)
for _query in (np.any, np.all, np.argmax, np.argmin):
    _with_numpy_signature(_query, primitive()(_query))


@implements(np.mean)
def mean(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
    return sum(a, axis, keepdims=keepdims) / math.prod(a.shape[i] for i in axes)
