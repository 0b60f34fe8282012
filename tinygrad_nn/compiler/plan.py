"""Planning: give each value its memory, and turn each fused group into calls of kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .fuse import Group, add_copies, domain, fuse, storage
from .kernels.arithmetic import REDUCTIONS
from .kernels.code import Call, Target, address
from .kernels.copy import copy_call
from .kernels.loop import Line, loop_call
from .kernels.matmul import matmul_calls
from .kinds import kind_of
from .program import CheckFailed, Program, Value, constant, evaluate

# Work is counted in multiply-adds of a matrix product. A core does about 10⁵ in a microsecond.
WORK_PER_ENTRY = 4  # of one elementwise operation
WORK_PER_THREAD = 600_000  # below this, handing work over costs more than it saves


@dataclass
class Part:
    """One thread's share of a kernel, and the memory that it touches."""

    calls: list[Call]
    reads: Sequence[np.ndarray]
    writes: Sequence[np.ndarray]


# A job is a kernel as one part for each thread, a call to NumPy, or None for the point at which
# the step stops if a check has failed.
Job = list[Part] | Callable[[], None] | None


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Memory that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -address(memory) % 64)


def work_of(value: Value) -> int:
    if value.op == "matmul":
        return value.size * value.inputs[0].shape[-1] * value.dtype.itemsize // 4
    if kind_of(value) in ("given", "view"):
        return 0
    return WORK_PER_ENTRY * max(x.size for x in (value, *value.inputs))


class Plan:
    """The jobs that run a simplified program. `homes` holds memory that inputs already have."""

    def __init__(
        self, program: Program, homes: Mapping[Value, np.ndarray], target: Target, cores: int
    ) -> None:
        self.program = program = add_copies(program)
        self.groups = groups = fuse(program)
        self.target = target
        self.work = sum(work_of(value) for group in groups for value in group.values)
        self.threads = max(1, min(cores, self.work // WORK_PER_THREAD))
        self.failed = aligned((), np.dtype(np.uint8))
        self.arrays = dict(homes)
        self.spare: dict[tuple[int, str], list[np.ndarray]] = {}
        self.sums_due: dict[Value, np.ndarray] = {}

        # Nothing that outlives the step may change until its last check has passed.
        risky = [i for i, g in enumerate(groups) if g.kind == "numpy" or _checks(g)]
        safe_from = max(risky, default=-1) + 1
        self.in_place = self._in_place(safe_from)
        for state in self.in_place:
            self.arrays[program.updates[state]] = self.array(state)
        self.jobs: list[Job] = [job for group in groups[:safe_from] for job in self._jobs(group)]
        self.jobs += [*self._sums(), None]
        self.jobs += [job for group in groups[safe_from:] for job in self._jobs(group)]
        self.jobs += self._sums()
        for state, value in program.updates.items():
            if state not in self.in_place:
                self.jobs += self._copies([(self.array(value), self.array(state))])

    def _in_place(self, safe_from: int) -> set[Value]:
        """The inputs whose new value can be written straight over the old."""
        writer = {value: i for i, group in enumerate(self.groups) for value in group.values}
        free_from: dict[Value, int] = {}
        for i, group in enumerate(self.groups):
            # A loop may overwrite an entry that it has just read, but not one seen through a view.
            entrywise = group.kind == "loop" and group.axes is None
            for x in group.operands:
                safe = entrywise and kind_of(x) != "view" and x.shape == domain(group.values[0])
                free_from[storage(x)] = max(free_from.get(storage(x), 0), i + (not safe))
        return {
            state
            for state, value in self.program.updates.items()
            if writer[value] >= max(safe_from, free_from.get(state, 0))
        }

    def array(self, value: Value) -> np.ndarray:
        """Where `value` lies. Views cost nothing: NumPy works out their strides, once."""
        chain = [value]
        while chain[-1] not in self.arrays and kind_of(chain[-1]) == "view":
            chain.append(chain[-1].inputs[0])
        root = chain.pop()
        if root not in self.arrays:
            self.arrays[root] = aligned(root.shape, root.dtype)
            if root.op == "constant":
                self.arrays[root][...] = root.data
        for view in reversed(chain):
            source = self.arrays[view.inputs[0]]
            if view.op == "index":
                self.arrays[view] = _sliced(source, view.options["key"])
            else:
                self.arrays[view] = view.function(source, **view.options)
        return self.arrays[value]

    def shares(self, rows: int) -> list[slice]:
        """Rows for each thread. All kernels cut alike, so a thread reads what it wrote itself."""
        threads = min(self.threads, rows // 8)  # fewer rows would not fill a tile
        if threads <= 1:
            return [slice(0, rows)]
        # Cuts at round numbers keep vectors whole, as far as the shares stay nearly even.
        grain = min(16, 1 << (rows // (8 * threads)).bit_length())
        edges = [round(rows * i / threads / grain) * grain for i in range(threads)]
        return [slice(start, stop) for start, stop in pairwise([*edges, rows])]

    def _jobs(self, group: Group) -> Iterator[Job]:
        value = group.values[0]
        if any(storage(x) in self.sums_due for x in group.operands):
            yield from self._sums()
        if group.kind == "loop":
            yield self._loop(group)
        elif group.kind == "matmul":
            yield self._matmul(value)
        elif group.kind == "assemble":
            yield from self._copies(self._pieces(value))
        else:
            inputs = [x.data if x.op == "constant" else self.array(x) for x in value.inputs]
            yield None
            yield functools.partial(_call_numpy, value, inputs, self.array(value))

    def _loop(self, group: Group) -> Job:
        operands, shape, axes = group.operands, domain(group.values[0]), group.axes or ()
        arrays = [self.array(x) for x in operands]
        body = [Line("load", x.dtype, (), i) for i, x in enumerate(operands)]
        line_of = {x: i for i, x in enumerate([*operands, *group.values])}
        for value in group.values:
            stored = value in group.kept or value.op == "forbid"
            inputs = tuple(line_of[x] for x in value.inputs)
            body.append(Line(value.op, value.dtype, inputs, len(arrays) if stored else None))
            if value.op == "forbid":
                arrays.append(self.failed)
            elif value.op in REDUCTIONS:
                lined_up = [1 if axis in axes else size for axis, size in enumerate(shape)]
                arrays.append(self.array(value).reshape(lined_up))
            elif stored:
                arrays.append(self.array(value))
        flush = any(self.program.updates[state] in group.kept for state in self.in_place)
        return self._shared_loop(body, arrays, len(operands), shape, axes, flush)

    def _shared_loop(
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

    def _matmul(self, value: Value) -> Job:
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
            yield self._shared_loop(body, [*partial, self.array(value)], count, value.shape)
        self.sums_due.clear()

    def _scratch(
        self, thread: int, use: str, shape: tuple[int, ...], dtype: np.dtype
    ) -> np.ndarray:
        blocks, size = self.spare.setdefault((thread, use), []), math.prod(shape) * dtype.itemsize
        if not blocks or len(blocks[-1]) < size:
            blocks.append(aligned((size,), np.dtype(np.uint8)))
        return blocks[-1][:size].view(dtype).reshape(shape)

    def _pieces(self, value: Value) -> list[tuple[np.ndarray, np.ndarray]]:
        """What to copy where, to make a concatenation or the gradient of a slice."""
        result, parts = self.array(value), [self.array(x) for x in value.inputs]
        if value.op == "scatter":
            zero = self.array(constant(np.zeros((), value.dtype)))
            return [(zero, result), (parts[0], _sliced(result, value.options["key"]))]
        axis = value.options["axis"]
        edges = list(accumulate(part.shape[axis] for part in parts))
        return list(zip(parts, np.split(result, edges[:-1], axis), strict=True))

    def _copies(self, pairs: list[tuple[np.ndarray, np.ndarray]]) -> list[Job]:
        return [
            [Part([copy_call(source, result, self.target)], [source], [result])]
            for source, result in pairs
            if result.size
        ]


def _checks(group: Group) -> bool:
    return any(value.op == "forbid" for value in group.values)


def _sliced(array: np.ndarray, key: tuple[Any, ...]) -> np.ndarray:
    """`array[key]`, as a view even of one entry."""
    return array[key if ... in key else (*key, ...)]


def _call_numpy(value: Value, inputs: list[np.ndarray], result: np.ndarray) -> None:
    try:
        result[...] = evaluate(value, inputs)
    except Exception as error:
        if value.op == "opaque":
            raise
        raise CheckFailed from error  # the function itself may guard against this, or explain it
