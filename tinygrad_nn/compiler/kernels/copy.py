"""Kernels that only move data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .code import Call, Code, Target, Vector, address
from .loop import Line, loop_call


def copy_call(source: np.ndarray, result: np.ndarray, target: Target) -> Call:
    """`result[...] = source`."""
    size = source.itemsize
    if source.ndim == 2 and source.shape == result.shape and source.dtype.kind == "f":
        side = min(1 << min(source.shape).bit_length() - 1, target.vector_bytes // size)
        if side > 1 and source.strides[0] == size == result.strides[1]:
            arguments = [*source.shape, address(source), source.strides[1]]
            return Call(
                Transpose(source.dtype, side), [*arguments, address(result), result.strides[0]]
            )
    body = [Line("load", source.dtype, (), 0), Line("identity", source.dtype, (0,), 1)]
    return loop_call(body, [source, result], result.shape, (), target)


@dataclass(frozen=True)
class Transpose:
    """Copy a matrix that lies column by column into rows, one square of registers at a time."""

    dtype: np.dtype
    side: int

    def write(self, code: Code) -> None:
        side, size = self.side, self.dtype.itemsize
        rows, columns = code.argument(), code.argument()
        source, source_stride = code.argument("ptr"), code.argument()
        result, result_stride = code.argument("ptr"), code.argument()
        last_row, last_column = (code.do(f"sub i64 {n}, {side}") for n in (rows, columns))
        low = [lane for i in range(side // 2) for lane in (i, side + i)]
        high = [lane + side // 2 for lane in low]

        def square(row: str, column: str) -> None:
            # At an edge the square moves back, and copies some entries for a second time.
            row, column = code.smaller(row, last_row), code.smaller(column, last_column)
            start = code.offset(code.offset(source, row, size), column, source_stride)
            vectors: list[Vector] = [
                code.load(code.offset(start, i, source_stride), self.dtype, side, side)
                for i in range(side)
            ]
            for _ in range(side.bit_length() - 1):  # log₂(side) perfect shuffles transpose it
                pairs = zip(vectors[: side // 2], vectors[side // 2 :], strict=True)
                vectors = [a.shuffled(lanes, b) for a, b in pairs for lanes in (low, high)]
            start = code.offset(code.offset(result, column, size), row, result_stride)
            for i, vector in enumerate(vectors):
                code.store(vector, code.offset(start, i, result_stride), side)

        code.repeat(
            columns, lambda j, _: code.repeat(rows, lambda i, _: square(i, j), step=side), step=side
        )


@dataclass(frozen=True)
class Gather:
    """`batch[i] = data[rows[step, i]]`, where `step` is read from memory."""

    row_bytes: int

    def write(self, code: Code) -> None:
        count, step, rows = code.argument(), code.argument("ptr"), code.argument("ptr")
        stride, data, batch = code.argument(), code.argument("ptr"), code.argument("ptr")
        rows = code.offset(rows, code.do(f"load i64, ptr {step}"), stride)

        def one_row(i: str, _: list[Vector]) -> None:
            row = code.do(f"load i64, ptr {code.offset(rows, i, 8)}")
            size = self.row_bytes
            _copy_bytes(code, code.offset(data, row, size), code.offset(batch, i, size), size)

        code.repeat(count, one_row)


@dataclass(frozen=True)
class Record:
    """`log[step] = result`, where `step` is read from memory."""

    row_bytes: int

    def write(self, code: Code) -> None:
        step, result, log = (code.argument("ptr") for _ in range(3))
        place = code.offset(log, code.do(f"load i64, ptr {step}"), self.row_bytes)
        _copy_bytes(code, result, place, self.row_bytes)


def _copy_bytes(code: Code, source: str, result: str, size: int) -> None:
    code.intrinsic(
        "memcpy.p0.p0.i64", "void", ("ptr", result), ("ptr", source), ("i64", size), ("i1", 0)
    )
