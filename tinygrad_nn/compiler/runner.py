"""Linking and running: from a plan's jobs to tables of native calls, with NumPy between them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from . import threads
from .kernels.code import Call, Kernel, address
from .kernels.control import Collect, Gate, Offer, Serve
from .machine import Machine
from .plan import Job
from .program import CheckFailed
from .sharing import Phase, claim_ahead, phases

_ALWAYS = np.ones(1, np.uint8)
_END = Call(Gate(), [address(_ALWAYS)])


class Runner:
    """Runs jobs in order. `failed` is the flag that their checks set."""

    def __init__(self, jobs: Sequence[Job], failed: np.ndarray, machine: Machine) -> None:
        self.machine, self.failed = machine, failed.reshape(1).data
        self.tables: list[np.ndarray] = []
        most = max((len(job) for job in jobs if isinstance(job, list)), default=1)
        control = [Gate(), Offer(), Collect(), Serve()] if most > 1 else [Gate()]
        machine.compile([*control, *kernels_of(jobs)])
        self.helpers = [(thread, self._server(thread)) for thread in range(1, most)]

        steps = list(phases(jobs))
        if most > 1:
            claim_ahead([phase for phase in steps if isinstance(phase, list)])
        self.segments: list[Callable[[], None]] = []
        calls: list[Call] = []
        for phase in steps:
            if phase is None:
                calls += [Call(Gate(), [address(failed)])] if calls else []
            elif isinstance(phase, list):
                calls += self._side_by_side(phase)
            else:
                self.segments += [self._walker(calls), phase] if calls else [phase]
                calls = []
        self.segments.append(self._walker(calls))
        self.top = address(self.tables[-1])

    def run(self) -> bool:
        """Do the jobs. If a check fails, change nothing and return False."""
        for thread, serve in self.helpers:
            threads.wake(thread, serve)
        failed = self.failed
        failed[0] = 0
        if len(self.segments) == 1:
            self.segments[0]()
            return not failed[0]
        try:
            with np.errstate(all="ignore"):
                for segment in self.segments:
                    segment()
                    if failed[0]:
                        return False
        except CheckFailed:
            return False
        return True

    def _table(self, calls: list[Call]) -> int:
        known = self.machine.addresses
        words = [word for call in (*calls, _END) for word in (known[call.kernel], *call.arguments)]
        self.tables.append(np.array(words, np.int64))
        return address(self.tables[-1])

    def _walker(self, calls: list[Call]) -> Callable[[], None]:
        return functools.partial(self.machine.walk, self._table(calls))

    def _server(self, thread: int) -> Callable[[], None]:
        arguments = [threads.mailbox(thread), self.machine.walk_address, threads.yield_address()]
        walk = self._walker([Call(Serve(), [*arguments, threads.PATIENCE])])
        table = self.tables[-1]  # the helper may outlive this runner
        return lambda keep=table: walk()  # type: ignore[misc]

    def _side_by_side(self, phase: Phase) -> list[Call]:
        own, *others = ([call for part in parts for call in part.calls] for parts in phase)
        offers, collects = [], []
        for thread, calls in enumerate(others, start=1):
            arguments = [threads.mailbox(thread), self._table(calls), self.machine.walk_address]
            offers.append(Call(Offer(), arguments))
            collects.append(Call(Collect(), [*arguments, threads.yield_address()]))
        return [*offers, *own, *collects]


def kernels_of(jobs: Sequence[Job]) -> list[Kernel]:
    parts = [part for job in jobs if isinstance(job, list) for part in job]
    return [call.kernel for part in parts for call in part.calls]
