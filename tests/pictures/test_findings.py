"""Pictures point out what is wrong with a network, and nothing in a healthy one."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn

ROWS = np.random.default_rng(0).normal(size=(64, 3))


def findings(y):
    return "\n".join(tn.draw(y).findings)


def test_a_healthy_network_has_none():
    assert findings((nn.MLP([3, 8, 8, 2], "tanh")(ROWS) ** 2).mean()) == ""


@pytest.mark.parametrize(
    ("activation", "state"),
    [
        ("relu", "dead"),
        ("tanh", "saturated"),
        ("hard_swish", "dead"),
        (lambda x: x / (1 + abs(x)), "saturated"),
    ],
)
def test_idle_units_are_counted(activation, state, words):
    model = nn.MLP([3, 8, 1], activation)
    model.layers[0].bias.assign([-50, -50, 0, 0, 0, 0, 0, 0])
    assert f"2 of 8 units {state} for this batch" in words(tn.draw(model(ROWS).sum()))


def test_a_flat_part_of_a_steep_activation_is_not_saturation():
    model = nn.MLP([3, 8, 1], lambda x: x * tn.sigmoid(x))
    model.layers[0].bias.assign(np.full(8, 50.0))
    assert findings(model(ROWS).sum()) == ""


@pytest.mark.parametrize(("scale", "trend"), [(0.3, "vanishing"), (3, "exploding")])
def test_gradients_that_vanish_or_explode_in_thirty_layers(scale, trend, words):
    model = nn.MLP([3] * 31, "identity")
    for layer in model.layers:
        layer.weight.assign(scale * np.eye(3))
    text = words(tn.draw(model(ROWS).sum()))
    assert f"{trend} gradient" in text and "layers folded" in text


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_first_nan_stays_in_sight_in_a_folded_graph(words):
    y = Tensor(-1000.0, True)
    for step in range(200):
        y = np.log(y).named("culprit") if step == 100 else y + 1
    assert findings(y) == "culprit: first NaN: made by log"
    assert "culprit = log(" in words(tn.draw(y))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_masked_nan_is_not_blamed():
    x = Tensor([-1.0, 4.0], True, "x")
    masked = np.where(x > 0, np.sqrt(x), 0)
    assert "does not reach the result" in findings(masked)
    assert findings(np.log(masked - 1)).endswith("first NaN: made by log")


def test_a_nan_weight_is_named_and_not_taken_for_saturation():
    model = nn.MLP([3, 8, 1])
    model.layers[0].weight.data[0, 0] = np.nan
    model.layers[0].bias.assign(np.ones(8))
    assert findings(model(ROWS).sum()) == "W₁: first NaN: already in W₁"


def test_an_infinite_gradient_of_a_finite_value():
    assert "x: first infinity of the backward pass" in findings(np.sqrt(Tensor(0.0, True, "x")))


def test_parameters_that_no_gradient_reaches():
    model = nn.MLP([3, 4, 1], "tanh")
    model.spare = nn.Linear(2, 2)
    assert "no gradient reaches spare.weight, spare.bias" in findings(model(ROWS).sum())
    model.layers[1].weight.assign(np.zeros((4, 1)))
    assert "no gradient reaches W₁" in findings(model(ROWS).sum())
    gate, w = Tensor(1.0, True, "gate"), Tensor(1.0, True, "w")
    assert findings((gate > 0) * w) == "gate: no gradient reaches gate"
