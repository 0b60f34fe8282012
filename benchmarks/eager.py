"""The engine with no compiler, beside PyTorch: training loops, scalar graphs and import time.

Run `python benchmarks/eager.py`. Each time is the least of several runs. Both libraries start
from the same weights and see the same batches, and the table shows the loss that each reaches
in one epoch. PyTorch runs with its default Adam, and with `fused=True`.
"""

import gc
import os
import subprocess
import sys
import tempfile

import numpy as np
import torch
from timing import least_of_each

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim

NETWORKS = [
    ([4, 16, 3], 16),
    ([64, 64, 10], 32),
    ([32, 128, 128, 8], 128),
    ([784, 256, 128, 10], 128),
]
STEPS = 50


def our_epoch(model, X, y, batches):
    opt = optim.Adam(model.parameters())

    def epoch():
        for rows in batches:
            loss = losses.cross_entropy(model(X[rows]), y[rows])
            opt.zero_grad()
            loss.backward()
            opt.step()
        return loss.item()

    return epoch


def their_epoch(model, X, y, batches, fused):
    layers = []
    for ours in model.layers:
        layer = torch.nn.Linear(*ours.weight.shape)
        layer.weight.data = torch.tensor(ours.weight.numpy().T.copy())
        layer.bias.data = torch.tensor(ours.bias.numpy())
        layers += [layer, torch.nn.ReLU()]
    net = torch.nn.Sequential(*layers[:-1])
    opt = torch.optim.Adam(net.parameters(), fused=fused)
    X, y, batches = map(torch.tensor, (X, y, batches))

    def epoch():
        for rows in batches:
            loss = torch.nn.functional.cross_entropy(net(X[rows]), y[rows])
            opt.zero_grad()
            loss.backward()
            opt.step()
        return loss.item()

    return epoch


def training():
    print("Hand-written loop (float32, ReLU, cross-entropy, Adam), µs a step")
    print(
        f"{'layers, batch':22}{'ours':>8}{'PyTorch':>9}{'ratio':>7}{'fused':>7}{'ratio':>7}   loss"
    )
    for sizes, batch in NETWORKS:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(STEPS * batch, sizes[0])).astype(np.float32)
        y = (X @ rng.normal(size=(sizes[0], sizes[-1]))).argmax(axis=1)
        data = nn.MLP(sizes), X, y, rng.permutation(len(X)).reshape(STEPS, batch)
        epochs = our_epoch(*data), their_epoch(*data, fused=None), their_epoch(*data, fused=True)
        reached = ", ".join(f"{epoch():.4f}" for epoch in epochs)
        ours, theirs, fused = (seconds / STEPS * 1e6 for seconds in least_of_each(epochs))
        name = f"{'-'.join(map(str, sizes))}, {batch}"
        print(f"{name:22}{ours:8.0f}{theirs:9.0f}{theirs / ours:7.2f}", end="")
        print(f"{fused:7.0f}{fused / ours:7.2f}   {reached}")


def scalar_graph(leaf, tanh, operations):
    """A chain of neurons, one number at a time, as in micrograd."""
    w, b, y = leaf(0.9), leaf(0.1), leaf(0.5)
    for _ in range(operations // 4):
        y = tanh(w * y + b) * 1.01
    y.backward()
    return w.grad.item()


def scalars():
    print("\nScalar graph, forward and backward, µs an operation")
    print(f"{'operations':22}{'ours':>8}{'PyTorch':>9}{'ratio':>7}   gradient")
    for count in (20, 1000, 20_000):
        runs = (
            lambda n=count: scalar_graph(lambda x: tn.Tensor(x, requires_grad=True), tn.tanh, n),
            lambda n=count: scalar_graph(
                lambda x: torch.tensor(x, requires_grad=True), torch.tanh, n
            ),
        )
        ours, theirs = (seconds / count * 1e6 for seconds in least_of_each(runs))
        found = ", ".join(f"{run():.5f}" for run in runs)
        print(f"{count:<22,}{ours:8.2f}{theirs:9.2f}{theirs / ours:7.2f}   {found}")


def imports():
    def milliseconds(module):
        code = f"from time import perf_counter as t; s = t(); import {module}; print(t() - s)"
        with tempfile.TemporaryDirectory() as cache:  # bytecode, as an installed package has it
            env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
            runs = (
                subprocess.check_output([sys.executable, "-c", code], env=env) for _ in range(9)
            )
            return 1e3 * min(map(float, runs))

    ours, theirs = milliseconds("tinygrad_nn"), milliseconds("numpy")
    print(f"\nimport tinygrad_nn {ours:.0f} ms, numpy {theirs:.0f} ms: {ours / theirs:.2f} times")


if __name__ == "__main__":
    tn.seed(0)
    gc.freeze()  # or each full collection walks all of PyTorch's modules
    training()
    scalars()
    imports()
