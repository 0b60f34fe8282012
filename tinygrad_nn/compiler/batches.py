"""Run a step over every batch of a data set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..engine import Tensor
from ..engine.mode import mode
from ..engine.tensor import wrap
from .dispatch import CompileError, Jit

if TYPE_CHECKING:
    from .epoch import Epoch
    from .native import NativeStep

FEWEST_STEPS = 20  # "auto" does not even trace a step that will run fewer times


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
        self.step, self.compile, self.passes = step, compile, passes
        self.arrays = [np.ascontiguousarray(array) for array in arrays]
        self.jit = Jit(step, _refuse if compile is True else lambda obstacle: None)
        self.epochs: dict[int, Epoch] = {}  # by batch size

    @property
    def native_steps(self) -> int:
        return self.jit.native_calls

    def run(self, rows: np.ndarray, batch_size: int) -> np.ndarray:
        """Take `rows` in batches, and return the step's results with one row for each batch."""
        if len(rows) and not 0 <= rows.min() <= rows.max() < min(map(len, self.arrays)):
            raise IndexError("A batch names a row that the data do not have.")
        whole = len(rows) - len(rows) % batch_size
        groups = [rows[:whole].reshape(-1, batch_size), rows[None, whole:]]
        results = [self._run(batches) for batches in groups if batches.size]
        self.passes -= 1
        return np.concatenate(results) if results else np.zeros((0, 0))

    def _run(self, batches: np.ndarray) -> np.ndarray:
        """Batches of one size, one in each line."""
        steps = len(batches) * max(self.passes, 1)
        if self.compile == "auto":
            self.jit.calls_to_come = steps
        eager = not self.compile or (self.compile == "auto" and steps < FEWEST_STEPS)
        size, done = batches.shape[1], 0
        results = np.zeros(
            (len(batches), len(self.epochs[size].logs) if size in self.epochs else 0)
        )
        while done < len(batches):
            epoch = self.epochs.get(size)
            if epoch and not mode.observers and epoch.step.ready() and epoch.step.epoch:
                count = epoch.run(batches[done:], results[done:])
                done, self.jit.native_calls = done + count, self.jit.native_calls + count
                if count == epoch.most or done == len(batches):
                    continue
            batch = [wrap(array[batches[done]]) for array in self.arrays]
            numbers = [x.item() for x in (self.step if eager and not epoch else self.jit)(*batch)]
            results = results if results.size else np.zeros((len(batches), len(numbers)))
            results[done], done = numbers, done + 1
            if self.jit.front and not eager:
                self._adopt(self.jit.front, size)
        return results

    def _adopt(self, step: NativeStep, size: int) -> None:
        """Let the variant that has just run take the batches to come."""
        from .epoch import Epoch, can_repeat

        if can_repeat(step):
            if step.epoch is None:
                step.epoch = Epoch(step, self.arrays)
            self.epochs[size] = step.epoch


def _refuse(obstacle: str) -> None:
    raise CompileError(f"The step cannot be compiled, for it {obstacle}. Or pass compile=False.")
