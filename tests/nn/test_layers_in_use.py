"""The image, normalisation and embedding layers under gradcheck, `jit` and `fit`."""

import copy

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses, nn, optim

DOUBLE = {"dtype": np.float64}
LAYERS = {
    "conv": lambda: nn.Conv2d(2, 2, 2, stride=(2, 1), padding=1, **DOUBLE),
    "grouped conv": lambda: nn.Conv2d(2, 4, 2, 1, 1, 2, 2, padding_mode="reflect", **DOUBLE),
    "pool": lambda: nn.MaxPool2d(2, stride=1, padding=1),
    "tiled pool": lambda: nn.MaxPool2d((1, 2)),
    "depthwise conv": lambda: nn.Conv2d(2, 2, 2, padding=1, groups=2, **DOUBLE),
    "batch norm": lambda: nn.BatchNorm(2, **DOUBLE),
    "layer norm": lambda: nn.LayerNorm(3, **DOUBLE),
    "embedding": lambda: nn.Embedding(5, 2, **DOUBLE),
}


def inputs(name, rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(5, size=(rows, 3)) if name == "embedding" else rng.random((rows, 2, 3, 3))


def classifier(name):
    trunk = nn.Sequential(LAYERS[name](), nn.Flatten())
    head = nn.Linear(trunk(inputs(name, 2)).shape[1], 2, **DOUBLE)
    first = [] if name == "embedding" else [nn.Conv2d(2, 2, 1, bias=False, **DOUBLE)]
    return nn.Sequential(*first, trunk, tn.tanh, head)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("name", LAYERS)
def test_derivatives_match_finite_differences(name, order):
    both = nn.Module()
    both.layer, x = LAYERS[name](), inputs(name, 2)
    both.x = Tensor(x) if name == "embedding" else nn.Parameter(x)

    def derivative():
        y = tn.sin(both.layer(both.x) + 1).mean()
        for _ in range(order - 1):
            y = sum(tn.sin(g + 1).mean() for g in tn.gradients(y, both.parameters()))
        return y

    tn.gradcheck(derivative, both)


@pytest.mark.parametrize("name", LAYERS)
def test_a_compiled_step_equals_the_eager_one(name):
    def trained(model, decorate):
        optimizer = optim.SGD(model.parameters(), lr=0.5)

        @decorate
        def step(x, y):
            optimizer.zero_grad()
            losses.cross_entropy(model(x), y).backward()
            optimizer.step()

        for seed in range(6):
            step(inputs(name, 4, seed), np.array([0, 1, 1, seed % 2]))
        return model.state_dict(), step

    model = classifier(name)
    eager, _ = trained(copy.deepcopy(model), lambda f: f)
    compiled, step = trained(model, tn.jit)
    assert step.native_calls >= 3
    for key in eager:
        np.testing.assert_allclose(compiled[key], eager[key], atol=1e-10)


def test_a_compiled_embedding_still_refuses_a_negative_number():
    look_up = tn.jit(lambda x, layer=nn.Embedding(5, 2): layer(x).sum())  # noqa: B008
    for number in range(4):
        look_up(np.array([number]))
    with pytest.raises(ValueError, match="got -1"):
        look_up(np.array([-1]))


@pytest.mark.parametrize("name", LAYERS)
def test_fit_learns_alike_in_native_code_and_eagerly(name):
    X = inputs(name, 33)  # which leaves one row over
    y = X.reshape(33, -1)[:, :2].mean(axis=1) > X.mean()  # two neighbours, which pooling may join
    histories = []
    for compile in True, False:
        tn.seed(0)
        model = classifier(name)
        options = {"optimizer": optim.Adam(model.parameters(), lr=0.03), "compile": compile}
        history = tn.fit(model, X, y, losses.cross_entropy, epochs=20, batch_size=16, **options)
        assert (history.native_steps > history.steps / 2) == compile
        histories.append(history["loss"])
    np.testing.assert_allclose(*histories, rtol=1e-6)
    assert histories[0][-1] < 0.8 * histories[0][0]
