"""Matrix products. Products with a vector have rules of their own, which print well."""

import numpy as np

from ..operators import implements
from ..primitive import as_array, primitive
from ..tensor import Array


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


@implements(np.matmul)
def matmul(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    left, right = getattr(a, "shape", ()), getattr(b, "shape", ())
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


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    return matmul(a, b) if np.ndim(a) and np.ndim(b) else a * b
