import copy
import pickle
import threading

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim
from tinygrad_nn.nn.module import evaluating

X = np.random.default_rng(0).normal(size=(20, 2))


class Nested(nn.Module):
    def __init__(self):
        self.a = [nn.Linear(2, 3)]
        self.b = {"h": nn.Linear(3, 1)}
        self.again, self.owner = self.a[0], self

    def forward(self, x):
        return self.b["h"](tn.tanh(self.a[0](x)))


def step(model, opt):
    opt.zero_grad()
    losses.mse(model(X), X[:, 0]).backward()
    opt.step()


def test_parameters_are_found_in_lists_and_dicts_each_once():
    names = [name for name, _ in Nested().named_parameters()]
    assert names == ["a.0.weight", "a.0.bias", "b.h.weight", "b.h.bias"]


def test_printing_shows_shapes_and_counts():
    text = repr(Nested())
    assert text.startswith("Nested(13 parameters)")
    assert "weight (2, 3), bias (3,)  9 parameters" in text


def test_a_snapshot_stays_as_it_was_and_brings_the_weights_back():
    model = Nested()
    before, state = model.predict(X), model.state_dict()
    step(model, optim.SGD(model.parameters(), lr=0.1))
    assert not np.array_equal(model.predict(X), before)
    assert np.array_equal(model.load_state_dict(state).predict(X), before)
    state["a.0.bias"] += 1
    assert np.array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("b.h.bias"), "'b.h.bias' is missing"),
        (lambda state: state.update(other=1.0), "'other' is not in the model"),
        (lambda state: state.update({"b.h.bias": np.zeros(2)}), r"shape \(2,\), not \(1,\)"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    model, state = Nested(), Nested().state_dict()
    before = model.predict(X)
    change(state)
    with pytest.raises(ValueError, match=message):
        model.load_state_dict(state)
    assert np.array_equal(model.predict(X), before)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_with_its_optimiser_is_independent_and_works(duplicate):
    model = nn.Sequential(nn.Standardize(), nn.MLP([2, 4, 1]))
    opt = optim.Adam(model.parameters())
    tn.fit(model, X, X[:, 0], losses.mse, opt, epochs=4, compile=True)
    twin, twin_opt = duplicate((model, opt))
    step(twin, twin_opt)
    assert not np.array_equal(twin.predict(X), model.predict(X))
    step(model, opt)
    assert np.array_equal(twin.predict(X), model.predict(X))


def test_mlp_is_the_textbook_formula():
    model = nn.MLP([2, 5, 3], activation="tanh", output=tn.softmax, dtype=np.float64)
    W, w0, V, v0 = (parameter.numpy() for parameter in model.parameters())
    hidden = np.tanh(X @ W + w0)
    powers = np.exp(hidden @ V + v0)
    np.testing.assert_allclose(model.features(X).numpy(), hidden)
    np.testing.assert_allclose(model(X).numpy(), powers / powers.sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Linear(0, 3), "above 0"),
        (lambda: nn.Linear(3, 1)(X), r"needs 3 features.*\(20, 2\)"),
        (lambda: nn.MLP([4]), "list of widths"),
        (lambda: nn.MLP([4, 2], "rleu"), "Unknown activation 'rleu'.*relu"),
        (lambda: nn.Dropout(1), "below 1"),
        (lambda: nn.Standardize().prepare(X)(X[:, :1]), r"rows of shape \(2,\)"),
    ],
)
def test_bad_layers_and_inputs_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_dropout_keeps_the_mean_and_acts_only_in_training():
    layer, ones = nn.Dropout(0.25), np.ones((200, 100))
    dropped = layer(ones).numpy()
    assert (dropped == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)
    assert np.array_equal(layer.predict(ones), ones) and layer.training
    assert np.array_equal(layer.eval()(ones).numpy(), ones)
    assert np.array_equal(layer.train().freeze()(ones).numpy(), ones)


def test_predicting_in_one_thread_leaves_others_training():
    layer, seen = nn.Dropout(), []
    with evaluating():
        other = threading.Thread(target=lambda: seen.append(layer.training))
        other.start()
        other.join()
        seen.append(layer.training)
    assert seen == [True, False]


def test_standardize_is_never_decided_by_a_first_batch():
    with pytest.raises(RuntimeError, match=r"model\.prepare"):
        nn.Standardize()(X)


def test_standardize_learns_from_all_rows_wherever_it_stands_and_only_once():
    x = np.random.default_rng(1).normal(5, 3, (5000, 2)).cumsum(axis=0)
    model = nn.Sequential(nn.Standardize(), nn.Linear(2, 3), "tanh", nn.Standardize())
    y = model.prepare(x).prepare(x + 100).predict(x)
    np.testing.assert_allclose(model[0].scale.numpy(), x.std(axis=0))
    np.testing.assert_allclose([y.mean(axis=0), y.std(axis=0)], [[0] * 3, [1] * 3], atol=1e-4)


def test_standardize_leaves_a_constant_column_at_zero():
    layer = nn.Standardize().prepare(np.full((7, 1), 0.1))
    assert layer.predict([[0.1], [1.1]]).ravel() == pytest.approx([0, 1])


def test_what_prepare_fixed_travels_in_the_state_dict():
    frame = pd.DataFrame(X * 9, columns=["a", "b"])
    first, second = (nn.Sequential(nn.Standardize(), nn.Linear(2, 1)) for _ in range(2))
    second.load_state_dict(first.prepare(frame).state_dict())
    assert np.array_equal(second(frame[["b", "a"]]).numpy(), first(X * 9).numpy())
