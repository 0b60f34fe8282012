"""Run a step over every batch of a data set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..engine import Tensor
from ..engine.mode import mode
from ..engine.tensor import wrap
from .dispatch import CompileError, Jit, Variants

if TYPE_CHECKING:
    from .epoch import Epoch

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
        self.variants: dict[int, Variants] = {}  # by batch size

    @property
    def native_steps(self) -> int:
        return self.jit.native_calls

    def run(self, rows: np.ndarray, batch_size: int) -> np.ndarray:
        """Take `rows` in batches, and return the step's results with one row for each batch."""
        if len(rows) and not 0 <= rows.min() <= rows.max() < min(map(len, self.arrays)):
            raise IndexError("A batch names a row that the data do not have.")
        whole = len(rows) - len(rows) % batch_size
        groups = [rows[:whole].reshape(-1, batch_size), rows[None, whole:]]
        results = [part for batches in groups if batches.size for part in self._run(batches)]
        self.passes -= 1
        return np.concatenate(results) if results else np.zeros((0, 0))

    def _run(self, batches: np.ndarray) -> list[np.ndarray]:
        """Batches of one size, one in each line."""
        steps = len(batches) * max(self.passes, 1)
        if self.compile == "auto":
            self.jit.calls_to_come = steps
        eager = not self.compile or (self.compile == "auto" and steps < FEWEST_STEPS)
        size, done, results = batches.shape[1], 0, []
        while done < len(batches):
            if epoch := self._epoch(size):
                results.append(epoch.run(batches[done:]))
                count = len(results[-1])
                done += count
                self.jit.native_calls += count
                if count:
                    self.variants[size].misses = 0
                if count == epoch.most or done == len(batches):
                    continue
            batch = [wrap(array[batches[done]]) for array in self.arrays]
            numbers = (self.step if eager else self.jit)(*batch)
            results.append(np.array([[number.item() for number in numbers]], float))
            done += 1
            if not eager:
                self.variants[size] = self.jit.variants
        return results

    def _epoch(self, size: int) -> Epoch | None:
        """The native loop of the variant that last ran, if it can take the batches to come."""
        if size not in self.variants or not self.variants[size].native or mode.observers:
            return None
        step = self.variants[size].native[0]
        if not step.ready():
            return None
        if step.epoch is None:
            from .epoch import Epoch, can_repeat

            step.epoch = can_repeat(step) and Epoch(step, self.arrays)
        return step.epoch or None


def _refuse(obstacle: str) -> None:
    raise CompileError(f"Cannot compile the step, because it {obstacle}. Or pass compile=False.")
