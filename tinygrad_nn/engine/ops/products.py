"""Matrix products. Products with a vector have rules of their own, which print well."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..operators import implements, refuse_out
from ..primitive import as_array, primitive
from ..tensor import Array
from .reductions import axes_of
from .shapes import same_precision


@primitive(lambda g, y, a, b: g @ b.mT, lambda g, y, a, b: a.mT @ g, kind="bilinear")
def _matmul(a: Array, b: Array) -> Array:
    return a @ b


@primitive(lambda g, y, a, v: g[:, None] * v, lambda g, y, a, v: a.T @ g, kind="bilinear")
def _matvec(a: Array, v: Array) -> Array:
    return a @ v


@primitive(lambda g, y, v, b: b @ g, lambda g, y, v, b: v[:, None] * g, kind="bilinear")
def _vecmat(v: Array, b: Array) -> Array:
    return v @ b


@primitive(lambda g, y, u, v: g * v, lambda g, y, u, v: g * u, kind="bilinear")
def _vecdot(u: Array, v: Array) -> Array:
    return u @ v


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    left, right = a.shape, b.shape
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise ValueError(
            f"Cannot multiply matrices of shapes {left} and {right}: the first needs as many "
            "columns as the second has rows. Transpose one with .T, or use * for entry by entry."
        )
    if len(left) > 1 and len(right) > 1:
        return _matmul(a, b)
    if len(left) > 2:
        return _matmul(a, b[:, None])[..., 0]
    if len(right) > 2:
        return _matmul(a[None], b)[..., 0, :]
    return (_matvec if len(left) == 2 else _vecmat if len(right) == 2 else _vecdot)(a, b)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = as_array(a), as_array(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = axes_of(a, left), axes_of(b, right)
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise ValueError(
            f"Cannot sum over axes {left} of shape {a.shape} and {right} of shape {b.shape}: "
            "their sizes differ."
        )
    rows = [i for i in range(a.ndim) if i not in left]
    columns = [i for i in range(b.ndim) if i not in right]
    product = grouped(a, rows, left) @ grouped(b, right, columns)
    return product.reshape([a.shape[i] for i in rows] + [b.shape[i] for i in columns])


def grouped(a: Array, *groups: Sequence[int]) -> Array:
    """`a` with one axis for each group of its axes."""
    sizes = [math.prod(a.shape[i] for i in group) for group in groups]
    return a.transpose([i for group in groups for i in group]).reshape(sizes)


@implements(np.dot)
def dot(a: Array, b: Array, out: None = None) -> Array:
    refuse_out(out)
    a, b = same_precision([a, b])
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    a, b = same_precision([a, b])
    return dot(a, b) if not a.ndim or b.ndim < 2 else tensordot(a, b, (-1, -1))


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Array:
    return matmul(as_array(a).ravel(), as_array(b).ravel())


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    rows, columns = (np.moveaxis(as_array(x), axis, -1) for x in (x1, x2))
    return matmul(rows[..., None, :], columns[..., None])[..., 0, 0]


if hasattr(np, "matvec"):  # since NumPy 2.2
    implements(np.matvec)(lambda a, v: matmul(a, as_array(v)[..., None])[..., 0])
    implements(np.vecmat)(lambda v, b: matmul(as_array(v)[..., None, :], b)[..., 0, :])


@implements(np.outer, np.linalg.outer)
def outer(a: Array, b: Array, out: None = None) -> Array:
    refuse_out(out)
    return as_array(a).reshape(-1, 1) * as_array(b).ravel()


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = same_precision([a, b])
    ndim = max(a.ndim, b.ndim)
    left, right = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([n for size in left for n in (size, 1)])
    b = b.reshape([n for size in right for n in (1, size)])
    return (a * b).reshape([m * n for m, n in zip(left, right, strict=True)])


@implements(np.cross, np.linalg.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = np.moveaxis(as_array(a), axisa, -1), np.moveaxis(as_array(b), axisb, -1)
    if {a.shape[-1], b.shape[-1]} - {2, 3}:
        raise ValueError(f"cross needs vectors of 3 entries, not {a.shape[-1]} and {b.shape[-1]}.")
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 3 - x.shape[-1])]) for x in (a, b))
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., ahead] * b[..., behind] - a[..., behind] * b[..., ahead], -1, axisc)


@primitive(
    lambda g, y, a, v: np.convolve(g, v[::-1], "valid"),
    lambda g, y, a, v: np.convolve(g, a[::-1], "valid"),
    kind="bilinear",
)
def _full_convolution(a: Array, v: Array) -> Array:
    return np.convolve(a, v)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    a, v = (x if x.ndim else x[None] for x in same_precision([a, v]))
    short, long = sorted((len(a), len(v)))
    parts = {"full": (0, long + short - 1), "same": ((short - 1) // 2, long)}
    start, size = (parts | {"valid": (short - 1, long - short + 1)})[mode]
    return _full_convolution(a, v)[start : start + size]


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = as_array(a), as_array(v)
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]
