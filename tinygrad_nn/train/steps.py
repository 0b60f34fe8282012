"""What happens to one batch. These objects never change, as the compiler needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..engine import Array, Tensor, as_tensor
from ..nn.labels import Labels, label_counts
from ..nn.module import evaluating
from ..optim import Optimizer
from .tasks import Data, Tasks


class Measure:
    """Gives a batch's tally: for each task, the sum of its losses and the count of its labels."""

    def __init__(self, tasks: Tasks, data: Data) -> None:
        self.tasks = tasks
        self.weighted = {name: task.weight is not None for name, task in data.labels.items()}

    def __call__(self, *batch: Tensor) -> list[Tensor]:
        with evaluating():
            return self.tally(*self.losses(batch))

    def losses(self, batch: Sequence[Tensor]) -> tuple[dict[str, Tensor], dict[str, Array]]:
        """From a batch of each of `Data.arrays`: each task's mean loss and count of labels."""
        parts = iter(batch[1:])
        labels = {
            name: Labels(next(parts), next(parts) if weighted else None)
            for name, weighted in self.weighted.items()
        }
        losses, labels, _ = self.tasks.task_losses(batch[0], labels)
        return losses, label_counts(labels, losses)

    def tally(self, losses: Mapping[str, Any], counts: Mapping[str, Array]) -> list[Tensor]:
        tally = []
        for name in self.weighted:  # a MaskedFeature has no loss in validation
            count = as_tensor(counts.get(name, 0), np.float64)
            tally += [as_tensor(losses.get(name, 0)).detach().astype(np.float64) * count, count]
        return tally


class Step(Measure):
    """One step of training: the losses, their gradient, and the update."""

    def __init__(self, tasks: Tasks, data: Data, optimizer: Optimizer) -> None:
        super().__init__(tasks, data)
        self.optimizer = optimizer
        self.parameters = list(dict.fromkeys([*tasks.parameters(), *optimizer.params]))

    def __call__(self, *batch: Tensor) -> list[Tensor]:
        losses, counts = self.losses(batch)
        self.backward(losses, counts, batch)
        self.optimizer.step()
        self.clear_gradients()
        return self.tally(losses, counts)

    def backward(self, losses: dict[str, Tensor], counts: dict[str, Array], batch: Any) -> None:
        finite(self.tasks.combine(losses, counts)).backward()

    def clear_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None


def finite(loss: Tensor) -> Tensor:
    if not np.isfinite(loss.detach()):
        raise FloatingPointError(
            f"The loss is {loss.item()}, so training stopped with the last finite weights in "
            "place. Lower the learning rate, or begin the model with nn.Standardize()."
        )
    return loss
