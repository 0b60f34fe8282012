"""The training set as `prepare` shows it to each module, and statistics over it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np


class Unprepared(RuntimeError):
    """A module was used before it had learned what it needs from the training set."""

    def __init__(self, what: str, layer: Any = None, input: Any = None) -> None:
        super().__init__(what)
        self.layer, self.input = layer, input

    def __str__(self) -> str:
        return (
            f"{self.args[0]} must first be learned from the whole training set. Call "
            "model.prepare(X, targets) before using the model, or let tn.fit or tn.load do it."
        )


@dataclass
class Sample:
    """The training rows. Where they are spread over processes, `gather` reaches the others."""

    model: Any
    x: np.ndarray
    targets: Any
    weight: np.ndarray | None  # of each row: one of weight 0 is left out of every statistic
    gather: Callable[[Any], list[Any]] = lambda mine: [mine]  # each process's value, in a list

    def scales(
        self, parts: Iterable[tuple[np.ndarray, slice]], what: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of each column, from `(values, their rows)`.

        NaNs are left out, and a column that never changes gets the scale 1.
        """
        mine = [self._moments(values, rows) for values, rows in parts]
        every = [moments for theirs in self.gather(mine) for moments in theirs]
        counts, means, spreads = map(np.array, zip(*every, strict=True))
        count = counts.sum(axis=0)
        if not count.all():
            raise ValueError(f"The training rows hold no value of {what} with a weight above zero.")
        mean = (counts * means).sum(axis=0) / count
        spread = np.hypot.reduce(np.sqrt(counts / count) * np.hypot(spreads, means - mean))
        return np.asarray(mean), np.where(spread > 1e-12 * abs(mean), spread, 1.0)

    def _moments(self, values: np.ndarray, rows: slice) -> tuple[np.ndarray, ...]:
        """For each column: the weight of its values, their mean and their standard deviation."""
        values = values.astype(np.float64)
        weight = np.ones(len(values)) if self.weight is None else self.weight[rows]
        gaps = np.isnan(values)
        gaps[weight == 0] = True
        values[gaps] = 0

        def total(each: np.ndarray) -> np.ndarray:
            return np.tensordot(weight, each, axes=1)

        count = total(~gaps)
        divisor = np.where(count == 0, 1, count)
        mean = total(values) / divisor
        values -= mean
        values[gaps] = 0
        unit = abs(values).max(initial=1e-300, axis=0)  # in which no square overflows or vanishes
        values /= unit
        return count, mean, unit * np.sqrt(total(values * values) / divisor)
