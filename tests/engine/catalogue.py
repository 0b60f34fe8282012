"""One catalogue of formulas for all properties. A formula's letters say what its inputs are.

test_catalogue.py fails when a function or a primitive appears in no formula.
"""

import functools

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn.engine.ops.activations import ACTIVATIONS

SHAPES = {
    **dict.fromkeys("abpqu", (2, 3)),  # p and q are positive, and u lies between -1 and 1
    **dict.fromkeys("vw", (3,)),
    **dict.fromkeys("mn", (3, 3)),  # well conditioned
    **dict.fromkeys("sr", ()),
    "c": (2, 1),
    "d": (3, 4),
    "e": (0, 3),
    "h": (2, 3, 3),  # well conditioned
    "k": (5, 5),  # well conditioned
    "l": (7,),
    "t": (2, 3, 4),
}

UNARY = """negative positive absolute fabs sign floor ceil trunc rint fix round around square
cbrt exp exp2 expm1 sin cos arctan sinh cosh tanh arcsinh sinc deg2rad radians rad2deg degrees
real imag conjugate copy nan_to_num modf angle
real_if_close"""
BINARY = """add subtract multiply maximum minimum fmax fmin hypot arctan2 logaddexp logaddexp2
copysign heaviside divide remainder fmod floor_divide divmod"""
REDUCTIONS = """sum prod mean max min amax amin var std ptp median average nansum nanprod
nanmean nanmax nanmin nanvar nanstd nanmedian"""
SCANS = "cumsum cumprod nancumsum nancumprod sort"

NUMPY = [
    *(f"np.{name}({x})" for name in UNARY.split() for x in "as"),
    *(f"np.{name}(p)" for name in ("sqrt", "log", "log2", "log10", "log1p", "reciprocal")),
    *(f"np.{name}(u)" for name in ("tan", "arcsin", "arccos", "arctanh")),
    *(f"np.{name}({x})" for name in BINARY.split() for x in ("c, v", "a, 0.7")),
    *(f"np.{name}(t{x})" for name in REDUCTIONS.split() for x in ("", ", 1")),
    *(f"np.{name}(t, axis=(-1, 0), keepdims=True)" for name in REDUCTIONS.split()),
    *(f"np.{name}(s)" for name in REDUCTIONS.split()),
    *(f"np.{name}({x})" for name in SCANS.split() for x in ("l", "t, 1", "a, axis=None")),
    *"""
    np.arccosh(1 + p); np.power(p, v); np.power(a, 3); np.power(2, a); np.float_power(p, v)
    np.fmod(4 * a, v); np.ldexp(a, [1, 2, 3]); np.sinc(a / 100); np.round(a, 1); np.power(p, s - s)
    np.clip(a, -0.5, 0.7); np.clip(a, v, None); np.clip(a, max=s); a.clip(-1, 1); a + v; 2 - a
    a * c; 1 / p; p**a; a // p; a % p; -a; +a; abs(a); divmod(a, p); np.add.outer(v, a)
    np.add.reduce(t); np.multiply.reduce(a, axis=1); np.maximum.reduce(a)
    np.minimum.reduce(t, axis=None); np.add.accumulate(a); np.multiply.accumulate(a, 1)
    np.logaddexp.reduce(a); np.add(a, v, dtype=np.float64); np.astype(a, np.float64)
    np.sum(a, where=b > 0); np.sum(a, 0, None, None, True, s); np.prod(a, 1, where=b > 0)
    np.max(a, 0, initial=-1.5, where=b > 0); np.min(e, 0, initial=s); np.sum(e, 0); np.prod(e, 0)
    np.mean(a, 1, where=np.array([True, False, True])); np.var(t, 2, ddof=1)
    np.std(l, correction=1); np.average(a, 1, v**2 + 1); np.average(a, weights=p, returned=True)
    np.cumprod(e, 0); np.nanmean(np.where(np.eye(3) > 0, np.nan, m), 0)
    np.nanstd(np.where(np.eye(3) > 0, np.nan, m), 1)
    np.nanmax(np.where(np.eye(3) > 0, np.nan, m), 0)
    np.nanmedian(np.where(np.eye(3) > 0, np.nan, m), 1); np.quantile(t, [0.1, 0.8], 2)
    np.percentile(l, 30); np.quantile(t, [0, 1], (0, 1), keepdims=True)
    np.nanquantile(a, 0.3, axis=1); np.nanpercentile(l, [20, 60]); np.partition(l, 2)
    np.cumulative_sum(a, axis=1, include_initial=True); np.cumulative_prod(l, include_initial=True)
    np.cov(d); np.cov(v, w, bias=True); np.cov(d, rowvar=False); np.corrcoef(d)
    np.bincount([2, 0, 2], v); np.diff(l, 2); np.diff(t, axis=1); np.diff(a, prepend=s, append=c)
    np.ediff1d(a, to_end=v); np.gradient(d); np.gradient(l, np.arange(7.0) ** 2, edge_order=2)
    np.gradient(a, 0.5, axis=0); np.trapezoid(a); np.trapezoid(a, v); np.trapezoid(a, b, axis=0)
    np.trapezoid(l, dx=s); np.where(a > 0, b, v); np.where(b > v, 0, c)
    np.select([a > 1, a > 0], [b, v], s); np.choose([[0, 1, 1], [1, 0, 0]], [a, v])
    np.piecewise(l, [l < 0, l > 1], [np.sin, 2.0, np.exp]); a[0]; a[::-1, 1:]; t[..., None, 2]
    a[a > 0]; a[[1, 1, 0]]; t[[0, 0], :, [1, -1]]; d[[-1, 2]]; a[:, np.array([True, False, True])]
    d[np.array([[0, 2], [2, 2]])]; s[None]; a[[]]; a[0] * a[1] + a[0, 1] + a[[1, 1]]; tuple(a)
    a[np.argmax(c), np.argmin(v)]; v[np.argsort(w)]; np.take(a, [5, 0, 0])
    np.take(a, [[1], [4]], 1, mode='wrap'); np.take(v, [-2, 7], mode='clip')
    np.take_along_axis(a, np.argsort(b, axis=0), 0); np.compress([True, False, True], a, 1)
    np.extract(b > 0, a); a.compress([False, True], 0); a.take(1, 1); a.repeat(2); m.trace()
    np.reshape(t, (4, -1)); np.reshape(a, (3, 2), order='F'); np.ravel(a); a.flatten('F')
    s.reshape(1, 1); np.transpose(t, (1, -1, 0)); t.T; t.mT; t.transpose(2, 0, 1)
    np.swapaxes(t, 0, 2); np.matrix_transpose(t); np.linalg.matrix_transpose(a)
    np.moveaxis(t, [0, 1], [-1, 0]); np.rollaxis(t, 2); np.expand_dims(a, (0, 2)); np.squeeze(c)
    c.squeeze(axis=1); np.atleast_1d(s); np.atleast_2d(v, s); np.atleast_3d(a)
    np.broadcast_to(c, (4, 2, 3)); np.broadcast_arrays(c, v); np.meshgrid(v, l)
    np.meshgrid(v, w, l, indexing='ij', sparse=True); np.full_like(a, s); np.zeros_like(a) + a
    np.ones_like(a, shape=3) * v; np.flip(t); np.flip(t, (0, 2)); np.fliplr(a); np.flipud(a)
    np.roll(a, 2); np.roll(t, (1, -1), axis=(0, 2)); np.rot90(t, 3, (1, 2)); np.tile(a, (2, 1, 2))
    np.repeat(a, [1, 0, 2], axis=1); np.delete(d, [0, 2], 1); np.resize(v, (2, 4)); np.diag(v, 1)
    np.diag(d, k=-1); np.diagflat(c); np.diagonal(t, 1, 2, 1); np.linalg.diagonal(t)
    np.tril(t, -1); np.triu(d, 1); np.triu(v); np.trace(t, 1, 1, 2); np.linalg.trace(h)
    np.lib.stride_tricks.sliding_window_view(d, (2, 2)); np.insert(a, 1, v, 0)
    np.insert(v, [0, 2], s); np.concatenate([a, b, e]); np.concatenate((a, c), axis=-1)
    np.concatenate([a, v], None); np.stack([a, b], -1); np.stack([s, 2.0, r]); np.hstack([v, s])
    np.hstack([a, c]); np.vstack([a, v]); np.dstack([a, b]); np.column_stack([v, d])
    np.append(a, s); np.append(a, b, 0); np.unstack(t, axis=1); np.block([[a, c], [v, s]])
    np.split(d, 2, 1); np.split(l, [2, 2, 9]); np.array_split(l, 3); np.hsplit(a, 3)
    np.vsplit(a, 2); np.dsplit(t, [1]); np.apply_along_axis(np.cumsum, 1, t)
    np.apply_along_axis(np.prod, 0, a); np.pad(a, 1)
    np.pad(a, ((0, 1), (2, 0)), constant_values=s); np.pad(v, (1, 2), constant_values=(4, 5))
    np.pad(a, 2, 'edge'); np.pad(d, (1, 2), mode='reflect'); np.pad(v, 4, 'wrap')
    np.pad(v, 2, 'symmetric'); a @ d; a @ v; v @ d; v @ w; h @ d; h @ v; v @ h; a @ h; e @ d
    np.linalg.matmul(a, m); np.dot(a, d); np.dot(s, a); np.dot(v, w); np.dot(a, t); np.dot(h, v)
    a.dot(v); np.vdot(a, b); np.inner(a, h); np.inner(a, v); np.outer(a, v); np.linalg.outer(v, l)
    np.kron(a, c); np.kron(v, a); np.vecdot(a, v); np.linalg.vecdot(a, b, axis=0); np.cross(a, v)
    np.cross(d, v, axisa=0, axisc=0); np.linalg.cross(v, w); np.tensordot(t, d)
    np.tensordot(v, c, 0); np.tensordot(t, a, ([1, 0], [1, 0])); np.linalg.tensordot(a, d, axes=1)
    np.linalg.multi_dot([v, m, d]); np.einsum('ij,jk->ki', a, d); np.einsum('ij,kj', a, m)
    np.einsum('ii', m); np.einsum('bii->ib', h); np.einsum('...j,j...->...', a, v)
    np.einsum('ij,ij->i', a, c); np.einsum('i,ij,j,->', v, m, w, s); np.einsum('...ij,...jk', h, d)
    np.einsum(a, [0, 1], d, [1, 2], [2]); np.einsum('ijk->j', t)
    np.einsum('bij,bjk,Ak->Abi', h, t, d, optimize=True); np.einsum('i,j->ij', v, l)
    np.convolve(l, v); np.convolve(v, l, 'same'); np.convolve(l, l[:4], 'valid')
    np.correlate(l, v); np.correlate(l[:4], l, 'same'); np.correlate(l, l[:4], 'same')
    np.correlate(v, l, 'full'); np.linspace(s, r, 4); np.linspace(v, s, 3, False, True, axis=1)
    np.logspace(s, r, 3); np.geomspace(p, q, 3); np.polyval(v, a); np.polyval([1, 2], s)
    np.vander(v, 4); np.interp(a, np.sort(l), l[::-1]); np.interp(3 * l, [-1, 0, 2], v, s, r)
    np.polyfit(l, l[::-1], 2); np.polyfit(v, d, 1, w=w); np.quantile(l, u / 2 + 0.5)
    np.cov(a, fweights=[1, 2, 3], aweights=v**2); np.piecewise(s, [s < 0, s >= 0], [np.sin, np.exp])
    np.piecewise(l, np.stack([l < 0, l > 1]), [np.cumsum, np.cos]); np.linalg.cond(d, -2)
    np.linalg.inv(h); np.linalg.solve(m, v); np.linalg.solve(h, d); np.linalg.solve(m, t)
    np.linalg.det(h); np.linalg.det(k); np.linalg.det(m[:1, :1]); np.linalg.slogdet(-h)
    np.linalg.cholesky(h); np.linalg.cholesky(m, upper=True); np.linalg.eigvalsh(m, 'U')
    np.linalg.eigh(h).eigenvectors ** 2; np.linalg.eigh(m)[0]; np.linalg.svdvals(t)
    np.linalg.svd(h).U ** 2; np.linalg.svd(a, False)[2] ** 2; np.linalg.svd(a.T, False).U ** 2
    np.linalg.qr(h); np.linalg.qr(d.T); np.linalg.qr(a, 'r'); np.linalg.pinv(a)
    np.linalg.pinv(d.T); np.linalg.lstsq(d.T, l[:4]); np.linalg.matrix_power(h / 4, 5)
    np.linalg.matrix_power(m, -2); np.linalg.matrix_power(m, 0); np.linalg.cond(m)
    np.linalg.cond(m, 1); np.linalg.norm(t); np.linalg.norm(t, axis=1, keepdims=True)
    np.linalg.vector_norm(t, axis=(0, 1), ord=3); np.linalg.matrix_norm(t)
    np.linalg.norm(t, 1, (2, 0), True)
    """.replace("\n", ";").split(";"),
    *(f"np.linalg.norm(l, {order})" for order in (0, 1, 2, 0.5, -1, "np.inf", "-np.inf")),
    *(f"np.linalg.norm(d, {order})" for order in ("'fro'", "'nuc'", 1, -1, 2, -2, "np.inf")),
    *(["np.matvec(h, v)", "np.vecmat(a, d)"] if hasattr(np, "matvec") else []),
]
NUMPY = [formula.strip() for formula in NUMPY if formula.strip()]

# These give masks, positions or shapes, and so have no gradient.
QUERIES = [
    *(f"np.{name}(a, v)" for name in ("less", "less_equal", "greater", "greater_equal")),
    *(f"np.{name}(a, a[0])" for name in ("equal", "not_equal", "isclose", "isin", "allclose")),
    *(
        f"np.is{name}(a * [1, np.inf, np.nan])"
        for name in ("nan", "inf", "finite", "posinf", "neginf")
    ),
    *(
        f"np.{kind}_{name}(a > 0, v > 0)"
        for kind in ("logical", "bitwise")
        for name in ("and", "or", "xor")
    ),
    *(f"np.{name}(a > 0)" for name in ("logical_not", "invert", "nonzero", "where", "argwhere")),
    *(f"np.{name}(a > 0, 1)" for name in ("any", "all", "count_nonzero")),
    *(f"np.{name}(np.argsort(a), 1)" for name in ("left_shift", "right_shift")),
    *(f"np.{name}(a)" for name in ("signbit", "shape", "ndim", "size", "argmax", "argmin")),
    *(
        "np.searchsorted(np.sort(l), a, 'right')",
        "np.digitize(a, [-1, 0, 1])",
        "np.empty_like(a).shape",
    ),
    "np.result_type(a, 1.0).itemsize",
]

# NumPy lacks these, or does not hand them Tensors. test_activations.py checks their values.
OWN = [
    *(f"ACTIVATIONS[{name!r}](3 * a)" for name in ACTIVATIONS),
    *("tn.softmax(t, (0, 2))", "tn.log_softmax(a, None)", "tn.erfc(a)", "tn.full((2, 3), v)"),
    *("tn.logsumexp(a)", "tn.logsumexp(t, (0, 2), True)", "tn.leaky_relu(a, 0.3)", "tn.celu(a, 2)"),
    "tn.grad(np.linalg.det)(k)",
    "tn.losses.cross_entropy(a, tn.softmax(b))",
    "tn.losses.binary_cross_entropy(a, tn.sigmoid(b))",
]

DIFFERENTIABLE = NUMPY + OWN


@functools.cache
def function_of(formula, library=np):
    """The formula as a function of its letters, and those letters."""
    letters = sorted(set(compile(formula, formula, "eval").co_names) & set(SHAPES))
    names = {"np": library, "tn": tn, "ACTIVATIONS": ACTIVATIONS}
    return eval(f"lambda {', '.join(letters)}: {formula}", names), letters


def inputs_for(formula, seed=0):
    rng = np.random.default_rng(seed)

    def draw(letter):
        shape = SHAPES[letter]
        x = rng.choice([-1, 1], shape) * rng.uniform(0.3, 1.8, shape)
        if letter in "mnhk":
            return x / 3 + np.diag(np.arange(2.0, 2 + 2 * shape[-1], 2))
        return np.asarray(abs(x) if letter in "pq" else x / 2 if letter == "u" else x)

    return [draw(letter) for letter in function_of(formula)[1]]
