"""Operations that move entries and change none. Each rule moves the gradient back."""

import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..operators import implements, refuse_out
from ..primitive import as_array, primitive
from ..tensor import Array, Tensor


@implements(np.positive)
@primitive(lambda g, y, x: g)
def identity(x: Array) -> Array:
    return x


@implements(np.copy)
def copy(a: Array, order: str = "K") -> Array:
    return identity(a) if isinstance(a, Tensor) else np.array(a)


@primitive(lambda g, y, x, dtype: g)
def _astype(x: Array, *, dtype: Any) -> Array:
    return x.astype(dtype)


@implements(np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    return _astype(as_array(x), dtype=np.dtype(dtype))


def as_floats(x: Array) -> Array:
    """`x` as an array or a Tensor of floats, for in uint8 even 1 − 2 comes out as 255."""
    x = as_array(x)
    return x if x.dtype.kind == "f" else astype(x, np.float64)


@primitive(lambda g, y, x, shape: g.reshape(x.shape))
def _reshape(x: Array, *, shape: Any) -> Array:
    return x.reshape(shape)


@implements(np.reshape)
def reshape(a: Array, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    if order == "F":
        return reshape(as_array(a).T, _as_shape(shape)[::-1]).T
    if order != "C":
        raise TypeError(f"A tensor has no memory layout, so order is 'C' or 'F', not {order!r}.")
    return _reshape(as_array(a), shape=_as_shape(shape))


def _as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    return reshape(a, (-1,), order)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Array:
    a = as_array(a)
    ndim = a.ndim + np.size(axis)
    new, sizes = normalize_axis_tuple(axis, ndim), iter(a.shape)
    return reshape(a, [1 if i in new else next(sizes) for i in range(ndim)])


@primitive(lambda g, y, x, axes: g.transpose([axes.index(i) for i in range(len(axes))]))
def _transpose(x: Array, *, axes: tuple[int, ...]) -> Array:
    return x.transpose(axes)


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    a = as_array(a)
    axes = range(a.ndim)[::-1] if axes is None else axes
    return _transpose(a, axes=normalize_axis_tuple(axes, a.ndim))


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(as_array(a).ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return transpose(a, axes)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array) -> Array:
    return swapaxes(x, -1, -2)


@primitive(lambda g, y, x, shape: g)
def _broadcast_to(x: Array, *, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(x, shape)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any) -> Array:
    return _broadcast_to(as_array(array), shape=_as_shape(shape))


def _split(g: Array, y: Array, *parts: Array, axis: int) -> list[Array]:
    edges = accumulate((part.shape[axis] for part in parts), initial=0)
    return [g[(slice(None),) * axis + (slice(start, stop),)] for start, stop in pairwise(edges)]


@primitive(_split, kind="variadic")
def _concatenate(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[Array], axis: int | None = 0, out: None = None, *, dtype: Any = None
) -> Array:
    refuse_out(out)
    parts = [as_array(part) if axis is not None else ravel(part) for part in arrays]
    if not parts:
        raise ValueError("There is nothing to join. Pass at least one array.")
    joined = _concatenate(*parts, axis=normalize_axis_index(axis or 0, parts[0].ndim))
    return joined if dtype is None else astype(joined, dtype)


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0, out: None = None, *, dtype: Any = None) -> Array:
    parts = same_precision(arrays)
    if len({part.shape for part in parts}) > 1:
        shapes = ", ".join(map(str, dict.fromkeys(part.shape for part in parts)))
        raise ValueError(f"Only arrays of one shape can be stacked, but got {shapes}.")
    return concatenate([np.expand_dims(part, axis) for part in parts], axis, out, dtype=dtype)


def same_precision(items: Sequence[Array]) -> list[Array]:
    """Each item as an array or a Tensor. A Python number among them never widens float32."""
    items = [x if type(x) in (int, float) else as_array(x) for x in items]
    dtype = np.result_type(bool, *(getattr(x, "dtype", x) for x in items))
    return [x if hasattr(x, "dtype") else np.asarray(x, dtype) for x in items]


def _about_the_form(function: Any) -> None:
    """These functions ask for shapes and dtypes, and never look at a value."""

    def form(x: Any) -> Any:
        return np.broadcast_to(x.dtype.type(0), x.shape) if isinstance(x, Tensor) else x

    implements(function)(lambda *args, **options: function(*map(form, args), **options))


for _function in (np.shape, np.ndim, np.size, np.result_type):
    _about_the_form(_function)
