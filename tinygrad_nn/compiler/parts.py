"""The plan for the CPU: each job is calls of kernels, cut into one part for each thread."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .fuse import Group, storage
from .kernels.code import Call, Target, address
from .kernels.copy import copy_call
from .kernels.loop import Line, loop_call
from .kernels.matmul import matmul_calls
from .plan import Plan
from .program import Program, Value

WORK_PER_THREAD = 600_000  # below this, handing work over costs more than it saves


@dataclass
class Part:
    """One thread's share of a kernel, and the memory that it touches."""

    calls: list[Call]
    reads: Sequence[np.ndarray]
    writes: Sequence[np.ndarray]


Job = list[Part] | Callable[[], None] | None


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Memory that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -address(memory) % 64)


class CpuPlan(Plan):
    def __init__(
        self, program: Program, homes: Mapping[Value, np.ndarray], target: Target, cores: int
    ) -> None:
        self.target, self.cores = target, cores
        self.spare: dict[tuple[int, str], list[np.ndarray]] = {}
        self.sums_due: dict[Value, np.ndarray] = {}
        super().__init__(program, homes)

    @property
    def threads(self) -> int:
        return max(1, min(self.cores, self.work // WORK_PER_THREAD))

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return aligned(shape, dtype)

    def shares(self, rows: int) -> list[slice]:
        """Rows for each thread. All kernels cut alike, so a thread reads what it wrote itself."""
        threads = min(self.threads, rows // 8)  # fewer rows would not fill a tile
        if threads <= 1:
            return [slice(0, rows)]
        # Cuts at round numbers keep vectors whole, as far as the shares stay nearly even.
        grain = min(16, 1 << (rows // (8 * threads)).bit_length())
        edges = [round(rows * i / threads / grain) * grain for i in range(threads)]
        return [slice(start, stop) for start, stop in pairwise([*edges, rows])]

    def jobs_for(self, groups: Sequence[Group]) -> Iterator[Job]:
        for group in groups:
            if any(storage(x) in self.sums_due for x in group.operands):
                yield from self._sums()
            yield from super().jobs_for([group])
        yield from self._sums()

    def loop_job(
        self,
        body: list[Line],
        arrays: list[np.ndarray],
        reads: int,
        shape: tuple[int, ...],
        axes: tuple[int, ...] = (),
        flush: bool = False,
    ) -> Job:
        def part(arrays: list[np.ndarray], shape: tuple[int, ...]) -> Part:
            call = loop_call(body, arrays, shape, axes, self.target, flush)
            return Part([call], arrays[:reads], [x for x in arrays[reads:] if x is not self.failed])

        if not shape or 0 in axes or (len(shape) == 1 and shape[0] < 4096):
            return [part(arrays, shape)]
        return [
            part(
                [x[cut] if x.ndim == len(shape) and len(x) > 1 else x for x in arrays],
                (cut.stop - cut.start, *shape[1:]),
            )
            for cut in self.shares(shape[0])
        ]

    def matmul_job(self, value: Value) -> Job:
        a, b, c = (self.array(x) for x in (*value.inputs, value))
        rows, inner = self.shares(len(c)), self.shares(len(b))
        # In Xᵀ @ G each thread has made some rows of both. It multiplies those, and the partial
        # results are added later, if that moves less between cores than swapping the rows would.
        over_batch = a.strides[0] < a.strides[1] or value.inputs[0].op == "constant"
        if len(inner) > 1 and over_batch and c.size < a.size / 2 + b.size:
            partial = aligned((len(inner), *c.shape), c.dtype)
            pieces = [(a[:, cut], b[cut], part) for cut, part in zip(inner, partial, strict=True)]
            self.sums_due[value] = partial
        elif len(rows) == 1 and c.shape[1] >= 64 * self.threads:
            pieces = [(a, b[:, cut], c[:, cut]) for cut in self.shares(c.shape[1])]
        else:
            pieces = [(a[cut], b, c[cut]) for cut in rows]
        scratch = [functools.partial(self._scratch, thread) for thread in range(len(pieces))]
        return [
            Part(matmul_calls(a, b, c, self.target, lend), [a, b], [c])
            for lend, (a, b, c) in zip(scratch, pieces, strict=True)
        ]

    def _sums(self) -> Iterator[Job]:
        """Add up the partial products. Doing them all at once makes threads wait only once."""
        for value, partial in self.sums_due.items():
            count, dtype = len(partial), value.dtype
            body = [Line("load", dtype, (), i) for i in range(count)]
            for i in range(1, count):
                result = count if i == count - 1 else None
                body.append(Line("add", dtype, (len(body) - 1 if i > 1 else 0, i), result))
            yield self.loop_job(body, [*partial, self.array(value)], count, value.shape)
        self.sums_due.clear()

    def _scratch(
        self, thread: int, use: str, shape: tuple[int, ...], dtype: np.dtype
    ) -> np.ndarray:
        blocks, size = self.spare.setdefault((thread, use), []), math.prod(shape) * dtype.itemsize
        if not blocks or len(blocks[-1]) < size:
            blocks.append(aligned((size,), np.dtype(np.uint8)))
        return blocks[-1][:size].view(dtype).reshape(shape)

    def copy_jobs(self, pairs: list[tuple[np.ndarray, np.ndarray]]) -> list[Job]:
        return [
            [Part([copy_call(source, result, self.target)], [source], [result])]
            for source, result in pairs
            if result.size
        ]
