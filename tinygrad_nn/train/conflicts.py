"""Which tasks pull hardest on the trunk, and which pull against each other?"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ..compiler import BatchLoop
from ..engine import Tensor, as_tensor
from ..engine.mode import switched
from ..nn import MultiTaskNet
from ..nn.gradients import flat_gradient, trainable
from ..nn.labels import Labels
from ..nn.module import evaluating
from ..nn.tables import as_features, as_table
from .fitting import fit
from .history import History
from .plots import as_text, new_figure
from .steps import Measure
from .tasks import Data

MOST_ROWS = 2048


@dataclass(repr=False)
class Conflicts:
    """After each epoch: `norms[task]` of each task's gradient on the trunk, and the
    `cosines[task, other]` between them. A cosine below 0 is a conflict."""

    norms: dict[str, np.ndarray]
    cosines: dict[tuple[str, str], np.ndarray]
    history: History

    def __repr__(self) -> str:
        total = sum(norms.mean() for norms in self.norms.values()) or 1
        pulls = [["task", "mean norm", "last norm", "share"]] + [
            [task, f"{norms.mean():.3g}", f"{norms[-1]:.3g}", f"{norms.mean() / total:.0%}"]
            for task, norms in self.norms.items()
        ]
        pairs = [["tasks", "mean cosine", "last cosine", "epochs in conflict"]] + [
            [" and ".join(pair), f"{c.mean():+.2f}", f"{c[-1]:+.2f}", f"{(c < 0).mean():.0%}"]
            for pair, c in self.cosines.items()
        ]
        return f"{as_table(pulls)}\n\n{as_table(pairs)}"

    def plot(self) -> Any:
        """A Matplotlib figure of the norms and the cosines, by epoch."""
        figure, (left, right) = new_figure(2, width=4.8)
        pairs = {" and ".join(pair): cosines for pair, cosines in self.cosines.items()}
        for axes, curves in (left, self.norms), (right, pairs):
            lines = [axes.plot(np.arange(len(curve)) + 1, curve)[0] for curve in curves.values()]
            axes.legend(lines, list(map(as_text, curves)), fontsize="small")
        left.set(title="gradient norm on the trunk", xlabel="epoch", ylim=(0, None))
        right.set(title="cosine between gradients", xlabel="epoch", ylim=(-1.05, 1.05))
        right.axhspan(-1.05, 0, color="red", alpha=0.06)
        return figure


class _Dots(Measure):
    """The dot product of each task's gradient on the trunk with each other's."""

    def __call__(self, *batch: Tensor) -> list[Tensor]:
        shared = trainable(self.tasks.trunk.parameters())
        with evaluating(), switched(recording=True):
            losses, _ = self.losses(batch)
        each = [flat_gradient(losses[name], shared) for name in self.weighted]
        gradients = as_tensor(np.stack(each), np.float64)
        return list((gradients @ gradients.T).ravel())


def task_conflicts(net: MultiTaskNet, X: Any, targets: Any, **options: Any) -> Conflicts:
    """Train `net` as `fit(net, X, targets, **options)` would, and measure after each epoch.

    The gradients are those of the tasks' own losses, before any weights and with no dropout, on
    all rows of `X`, or on 2,048 of them drawn once.
    """
    if not isinstance(net, MultiTaskNet) or not trainable(net.trunk.parameters()):
        raise ValueError("task_conflicts needs a MultiTaskNet whose trunk is not frozen.")
    if options.get("comm") is not None:
        raise TypeError("task_conflicts would measure one rank's rows only. Run it without comm.")
    callback, found = options.pop("callback", None), []
    probe: list[Any] = []  # made after the first epoch, when the net is prepared

    def measure(history: History) -> Any:
        if not probe:
            probe.extend(_probe(net, X, targets, options))
        loop, data = probe
        found.append(loop.run(data.rows, len(data.rows))[0])
        return callback and callback(history)

    history = fit(net, X, targets, callback=measure, **options)
    if not found:
        raise ValueError("task_conflicts needs at least one epoch.")
    names = list(probe[1].labels)
    dots = np.reshape(found, (-1, len(names), len(names)))
    norms = np.sqrt(dots.diagonal(axis1=1, axis2=2))
    lengths = norms[:, :, None] * norms[:, None, :]
    cosines = dots / np.where(lengths == 0, 1, lengths)
    pairs = combinations(enumerate(names), 2)
    return Conflicts(
        dict(zip(names, norms.T, strict=True)),
        {(a, b): cosines[:, i, j] for (i, a), (j, b) in pairs},
        history,
    )


def _probe(net: MultiTaskNet, X: Any, targets: Any, options: Any) -> tuple[BatchLoop, Data]:
    x = as_features(X, net.feature_names)
    given = net.by_head(targets, len(x), ())
    labels: dict[str, Labels] = net.encode(x, targets, options.get("weight"))
    rows = np.random.default_rng(0).permutation(len(x))[:MOST_ROWS]
    data = Data(x, {name: labels[name] for name in given}, rows)
    compile, passes = options.get("compile", "auto"), options.get("epochs", 100)
    return BatchLoop(_Dots(net, data), data.arrays, compile, passes), data
