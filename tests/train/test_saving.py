import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from safetensors.numpy import save_file

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

FRAME = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [10.0, 0, 5, 7]})
LABELS = {
    "type": ["é", "b", None, "c"],
    "train": [True, False, True, None],
    "mass (g)": [3000, 4000, None, 5000],
    "Sepal.Length": [[0, 1], [1, 1], [0, 0], [1, 0]],
}


def awkward_net():
    heads = nn.Multiclass(3), nn.Binary(), nn.Regression(), nn.MultiLabel(2)
    trunk = nn.Sequential(nn.Standardize(), nn.MLP([2, 3], output="tanh"))
    return nn.MultiTaskNet(trunk, dict(zip(LABELS, heads, strict=True)), "uncertainty")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.safetensors"


def test_labels_scales_columns_and_awkward_names_survive(path):
    net = awkward_net()
    tn.fit(net, FRAME, LABELS, epochs=2)
    tn.save(path, net)
    loaded = tn.load(path, awkward_net())
    assert_equal(loaded.predict(FRAME[["b", "a"]]), net.predict(FRAME))
    assert loaded.predict(FRAME)["train"].dtype == bool


def test_a_version_1_file_still_loads():
    net = awkward_net()
    opt = optim.Adam(net.parameters())
    tn.load(Path(__file__).with_name("version1.safetensors"), net, opt)
    predicted = net.predict(FRAME)
    assert predicted["type"][[0, 1, 3]].tolist() == ["é", "b", "c"]
    assert_allclose(predicted["mass (g)"][[0, 1, 3]], [3000, 4000, 5000], rtol=0.02)
    assert (opt.lr, opt.steps.item()) == (0.05, 100)


def test_momentum_resumes(path):
    def two_steps(resume):
        model = nn.Module()
        model.w = nn.Parameter(1.0)
        opt = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        if resume:
            tn.load(path, model, opt)
        for _ in range(2):
            opt.zero_grad()
            (model.w**2 / 2).backward()
            opt.step()
        tn.save(path, model, opt)
        return model.w.item()

    assert [two_steps(False), two_steps(True)] == pytest.approx([0.72, 0.2268])


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("lr", [0.01, lambda step: 0.1 / (1 + step)])
def test_a_resumed_fit_equals_an_unbroken_one(path, penguin_net, penguins, compile, lr):
    def start(seed, lr):
        net = penguin_net("pcgrad", 0.2, np.float64, seed, help=nn.MaskedFeature(1))
        return net, optim.Adam(net.parameters(), lr)

    def train(net, opt, epochs):
        options = {"epochs": epochs, "validation": 0.25, "compile": compile}
        return tn.fit(net, *penguins, optimizer=opt, **options)["val_loss"]

    unbroken = train(*start(0, lr), 4)
    first = start(0, lr)
    before = train(*first, 2)
    tn.save(path, *first)
    second = start(1, lr if callable(lr) else 0.5)
    tn.load(path, *second)
    assert_allclose(before + train(*second, 2), unbroken, rtol=1e-10 if compile else 0)


def newer(path):
    path.write_bytes(path.read_bytes().replace(b'"version":"1"', b'"version":"2"'))


def with_sgd(path):
    net = awkward_net()
    tn.save(path, net, optim.SGD(net.parameters()))


def with_half_an_optimiser(path):
    net = awkward_net()
    tn.save(path, net, optim.Adam(net.trunk.parameters()))


def another_model(path):
    model = nn.Linear(2, 2)
    tn.save(path, model, optim.Adam(model.parameters()))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-5]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_text("a,b\n1,2\n" * 9), "did not write it"),
        (lambda path: save_file({"w": np.ones(2)}, path), "safetensors file, but tn.save did not"),
        (newer, "version 2.*Upgrade"),
        (another_model, "does not fit"),
        (lambda path: tn.save(path, awkward_net()), "for no optimiser"),
        (with_sgd, "for SGD, not Adam"),
        (with_half_an_optimiser, "does not fit this optimiser"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(path, spoil, message):
    other = awkward_net()
    tn.save(path, other, optim.Adam(other.parameters(), lr=9))
    spoil(path)
    net = awkward_net().prepare(FRAME, LABELS)
    opt, before = optim.Adam(net.parameters()), net.state_dict()
    with pytest.raises(ValueError, match=message):
        tn.load(path, net, opt)
    assert_equal(net.state_dict(), before)
    assert opt.lr == 1e-3


def test_a_failed_save_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    tn.save(path, awkward_net())
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        tn.save(path, awkward_net())
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_paths_that_cannot_work_are_named(path):
    with pytest.raises(FileNotFoundError):
        tn.load(path, awkward_net())
    with pytest.raises(FileNotFoundError, match="folder"):
        tn.save(path / "deeper", awkward_net())
    with pytest.raises(TypeError, match="path comes first"):
        tn.save(awkward_net(), path)
