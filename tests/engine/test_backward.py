"""The backward pass: on random graphs, against the textbook, and at kinks and infinities."""

import operator
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses
from tinygrad_nn.engine.backward import backpropagate

inf, nan = np.inf, np.nan


def T(value):
    return Tensor(value, requires_grad=True)


STEPS = [
    *(operator.add, operator.sub, operator.mul, np.logaddexp),
    lambda a, b: a / (1 + b * b),
    lambda a, b: np.tanh(a) * b.mean(),
    lambda a, b: np.sin(a).sum(axis=-1, keepdims=True) * b if a.ndim else b,
    lambda a, b: tn.softmax(a + b, None),
    lambda a, b: (2 + np.cos(a)) ** tn.sigmoid(b),
    lambda a, b: np.flip(a) + b.ravel()[0] * b.ravel()[-1],
    lambda a, b: np.stack(np.broadcast_arrays(a, b), -1) @ np.array([0.5, -1.0]),
]


@given(
    shapes=mutually_broadcastable_shapes(num_shapes=3, max_dims=3, max_side=3),
    program=st.lists(
        st.tuples(st.sampled_from(STEPS), st.integers(0, 99), st.integers(0, 99)), max_size=10
    ),
    seed=st.integers(0, 999),
)
def test_random_graphs_with_reuse_and_broadcasting(shapes, program, seed):
    def f(*inputs):
        values = list(inputs)
        for step, i, j in program:
            values.append(np.arctan(step(values[i % len(values)], values[j % len(values)])))
        return sum(np.sin(value).sum() for value in values)

    rng = np.random.default_rng(seed)
    inputs = [rng.normal(size=shape) for shape in shapes.input_shapes]
    tn.gradcheck(f, *inputs)
    tn.gradcheck(tn.grad(f, (0, 1, 2)), *inputs, atol=1e-7)
    leaves = list(map(T, inputs))
    f(*leaves).backward()
    for leaf, expected in zip(leaves, tn.grad(f, (0, 1, 2))(*inputs), strict=True):
        assert_allclose(leaf.grad.numpy(), expected.numpy(), atol=1e-12, strict=True)


@pytest.mark.parametrize("fused", [False, True])
@given(sizes=st.tuples(*[st.integers(1, 9)] * 3, st.integers(2, 9)), seed=st.integers(0, 999))
def test_one_hidden_layer_gives_the_textbook_formulas(fused, sizes, seed):
    (rows, inputs, hidden, classes), rng = sizes, np.random.default_rng(seed)
    X, targets = rng.normal(size=(rows, inputs)), np.eye(classes)[rng.integers(classes, size=rows)]
    shapes = (inputs, hidden), hidden, (hidden, classes), classes
    W, w0, V, v0 = weights = [rng.normal(size=shape) for shape in shapes]
    Z = 1 / (1 + np.exp(-(X @ W + w0)))
    Y = np.exp(Z @ V + v0) / np.exp(Z @ V + v0).sum(axis=1, keepdims=True)
    delta = (Y - targets) @ V.T * Z * (1 - Z)
    formulas = X.T @ delta, delta.sum(axis=0), Z.T @ (Y - targets), (Y - targets).sum(axis=0)

    W, w0, V, v0 = weights = list(map(T, weights))
    scores = tn.sigmoid(X @ W + w0) @ V + v0
    if fused:
        losses.cross_entropy(scores, targets, "sum").backward()
    else:
        (-(targets * np.log(tn.softmax(scores))).sum()).backward()
    for weight, formula in zip(weights, formulas, strict=True):
        assert_allclose(weight.grad.numpy(), formula, rtol=0, atol=1e-10)


def test_backward_adds_to_leaves_and_sets_inner_nodes():
    x = T([1, 2, 3])
    inner = x.reshape(3, 1)
    y = (inner * 3 * 4).sum()
    y.backward()
    y.backward()
    assert (x.grad.tolist(), inner.grad.tolist()) == ([24] * 3, [[12]] * 3)
    assert not x.grad.requires_grad


def test_a_leaf_frozen_after_the_forward_pass_gets_no_gradient():
    a, b = T(2), T(3)
    y = a * b
    a.requires_grad = False
    y.backward()
    assert (a.grad, b.grad.item()) == (None, 2)


def test_a_result_with_several_entries_needs_weights():
    x = T([1, 2])
    with pytest.raises(ValueError, match=r"\.sum\(\)"):
        (x * x).backward()
    with pytest.raises(ValueError, match="shape"):
        (x * x).backward([1, 2, 3])
    assert x.grad is None
    (x * x).backward([1, 10])
    assert x.grad.tolist() == [2, 40]


def test_a_deep_graph_needs_no_recursion():
    y = x = T(0)
    for _ in range(100_000):
        y = y + 1
    y.backward()
    del y
    assert x.grad.item() == 1


def test_only_the_way_to_the_wanted_tensors_is_worked_out():
    a, b = T(2), T(3)
    side, y = b * b, a * 5
    total = y + side
    assert backpropagate(total, Tensor(1.0), [a]) == {a: 5, y: 1, total: 1}
    assert backpropagate(y, Tensor(1.0), [b]) == backpropagate(y, Tensor(1.0), [T(1)]) == {}


def test_reading_each_row_costs_memory_in_proportion_to_the_whole():
    x = T(np.ones((400, 400)))
    x.data[0, 0] = 2
    tracemalloc.start()
    sum((row * row).sum() for row in x).backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * x.nbytes and x.grad.numpy().sum() == 2 * x.size + 2


LABELS = np.array([0, nan, 1])
GAPPY = np.array([[1, 2], [nan, inf]])
AWKWARD = {
    "branch not taken": (lambda x: np.where(x > 1, np.sqrt(x), 3 * x), [-1, 0, 4], [3, 3, 0.25]),
    "mask after the error": (
        lambda p: ((p - LABELS) ** 2)[~np.isnan(LABELS)].mean(),
        [1, 2, 3],
        [1, 0, 2],
    ),
    "row left out of a product": (lambda w: (GAPPY @ w)[0], [1, 1], [1, 2]),
    "row left out of einsum": (lambda w: np.einsum("ij,j->i", GAPPY, w)[0], [1, 1], [1, 2]),
    "row left out of a reduction": (lambda w: np.prod(GAPPY * w, 1)[0], [1, 1], [2, 2]),
    "row left out of softmax": (lambda w: tn.softmax(GAPPY * w)[0, 0], [2, 1], [0.25, -0.5]),
    "matrix left out": (lambda a: np.linalg.slogdet(a)[1][0], [[[2]], [[0]]], [[[0.5]], [[0]]]),
    "tail left out of a scan": (lambda x: np.cumprod(x)[:2], [2, 3, nan], [4, 2, 0]),
    "tail left out of a filter": (lambda v: np.convolve([1, 2, nan], v)[:2], [1, 1], [3, 1]),
    "a true NaN stays": (np.sqrt, [-1, 0, 1], [nan, inf, 0.5]),
    "a true NaN in a product stays": (lambda w: GAPPY @ w, [1, 1], [nan, inf]),
    "relu stops infinity": (lambda x: np.sqrt(tn.relu(x)), [-1, 4], [0, 0.25]),
    "max stops infinity": (lambda x: np.sqrt(x.max()), [-1, 0], [0, inf]),
    "tie of two": (lambda x: np.maximum(x[0], x[1]) + 2 * np.minimum(*x), [3, 3], [1.5, 1.5]),
    "tie in max": (np.max, [1, 3, 3], [0, 0.5, 0.5]),
    "tie at infinity": (np.min, [-inf, -inf, 0], [0.5, 0.5, 0]),
    "tie in sort": (lambda x: np.sort(x) * [1, 2, 4], [3, 1, 3], [3, 1, 3]),
    "tie in median": (np.median, [5, 5, 5], [1 / 3] * 3),
    "tie in clip": (lambda x: np.clip(x, 0, 1), [0, 0.5, 2], [0.5, 1, 0]),
    "tie in logaddexp": (lambda x: np.logaddexp(*x), [-inf, -inf], [0.5, 0.5]),
    "fmax skips NaN": (lambda x: np.fmax(x, [nan, 0]), [1, nan], [1, 0]),
    "relu and abs": (lambda x: tn.relu(x) + abs(x), [0], [0]),
    "norm": (np.linalg.norm, [0, 0, 0], [0, 0, 0]),
    "3-norm": (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    "0.5-norm": (lambda x: np.linalg.norm(x, 0.5), [0, 4], [0, 1]),
    "nuclear norm": (lambda x: np.linalg.norm(x, "nuc"), np.eye(2), np.eye(2)),
    "matrix norms": (lambda x: np.linalg.norm(x, 2) + np.linalg.norm(x, "nuc"), [[0, 0]], [[0, 0]]),
    "quantile at an entry": (lambda q: np.quantile([1.0, 3.0, 5.0], q), [0, 0.5, 1], [4, 4, 4]),
    "std": (np.std, [2, 2, 2], [0, 0, 0]),
    "std with rounding": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "hypot and arctan2": (lambda x: np.hypot(*x) + np.arctan2(*x), [0, 0], [0, 0]),
    "prod": (np.prod, [2, 0, 5], [0, 10, 0]),
    "prod with two zeros": (np.prod, [0, 0, 5], [0, 0, 0]),
    "cumprod": (np.cumprod, [2, 0, 5], [1, 12, 0]),
    "powers of 0": (lambda x: x**0 + x**1 + x**2 + x ** np.arange(2), [0, 0], [1, 2]),
    "0 to a power": (lambda x: 0.0**x, [2], [0]),
    "sinc": (np.sinc, [0], [0]),
    "singular det": (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "large singular det": (np.linalg.det, np.diag([0, 1, 2, 3, 4]), np.diag([24, 0, 0, 0, 0])),
    "equal eigenvalues": (np.linalg.eigvalsh, np.eye(2), np.eye(2)),
    "logsumexp with a mask": (tn.logsumexp, [-inf, 1e300, 1e300], [0, 0.5, 0.5]),
    "no entries": (lambda x: x.sum() + x.prod() + np.linalg.norm(x) + np.sort(x).sum(), [], []),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", AWKWARD)
def test_kinks_and_infinities(name, dtype):
    f, at, expected = AWKWARD[name]
    with np.errstate(all="ignore"):
        x = Tensor(np.minimum(at, 1e30), True, dtype=dtype)
        f(x).sum().backward()
        (on_tensors,) = tn.gradients(f(x).sum(), [x])
    for found in (x.grad, on_tensors):
        assert_allclose(found.numpy(), np.asarray(expected, dtype), 1e-6, 1e-6, strict=True)


def test_an_inner_gradient_follows_the_policy_too():
    x = T([-1.0, 4.0])
    inner = np.where(x > 0, x, -1)
    with np.errstate(invalid="ignore"):
        np.sqrt(inner)[1].backward()
    assert inner.grad.tolist() == [0, 0.25]


def test_a_zero_gradient_keeps_its_own_derivative():
    def f(x):
        return np.tanh(x) ** 2 + np.where(x > 1, np.sqrt(x - 1), 0)

    with np.errstate(invalid="ignore"):
        assert tn.grad(tn.grad(f))(0.0).item() == 2
    assert tn.grad(tn.grad(np.sinc))(0.0).item() == pytest.approx(-(np.pi**2) / 3)
    assert tn.hessian(np.prod)(np.array([0.0, 0.0, 5.0]))[0, 1].item() == 5
