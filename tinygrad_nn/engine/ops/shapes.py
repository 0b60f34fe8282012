"""Operations that move entries and change none. Each rule moves the gradient back."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..operators import implements
from ..primitive import as_array, primitive
from ..tensor import Array


@implements(np.positive, np.copy)
@primitive(lambda g, y, x: g)
def identity(x: Array) -> Array:
    return x


@primitive(lambda g, y, x, dtype: g)
def _astype(x: Array, *, dtype: Any) -> Array:
    return x.astype(dtype)


@implements(np.astype)
def astype(x: Array, dtype: Any) -> Array:
    return _astype(x, dtype=np.dtype(dtype))


@primitive(lambda g, y, x, shape: g.reshape(x.shape))
def _reshape(x: Array, *, shape: Any) -> Array:
    return x.reshape(shape)


@implements(np.reshape)
def reshape(a: Array, shape: Any) -> Array:
    return _reshape(a, shape=tuple(shape) if np.iterable(shape) else (shape,))


@implements(np.ravel)
def ravel(a: Array) -> Array:
    return reshape(a, -1)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Array:
    ndim = a.ndim + np.size(axis)
    new, sizes = normalize_axis_tuple(axis, ndim), iter(a.shape)
    return reshape(a, [1 if i in new else next(sizes) for i in range(ndim)])


@primitive(lambda g, y, x, axes: g.transpose([axes.index(i) for i in range(len(axes))]))
def _transpose(x: Array, *, axes: tuple[int, ...]) -> Array:
    return x.transpose(axes)


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    axes = range(a.ndim)[::-1] if axes is None else axes
    return _transpose(a, axes=normalize_axis_tuple(axes, a.ndim))


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return transpose(a, axes)


@implements(np.matrix_transpose)
def matrix_transpose(x: Array) -> Array:
    return swapaxes(x, -1, -2)


@primitive(lambda g, y, x, shape: g)
def _broadcast_to(x: Array, *, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(x, shape)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any) -> Array:
    return _broadcast_to(array, shape=tuple(shape) if np.iterable(shape) else (shape,))


def _split(g: Array, y: Array, *parts: Array, axis: int) -> list[Array]:
    edges = accumulate((part.shape[axis] for part in parts), initial=0)
    return [g[(slice(None),) * axis + (slice(start, stop),)] for start, stop in pairwise(edges)]


@primitive(_split, kind="variadic")
def _concatenate(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    parts = [as_array(part) for part in arrays]
    return _concatenate(*parts, axis=normalize_axis_index(axis, parts[0].ndim))


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return concatenate([np.expand_dims(as_array(part), axis) for part in arrays], axis)


for _query in (np.shape, np.ndim, np.size):
    implements(_query)(lambda a, *args, query=_query: query(a._value, *args))
