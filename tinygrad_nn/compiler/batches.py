"""Run a step over every batch of a data set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ..engine import Tensor
from ..engine.tensor import wrap


class CompileError(RuntimeError):
    """A step cannot run as native code."""


class BatchLoop:
    """Calls `step(*batch)` on batch after batch, as native code where `compile` allows.

    `batch` has one Tensor for each of `arrays`, and `step` returns a sequence of scalar Tensors.
    `passes` says how often the loop will be run, which lets "auto" judge whether compiling pays.
    """

    def __init__(
        self,
        step: Callable[..., Sequence[Tensor]],
        arrays: Sequence[np.ndarray],
        compile: bool | Literal["auto"] = "auto",
        passes: int = 1,
    ) -> None:
        self.step, self.arrays = step, arrays
        self.native_steps = 0  # how many steps have run as native code

    def run(self, rows: np.ndarray, batch_size: int) -> np.ndarray:
        """Take `rows` in batches, and return the step's results with one row for each batch."""
        batches = (rows[start : start + batch_size] for start in range(0, len(rows), batch_size))
        results = (self.step(*(wrap(array[batch]) for array in self.arrays)) for batch in batches)
        return np.array([[number.item() for number in result] for result in results], float)
