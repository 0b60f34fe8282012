"""Native kernels give NumPy's results, on each processor, and touch only their own memory."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim
from tinygrad_nn.compiler.kernels.arithmetic import ELEMENTWISE
from tinygrad_nn.compiler.kernels.control import WALK, Again, Collect, Gate, Offer, Serve
from tinygrad_nn.compiler.machine import Machine
from tinygrad_nn.compiler.plan import Plan
from tinygrad_nn.compiler.recording import Recording
from tinygrad_nn.compiler.runner import kernels_of
from tinygrad_nn.compiler.simplify import simplify

rng = np.random.default_rng(0)
UFUNCS = [getattr(np, op) for op in ELEMENTWISE if op not in ("identity", "where")]
DTYPES = list(map(np.dtype, ["float32", "float64", "int64", "int8", "uint32", "bool"]))


def awkward(dtype):
    if dtype.kind == "f":
        info = np.finfo(dtype)
        numbers = [0, 1e-9, 0.5, 1, 3, 20, 88.5, 104, 709.5, 746, np.inf, np.nan]
        numbers += [info.max, info.smallest_normal, info.smallest_subnormal]
        return np.array(numbers + [-x for x in numbers], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    info = np.iinfo(dtype)
    return np.array([0, 1, 2, 7, 31, 64, info.max, info.min, info.min // 3], dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_elementwise_functions_match_numpy_at_awkward_values(dtype, processor, natively):
    a, b = (grid.ravel() for grid in np.meshgrid(awkward(dtype), awkward(dtype)))
    ufuncs = [f for f in UFUNCS if dtype.kind in ELEMENTWISE[f.__name__][0]]

    def everything(a, b):
        return [f(*(a, b)[: f.nin]) for f in ufuncs]

    with np.errstate(all="ignore"):
        expected = everything(a, b)
    for f, got, want in zip(
        ufuncs, natively(everything, a, b, numpy_calls=0), expected, strict=True
    ):
        assert got.dtype == want.dtype, f
        if f in (np.exp, np.expm1, np.log, np.log1p, np.tanh):
            info = np.finfo(dtype)
            assert_allclose(got, want, 4 * info.eps, info.smallest_subnormal, err_msg=str(f))
        else:
            assert_array_equal(got, want, str(f))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_polynomials_are_right_to_a_few_last_places(dtype, processor, natively):
    x = (rng.choice([-1, 1], 50_000) * 10 ** rng.uniform(-12, 1.9, 50_000)).astype(dtype)

    def everything(x):
        return [np.exp(x), np.expm1(x), np.tanh(x), np.log(abs(x)), np.log1p(abs(x))]

    for got, want in zip(natively(everything, x), everything(x.astype(np.longdouble)), strict=True):
        assert_allclose(got, want, rtol=4 * np.finfo(dtype).eps)


def test_conversions_and_mixed_dtypes_follow_numpy(natively):
    arrays = [np.array([0, 1, 2.7, 100, 0.2]).astype(dtype) for dtype in DTYPES]

    def everything(*arrays):
        results = [x.astype(dtype) for x in arrays for dtype in DTYPES]
        results += [
            f(a, b) for a, b in itertools.combinations(arrays, 2) for f in (np.add, np.less)
        ]
        return results + [f(x, k) for x in arrays for k in (2, 0.1) for f in (np.multiply, np.less)]

    for got, want in zip(natively(everything, *arrays), everything(*arrays), strict=True):
        assert_array_equal(got, want, strict=True)
    assert natively(lambda x: x < 300, arrays[3]).all()


@pytest.mark.parametrize("shape", [(1,), (37,), (5, 3), (3, 32), (2, 1, 19), (3, 4, 5, 6)], ids=str)
def test_reductions_over_any_axes(shape, processor, natively):
    x = rng.normal(size=shape).astype(np.float32)
    x.flat[-1] = np.nan
    choices = [None, 0, -1, (0, -1)[: len(shape)], ()]

    def everything(x):
        results = [f(x, axis=axis) for axis in choices for f in (np.sum, np.max, np.min)]
        return results + [f(x > 0, axis=axis) for axis in choices for f in (np.sum, np.any, np.all)]

    for got, want in zip(natively(everything, x, numpy_calls=0), everything(x), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert_allclose(got, want, atol=1e-5)


def test_long_float32_sums_do_not_drift(natively):
    x = np.full((2_000_000, 2), 0.1, np.float32)
    assert_allclose(natively(lambda x: x.sum(), x), 400_000, rtol=1e-6)
    assert_allclose(natively(lambda x: x.sum(axis=0), x), 200_000, rtol=1e-4)


def test_other_byte_orders_and_sums_of_one_number(natively):
    assert natively(lambda x: x + 1, np.arange(3, dtype=">i4")).tolist() == [1, 2, 3]
    assert natively(lambda x: x.sum().sum(-1), np.ones(3)) == 3


SIZES = [(1, 1, 1), (1, 9, 70), (7, 1, 5), (9, 5, 1), (13, 17, 3), (33, 20, 81), (40, 1100, 330)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matrix_products_of_any_size_and_layout(dtype, processor, fenced_memory, natively):
    for m, k, n in [*SIZES, (256, 40, 330)]:
        a, b = rng.normal(size=(m, k)).astype(dtype), rng.normal(size=(k, n)).astype(dtype)

        def layouts(a, b, a_t, b_t):
            return [a @ b, a_t.T @ b, a @ b_t.T, a_t.T @ b_t.T, (a[::-1] @ b[:, ::-1])[::-1, ::-1]]

        for got in natively(layouts, a, b, a.T.copy(), b.T.copy(), numpy_calls=0):
            assert_allclose(got, a.astype(float) @ b, atol=2000 * np.finfo(dtype).eps)


def test_views_slices_and_joins(processor, fenced_memory, natively):
    def everything(x):
        return [
            x.T * 2,
            x.transpose(1, 0, 2).reshape(-1) + 1,
            x[1:, ::-2, 3] - x[0, 0, 0],
            np.concatenate([x[0], x[1].T.T * x[2, :1]], axis=1),
            np.broadcast_to(x[0, :, :1], (5, 4)).reshape(-1),
            x[0] @ x[1, 0],
            x[0, :, 0] @ x[1],
            x @ x[0].T,
            tn.grad(lambda x: (x[1, 1:4] ** 2).sum())(x),
        ]

    x = rng.normal(size=(3, 5, 19))
    for got, want in zip(natively(everything, x, numpy_calls=0), everything(x), strict=True):
        assert_allclose(got, want, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("batch", [17, 24, 100])
def test_threads_give_the_results_of_one(batch, three_threads, fenced_memory, natively):
    model = nn.MLP([21, 200, 35, 3], "tanh", dtype=np.float64)
    x, y = rng.normal(size=(batch, 21)), rng.integers(3, size=batch)

    def gradients(x, y):
        return [
            g.detach() for g in tn.gradients(losses.cross_entropy(model(x), y), model.parameters())
        ]

    for got, want in zip(natively(gradients, x, y), gradients(x, y), strict=True):
        assert_allclose(got, want, atol=1e-14)


def test_denormals_are_flushed_inside_the_call_only():
    w = nn.Parameter(np.ones(32, np.float32))
    step = tn.jit(lambda: w.assign(w.detach() * 0.5))
    for _ in range(4):
        step()
    assert step.native_calls == 2
    assert np.float32(1e-38) * np.float32(0.01) > 0


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_a_training_step_compiles_for_arm(triple):
    model = nn.MLP([7, 70, 3], "tanh", dropout=0.1)
    optimizer = optim.Adam(model.parameters())

    def step(x, y):
        losses.cross_entropy(model(x), y).backward()
        optimizer.step()

    arm = Machine(triple, "generic", "+neon")
    program = Recording(step, (np.ones((40, 7)), np.ones(40, int)), {}).program
    kernels = kernels_of(Plan(simplify(program), {}, arm.target, 2).jobs)
    kernels = {*kernels, Again(), Collect(), Gate(), Offer(), Serve()}
    module = arm.module({f"k{i}": kernel for i, kernel in enumerate(kernels)}, WALK)
    assert "fmla" in arm.back_end.emit_assembly(module)  # NEON's multiply-add
