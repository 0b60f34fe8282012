import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses, nn, optim
from tinygrad_nn.compiler import BatchLoop, machine, threads

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(203, 5)), rng.integers(3, size=203)


def train(compile, passes=4, lr=0.01, activation="tanh", y=Y):
    tn.seed(0)
    model = nn.MLP([5, 40, 3], activation, dropout=0.1, dtype=np.float64)
    optimizer = optim.Adam(model.parameters(), lr=lr)

    def step(x, y):
        loss = losses.cross_entropy(model(x), y)
        if x[0, 0] > 1:
            loss = loss * 2
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss, y.sum()

    loop = BatchLoop(step, [X, y], compile, passes)
    orders = np.random.default_rng(1)
    results = [loop.run(orders.permutation(len(X)), 24) for _ in range(passes)]
    return np.concatenate(results), loop


@pytest.mark.parametrize(
    "options", [{}, {"lr": lambda step: 0.1 / (1 + step)}, {"activation": np.sin}]
)
def test_native_epochs_equal_eager_ones(options, processor):
    results, loop = train(True, **options)
    assert_allclose(results, train(False, **options)[0], rtol=1e-9)
    assert loop.native_steps >= len(results) - 8


def test_threads_gather_and_train_alike(three_threads, fenced_memory):
    assert_allclose(train(True)[0], train(False)[0], rtol=1e-9)


def test_many_python_threads_may_share_the_helpers(three_threads):
    def work(k):
        f, x = tn.jit(lambda x: (x @ x).sum()), np.full((48, 48), k)
        return {f(x).item() for _ in range(100)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, np.arange(8.0))) == [{48**3 * k * k} for k in range(8)]


def test_a_second_run_compiles_nothing():
    train(True)
    before = len(machine.host().addresses)
    assert train(True)[1].native_steps
    assert len(machine.host().addresses) == before


def test_auto_compiles_only_what_will_run_often():
    assert train("auto", passes=1)[1].native_steps == 0
    assert train("auto", passes=150)[1].native_steps > 1000


def test_a_bad_row_stops_the_loop_after_the_batches_before_it():
    total = Tensor(0.0)

    def step(x):
        if (x < 0).any():
            raise ValueError("negative")
        total.assign(total + x.sum())
        return [total * 1]

    loop = BatchLoop(step, [np.array([1.0] * 15 + [-1] + [1] * 4)], True)
    with pytest.raises(ValueError, match="negative"):
        loop.run(np.arange(20), 2)
    assert (total.item(), loop.native_steps) == (14, 5)
    with pytest.raises(IndexError):
        loop.run(np.array([0, 20]), 2)


def test_a_step_that_cannot_be_native_raises_only_when_it_must_be():
    def step(x):
        return [Tensor(x.sum().item())]

    with pytest.raises(tn.CompileError, match="compile=False"):
        BatchLoop(step, [X], True).run(np.arange(8), 1)
    assert_allclose(BatchLoop(step, [X], "auto").run(np.arange(99), 1)[:, 0], X[:99].sum(1))


def test_ctrl_c_lands_between_steps(ctrl_c):
    count, twice, w = Tensor(0), Tensor(0), Tensor(np.eye(200))

    def step(x):
        count.assign(count + 1)
        twice.assign(twice + 2)
        return [(w @ w @ w).sum()]

    loop = BatchLoop(step, [X], True)
    loop.run(np.zeros(5, int), 1)
    ctrl_c(after=0.1)
    with pytest.raises(KeyboardInterrupt):
        loop.run(np.zeros(10**6, int), 1)
    assert 5 < count.item() < 10**6
    assert twice.item() == 2 * count.item()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_respect_the_affinity_and_omp_num_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 5})
    assert threads.cores() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert threads.cores() == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_threaded_step_survives_fork(three_threads):
    f, x = tn.jit(lambda x: (x @ x).sum()), np.ones((64, 64))
    for _ in range(4):
        f(x)

    def child():
        assert (f(2 * x).item(), f.native_calls) == (4 * 64**3, 3)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
