"""Did sharing help? One network for all tasks, against one network for each."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..engine import random
from ..nn import Linear, Module, MultiTaskNet, Uncertainty
from ..nn.classifiers import Classifier
from ..nn.gradients import trainable
from ..nn.tables import as_features, as_table, as_values, as_weights, column_names
from .fitting import fit
from .plots import as_text, new_figure
from .state import seeded
from .tasks import split_rows


@dataclass(repr=False)
class Comparison:
    """Held-out scores: `shared[task]` and `alone[task]` each have one for every seed."""

    shared: dict[str, np.ndarray]
    alone: dict[str, np.ndarray]
    metrics: dict[str, str]

    def verdict(self, task: str) -> str:
        """Has it "helped" or "hurt" by over two standard errors, or is that "unclear"?"""
        gains = self.shared[task] - self.alone[task]
        mean, spread, count = _summary(gains)
        if not abs(mean) > 2 * spread / np.sqrt(max(count, 1)):
            return "unclear"
        return "helped" if mean > 0 else "hurt"

    def __repr__(self) -> str:
        rows = [["task", "score", "shared", "alone", "gain", "sharing"]]
        for task, shared in self.shared.items():
            alone = self.alone[task]
            cells = _cell(shared), _cell(alone), _cell(shared - alone, sign="+")
            rows.append([task, self.metrics[task], *cells, self.verdict(task)])
        return as_table(rows)

    def plot(self) -> Any:
        """A Matplotlib figure: a line for each seed, and the mean with its standard deviation."""
        figure, panels = new_figure(len(self.shared), width=2.8)
        for task, axes in zip(self.shared, panels, strict=True):
            pairs = np.stack([self.alone[task], self.shared[task]])
            axes.plot([0, 1], pairs, color="silver", marker=".", linewidth=1)
            means, spreads, _ = zip(*map(_summary, pairs), strict=True)
            axes.errorbar([0, 1], means, spreads, marker="o", capsize=4)
            axes.set_xticks([0, 1], ["alone", "shared"])
            title = f"{as_text(task)}: {self.verdict(task)}"
            axes.set(title=title, ylabel=f"held-out {self.metrics[task]}", xlim=(-0.4, 1.4))
        return figure


def compare_sharing(
    net: MultiTaskNet | Callable[[], MultiTaskNet],
    X: Any,
    targets: Any,
    seeds: int | Iterable[int] = 5,
    test: float | tuple[Any, Any] = 0.2,
    optimizer: Callable[[Any], Any] | None = None,
    **options: Any,
) -> Comparison:
    """Train the shared network and one network for each main task, and score both on new rows.

    `net` is a pattern, which is left as it is, or a function that builds one. `test` is a share of
    the rows, drawn anew for each seed, or `(X, targets)`. For one seed all networks start from the
    same weights and see the same batches. `optimizer` is a function of the parameters, such as
    `optim.AdamW`, and `options` go to `fit`.
    """
    seeds = list(seeds if isinstance(seeds, Iterable) else range(seeds))
    test = tuple(test) if isinstance(test, list) else test
    if not seeds or not (isinstance(test, tuple) or (isinstance(test, Real) and 0 < test < 1)):
        raise ValueError("Give at least one seed, and as test a share below 1 or (X, targets).")
    if optimizer is not None and not callable(optimizer):
        raise TypeError("Each network needs its own optimiser. Pass optimizer=lambda p: Adam(p).")
    if options.get("comm") is not None:
        raise TypeError("compare_sharing would score one rank's rows only. Run it without comm.")
    results = []
    for seed in seeds:
        with seeded(seed):
            start = _fresh(net)
            results.append(_trial(start, X, targets, seed, test, optimizer, dict(options)))
    metrics = {task: start.heads[task].metric for task in results[0][0]}
    shared, alone = (
        {task: np.array([result[side][task] for result in results]) for task in metrics}
        for side in (0, 1)
    )
    return Comparison(shared, alone, metrics)


def _trial(
    start: MultiTaskNet, X: Any, targets: Any, seed: int, test: Any, optimizer: Any, options: Any
) -> tuple[dict[str, float], dict[str, float]]:
    """The scores of the shared network and of the single ones, for one seed."""
    names = column_names(X, start.feature_names)
    x = as_features(X, names)
    columns = start.by_head(targets, len(x), start.main_tasks)
    start.feature_names, training = names, (x, columns)
    if not isinstance(test, tuple):
        _list_classes(start, x, columns)
        rows, held = split_rows(len(x), test, seed + 1)
        training, test = _subset(x, columns, rows), _subset(x, columns, held)
        if (weight := as_weights(options.get("weight"), len(x))) is not None:
            options["weight"] = weight[rows]
    state = random.get_state()

    def scores(net: MultiTaskNet) -> dict[str, float]:
        def its(X: Any, targets: Any, *weight: Any) -> Any:
            columns = start.by_head(targets, len(as_features(X, names)), start.main_tasks)
            return X, {k: v for k, v in columns.items() if k in net.heads}, *weight

        given = options.get("validation")
        own = {"validation": its(*given)} if isinstance(given, tuple | list) else {}
        random.set_state(state)
        own["optimizer"] = optimizer and optimizer(net.parameters())
        fit(net, *its(*training), **{"progress": False} | options | own)
        return net.score(*its(*test))

    alone: dict[str, float] = {}
    for task in start.main_tasks:
        twin = copy.deepcopy(start)
        single = MultiTaskNet(twin.trunk, {task: twin.heads[task]}, width=twin.width)
        single.feature_names = names
        alone |= scores(single)
    return scores(start), alone


def _subset(x: np.ndarray, columns: dict[str, Any], rows: np.ndarray) -> tuple[Any, Any]:
    return x[rows], {
        name: column.iloc[rows] if hasattr(column, "iloc") else as_values(column)[rows]
        for name, column in columns.items()
    }


def _list_classes(net: MultiTaskNet, x: np.ndarray, columns: dict[str, Any]) -> None:
    """Tell the heads of all classes, as a rare one may fall among the test rows alone."""
    for name, prepared in copy.deepcopy(net).prepare(x, columns).heads.items():
        if isinstance(head := net.heads[name], Classifier) and isinstance(prepared, Classifier):
            head.given = prepared.classes


def _fresh(net: Any) -> MultiTaskNet:
    """The network to start one seed from."""
    if isinstance(net, MultiTaskNet):
        return _redrawn(net)
    if isinstance(net, Module) or not isinstance(built := net(), MultiTaskNet):
        raise TypeError("compare_sharing needs a MultiTaskNet, or a function that builds one.")
    # A copy, or a trunk that `net()` reuses would have met the next seed's test rows.
    return copy.deepcopy(built)


def _redrawn(pattern: MultiTaskNet) -> MultiTaskNet:
    """A copy that has forgotten all that it was taught, but for its frozen parts."""
    net = copy.deepcopy(pattern)
    for module in net.modules():
        if module._frozen:
            continue
        if isinstance(module, Linear | Uncertainty):
            module.reset()
        for name in type(module).learned:
            setattr(module, name, None)
    known = {
        p for m in net.modules() if isinstance(m, Linear | Uncertainty) for p in m.parameters()
    }
    if not known.issuperset(trainable(net.parameters())):
        raise TypeError(
            "compare_sharing can draw new weights for Linear layers only. "
            "Pass a function that builds the network."
        )
    return net


def _summary(values: np.ndarray) -> tuple[float, float, int]:
    """Mean, standard deviation and count, over the seeds whose test rows held a label."""
    values = values[~np.isnan(values)]
    mean = values.mean() if len(values) else np.nan
    return mean, values.std(ddof=1) if len(values) > 1 else np.nan, len(values)


def _cell(values: np.ndarray, sign: str = "") -> str:
    mean, spread, count = _summary(values)
    return f"{mean:{sign}.3f}" + (f" ± {spread:.3f}" if count > 1 else "")
