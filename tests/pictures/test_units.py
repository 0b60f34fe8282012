"""The picture of a model's units and weights."""

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn


def test_a_small_network_shows_every_weight_and_its_arithmetic(words):
    model = nn.MLP([1, 2, 1], "tanh")
    for parameter, value in zip(
        model.parameters(), [[[2, -1]], [0.5, 0.25], [[3], [4]], [-7]], strict=True
    ):
        parameter.assign(value)
    picture = tn.draw(model, example=[0.5])
    assert picture.source.count(" -> ") == 7 and "after" not in words(picture)
    assert "h₁ = tanh(2 × 0.5 + 0.5) ≈ 0.91" in words(picture)
    assert "ŷ = 3 × 0.91 + 4 × (−0.24) + (−7) ≈ −5.26" in words(picture)
    assert "−5.26" not in tn.draw(model, example=[0.5], worksheet=True).source


def test_wide_and_deep_networks_are_elided(words):
    picture = tn.draw(nn.MLP([784] + [100] * 30 + [10]))
    assert all(part in words(picture) for part in ("777 more", "x₇₈₄", "27 more layers"))
    assert picture.source.count(" -> ") == 3 * 8 * 7


def test_heads_are_named_and_drawing_prepares_nothing(words):
    trunk = nn.Sequential(nn.Standardize(), nn.MLP([3, 8], output="relu"), nn.Dropout())
    net = nn.MultiTaskNet(trunk, {"kind": nn.Multiclass(3), "mass (g)": nn.Regression(hidden=[4])})
    text = words(tn.draw(net))
    assert "kind 3 units" in text and "mass (g) 1 unit" in text and "8 units, relu" in text
    assert trunk.layers[0].mean is None and net.training


@pytest.mark.parametrize(
    "form", [lambda t: t, lambda t: t.iloc[0], lambda t: dict(t.iloc[0]), pd.DataFrame.to_records]
)
def test_an_example_may_be_a_table_or_a_row_in_another_order(words, form):
    table = pd.DataFrame({"a": [1.25, 0.0], "b": [7.5, 0.0]})
    model = nn.MLP([2, 1]).prepare(table)
    assert "x₁ 1.25" in words(tn.draw(model, example=form(table[["b", "a"]])))


def test_an_empty_example_is_refused():
    with pytest.raises(ValueError, match="example is empty"):
        tn.draw(nn.MLP([2, 1]), example=pd.DataFrame(np.ones((0, 2))))


def test_the_wiring_comes_from_forward_not_from_the_attributes(words):
    class Residual(nn.Module):
        def __init__(self):
            self.first, self.last, self.middle = nn.Linear(2, 4), nn.Linear(4, 1), nn.Linear(4, 4)

        def forward(self, x):
            h = tn.tanh(self.first(x))
            return self.last(h + self.middle(h))

    text = words(tn.draw(Residual()))
    assert "2 → 4 → 4 → 4 → 1" in text and "with a skip from hidden 1" in text


def test_an_image_model_lists_its_layers_until_it_has_an_example(words):
    model = nn.Sequential(nn.Conv2d(1, 2, 3), "relu", nn.Flatten(), nn.MLP([8, 3]))
    listed = "Conv2d weight 2 × 1 × 3 × 3, bias 2 layers.1 relu layers.2 Flatten layers.3.layers.0"
    assert listed in words(tn.draw(model))
    assert "example=" not in words(tn.draw(model[0]))
    assert "8 units, after Conv2d, relu, Flatten" in words(
        tn.draw(model, example=np.ones((1, 1, 4, 4)))
    )
    with pytest.raises(ValueError, match="Conv2d"):
        tn.draw(model, example=[1.0, 2.0])


def test_a_head_that_is_left_out_takes_its_hidden_layer_with_it(words):
    heads = {f"t{i}": nn.Regression(hidden=[2] * (i > 2)) for i in range(6)}
    text = words(tn.draw(nn.MultiTaskNet(nn.MLP([3, 4]), heads)))
    assert "2 more heads left out" in text and "t3 1 unit" in text and "t4" not in text
