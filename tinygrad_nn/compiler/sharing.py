"""Sharing a step among threads: when must they wait for one another, and what can they prepare?"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .kernels.matmul import Tile, claiming
from .plan import Job, Part

Phase = list[list[Part]]  # for each thread, what it can do without waiting for the others

SMALLEST_CLAIM = 4096  # bytes


def phases(jobs: Sequence[Job]) -> Iterator[Phase | Callable[[], None] | None]:
    """The jobs, cut wherever one thread needs what another is still working on."""
    shared = any(isinstance(job, list) and len(job) > 1 for job in jobs)
    phase: Phase = []
    for job in (*jobs, None):
        if phase and (not isinstance(job, list) or (shared and _must_wait(job, phase))):
            yield phase
            phase = []
        if isinstance(job, list):
            phase += [[] for _ in job[len(phase) :]]
            for parts, part in zip(phase, job, strict=False):
                parts.append(Part(list(part.calls), part.reads, part.writes))
        else:
            yield job


def _must_wait(job: list[Part], phase: Phase) -> bool:
    return any(
        _overlap(part.writes, [*earlier.reads, *earlier.writes])
        or _overlap(part.reads, earlier.writes)
        for thread, part in enumerate(job)
        for earlier in _others(phase, thread)
    )


def _others(phase: Phase, thread: int) -> list[Part]:
    return [part for other, parts in enumerate(phase) if other != thread for part in parts]


def _overlap(these: Sequence[np.ndarray], those: Sequence[np.ndarray]) -> bool:
    return any(np.may_share_memory(a, b) for a in these for b in those)


def claim_ahead(step: list[Phase], thread: int) -> None:
    """Let the thread's matrix products claim the memory that it is about to write.

    To write where another core has read, a core must first take those cache lines back. That can
    take longer than the arithmetic of an update, but it costs nothing while a product is running.
    """
    read_elsewhere = [[x for part in _others(phase, thread) for x in part.reads] for phase in step]
    contested = [x for reads in read_elsewhere for x in reads if x.nbytes >= SMALLEST_CLAIM]
    wanted: list[np.ndarray] = []  # bytes that will be written later, and are not yet claimed
    for phase, in_use in zip(step[::-1], read_elsewhere[::-1], strict=True):
        wanted = [memory for memory in wanted if not _overlap([memory], in_use)]
        for part in phase[thread][::-1] if thread < len(phase) else ():
            for i, call in enumerate(part.calls):
                if wanted and isinstance(call.kernel, Tile):
                    wanted.sort(key=len)
                    part.calls[i], rest = claiming(call, wanted.pop())
                    wanted += [rest] * (len(rest) > 0)
            for x in part.writes:
                if x.nbytes >= SMALLEST_CLAIM and x.flags.c_contiguous and _overlap([x], contested):
                    wanted.append(x.reshape(-1).view(np.uint8))
