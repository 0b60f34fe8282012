"""The fused loop: elementwise operations, and the reductions and checks of their results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .arithmetic import ELEMENTWISE, REDUCTIONS, neutral
from .code import Call, Code, Target, Vector, address

LONG_SUM = 4096  # entries; longer float32 sums run in float64, to be as exact as NumPy's


class Line(NamedTuple):
    """One operation of a loop's body. Its inputs are numbers of earlier lines."""

    op: str  # "load", or a name from arithmetic.py
    dtype: np.dtype
    inputs: tuple[int, ...]
    array: int | None  # the operand that it is loaded from or stored to, if any


@dataclass(frozen=True)
class Loop:
    """Nested loops over the axes that are kept, then over those reduced. The last is vectorised."""

    body: tuple[Line, ...]
    # How each operand moves with the last axis: "dense", "strided", "still", or "scalar" if it
    # moves with no axis at all.
    access: tuple[str, ...]
    depth: int  # loops around the vector loop
    kept: int  # how many of those are over kept axes
    lanes: int
    whole: bool  # is the last axis long enough for a whole vector?
    tail: int  # entries left over after the whole vectors
    long_sum: bool
    flush: bool  # round denormal results to 0, as some processors take 100 times longer on them

    def write(self, code: Code) -> None:
        restore = _flush_denormals(code) if self.flush and code.target.x86 else None
        _Writer(self, code).outer(0)
        if restore:
            code.intrinsic("x86.sse.ldmxcsr", "void", ("ptr", restore))


def loop_call(
    body: Sequence[Line],
    arrays: Sequence[np.ndarray],
    shape: tuple[int, ...],
    axes: tuple[int, ...],
    target: Target,
    flush: bool = False,
) -> Call:
    """Run `body` over `shape`. Each array broadcasts to it, and `axes` are reduced."""
    strides = [
        [0] * (len(shape) - x.ndim)
        + [s if n > 1 else 0 for n, s in zip(x.shape, x.strides, strict=True)]
        for x in arrays
    ]
    kept = _merged([a for a in range(len(shape)) if a not in axes], shape, strides)
    reduced = _merged(axes, shape, strides)
    if not reduced and (not kept or any(line.op in REDUCTIONS for line in body)):
        reduced = [(1, [0] * len(arrays))]
    *outer, (length, steps) = kept + reduced

    widest = max((line.dtype.itemsize for line in body if line.dtype.kind == "f"), default=4)
    lanes = min(target.vector_bytes // widest, 1 << (length - 1).bit_length())
    arguments = [count for count, _ in outer] + [length - length % lanes]
    access = []
    for i, x in enumerate(arrays):
        moves = [step[i] for _, step in outer]
        if steps[i]:
            access.append("dense" if steps[i] == x.itemsize else "strided")
        else:
            access.append("still" if any(moves) else "scalar")
        arguments += [address(x), *moves, steps[i]]
    kernel = Loop(
        tuple(body),
        tuple(access),
        depth=len(outer),
        kept=min(len(kept), len(outer)),
        lanes=lanes,
        whole=length >= lanes,
        tail=length % lanes,
        long_sum=math.prod(count for count, _ in reduced) > LONG_SUM,
        flush=flush and lanes > 1,
    )
    return Call(kernel, arguments)


def _merged(
    axes: Sequence[int], shape: tuple[int, ...], strides: list[list[int]]
) -> list[tuple[int, list[int]]]:
    """The count and strides of each loop. Axes that follow on in every array make one loop."""
    loops: list[tuple[int, list[int]]] = []
    for axis in axes:
        count, steps = shape[axis], [stride[axis] for stride in strides]
        if loops and loops[-1][1] == [count * step for step in steps]:
            loops[-1] = loops[-1][0] * count, steps
        elif count > 1:
            loops.append((count, steps))
    return loops


class _Writer:
    def __init__(self, loop: Loop, code: Code) -> None:
        self.loop, self.code = loop, code
        self.counts = [code.argument() for _ in range(loop.depth + 1)]
        self.pointers, self.strides = [], []
        for _ in loop.access:
            self.pointers.append(code.argument("ptr"))
            self.strides.append([code.argument() for _ in self.counts])
        self.folds = [line for line in loop.body if line.op in REDUCTIONS or line.op == "forbid"]
        self.loaded: dict[Line, Vector] = {}
        self._load("scalar")

    def _load(self, access: str) -> None:
        """Load what stays the same along the last axis, before the loop over it."""
        for line in self.loop.body:
            if (
                line.op == "load"
                and line.array is not None
                and self.loop.access[line.array] == access
            ):
                pointer = self.pointers[line.array]
                self.loaded[line] = self.code.broadcast(pointer, line.dtype, self.loop.lanes)

    def _step(self, level: int, totals: list[Vector], inner: str) -> list[Vector]:
        """Loop over one axis, with the pointers moved along it."""
        starts = self.pointers

        def body(i: str, totals: list[Vector]) -> list[Vector]:
            self.pointers = [
                start if access == "scalar" else self.code.offset(start, i, strides[level])
                for start, strides, access in zip(
                    starts, self.strides, self.loop.access, strict=True
                )
            ]
            return self.outer(level + 1) if inner == "kept" else self.inner(level + 1, totals)

        totals = self.code.repeat(self.counts[level], body, totals)
        self.pointers = starts
        return totals

    def outer(self, level: int) -> list[Vector]:
        if level < self.loop.kept:
            return self._step(level, [], "kept")
        totals = []
        for line in self.folds:
            wide = self.loop.long_sum and line.op == "sum" and line.dtype.kind == "f"
            dtype = np.dtype(np.float64) if wide else line.dtype
            totals.append(self.code.number(neutral(line.op, dtype), dtype, self.loop.lanes))
        for line, total in zip(self.folds, self.inner(level, totals), strict=True):
            self._finish(line, total)
        return []

    def inner(self, level: int, totals: list[Vector]) -> list[Vector]:
        loop = self.loop
        if level < loop.depth:
            return self._step(level, totals, "reduced")
        self._load("still")
        if loop.whole:
            totals = self.code.repeat(
                self.counts[-1], lambda i, t: self._vector(i, t, loop.lanes), totals, loop.lanes
            )
        if loop.tail:
            totals = self._vector(self.counts[-1] if loop.whole else "0", totals, loop.tail)
        return totals

    def _vector(self, i: str, totals: list[Vector], count: int) -> list[Vector]:
        """The body, for `count` entries from entry `i` on."""
        code, lanes = self.code, self.loop.lanes

        def place(line: Line) -> tuple[str, str]:
            assert line.array is not None
            stride = (
                self.strides[line.array][-1] if self.loop.access[line.array] == "strided" else ""
            )
            return code.offset(self.pointers[line.array], i, stride or line.dtype.itemsize), stride

        results: list[Vector] = []
        stores, before, after = [], iter(totals), []
        for line in self.loop.body:
            inputs = [results[number] for number in line.inputs]
            if line in self.loaded:
                result = self.loaded[line]
            elif line.op == "load":
                pointer, stride = place(line)
                result = code.load(pointer, line.dtype, lanes, count, stride)
            elif line in self.folds:
                total = next(before)
                result = _fold(line, total, inputs[0].astype(total.dtype))
                if count < lanes:
                    result = code.first_lanes(count, lanes).choose(result, total)
                after.append(result)
            else:
                convert = line.op == "astype"
                result = (
                    inputs[0].astype(line.dtype) if convert else ELEMENTWISE[line.op][1](*inputs)
                )
                if line.array is not None:
                    stores.append((line, result))
            results.append(result)
        for line, result in stores:  # after every load, so that a result may replace an operand
            pointer, stride = place(line)
            code.store(result, pointer, count, stride)
        return after

    def _finish(self, line: Line, total: Vector) -> None:
        """Fold the lanes of a running total into one, and store it."""
        code, lanes = self.code, total.lanes
        assert line.array is not None
        pointer = self.pointers[line.array]
        if line.op == "forbid":  # only ever write a 1, for other threads share the flag
            bits = code.do(f"bitcast {total.type} {total.name} to i{lanes}")
            found = code.do(f"icmp ne i{lanes} {bits}, 0")
            code.when(found, f"store volatile i8 1, ptr {pointer}")
            return
        while (half := total.lanes // 2) > 0:
            total = _fold(line, total.shuffled(range(half)), total.shuffled(range(half, 2 * half)))
        code.store(total.astype(line.dtype), pointer, 1)


def _fold(line: Line, a: Vector, b: Vector) -> Vector:
    return ELEMENTWISE[REDUCTIONS.get(line.op, "logical_or")][1](a, b)


def _flush_denormals(code: Code) -> str:
    """Switch flush-to-zero on. Returns where the old setting lies."""
    old, new = code.do("alloca i32"), code.do("alloca i32")
    code.intrinsic("x86.sse.stmxcsr", "void", ("ptr", old))
    setting = code.do(f"or i32 {code.do(f'load i32, ptr {old}')}, 32768")
    code.lines.append(f"store i32 {setting}, ptr {new}")
    code.intrinsic("x86.sse.ldmxcsr", "void", ("ptr", new))
    return old
