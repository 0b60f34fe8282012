from itertools import permutations, product

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3))
Y = {"up": X[:, 0], "down": RNG.normal(size=30), "sign": X[:, 1] > 0}


def make(weights):
    tn.seed(1)
    heads = {"up": nn.Regression(), "down": nn.Regression(), "sign": nn.Binary()}
    return nn.MultiTaskNet(nn.MLP([3, 2], output="tanh", dtype=float), heads, weights).prepare(X, Y)


def gradient(loss, module):
    return np.concatenate([g.numpy().ravel() for g in tn.gradients(loss, module.parameters())])


def every_pcgrad(gradients):
    """Algorithm 1 of Yu et al. (2020), for each order in which the tasks can meet."""

    def projected(g, others):
        for other in others:
            g = g - min(g @ other, 0) / (other @ other) * other
        return g

    each = [
        [projected(g, order) for order in permutations(np.delete(gradients, i, axis=0))]
        for i, g in enumerate(gradients)
    ]
    return np.array([sum(choice) for choice in product(*each)])


def test_uncertainty_is_the_formula_of_kendall_gal_and_cipolla():
    net, sigma = make("uncertainty"), {"up": 2.0, "down": 0.5, "sign": 3.0}
    for name, parameter in net.weighting.log_variances.items():
        parameter.assign(np.log(sigma[name] ** 2))
    each = {name: loss.item() / sigma[name] ** 2 for name, loss in net.losses(X, Y).items()}
    expected = each["up"] / 2 + each["down"] / 2 + each["sign"] + np.log(2 * 0.5 * 3)
    assert net.loss(X, Y).item() == pytest.approx(expected)


def test_pcgrad_is_the_algorithm_of_yu_et_al_in_a_random_order():
    gradients = np.array([[1, 0, 0.2], [-0.6, 1, 0], [-0.7, -0.9, 0.1]])
    possible, seen = every_pcgrad(gradients), set()
    for _ in range(60):
        distances = abs(possible - nn.PCGrad().merge(gradients)).max(axis=1)
        assert distances.min() < 1e-12
        seen.add(distances.argmin())
    assert len(seen) == len(np.unique(possible.round(9), axis=0)) > 1


def test_backward_gives_pcgrad_to_the_trunk_and_their_own_gradients_to_the_heads():
    net, plain = make("pcgrad"), make(None)
    own = np.array([gradient(loss / 3, net.trunk) for loss in net.losses(X, Y).values()])
    assert (own @ own.T).min() < 0
    loss, mean = net.loss(X, Y), plain.loss(X, Y)
    assert loss.item() == pytest.approx(mean.item())
    assert abs(every_pcgrad(own) - gradient(loss, net.trunk)).max(axis=1).min() < 1e-12
    np.testing.assert_allclose(gradient(loss, net.heads["up"]), gradient(mean, plain.heads["up"]))


@pytest.mark.parametrize("tiny", [-1e-30, -1e-43, 0])
def test_pcgrad_stays_finite_when_a_gradient_vanishes(tiny):
    trunk = nn.Linear(2, 1, bias=False)
    each = {k: trunk(np.float32(g)).sum() for k, g in {"a": [2, 2], "b": [2 * tiny, 0]}.items()}
    nn.PCGrad()(each, {"a": 1, "b": 1}, trunk).backward()
    np.testing.assert_allclose(trunk.weight.grad.numpy().ravel(), [tiny == 0, 1], atol=1e-6)


def test_users_bring_their_own_methods():
    class FirstTaskOnly(nn.GradientWeighting):
        def merge(self, gradients):
            return gradients[0]

    net = make(lambda losses: losses["up"] * losses["sign"])
    each = net.losses(X, Y)
    assert net.loss(X, Y).item() == pytest.approx(each["up"].item() * each["sign"].item())
    net = make(FirstTaskOnly())
    expected = gradient(net.losses(X, Y)["up"] / 3, net.trunk)
    np.testing.assert_allclose(gradient(net.loss(X, Y), net.trunk), expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("gradnorm", "'uncertainty', 'pcgrad'"),
        ({"left": 1}, r"names \['left'\]"),
        ({"up": -1}, "from 0 up"),
        (dict.fromkeys(Y, 0), "weight above 0"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        make(weights)
