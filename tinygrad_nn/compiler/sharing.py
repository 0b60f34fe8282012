"""Sharing a step among threads: when must they wait for one another, and what can they prepare?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .kernels.matmul import Tile, claiming
from .plan import Job, Part

Phase = list[list[Part]]  # for each thread, what it can do without waiting for the others

SMALLEST_CLAIM = 4096  # bytes
MOST_CLAIMS = 16  # pending at once; what is written much later than that would leave the cache


class Touched:
    """The stretches of memory that each thread has touched."""

    def __init__(self) -> None:
        self.stretches: dict[int, set[tuple[int, int, int]]] = defaultdict(set)  # by allocation

    def add(self, thread: int, arrays: Iterable[np.ndarray]) -> None:
        for x in arrays:
            self.stretches[_allocation(x)].add((thread, *byte_bounds(x)))

    def by_others(self, thread: int, arrays: Iterable[np.ndarray]) -> bool:
        for x in arrays:
            if stretches := self.stretches.get(_allocation(x)):
                low, high = byte_bounds(x)
                if any(who != thread and a < high and low < b for who, a, b in stretches):
                    return True
        return False


def _allocation(array: np.ndarray) -> int:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return id(array)


def phases(jobs: Sequence[Job]) -> Iterator[Phase | Callable[[], None] | None]:
    """The jobs, cut wherever one thread needs what another is still working on."""
    shared = any(isinstance(job, list) and len(job) > 1 for job in jobs)
    phase: Phase = []
    read, written = Touched(), Touched()
    for job in (*jobs, None):
        must_wait = not isinstance(job, list) or any(
            written.by_others(thread, [*part.reads, *part.writes])
            or read.by_others(thread, part.writes)
            for thread, part in enumerate(job if shared else ())
        )
        if phase and must_wait:
            yield phase
            phase, read, written = [], Touched(), Touched()
        if not isinstance(job, list):
            yield job
            continue
        phase += [[] for _ in job[len(phase) :]]
        for thread, part in enumerate(job):
            phase[thread].append(Part(list(part.calls), part.reads, part.writes))
            if shared:
                read.add(thread, part.reads)
                written.add(thread, part.writes)


def claim_ahead(step: list[Phase]) -> None:
    """Let each thread's matrix products claim the memory that the thread is about to write.

    To write where another core has read, a core must first take those cache lines back. That can
    take longer than the arithmetic of an update, but it costs nothing while a product is running.
    """
    read_in, ever_read = [Touched() for _ in step], Touched()
    for phase, read in zip(step, read_in, strict=True):
        for thread, parts in enumerate(phase):
            large = [x for part in parts for x in part.reads if x.nbytes >= SMALLEST_CLAIM]
            read.add(thread, large)
            ever_read.add(thread, large)

    for thread in range(max(map(len, step))):
        wanted: list[np.ndarray] = []  # bytes that are written later, and not yet claimed
        for phase, read in zip(step[::-1], read_in[::-1], strict=True):
            wanted = [memory for memory in wanted if not read.by_others(thread, [memory])]
            for part in phase[thread][::-1] if thread < len(phase) else ():
                _claim_in(part, wanted)
                for x in part.writes:
                    large_block = x.nbytes >= SMALLEST_CLAIM and x.flags.c_contiguous
                    if large_block and ever_read.by_others(thread, [x]):
                        wanted.append(x.reshape(-1).view(np.uint8))
                del wanted[:-MOST_CLAIMS]


def _claim_in(part: Part, wanted: list[np.ndarray]) -> None:
    """Give each of the part's tiles the largest stretch that is still wanted."""
    for i, call in enumerate(part.calls):
        if wanted and isinstance(call.kernel, Tile):
            wanted.sort(key=len)
            part.calls[i], rest = claiming(call, wanted.pop())
            if len(rest):
                wanted.append(rest)
