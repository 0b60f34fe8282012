"""Each pass, and the native code at the end, against the NumPy replay of random programs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses
from tinygrad_nn.compiler import simplify as passes
from tinygrad_nn.compiler.fuse import add_copies, fuse
from tinygrad_nn.compiler.program import CheckFailed, replay
from tinygrad_nn.compiler.recording import Recording

# Each move keeps its result broadcastable to (n, n), so that any can follow any.
MOVES = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a - 0.5 * b,
    lambda a, b: a / (1 + b**2),
    lambda a, b: tn.tanh(a),
    lambda a, b: tn.sigmoid(a) ** 3,
    lambda a, b: tn.softplus(a) ** 1.5,
    lambda a, b: np.sin(a),
    lambda a, b: np.where(a > 0.123, a, b),
    lambda a, b: tn.softmax(a),
    lambda a, b: a.T,
    lambda a, b: a[::-1],
    lambda a, b: a[:1] * 2.0 ** b[:, :1].mean(),
    lambda a, b: a[np.arange(len(a)) // 2],
    lambda a, b: a.sum(axis=0, keepdims=True) / 5,
    lambda a, b: a.mean(axis=1, keepdims=True),
    lambda a, b: a.T.reshape(a.shape),
    lambda a, b: tn.tanh(a @ a.T) @ a,
    lambda a, b: np.concatenate([a[1:], a[:1]]),
]
picks = st.integers(0, 99)
recipes = st.lists(st.tuples(st.sampled_from(MOVES), picks, picks), min_size=3, max_size=12)
sizes = st.sampled_from([2, 5, 18, 33])


def descent(recipe, n):
    """A random function's step of gradient descent, and the weights that it changes."""
    rng = np.random.default_rng(n)
    weights = [Tensor(rng.normal(size=shape), True) for shape in [(n, n), (1, n), (n, 1)]]

    def step(x):
        values = [x, *weights]
        for move, i, j in recipe:
            values.append(move(values[-1 - i % len(values)], values[j % len(values)]))
        loss = sum(tn.tanh(value).mean() for value in values[1:])
        loss.backward()
        with tn.no_grad():
            for w in weights:
                w -= 0.1 * w.grad
                w.grad = None
        return loss, values[-1].detach()

    return step, weights, rng.normal(size=(4, n, n))


@given(recipes, sizes)
def test_each_pass_keeps_the_meaning(recipe, n):
    step, _, batches = descent(recipe, n)
    recording = Recording(step, (batches[0],), {})
    inputs = [batches[1], *(tensor.numpy() for tensor in recording.state)]
    loss, last = step(Tensor(batches[1]))
    expected = [loss.item(), last.numpy(), batches[1], *(t.numpy() for t in recording.state)]
    program = recording.program
    for rewrite in (lambda p: p, *passes.PASSES, add_copies):
        program = rewrite(program)
        outputs, updated = replay(program, inputs)
        for got, want in zip([*outputs[-2:], *updated], expected, strict=True):
            assert_allclose(got, want, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("threads", [1, 3])
def test_compiled_random_graphs_equal_eager_ones(threads, request):
    if threads > 1:
        request.getfixturevalue("three_threads")

    @settings(max_examples=15)
    @given(recipes, sizes)
    def check(recipe, n):
        (eager, expected, batches), (step, weights, _) = descent(recipe, n), descent(recipe, n)
        step = tn.jit(step)
        for x in batches:
            for got, want in zip([*step(x), *weights], [*eager(Tensor(x)), *expected], strict=True):
                assert_allclose(got.numpy(), want.numpy(), rtol=1e-9, atol=1e-11)
        assert step.native_calls == 2

    check()


def program_of(function, *arrays):
    return passes.simplify(Recording(function, arrays, {}).program)


def test_a_chain_of_elementwise_operations_and_its_sum_are_one_loop():
    (group,) = fuse(program_of(lambda x: (tn.sigmoid(x * 2) + 1).sum(axis=1), np.ones((3, 4))))
    assert [value.op for value in group.kept] == ["sum"]


def test_loops_follow_the_memory_of_a_transposed_array(natively):
    def normalized(x, shift):
        y = tn.relu(x.transpose(2, 0, 1) + shift)
        return (y - y.mean(axis=(0, 2), keepdims=True)).transpose(1, 2, 0), y.max(axis=1)

    arrays = np.random.default_rng(0).normal(size=(3, 4, 5)), np.arange(4.0)
    for got, want in zip(natively(normalized, *arrays), normalized(*arrays), strict=True):
        assert_allclose(got, want, atol=1e-14)
    first = fuse(program_of(normalized, *arrays))[0]
    assert first.values[0].shape == (3, 4, 5)


def test_both_passes_share_one_softmax():
    loss = tn.value_and_grad(losses.cross_entropy)
    program = program_of(loss, np.ones((3, 4)), np.arange(3))
    assert [value.op for value in program.values()].count("exp") == 1


def test_a_branch_becomes_a_check():
    program = program_of(lambda x: x * 2 if x.sum() > 0 else x, np.ones(2))
    assert replay(program, [np.array([3.0, 1])])[0][0].tolist() == [6, 2]
    with pytest.raises(CheckFailed):
        replay(program, [-np.ones(2)])


def test_a_users_primitive_is_compiled_from_its_own_code_whatever_its_name(natively):
    @tn.primitive(lambda g, y, x: g * 3 * x**2)
    def tanh(x):
        return x**3

    results = natively(
        tn.value_and_grad(lambda x: tanh(x).sum()), np.array([1.0, 2]), numpy_calls=0
    )
    assert [x.tolist() for x in results] == [9, [3, 12]]


def test_a_primitive_may_write_through_a_view(natively):
    @tn.primitive()
    def bumped(x):
        y = x * 2
        rest = y[1:]
        rest += 1
        return y

    assert natively(bumped, np.ones(2)).tolist() == [2, 3]


def test_a_primitive_that_needs_arrays_is_called_between_kernels(natively):
    special = pytest.importorskip("scipy.special")
    gamma = tn.primitive()(lambda x: special.gamma(np.asarray(x)))
    assert natively(lambda x: gamma(x + 1) * 2, np.array([3.0]), numpy_calls=1) == 12
