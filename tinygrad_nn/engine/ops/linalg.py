"""Linear algebra. Each function works on the last two axes, so on a stack of matrices too."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..operators import implements
from ..primitive import as_array, primitive
from ..tensor import Array
from .elementwise import times
from .reductions import axes_of, prepared, product_of_the_others
from .reductions import norm as length
from .shapes import as_floats


def _eye(a: Array, size: int | None = None) -> Array:
    return np.eye(a.shape[-1] if size is None else size, dtype=a.dtype)


@implements(np.linalg.inv)
@primitive(lambda g, y, a: -y.mT @ g @ y.mT, kind="matrix")
def inv(a: Array) -> Array:
    return np.linalg.inv(a)


@primitive(
    lambda g, y, a, b: -np.linalg.solve(a.mT, g) @ y.mT,
    lambda g, y, a, b: np.linalg.solve(a.mT, g),
    kind="matrix",
)
def _solve(a: Array, b: Array) -> Array:
    return np.linalg.solve(a, b)


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    b = as_array(b)
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


@implements(np.linalg.det)
@primitive(lambda g, y, a: g[..., None, None] * cofactors(a), kind="matrix")
def det(a: Array) -> Array:
    return np.linalg.det(a)


def cofactors(a: Array) -> Array:
    """det(a) inv(a)ᵀ, which exists for a singular matrix too."""
    size = a.shape[-1]
    if size > 4:
        return _cofactors(a)
    places = np.arange(size)
    others = places[:-1] + (places[:-1] >= places[:, None])  # row i lists all but i
    minors = det(a[..., others[:, None, :, None], others[None, :, None, :]])
    return np.where((places + places[:, None]) % 2, -minors, minors)


def _cofactors_rule(g: Array, y: Array, a: Array) -> Array:
    return ((g * y).sum(axis=(-2, -1), keepdims=True) * y - y @ g.mT @ y) / det(a)[..., None, None]


@primitive(_cofactors_rule, kind="matrix")
def _cofactors(a: Array) -> Array:
    finite = np.isfinite(a).all(axis=(-2, -1), keepdims=True)
    u, s, vt = np.linalg.svd(np.where(finite, a, 0))
    sign = np.sign(np.linalg.det(u @ vt))[..., None, None]
    return np.where(finite, sign * (u * product_of_the_others(s)[..., None, :]) @ vt, np.nan)


def _log_det_rule(g: Array, y: Array, a: Array) -> Array:
    regular = np.isfinite(y)[..., None, None]
    return g[..., None, None] * np.where(regular, inv(np.where(regular, a, _eye(a))).mT, np.nan)


@primitive(_log_det_rule, kind="matrix")
def _log_abs_det(a: Array) -> Array:
    return np.linalg.slogdet(a).logabsdet


@primitive()
def _det_sign(a: Array) -> Array:
    return np.linalg.slogdet(a).sign


class Slogdet(NamedTuple):
    sign: Array
    logabsdet: Array


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> Slogdet:
    return Slogdet(_det_sign(a), _log_abs_det(a))


def _to_lower(gradient: Array) -> Array:
    """NumPy reads a symmetric matrix from its lower triangle, so all the gradient goes there."""
    return np.tril(gradient) + np.tril(gradient.mT, -1)


def _cholesky_rule(g: Array, y: Array, a: Array) -> Array:
    inner = np.tril(y.mT @ np.tril(g)) * (1 - _eye(a) / 2)
    return _to_lower(_solve(y.mT, _solve(y.mT, inner).mT))


@primitive(_cholesky_rule, kind="matrix")
def _cholesky(a: Array) -> Array:
    return np.linalg.cholesky(a)


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    return _cholesky(as_array(a).mT).mT if upper else _cholesky(a)


# A primitive has one result, so each decomposition packs its factors into one matrix.


def _over_gaps(x: Array, values: Array) -> Array:
    """x[i, j] / (values[j] − values[i]), and 0 on the diagonal. Here too, 0 / 0 is 0."""
    gaps = values - values.mT
    skipped = (_eye(x) == 1) | ((x == 0) & (gaps == 0))
    return np.where(skipped, 0, x / np.where(skipped, 1, gaps))


def _eigh_rule(g: Array, y: Array, a: Array) -> Array:
    values, vectors = y[..., :1, :], y[..., 1:, :]
    inner = _eye(a) * g[..., :1, :] + _over_gaps(vectors.mT @ g[..., 1:, :], values)
    return _to_lower(vectors @ inner @ vectors.mT)


@primitive(_eigh_rule, kind="matrix")
def _eigh(a: Array) -> Array:
    values, vectors = np.linalg.eigh(a)
    return np.concatenate([values[..., None, :], vectors], -2)


class Eigh(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> Eigh:
    packed = _eigh({"L": as_array(a), "U": as_array(a).mT}[UPLO.upper()])
    return Eigh(packed[..., 0, :], packed[..., 1:, :])


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return eigh(a, UPLO).eigenvalues


def _finite(a: Array) -> Array:
    if not np.isfinite(a).all():  # LAPACK may never return
        raise np.linalg.LinAlgError("A matrix with NaN or infinity has no singular values.")
    return a


def _svd_rule(g: Array, y: Array, a: Array) -> Array:
    rows = a.shape[-2]
    (u, s, v), (gu, gs, gv) = (np.split(x, [rows, rows + 1], -2) for x in (y, g))
    gs = np.where(s == 0, 0, gs)  # a singular value has a kink at 0, like abs
    left, right = u.mT @ gu, v.mT @ gv
    inner = _over_gaps(left - left.mT, s * s) * s + s.mT * _over_gaps(right - right.mT, s * s)
    gradient = u @ (inner + _eye(s) * gs) @ v.mT
    if rows > s.shape[-1]:
        return gradient + times(gu - u @ left, 1 / s) @ v.mT
    return gradient + u @ times(gv - v @ right, 1 / s).mT if a.shape[-1] > rows else gradient


@primitive(_svd_rule, kind="matrix")
def _svd(a: Array) -> Array:
    u, s, vt = np.linalg.svd(_finite(a), full_matrices=False)
    return np.concatenate([u, s[..., None, :], vt.mT], -2)


class Svd(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Array:
    a = as_array(a)
    packed, rows = _svd(a), a.shape[-2]
    if not compute_uv:
        return packed[..., rows, :]
    if full_matrices and rows != a.shape[-1]:
        raise TypeError("The extra singular vectors have no derivative. Pass full_matrices=False.")
    return Svd(packed[..., :rows, :], packed[..., rows, :], packed[..., rows + 1 :, :].mT)


@implements(np.linalg.svdvals)
def svdvals(x: Array) -> Array:
    return svd(x, compute_uv=False)


def _qr_rule(g: Array, y: Array, a: Array) -> Array:
    (q, r), (gq, gr) = (np.split(x, [a.shape[-2]], -2) for x in (y, g))
    lower = np.tril(r @ np.triu(gr).mT - gq.mT @ q)
    return _solve(r, (gq + q @ (lower + np.tril(lower, -1).mT)).mT).mT


@primitive(_qr_rule, kind="matrix")
def _qr(a: Array) -> Array:
    return np.concatenate(np.linalg.qr(a), -2)


class Qr(NamedTuple):
    Q: Array
    R: Array


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Array:
    a = as_array(a)
    if mode not in ("reduced", "r"):
        raise TypeError("qr has a derivative for the modes 'reduced' and 'r'.")
    rows = a.shape[-2]
    q, r = np.split(_qr(a[..., :rows]), [rows], -2)
    r = np.concatenate([r, q.mT @ a[..., rows:]], -1)
    return r if mode == "r" else Qr(q, r)


def _pinv_rule(g: Array, y: Array, a: Array, **options: Any) -> Array:
    outside_columns, outside_rows = g.mT - a @ (y @ g.mT), g.mT - g.mT @ y @ a
    return -y.mT @ g @ y.mT + outside_columns @ (y @ y.mT) + y.mT @ (y @ outside_rows)


@primitive(_pinv_rule, kind="matrix")
def _pinv(a: Array, **options: Any) -> Array:
    return np.linalg.pinv(_finite(a), **options)


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: float | None = None, **options: Any) -> Array:
    return _pinv(a, rcond=rcond, **options)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = as_array(a), as_array(b)
    values = svdvals(a)
    eps = float(np.finfo(values.dtype).eps)
    rcond = eps * max(a.shape) if rcond is None else eps if rcond < 0 else rcond
    x, rank = pinv(a, rcond) @ b, (values > rcond * values[0]).sum().astype(np.int32)
    residuals = ((a @ x - b) ** 2).sum(axis=0).ravel()
    return x, residuals if a.shape[0] > rank == a.shape[1] else residuals[:0], rank, values


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    a = as_array(a) if operator.index(n) >= 0 else inv(a)
    if a.ndim < 2 or a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError(f"matrix_power needs a square matrix, not shape {a.shape}.")
    if abs(n) <= 1:
        return a if n else np.where(False, a, _eye(a))
    half = matrix_power(a @ a, abs(n) // 2)
    return half @ a if n % 2 else half


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Array]) -> Array:
    return functools.reduce(np.matmul, map(as_array, arrays))


@implements(np.trace)
def trace(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> Array:
    return prepared(a, dtype, out).diagonal(offset, axis1, axis2).sum(axis=-1)


implements(np.linalg.trace)(lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x, how = as_floats(x), {"axis": axis, "keepdims": keepdims}
    if ord == 2:
        return length(x, **how)
    if ord in (np.inf, -np.inf):
        return abs(x).max(**how, initial=None if x.size else 0) if ord > 0 else abs(x).min(**how)
    if ord in (0, 1):
        return (abs(x) if ord else np.where(np.isnan(x), 1, abs(np.sign(x)))).sum(**how)
    # At an entry of 0, and where all are 0, the slope is 0, like that of abs.
    total = (np.where(x == 0, 0, abs(x)) ** ord).sum(**how)
    return np.where(total == 0, 0, total) ** (1 / ord)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = as_array(x)
    axes = axes_of(x, axis)
    if ord is None or (ord == "fro" and len(axes) == 2):
        return vector_norm(x, axis=axis, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or ord not in ("nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError(f"There is no norm of order {ord!r} over {len(axes)} axes.")
    x = np.moveaxis(x, axes, (-2, -1))
    sizes = (
        svdvals(x)
        if ord in ("nuc", 2, -2)
        else vector_norm(x, axis=-2 if abs(ord) == 1 else -1, ord=1)
    )
    result = sizes.sum(axis=-1) if ord == "nuc" else sizes.max(-1) if ord > 0 else sizes.min(-1)
    return np.expand_dims(result, axes) if keepdims else result


@implements(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Array:
    """The size of a matrix times that of its inverse, which is infinite if there is none."""
    x = as_floats(x)
    singular = svdvals(x)[..., -1] == 0 if p in (None, 2, -2) else _det_sign(x) == 0
    x = np.where(singular[..., None, None], np.eye(*x.shape[-2:], dtype=x.dtype), x)
    ratio = matrix_norm(x, ord=p or 2) * matrix_norm(pinv(x, 0), ord=p or 2)
    return np.where(singular, 0 if p == -2 else np.inf, ratio)
