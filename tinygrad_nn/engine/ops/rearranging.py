"""Functions that only rearrange entries. They are composed, so none needs a rule.

Most ask NumPy itself: run on the numbers 0, 1, 2, ..., its function says where each entry goes.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..operators import implements
from ..primitive import as_array
from ..tensor import Array, Tensor
from ..trees import leaves, refilled
from .indexing import along, getitem
from .reductions import axes_of, prepared
from .shapes import concatenate, same_precision, stack


def _with_first(function: Any, work: Callable[..., Array]) -> None:
    """Implement `function` as `work(a, same)`, where `same(b)` makes NumPy's call on `b`."""

    def rearranged(*args: Any, **options: Any) -> Array:
        args = args or (options.pop(next(iter(inspect.signature(function).parameters))),)
        rest = args[1:], options
        rest = refilled(rest, (np.asarray(x) if isinstance(x, Tensor) else x for x in leaves(rest)))
        return work(as_array(args[0]), lambda b: function(b, *rest[0], **rest[1]))

    implements(function)(rearranged)


def _gather(a: Array, same: Callable[[Array], Array]) -> Array:
    return a.ravel()[same(np.arange(a.size).reshape(a.shape))]


def _gather_among_zeros(a: Array, same: Callable[[Array], Array]) -> Array:
    places = same(np.arange(1, a.size + 1).reshape(a.shape))
    return concatenate([np.zeros(1, a.dtype), a.ravel()])[places]


def _keep_or_zero(a: Array, same: Callable[[Array], Array]) -> Array:
    return np.where(same(np.ones(a.shape[-2:], bool)), a, np.zeros((), a.dtype))


def _reshape(a: Array, same: Callable[[Array], Array]) -> Array:
    return a.reshape(same(np.broadcast_to(0, a.shape)).shape)


def _transpose(a: Array, same: Callable[[Array], Array]) -> Array:
    return a.transpose(same(np.broadcast_to(0, range(a.ndim))).shape)


def _constant(a: Array, same: Callable[[Array], Array]) -> Array:
    result = same(np.broadcast_to(a.dtype.type(0), a.shape))
    return Tensor(result) if isinstance(a, Tensor) else result


_WAYS: dict[Any, list[Any]] = {
    _gather: [
        np.roll,
        np.rot90,
        np.tile,
        np.repeat,
        np.delete,
        np.diagonal,
        np.linalg.diagonal,
        sliding_window_view,
    ],
    _gather_among_zeros: [np.diag, np.diagflat, np.resize],
    _keep_or_zero: [np.tril, np.triu],
    _reshape: [np.squeeze],
    _transpose: [np.moveaxis, np.rollaxis],
    _constant: [np.zeros_like, np.ones_like, np.empty_like],
}
for _way, _functions in _WAYS.items():
    for _function in _functions:
        _with_first(_function, _way)


def _at_least(function: Any) -> Callable[..., Any]:
    def at_least(*arys: Array) -> Any:
        results = tuple(_reshape(as_array(a), function) for a in arys)
        return results[0] if len(results) == 1 else results

    return implements(function)(at_least)


atleast_1d, atleast_2d, atleast_3d = map(_at_least, (np.atleast_1d, np.atleast_2d, np.atleast_3d))


@implements(np.full)
def full(shape: Any, fill_value: Array, dtype: Any = None) -> Array:
    return np.copy(np.broadcast_to(prepared(fill_value, dtype, None), shape))


@implements(np.full_like)
def full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    a = as_array(a)
    result = full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )
    return Tensor(result) if isinstance(a, Tensor) and not isinstance(result, Tensor) else result


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Array) -> tuple[Array, ...]:
    arrays = [as_array(a) for a in args]
    return tuple(
        np.broadcast_to(a, np.broadcast_shapes(*(a.shape for a in arrays))) for a in arrays
    )


@implements(np.meshgrid)
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    arrays = [as_array(x) for x in xi]
    forms = np.meshgrid(*(np.empty(x.size) for x in arrays), sparse=True, indexing=indexing)  # type: ignore
    lines = tuple(x.reshape(form.shape) for x, form in zip(arrays, forms, strict=True))
    return lines if sparse else broadcast_arrays(*lines)


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    m = as_array(m)
    return m[tuple(slice(None, None, -1 if i in axes_of(m, axis) else 1) for i in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


# Picking entries. The positions are inputs, so they may be Tensors that change between calls.


@implements(np.take)
def take(
    a: Array, indices: Array, axis: Any = None, out: None = None, mode: str = "raise"
) -> Array:
    a, indices = prepared(a, None, out), as_array(indices)
    a, (axis,) = (a.ravel(), (0,)) if axis is None else (a, axes_of(a, axis))
    if indices.dtype == bool or not indices.size:
        indices = indices.astype(np.intp)
    if mode != "raise":
        size = a.shape[axis]
        indices = {"wrap": indices % size, "clip": np.clip(indices, 0, size - 1)}[mode]
    return getitem(a, (slice(None),) * axis + (indices,))


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, indices = as_array(arr).ravel() if axis is None else as_array(arr), as_array(indices)
    if indices.ndim != arr.ndim:
        raise ValueError(f"take_along_axis needs indices with {arr.ndim} axes, not {indices.ndim}.")
    key = list(np.indices(arr.shape, sparse=True))
    key[axis or 0] = indices
    return getitem(arr, tuple(key))


@implements(np.compress)
def compress(condition: Array, a: Array, axis: int | None = None, out: None = None) -> Array:
    return take(a, np.flatnonzero(as_array(condition)), axis, out)


implements(np.extract)(lambda condition, arr: compress(condition, arr))


# Joining and splitting


@implements(np.hstack)
def hstack(tup: Sequence[Array], *, dtype: Any = None) -> Array:
    parts = [atleast_1d(part) for part in same_precision(tup)]
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype)


@implements(np.vstack)
def vstack(tup: Sequence[Array], *, dtype: Any = None) -> Array:
    return concatenate([atleast_2d(part) for part in same_precision(tup)], dtype=dtype)


@implements(np.dstack)
def dstack(tup: Sequence[Array]) -> Array:
    return concatenate([atleast_3d(part) for part in same_precision(tup)], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Array]) -> Array:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in same_precision(tup)], 1)


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate(same_precision([arr, values]), axis)


def _numbered(parts: Sequence[Array]) -> tuple[Array, list[Array]]:
    """All entries of all parts in one row, and for each part the places of its own."""
    ends = np.cumsum([part.size for part in parts])
    places = [
        np.arange(end - x.size, end).reshape(x.shape) for x, end in zip(parts, ends, strict=True)
    ]
    return concatenate(parts, None), places


@implements(np.block)
def block(arrays: Any) -> Array:
    entries, places = _numbered(same_precision(leaves(arrays)))
    return entries[np.block(refilled(arrays, places))]


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    arr = as_array(arr)
    entries, (old, new) = _numbered([arr, as_array(values).astype(arr.dtype)])
    return entries[np.insert(old, obj if isinstance(obj, slice) else np.asarray(obj), new, axis)]


def _splitter(function: Any, axis_for: Callable[[int], int] = lambda ndim: 0) -> Any:
    def split(ary: Array, indices_or_sections: Any, axis: int | None = None) -> list[Array]:
        ary = as_array(ary)
        (axis,) = axes_of(ary, axis_for(ary.ndim) if axis is None else axis)
        runs = function(np.arange(ary.shape[axis]), np.asarray(indices_or_sections))
        return [along(ary, axis, *((run[0], run[-1] + 1) if run.size else (0, 0))) for run in runs]

    return split


implements(np.split, np.vsplit)(_splitter(np.split))
implements(np.array_split)(_splitter(np.array_split))
implements(np.hsplit)(_splitter(np.split, lambda ndim: int(ndim > 1)))
implements(np.dsplit)(_splitter(np.split, lambda ndim: 2))


@implements(np.unstack)
def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(np.moveaxis(as_array(x), axis, 0))


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any, **options: Any) -> Array:
    arr = as_array(arr)
    (axis,), rows = axes_of(arr, axis), np.moveaxis(arr, axis, -1)
    results = stack([func1d(row, *args, **options) for row in rows.reshape(-1, rows.shape[-1])])
    new = np.arange(results.ndim - 1)
    return np.moveaxis(
        results.reshape(rows.shape[:-1] + results.shape[1:]), new + arr.ndim - 1, new + axis
    )


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: str = "constant", **options: Any) -> Array:
    array = as_array(array)
    if mode in ("edge", "wrap", "reflect", "symmetric") and not options:
        return _gather(array, lambda places: np.pad(places, pad_width, mode))  # type: ignore
    if mode != "constant" or options.keys() - {"constant_values"}:
        raise TypeError(
            "pad has a derivative for the modes constant, edge, wrap, reflect and symmetric, "
            "and for the option constant_values."
        )
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    values = np.broadcast_to(
        prepared(options.get("constant_values", 0), array.dtype, None), widths.shape
    )
    for axis in np.flatnonzero(widths.any(axis=1)).tolist():
        before, after = (
            np.broadcast_to(value, (*array.shape[:axis], width, *array.shape[axis + 1 :]))
            for width, value in zip(widths[axis], values[axis], strict=True)
        )
        array = concatenate([before, array, after], axis)
    return array
