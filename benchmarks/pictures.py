"""Time `draw` and `explain` on small and large graphs: python benchmarks/pictures.py [case ...]"""

import sys
import time

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses, nn


def neuron():
    w, b = Tensor(0.5, True, "w"), Tensor(-1.0, True, "b")
    return (tn.tanh(w * 3 + b) - 1) ** 2 + 0.1 * w**2


def penguins():
    X, targets = tn.datasets.penguins()
    trunk = nn.Sequential(nn.Standardize(), nn.MLP([3, 32, 32], output="relu"))
    heads = {"species": nn.Multiclass(3), "sex": nn.Binary(), "body_mass_g": nn.Regression()}
    return nn.MultiTaskNet(trunk, heads).prepare(X, targets).loss(X, targets)


def network(layers, width=256, rows=256):
    model = nn.MLP([width] * layers + [10], "tanh")
    X = np.random.default_rng(0).normal(size=(rows, width))
    return losses.cross_entropy(model(X), np.arange(rows) % 10)


def recurrence(operations):
    w = y = Tensor(0.9, True, "w")
    for _ in range(operations // 4):
        y = np.sin(w * y + 1) / 2
    return y


CASES = {
    "neuron": neuron,
    "penguins": penguins,
    "30-layers": lambda: network(30),
    "10000-nodes": lambda: recurrence(10_000),
    "100000-nodes": lambda: recurrence(100_000),
}
JOBS = {
    "draw to DOT": lambda y: tn.draw(y).source,
    "draw to SVG": lambda y: tn.draw(y).svg,
    "explain text": lambda y: str(tn.explain(y)),
    "explain NumPy": lambda y: tn.explain(y).python,
}


def seconds(job, y):
    """The best of up to five runs, as many as start within half a second."""
    times = []
    while len(times) < 5 and sum(times) < 0.5:
        start = time.perf_counter()
        job(y)
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    tn.seed(0)
    print(f"{'seconds':<14}" + "".join(f"{name:>15}" for name in JOBS))
    for case in sys.argv[1:] or CASES:
        y = CASES[case]()
        print(f"{case:<14}" + "".join(f"{seconds(job, y):>15.4f}" for job in JOBS.values()))
