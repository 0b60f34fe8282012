"""Ranks can share a batch only if its loss is a mean over the rows. This puts that to the test."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.trees import leaves, refilled
from ..nn.labels import Labels
from ..nn.module import evaluating
from .tasks import Data, OneTask, Tasks

PROBED_ROWS = 8


def check_means(tasks: Tasks, data: Data) -> None:
    """Raise unless, on a few rows, each task's loss is the mean of the rows' own losses."""
    for name, labels in data.labels.items():
        counts = labels.counts(np.float64)
        counts = np.ones(len(data.x)) if counts is None else counts
        rows = data.rows[counts[data.rows] > 0]
        if not len(rows):
            continue
        rows = rows[np.linspace(0, len(rows) - 1, PROBED_ROWS).astype(int)]
        with evaluating():
            whole, *each = _losses(tasks, name, data.x[rows], labels.rows(rows))
        mean = np.average(each, weights=counts[rows])
        if np.isfinite(whole) and not abs(whole - mean) <= 1e-4 * max(map(abs, each)) + 1e-12:
            what = f"that of {name!r}" if name else "this one"
            raise ValueError(
                f"With MPI a loss must be a mean over the rows, but {what} is {whole:.4g} on "
                f"{len(rows)} rows whose own losses have the mean {mean:.4g}. "
                "Leave out any sum over the rows, and any root or ratio of means."
            )


def _losses(tasks: Tasks, name: str, x: np.ndarray, labels: Labels) -> list[float]:
    """The loss of all rows together, and then that of each: twice over, to make it a batch."""
    scores: Any = tasks.trunk(Tensor(x))
    if not isinstance(tasks, OneTask):
        scores = tasks.heads[name](scores)

    def loss(rows: np.ndarray) -> float:
        its = refilled(
            scores, (t[rows] if np.shape(t)[:1] == (len(x),) else t for t in leaves(scores))
        )
        chosen = Labels(*(None if part is None else Tensor(part) for part in labels.rows(rows)))
        if isinstance(tasks, OneTask):
            return chosen.loss(tasks.loss, its).item()
        return chosen.labelled_loss(tasks.heads[name].loss, its).item()

    return [loss(np.arange(len(x))), *(loss(np.array([row, row])) for row in range(len(x)))]
