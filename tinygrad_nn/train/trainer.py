"""One epoch of training or of validation."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..compiler import BatchLoop
from ..engine import Array, Tensor, as_tensor, random
from ..nn import Module
from ..nn.module import evaluating
from ..nn.tables import chunks
from ..optim import Optimizer
from .tasks import Data, Tasks


class Trainer:
    """Takes the steps of `fit`, in one process. `parallel.py` spreads them over several.

    An epoch gives a tally: for each task the sum of its losses and the count of its labels.
    """

    leads = True  # is this the process that shows progress?

    def __init__(self, model: Module, tasks: Tasks, optimizer: Optimizer) -> None:
        self.model, self.tasks, self.optimizer = model, tasks, optimizer
        self.parameters = list(dict.fromkeys([*model.parameters(), *optimizer.params]))
        self.steps = 0

    def gather(self, mine: Any) -> list[Any]:
        """The value that each process passes."""
        return [mine]

    def synchronize(self) -> None:
        """Give all processes the same model and optimiser."""

    def start(self, data: Data, held: Data | None, batch_size: int, **compiling: Any) -> None:
        self.data, self.held, self.batch_size = data, held, batch_size
        self.loop = BatchLoop(self.step, self.arrays(), **compiling)
        # A last batch of one row has no batch statistics, so that row joins the batch before.
        alone = len(data.rows) % batch_size == 1 and len(data.rows) > batch_size
        self.long_tail = alone and any(module.mixes_rows for module in self.model.modules())
        if held is not None:
            self.held_loop = BatchLoop(self.measure, held.arrays, **compiling)
            self.held_size = max(batch_size, chunks(held.x)[0].stop)
        self.clear_gradients()

    def arrays(self) -> list[np.ndarray]:
        return self.data.arrays

    def epoch(self, shuffle: bool) -> np.ndarray:
        rows, size = self.data.rows, self.batch_size
        rows = random.generator().permutation(rows) if shuffle else rows
        if self.long_tail:
            return self.run(rows[: -size - 1], size) + self.run(rows[-size - 1 :], size + 1)
        return self.run(rows, size)

    def run(self, rows: np.ndarray, size: int) -> np.ndarray:
        results = self.loop.run(rows, size) if len(rows) else np.zeros((0, 1))
        self.steps += len(results)
        return results.sum(axis=0)

    def step(self, *batch: Tensor) -> list[Tensor]:
        losses, counts, _ = self.tasks.task_losses(*self.data.unpack(batch))
        self.backward(losses, counts, batch)
        self.optimizer.step()
        self.clear_gradients()
        return _tally(losses, counts)

    def backward(self, losses: dict[str, Tensor], counts: dict[str, Array], batch: Any) -> None:
        finite(self.tasks.combine(losses, counts)).backward()

    def clear_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def validate(self) -> np.ndarray | float:
        if self.held is None or not len(self.held.rows):
            return 0.0
        return self.held_loop.run(self.held.rows, self.held_size).sum(axis=0)

    def measure(self, *batch: Tensor) -> list[Tensor]:
        assert self.held is not None
        with evaluating():
            losses, counts, _ = self.tasks.task_losses(*self.held.unpack(batch))
        nothing = dict.fromkeys(self.held.labels, 0.0)  # no feature is hidden in validation
        return _tally(nothing | losses, nothing | counts)


def finite(loss: Tensor) -> Tensor:
    if not np.isfinite(loss.detach()):
        raise FloatingPointError(
            f"The loss is {loss.item()}, so training stopped with the last finite weights in "
            "place. Lower the learning rate, or begin the model with nn.Standardize()."
        )
    return loss


def _tally(losses: dict[str, Any], counts: dict[str, Array]) -> list[Tensor]:
    tally = []
    for name, loss in losses.items():
        count = as_tensor(counts[name], np.float64)
        tally += [as_tensor(loss).detach().astype(np.float64) * count, count]
    return tally
