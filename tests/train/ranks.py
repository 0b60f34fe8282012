"""The programs that test_parallel.py runs on several ranks: `python ranks.py NAME FOLDER`."""

import os
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_equal

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim

COMM = MPI.COMM_WORLD
X, TARGETS = tn.datasets.penguins()
TARGETS["sex"][:130] = None  # rank 0 has no label for sex at all,
TARGETS["body_mass_g"][np.arange(342) % 9 != 0] = np.nan  # and some whole batches none for mass
SHARDS = np.split(np.arange(342), [101, 150])  # unequal; only the last has Gentoo and Chinstrap
MINE = SHARDS[COMM.rank]


def rows(chosen):
    return X[chosen], {name: column[chosen] for name, column in TARGETS.items()}


def make(seed, weights=None, dropout=0.0, **heads):
    tn.seed(seed)
    trunk = nn.MLP([3, 8, 8], output="tanh", dropout=dropout, dtype=np.float64)
    heads |= {
        "species": nn.Multiclass(3, class_weight="balanced"),
        "sex": nn.Binary(),
        "body_mass_g": nn.Regression(),
    }
    net = nn.MultiTaskNet(nn.Sequential(nn.Standardize(), trunk), heads, weights)
    return net, optim.AdamW(net.parameters(), lr=0.01)


def assert_close(net, other):
    state, expected = net.state_dict(), other.state_dict()
    assert list(state) == list(expected)
    for name, value in state.items():
        if value.dtype.kind == "U":
            assert_equal(value, expected[name])
        else:
            assert_allclose(value, expected[name], rtol=1e-8, atol=1e-9, err_msg=name)


class Counting:
    """A communicator that counts all-reduces, less those that only announce a gather."""

    rank, size = COMM.rank, COMM.size

    def Allreduce(self, vector, total):
        os.environ["CALLS"] += "+"  # where the compiler does not take it for a changed setting
        COMM.Allreduce(vector, total)

    def allgather(self, mine):
        os.environ["CALLS"] += "-"
        return COMM.allgather(mine)


def equal(folder):
    def product(each):
        return (each["species"] + 1) * (each["sex"] + 1) * (each["body_mass_g"] + 1)

    shares, weight = (6, 5, 5), X[:, 1] - 13
    batches = [
        np.concatenate(
            [shard[n * i : n * (i + 1)] for shard, n in zip(SHARDS, shares, strict=True)]
        )
        for i in range(39)
    ]
    for weights in ({"sex": 2}, "uncertainty", "pcgrad", product):
        alone, opt = make(0, weights)
        alone.prepare(X, TARGETS, weight)
        for batch in batches * 2:
            opt.zero_grad()
            alone.loss(*rows(batch), weight[batch]).backward()
            opt.step()
        for compile in (False, True):
            net, opt = make(COMM.rank, weights)
            os.environ["CALLS"] = ""
            history = tn.fit(
                net,
                *rows(MINE),
                optimizer=opt,
                epochs=2,
                batch_size=16,
                validation=rows(MINE[::2]),
                shuffle=False,
                compile=compile,
                weight=weight[MINE],
                comm=Counting(),
            )
            assert_close(net, alone)
            calls = os.environ["CALLS"]
            assert calls.count("+") - calls.count("-") == history.steps == 78
            assert history.native_steps >= (70 if compile else 0)
            held = alone.losses(*rows(np.concatenate([shard[::2] for shard in SHARDS])))
            for name, loss in held.items():
                assert_allclose(history[f"val_loss/{name}"][-1], loss.item())


def agree(folder):
    net, opt = make(COMM.rank, "pcgrad", dropout=0.2, help=nn.MaskedFeature("a"))
    x, targets = rows(MINE)
    frame = pd.DataFrame(x, columns=["a", "b", "c"]).iloc[:, np.roll([0, 1, 2], COMM.rank)]
    frame = x if COMM.rank == 0 else frame[["a", "b", "c"]] if COMM.rank == 1 else frame
    options = {"epochs": 300, "validation": 0.3, "patience": 2, "progress": True, "comm": COMM}
    history = tn.fit(net, frame, targets, optimizer=opt, **options)
    assert history.epochs < 300 and net.score(X, TARGETS)["species"] > 0.9
    mine = dict(history), net.state_dict()
    assert_equal(COMM.allgather(mine), [mine] * COMM.size)


def masks(folder):
    """With the same rows on each rank, a weight moves by the share of ranks that kept its input."""
    for compile in (False, True):
        tn.seed(0)
        model = nn.Sequential(nn.Dropout(0.5), nn.Linear(200, 1, bias=False))
        weights = [model[1].weight.numpy()]
        options = {"epochs": 5, "batch_size": 3, "compile": compile, "comm": COMM}
        tn.fit(
            model,
            np.ones((1, 200)),
            np.ones(1),
            lambda scores, targets: scores.mean(),
            optim.SGD(model.parameters(), lr=1.5),
            callback=lambda history, w=weights, m=model: w.append(m[1].weight.numpy()),
            **options,
        )
        for kept in np.diff(weights, axis=0):
            assert set((-kept).round().ravel()) == {0, 1, 2, 3}


def fail(folder):
    def fails(kind, message, model=None, x=X[MINE], y=MINE % 3, **options):
        model = model or nn.Linear(3, 3)
        options = {"loss": losses.cross_entropy, "epochs": 3, "shuffle": False} | options
        with pytest.raises(kind, match=message):
            tn.fit(model, x, y, **options, comm=COMM)

    def breaks(history):
        if COMM.rank == 0 and history.epochs == 3:
            raise OSError("disk full")

    here = COMM.rank == 1
    late = np.where(here & (np.arange(len(MINE)) == 45), 7, MINE % 3)
    fails(ValueError, "NaN in row 0", x=X[MINE] * (np.nan if here else 1))
    fails(ValueError, "a row for each", x=X[MINE][: 0 if here else None])
    fails(ValueError, "epochs must be", epochs=-1 if here else 2)
    fails(ValueError, "disagree on epochs", epochs=1 + here)
    fails(ValueError, "does not fit", nn.Linear(3, 3 + here))
    fails(ValueError, "too small to share", batch_size=2)
    fails(ValueError, "LayerNorm", nn.Sequential(nn.BatchNorm(3), nn.Linear(3, 3)))
    for loss in (
        lambda s, t: losses.cross_entropy(s, t, "sum"),
        lambda s, t: losses.cross_entropy(s, t) ** 0.5,
    ):
        fails(ValueError, "must be a mean over the rows", x=X[MINE] / 100, loss=loss)
    net = nn.MultiTaskNet(nn.Linear(3, 2), {k: nn.Regression() for k in "ab"}, {"a": 1 + here})
    fails(ValueError, "disagree on task_weights", net, y=dict.fromkeys("ab", MINE), loss=None)
    summed = nn.Regression(loss=lambda s, t: losses.mse(s, t, "sum"))
    net = nn.MultiTaskNet(nn.Linear(3, 2), {"t": summed})
    fails(ValueError, "mean over the rows, but that of 't'", net, loss=None)
    for compile in (False, True, not here):
        fails(ValueError, "class 7 in row 45", y=late, compile=compile)
        fails((OSError, RuntimeError), "disk full", callback=breaks, compile=compile)
        model = nn.Linear(3, 1)
        options = {"optimizer": optim.SGD(model.parameters(), lr=1e-3), "loss": losses.mse}
        fails(FloatingPointError, "learning rate", model, epochs=99, compile=compile, **options)


def train(seed, path, epochs, resume=False, killed=False):
    net, opt = make(seed, dropout=0.2)
    if resume:
        tn.load(path, net, opt)

    def checkpoint(history):
        if COMM.rank == 0 and path:
            tn.save(path, net, opt)
        COMM.Barrier()
        if killed and COMM.rank == 1 and history.epochs == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    options = {"epochs": epochs, "validation": 0.2, "callback": checkpoint, "comm": COMM}
    tn.fit(net, *rows(MINE), optimizer=opt, **options)
    return net


def die(folder):
    train(0, f"{folder}/run.safetensors", 4, killed=True)


def resume(folder):
    assert_close(train(5, f"{folder}/run.safetensors", 2, resume=True), train(0, None, 4))


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
