"""Lesson 1. Backpropagation by hand.

First one neuron, drawn with the chain rule on every edge. Then a network with one hidden layer,
whose gradient is found in four ways that agree: the textbook's formulas, `backward()`, finite
differences, and the formulas that `tn.explain` derives.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses


def neuron():
    """The squared error of y = tanh(wx + b), where the target is 1."""
    x = Tensor(2.0, name="x")
    w = Tensor(0.8, requires_grad=True, name="w")
    b = Tensor(-1.0, requires_grad=True, name="b")
    y = tn.tanh((w * x + b).named("a")).named("y")
    loss = ((y - 1) ** 2).named("loss")
    loss.backward()
    chain = 2 * (y - 1) * (1 - y**2) * x  # ∂loss/∂y × ∂y/∂a × ∂a/∂w
    print(f"∂loss/∂w is {chain:.6f} by hand, and {w.grad:.6f} by backward().\n")
    tn.draw(loss).save("01_backpropagation.png")
    return chain.item(), w.grad.item()


def cost(X, T, W, w0, V, v0):
    """C = −Σ T log Y, where Z = sigmoid(XW + w0) and Y = softmax(ZV + v0)."""
    Z = tn.sigmoid(X @ W + w0).named("Z")
    return losses.cross_entropy((Z @ V + v0).named("S"), T, reduction="sum").named("C")


def by_hand(X, T, W, w0, V, v0):
    """The textbook's formulas, in plain NumPy."""
    Z = 1 / (1 + np.exp(-(X @ W + w0)))
    Y = np.exp(Z @ V + v0)
    Y /= Y.sum(axis=1, keepdims=True)
    output_error = Y - T
    hidden_error = output_error @ V.T * Z * (1 - Z)
    return {
        "W": X.T @ hidden_error,
        "w0": hidden_error.sum(axis=0),
        "V": Z.T @ output_error,
        "v0": output_error.sum(axis=0),
    }


def by_finite_differences(arrays, name, h=1e-5):
    """Nudge each entry of one array both ways. That is two forward passes for every weight."""

    def nudged(change):
        values = arrays | {name: arrays[name] + change}
        return cost(**{key: Tensor(value) for key, value in values.items()}).item()

    shape = arrays[name].shape
    nudges = h * np.eye(arrays[name].size).reshape(-1, *shape)
    return np.reshape([(nudged(nudge) - nudged(-nudge)) / (2 * h) for nudge in nudges], shape)


def network(seed=0):
    """For each weight array, how far the other three methods are from the textbook's."""
    rng = np.random.default_rng(seed)
    shapes = {"W": (4, 5), "w0": (5,), "V": (5, 3), "v0": (3,)}
    arrays = {"X": rng.normal(size=(8, 4)), "T": np.eye(3)[rng.integers(3, size=8)]}
    arrays |= {name: rng.normal(size=shape) for name, shape in shapes.items()}
    tensors = {key: Tensor(a, requires_grad=key in shapes, name=key) for key, a in arrays.items()}

    C = cost(**tensors)
    C.backward()
    derivation = tn.explain(C)
    print(derivation)
    generated = {}
    exec(derivation.python, generated)  # defines gradients(), in plain NumPy
    explained = generated["gradients"](**arrays)

    print("\nLargest difference from the formulas written by hand:")
    print(f"{'':8}{'backward()':>12}{'tn.explain':>12}{'finite differences':>20}")
    gaps = {}
    for name, textbook in by_hand(**arrays).items():
        others = tensors[name].grad.numpy(), explained[name], by_finite_differences(arrays, name)
        gaps[name] = [abs(other - textbook).max() for other in others]
        print("∂C/∂{:4}{:12.0e}{:12.0e}{:20.0e}".format(name, *gaps[name]))
    return gaps


if __name__ == "__main__":
    neuron()
    network()
