"""Writing LLVM IR, with vectors that are spelled like numbers."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np


class Target(NamedTuple):
    """What kernels need to know of a processor."""

    vector_bytes: int
    registers: int
    x86: bool


class Kernel(Protocol):
    def write(self, code: Code) -> None: ...


class Call(NamedTuple):
    """A kernel and its arguments: counts, strides in bytes, and addresses."""

    kernel: Kernel
    arguments: list[int]


def address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def scalar_type(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


class Code:
    """The text of one kernel.

    A step is a table of calls, each a kernel's address followed by its arguments. A kernel is
    given its own row of the table, and returns the next.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.block = "start"
        self.names = self.arguments = 0

    def function(self, name: str) -> str:
        after = self.do(f"getelementptr i64, ptr %row, i64 {self.arguments + 1}")
        body = "\n".join(self.lines)
        return f"define ptr @{name}(ptr %row) #0 {{\nstart:\n{body}\nret ptr {after}\n}}"

    def name(self) -> str:
        self.names += 1
        return f"%v{self.names}"

    def do(self, instruction: str) -> str:
        name = self.name()
        self.lines.append(f"{name} = {instruction}")
        return name

    def argument(self, type: str = "i64") -> str:
        """The call's next argument."""
        self.arguments += 1
        place = self.do(f"getelementptr i64, ptr %row, i64 {self.arguments}")
        return self.do(f"load {type}, ptr {place}")

    def offset(self, pointer: str, count: Any, stride: Any) -> str:
        """`pointer + count * stride`, in bytes."""
        distance = self.do(f"mul i64 {count}, {stride}")
        return self.do(f"getelementptr i8, ptr {pointer}, i64 {distance}")

    def smaller(self, a: Any, b: Any) -> str:
        return self.intrinsic("smin.i64", "i64", ("i64", a), ("i64", b))

    def intrinsic(self, name: str, result: str, *arguments: tuple[str, Any]) -> str:
        self.declarations.add(
            f"declare {result} @llvm.{name}({', '.join(t for t, _ in arguments)})"
        )
        call = f"call {result} @llvm.{name}({', '.join(f'{t} {x}' for t, x in arguments)})"
        if result == "void":
            self.lines.append(call)
            return ""
        return self.do(call)

    def repeat(
        self,
        stop: str,
        body: Callable[[str, list[Vector]], Sequence[Vector] | None],
        carried: Sequence[Vector] = (),
        step: int = 1,
    ) -> list[Vector]:
        """`for i in range(0, stop, step): carried = body(i, carried)`, for a `stop` above 0."""
        before, head, i = self.block, self.name()[1:], self.name()
        self.lines += [f"br label %{head}", f"{head}:", ""]
        self.block, top = head, len(self.lines) - 1
        current = [x.like(self.name()) for x in carried]
        results = list(body(i, current) or ())
        following, after = self.do(f"add i64 {i}, {step}"), self.name()[1:]
        phis = [(i, "i64", "0", following)]
        phis += [
            (x.name, x.type, a.name, b.name)
            for x, a, b in zip(current, carried, results, strict=True)
        ]
        self.lines[top] = "\n".join(
            f"{x} = phi {type} [{a}, %{before}], [{b}, %{self.block}]" for x, type, a, b in phis
        )
        more = self.do(f"icmp slt i64 {following}, {stop}")
        self.lines += [f"br i1 {more}, label %{head}, label %{after}", f"{after}:"]
        self.block = after
        return results

    def when(self, condition: str, instruction: str) -> None:
        then, after = self.name()[1:], self.name()[1:]
        self.lines += [f"br i1 {condition}, label %{then}, label %{after}", f"{then}:", instruction]
        if not instruction.startswith(("ret ", "br ")):
            self.lines.append(f"br label %{after}")
        self.lines.append(f"{after}:")
        self.block = after

    def number(self, number: Any, dtype: np.dtype, lanes: int) -> Vector:
        if dtype.kind == "f":
            text = "0x" + struct.pack(">d", dtype.type(number)).hex()
        else:
            text = str(int(number))
        return Vector(self, f"splat ({scalar_type(dtype)} {text})", dtype, lanes)

    def first_lanes(self, count: int, lanes: int) -> Vector:
        """The mask that is true in the first `count` lanes."""
        bits = ", ".join(f"i1 {int(lane < count)}" for lane in range(lanes))
        return Vector(self, f"<{bits}>", np.dtype(bool), lanes)

    def load(
        self, pointer: str, dtype: np.dtype, lanes: int, count: int, stride: str = ""
    ) -> Vector:
        """`count` entries from memory, side by side or `stride` apart. It reads no others."""
        x = self.number(0, np.dtype(np.uint8) if dtype.kind == "b" else dtype, lanes)
        if count == lanes and not stride:
            return x.do(f"load {x.type}, ptr {pointer}, align 1").astype(dtype)
        verb, place, suffix = self._masked(x, pointer, stride, "load", "gather")
        mask = self.first_lanes(count, lanes).typed
        name = self.intrinsic(f"masked.{verb}.{suffix}", x.type, place, ("i32", 1), mask, x.typed)
        return x.like(name).astype(dtype)

    def store(self, x: Vector, pointer: str, count: int, stride: str = "") -> None:
        x = x.astype(np.dtype(np.uint8)) if x.dtype.kind == "b" else x
        if count == x.lanes and not stride:
            self.lines.append(f"store {x.type} {x.name}, ptr {pointer}, align 1")
            return
        verb, place, suffix = self._masked(x, pointer, stride, "store", "scatter")
        mask = self.first_lanes(count, x.lanes).typed
        self.intrinsic(f"masked.{verb}.{suffix}", "void", x.typed, place, ("i32", 1), mask)

    def _masked(
        self, x: Vector, pointer: str, stride: str, dense: str, strided: str
    ) -> tuple[str, tuple[str, str], str]:
        if not stride:
            return dense, ("ptr", pointer), f"{x.suffix}.p0"
        one = Vector(self, self.do(f"bitcast i64 {stride} to <1 x i64>"), np.dtype(np.int64), 1)
        strides = one.shuffled([0] * x.lanes)
        steps = strides * strides.like(f"<{', '.join(f'i64 {i}' for i in range(x.lanes))}>")
        places = self.do(f"getelementptr i8, ptr {pointer}, {steps.type} {steps.name}")
        return strided, (f"<{x.lanes} x ptr>", places), f"{x.suffix}.v{x.lanes}p0"

    def broadcast(self, pointer: str, dtype: np.dtype, lanes: int) -> Vector:
        """One entry from memory, in every lane."""
        return self.load(pointer, dtype, 1, 1).shuffled([0] * lanes)


def _arithmetic(floats: str, signed: str, unsigned: str = "") -> Callable[[Vector, Any], Vector]:
    def operate(a: Vector, b: Any) -> Vector:
        name = {"f": floats, "i": signed}.get(a.dtype.kind, unsigned or signed)
        result = a.do(f"{name} {a.type} {a.name}, {a.matching(b).name}")
        return result.like(result.name, np.dtype(bool)) if "cmp" in name else result

    return operate


@dataclass(eq=False, slots=True)
class Vector:
    """A register of `lanes` numbers. Arithmetic on it writes instructions."""

    code: Code
    name: str
    dtype: np.dtype
    lanes: int

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {scalar_type(self.dtype)}>"

    @property
    def typed(self) -> tuple[str, str]:
        return self.type, self.name

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}{'f' if self.dtype.kind == 'f' else 'i'}{8 * self.dtype.itemsize}"

    def like(self, name: str, dtype: np.dtype | None = None) -> Vector:
        return Vector(self.code, name, self.dtype if dtype is None else dtype, self.lanes)

    def do(self, instruction: str) -> Vector:
        return self.like(self.code.do(instruction))

    def matching(self, x: Any) -> Vector:
        return x if isinstance(x, Vector) else self.code.number(x, self.dtype, self.lanes)

    __add__ = _arithmetic("fadd", "add")
    __sub__ = _arithmetic("fsub", "sub")
    __mul__ = _arithmetic("fmul", "mul")
    __truediv__ = _arithmetic("fdiv", "")
    __and__ = _arithmetic("", "and")
    __or__ = _arithmetic("", "or")
    __xor__ = _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")
    __rshift__ = _arithmetic("", "ashr", "lshr")
    __lt__ = _arithmetic("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _arithmetic("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _arithmetic("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _arithmetic("fcmp oge", "icmp sge", "icmp uge")
    equals = _arithmetic("fcmp oeq", "icmp eq")
    differs = _arithmetic("fcmp une", "icmp ne")

    def __neg__(self) -> Vector:
        floats = self.dtype.kind == "f"
        return self.do(f"fneg {self.type} {self.name}") if floats else self.matching(0) - self

    def __invert__(self) -> Vector:
        return self ^ -1

    def __abs__(self) -> Vector:
        return self.call("fabs") if self.dtype.kind == "f" else (self < 0).choose(-self, self)

    def call(self, intrinsic: str, *others: Any) -> Vector:
        arguments = [self.typed, *(self.matching(x).typed for x in others)]
        return self.like(self.code.intrinsic(f"{intrinsic}.{self.suffix}", self.type, *arguments))

    def times_plus(self, factor: Any, term: Any) -> Vector:
        return self.call("fmuladd", factor, term)

    def choose(self, a: Any, b: Any) -> Vector:
        """`np.where(self, a, b)`."""
        a, b = (a, a.matching(b)) if isinstance(a, Vector) else (b.matching(a), b)
        return a.do(f"select {self.type} {self.name}, {a.type} {a.name}, {b.type} {b.name}")

    def shuffled(self, lanes: Sequence[int], other: Vector | None = None) -> Vector:
        """The given lanes of this vector followed by `other`."""
        picks = ", ".join(f"i32 {lane}" for lane in lanes)
        both = f"{self.type} {self.name}, {self.type} {other.name if other else 'poison'}"
        name = self.code.do(f"shufflevector {both}, <{len(lanes)} x i32> <{picks}>")
        return Vector(self.code, name, self.dtype, len(lanes))

    def view(self, dtype: np.dtype) -> Vector:
        return self._convert("bitcast", dtype)

    def astype(self, dtype: np.dtype) -> Vector:
        old = self.dtype
        if scalar_type(old) == scalar_type(dtype):
            return self.like(self.name, dtype)
        if dtype.kind == "b":
            return self.differs(0)
        wider = dtype.itemsize > old.itemsize or old.kind == "b"
        if old.kind == "f" and dtype.kind == "f":
            return self._convert("fpext" if wider else "fptrunc", dtype)
        if old.kind == "f":  # LLVM leaves a number that does not fit undefined, until it is frozen
            whole = self._convert("fptosi" if dtype.kind == "i" else "fptoui", dtype)
            return whole.do(f"freeze {whole.type} {whole.name}")
        if dtype.kind == "f":
            return self._convert("sitofp" if old.kind == "i" else "uitofp", dtype)
        return self._convert(("sext" if old.kind == "i" else "zext") if wider else "trunc", dtype)

    def _convert(self, instruction: str, dtype: np.dtype) -> Vector:
        result = self.like("", dtype)
        return result.do(f"{instruction} {self.type} {self.name} to {result.type}")
