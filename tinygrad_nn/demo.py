"""The whole library in a few seconds: check gradients, train, score and draw."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import numpy as np

from . import datasets, nn
from .engine import seed
from .engine.checking import gradcheck
from .pictures import draw
from .train import fit


def main() -> None:
    """Train one network on three questions about penguins, and draw its graph in this folder."""
    X, targets = datasets.penguins()

    def rows(chosen: np.ndarray) -> tuple[np.ndarray, Any]:
        return X[chosen], {name: column[chosen] for name, column in targets.items()}

    numbers = np.arange(len(X))
    training, held_out = rows(numbers % 5 != 0), rows(numbers % 5 == 0)
    seed(0)
    net = nn.MultiTaskNet(
        nn.Sequential(nn.Standardize(), nn.MLP([3, 16, 16], output="relu")),
        heads={"species": nn.Multiclass(3), "sex": nn.Binary(), "body_mass_g": nn.Regression()},
    ).prepare(*training)
    print(f"One network learns species, sex and body mass from {len(training[0])} penguins.\n")

    batch = rows(numbers % 11 == 8)
    gradcheck(lambda: net.loss(*batch), net)
    print(f"gradcheck: the gradients of all {len(net.parameters())} parameters are right.\n")

    start = time.perf_counter()
    history = fit(net, *training, epochs=200, compile=True)
    print(
        f"Trained for {history.epochs} epochs in {time.perf_counter() - start:.2f} s, compiling "
        f"included: {history.native_steps} of {history.steps} steps ran as native code."
    )

    print(f"\nScores on the {len(held_out[0])} penguins held out:")
    for name, score in net.score(*held_out).items():
        print(f"  {name:<12} {net.heads[name].metric:<9} {score:.3f}")

    loss = net.loss(*batch)
    loss.backward()
    path = Path("penguins.svg")
    copies = (Path(f"penguins-{n}.svg") for n in range(2, 10**6))
    while path.exists():
        path = next(copies)
    print(f"\nThe graph is in {draw(loss).save(path).resolve()}")
