"""Time the image, normalisation and embedding layers beside PyTorch's eager ones, in float32.

Run `python benchmarks/layers.py`, or name what to time: `python benchmarks/layers.py Conv2d CNN`.
Each time is the least of several runs. The backward pass finds the gradients of the input and of
the parameters. Inputs are contiguous arrays of shape (batch, channels, height, width). "CNN" is a
whole training step of two convolutions, two poolings and a linear layer, with Adam.
"""

import sys

import numpy as np
import torch
from timing import least_seconds

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim

CASES = [  # the layer, its arguments, the input's shape
    ("Conv2d", (1, 16, 3, 1, 1), (32, 1, 8, 8)),
    ("Conv2d", (1, 32, 3, 1, 1), (64, 1, 28, 28)),
    ("Conv2d", (6, 16, 5), (64, 6, 14, 14)),
    ("Conv2d", (32, 64, 3, 1, 1), (64, 32, 14, 14)),
    ("Conv2d", (64, 64, 3, 1, 1), (32, 64, 32, 32)),
    ("Conv2d", (3, 64, 7, 2, 3), (8, 3, 224, 224)),
    ("Conv2d", (128, 256, 3, 2, 1), (16, 128, 28, 28)),
    ("Conv2d", (512, 512, 3, 1, 1), (16, 512, 7, 7)),
    ("Conv2d", (3, 32, 3, 1, 1), (128, 3, 32, 32)),
    ("Conv2d", (16, 32, 5, 1, 2), (100, 16, 14, 14)),
    ("Conv2d", (32, 32, 3, 1, 1), (1, 32, 128, 128)),
    ("Conv2d", (256, 64, 1), (16, 256, 14, 14)),
    ("Conv2d", (64, 64, 3, 1, 1, 1, 64), (32, 64, 16, 16)),  # depthwise
    ("MaxPool2d", (2,), (64, 32, 28, 28)),
    ("MaxPool2d", (3, 2, 1), (8, 64, 112, 112)),
    ("BatchNorm", (64,), (32, 64)),
    ("BatchNorm", (32,), (64, 32, 28, 28)),
    ("LayerNorm", (64,), (32, 64)),
    ("LayerNorm", (256,), (32, 128, 256)),
    ("Embedding", (100, 16), (32, 4)),
    ("Embedding", (10_000, 128), (64, 128)),
]


def milliseconds(function):
    return 1e3 * least_seconds(function, runs=4)  # outlasts the other library's spinning threads


def time_layer(layer, x, g):
    def forward_and_backward():
        for tensor in (x, *layer.parameters()):
            tensor.grad = None
        layer(x).backward(g)

    return milliseconds(lambda: layer(x)), milliseconds(forward_and_backward)


def compare(name, arguments, shape):
    rng = np.random.default_rng(0)
    peer = name if name != "BatchNorm" else "BatchNorm2d" if len(shape) == 4 else "BatchNorm1d"
    ours, theirs = getattr(nn, name)(*arguments), getattr(torch.nn, peer)(*arguments)
    theirs.load_state_dict({key: torch.tensor(value) for key, value in ours.state_dict().items()})
    real = name != "Embedding"
    x = rng.standard_normal(shape, np.float32) if real else rng.integers(arguments[0], size=shape)
    our_x, their_x = tn.Tensor(x, requires_grad=real), torch.tensor(x, requires_grad=real)
    y = ours(our_x).numpy()
    np.testing.assert_allclose(y, theirs(their_x).detach().numpy(), atol=1e-4)
    g = np.empty_like(y)  # each side gets the gradient in the memory layout of its own output
    g[...] = rng.standard_normal(y.shape)
    return (
        time_layer(ours, our_x, tn.Tensor(g)),
        time_layer(theirs, their_x, torch.tensor(g).contiguous()),
    )


def cnn(layers, relu, normalise):
    def block(n_in, n_out):
        conv = layers.Conv2d(n_in, n_out, 3, padding=1)
        return conv, *([normalise(n_out)] if normalise else []), relu, layers.MaxPool2d(2)

    head = layers.Flatten(), layers.Linear(32 * 7 * 7, 10)
    return layers.Sequential(*block(1, 16), *block(16, 32), *head)


def training_step(model, adam, loss):
    optimizer = adam(model.parameters())

    def step(x, y):
        optimizer.zero_grad()
        loss(model(x), y).backward()
        optimizer.step()

    return step


def compare_steps(normalised):
    """A step on 64 images of 28 × 28: ours eager, ours compiled, and PyTorch's."""
    rng = np.random.default_rng(0)
    x, y = rng.random((64, 1, 28, 28), np.float32), rng.integers(10, size=64)
    ours = cnn(nn, tn.relu, normalised and nn.BatchNorm)
    theirs = cnn(torch.nn, torch.nn.ReLU(), normalised and torch.nn.BatchNorm2d)
    eager = training_step(ours, optim.Adam, losses.cross_entropy)
    compiled = tn.jit(eager)
    peer = training_step(theirs, torch.optim.Adam, torch.nn.functional.cross_entropy)
    return (
        milliseconds(lambda: eager(x, y)),
        min(milliseconds(lambda: compiled(x, y)) for _ in range(2)),  # the first round compiles
        milliseconds(lambda: peer(torch.from_numpy(x), torch.from_numpy(y))),
    )


def main(names):
    print("| layer | input | forward, ms | PyTorch | ratio | with backward | PyTorch | ratio |")
    print("| --- " * 8 + "|")
    for name, arguments, shape in CASES:
        if name in names or not names:
            pairs = zip(*compare(name, arguments, shape), strict=True)
            cells = " | ".join(f"{a:.3g} | {b:.3g} | {a / b:.2f}" for a, b in pairs)
            print(f"| {name}({', '.join(map(str, arguments))}) | {shape} | {cells} |")
    if "CNN" in names or not names:
        print("\n| training step | eager, ms | compiled | PyTorch |\n" + "| --- " * 4 + "|")
        for name, normalised in ("CNN", False), ("CNN with BatchNorm", True):
            print("| {} | {:.3g} | {:.3g} | {:.3g} |".format(name, *compare_steps(normalised)))


if __name__ == "__main__":
    main(sys.argv[1:])
