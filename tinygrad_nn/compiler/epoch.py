"""Many steps in one native call, with each batch gathered on the way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .arguments import leaves
from .kernels.code import Call, address
from .kernels.control import Again
from .kernels.copy import Gather, Record
from .plan import Job, Part
from .recording import Output
from .runner import Runner

if TYPE_CHECKING:
    from .native import NativeStep

WORK_PER_CALL = 2 * 10**9  # some tens of milliseconds, so that Ctrl-C is heard
MOST_STEPS = 2048


def can_repeat(step: NativeStep) -> bool:
    """Does the step leave all as it needs to find it, with no help from Python?"""
    recording = step.recording
    return (
        not step.visitors
        and not (recording.grads_fed or recording.noted or recording.flags)
        and not set(recording.grads_absent) & set(recording.grads_set)
        and all(type(leaf) is Output for leaf in leaves(recording.template))
    )


class Epoch:
    """Runs a native step on batch after batch of `arrays`."""

    def __init__(self, step: NativeStep, arrays: Sequence[np.ndarray]) -> None:
        self.step, self.plan, self.arrays = step, step.plan, arrays
        size = len(step.inputs[0])
        self.most = max(1, min(MOST_STEPS, WORK_PER_CALL // (step.plan.work + 1)))
        self.rows = np.zeros((self.most, size), np.int64)
        self.counters = np.zeros(3, np.int64)  # steps done, steps to do, where the table starts
        done, limit, top = (address(self.counters) + 8 * i for i in range(3))

        jobs: list[Job] = []
        for data, batch in zip(arrays, step.inputs, strict=True):
            jobs.append([self._gather(data, batch, cut) for cut in self.plan.shares(size)])
        results = [step.outputs[leaf.position] for leaf in leaves(step.recording.template)]
        self.logs = [np.zeros(self.most, result.dtype) for result in results]
        records = [
            Call(Record(log.itemsize), [done, address(result), address(log)])
            for result, log in zip(results, self.logs, strict=True)
        ]
        again = Part([*records, Call(Again(), [done, limit, top])], [], [])
        self.runner = Runner(
            [*jobs, *self.plan.jobs, None, [again]], self.plan.failed, step.machine
        )
        self.counters[2] = self.runner.top

    def _gather(self, data: np.ndarray, batch: np.ndarray, cut: slice) -> Part:
        part = batch[cut]
        arguments = [
            len(part),
            address(self.counters),
            address(self.rows[:, cut]),
            self.rows.strides[0],
        ]
        kernel = Gather(part.nbytes // len(part))
        return Part([Call(kernel, [*arguments, address(data), address(part)])], [], [part])

    def run(self, rows: np.ndarray) -> np.ndarray:
        """The results of the batch in each line of `rows`, up to one that fails a check."""
        count, counters = min(len(rows), self.most), self.counters
        self.rows[:count] = rows[:count]
        # A step that calls NumPy comes back to Python anyway, so it is repeated from here.
        counters[:2] = 0, count if len(self.runner.segments) == 1 else 0
        while self.runner.run() and counters[0] < count:
            pass
        done = int(counters[0])
        if done:
            self.step.publish()
        return np.array([log[:done] for log in self.logs], float).T
