"""Planning: give each value its memory, and put the jobs of the fused groups in order."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from .fuse import Group, add_copies, domain, fuse, storage
from .kernels.arithmetic import REDUCTIONS
from .kernels.loop import Line
from .kinds import kind_of
from .program import CheckFailed, Program, Value, constant, evaluate

# Work is counted in multiply-adds of a matrix product. A core does about 10⁵ in a microsecond.
WORK_PER_ENTRY = 4  # of one elementwise operation


def work_of(value: Value) -> int:
    if value.op == "matmul":
        return value.size * value.inputs[0].shape[-1] * value.dtype.itemsize // 4
    if kind_of(value) in ("given", "view"):
        return 0
    return WORK_PER_ENTRY * max(x.size for x in (value, *value.inputs))


class Plan(ABC):
    """The jobs that run a simplified program. `homes` holds memory that inputs already have.

    A job is a kernel, in the form that a subclass gives it for its processor, or a call to NumPy,
    or None for a point at which the step stops if a check has failed.
    """

    def __init__(self, program: Program, homes: Mapping[Value, np.ndarray]) -> None:
        self.program = program = add_copies(program)
        self.groups = groups = fuse(program)
        self.work = sum(work_of(value) for group in groups for value in group.values)
        self.failed = self.allocate((), np.dtype(np.uint8))
        self.arrays = dict(homes)

        # Nothing that outlives the step may change until its last check has passed.
        risky = [i for i, g in enumerate(groups) if g.kind == "numpy" or _checks(g)]
        safe_from = max(risky, default=-1) + 1
        self.in_place = self._in_place(safe_from)
        for state in self.in_place:
            self.arrays[program.updates[state]] = self.array(state)
        self.jobs = [*self.jobs_for(groups[:safe_from]), None, *self.jobs_for(groups[safe_from:])]
        for state, value in program.updates.items():
            if state not in self.in_place:
                self.jobs += self.copy_jobs([(self.array(value), self.array(state))])

    @abstractmethod
    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray: ...

    @abstractmethod
    def loop_job(
        self, body: list[Line], arrays: list[Any], reads: int, shape: Any, axes: Any, flush: bool
    ) -> Any:
        """Run `body` over `shape`, reducing `axes`. The first `reads` of `arrays` are only read."""

    @abstractmethod
    def matmul_job(self, value: Value) -> Any: ...

    @abstractmethod
    def copy_jobs(self, pairs: list[tuple[np.ndarray, np.ndarray]]) -> list[Any]: ...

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
            self.arrays[root] = self.allocate(root.shape, root.dtype)
            if root.op == "constant":
                self.arrays[root][...] = root.data
        for view in reversed(chain):
            source = self.arrays[view.inputs[0]]
            if view.op == "index":
                self.arrays[view] = _sliced(source, view.options["key"])
            else:
                self.arrays[view] = view.function(source, **view.options)
        return self.arrays[value]

    def jobs_for(self, groups: Sequence[Group]) -> Iterator[Any]:
        for group in groups:
            value = group.values[0]
            if group.kind == "loop":
                yield self._loop(group)
            elif group.kind == "matmul":
                yield self.matmul_job(value)
            elif group.kind == "assemble":
                yield from self.copy_jobs(self._pieces(value))
            else:
                inputs = [x.data if x.op == "constant" else self.array(x) for x in value.inputs]
                yield None
                yield functools.partial(_call_numpy, value, inputs, self.array(value))

    def _loop(self, group: Group) -> Any:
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
        return self.loop_job(body, arrays, len(operands), shape, axes, flush)

    def _pieces(self, value: Value) -> list[tuple[np.ndarray, np.ndarray]]:
        """What to copy where, to make a concatenation or the gradient of a slice."""
        result, parts = self.array(value), [self.array(x) for x in value.inputs]
        if value.op == "scatter":
            zero = self.array(constant(np.zeros((), value.dtype)))
            return [(zero, result), (parts[0], _sliced(result, value.options["key"]))]
        axis = value.options["axis"]
        edges = list(accumulate(part.shape[axis] for part in parts))
        return list(zip(parts, np.split(result, edges[:-1], axis), strict=True))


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
