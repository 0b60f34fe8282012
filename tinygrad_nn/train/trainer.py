"""One epoch of training or of validation."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..compiler import BatchLoop
from ..engine import random
from ..nn import Module
from ..nn.tables import chunks
from ..optim import Optimizer
from .steps import Measure, Step
from .tasks import Data, Tasks


class Trainer:
    """Takes the steps of `fit` in one process, and sums their tallies."""

    leads = True  # is this the process that shows progress?
    shuffle, drop_last = True, False

    def __init__(self, model: Module, tasks: Tasks, optimizer: Optimizer) -> None:
        self.model, self.tasks, self.optimizer = model, tasks, optimizer
        self.mixes_rows = any(m.mixes_rows and not m._frozen for m in model.modules())
        self.steps = 0

    def gather(self, mine: Any) -> list[Any]:
        """The value that each process passes."""
        return [mine]

    def synchronize(self) -> None:
        """Give all processes the same model and optimiser."""

    def start(self, data: Data, held: Data | None, batch_size: int, **compiling: Any) -> None:
        self.data, self.held, self.batch_size = data, held, batch_size
        self.step, arrays = self.step_and_arrays()
        self.step.clear_gradients()
        self.loop = BatchLoop(self.step, arrays, **compiling)
        if held is not None:
            self.held_loop = BatchLoop(Measure(self.tasks, held), held.arrays, **compiling)
            self.held_size = max(batch_size, chunks(held.x)[0].stop)

    def step_and_arrays(self) -> tuple[Step, list[np.ndarray]]:
        return Step(self.tasks, self.data, self.optimizer), self.data.arrays

    def order(self) -> np.ndarray:
        """The rows of the next epoch."""
        rows = self.generator().permutation(self.data.rows) if self.shuffle else self.data.rows
        whole = len(rows) - len(rows) % self.batch_size
        return rows[:whole] if self.drop_last and whole else rows

    def generator(self) -> np.random.Generator:
        return random.generator()

    def epoch(self) -> np.ndarray:
        rows, size = self.order(), self.batch_size
        # A last batch of one row has no batch statistics, so that row joins the batch before.
        if self.mixes_rows and len(rows) % size == 1 and len(rows) > size:
            return self.run(rows[: -size - 1], size) + self.run(rows[-size - 1 :], size + 1)
        return self.run(rows, size)

    def run(self, rows: np.ndarray, size: int) -> np.ndarray:
        results = self.loop.run(rows, size) if len(rows) else np.zeros((0, 1))
        self.steps += len(results)
        return results.sum(axis=0)

    def validate(self) -> np.ndarray | float:
        if self.held is None or not len(self.held.rows):
            return 0.0
        return self.held_loop.run(self.held.rows, self.held_size).sum(axis=0)
