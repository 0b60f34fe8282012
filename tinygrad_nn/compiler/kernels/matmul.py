"""Matrix products: a tile of the result stays in registers while the shared axis streams past."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .code import Call, Code, Target, Vector, address
from .copy import copy_call

PANEL_BYTES = 1 << 18  # a panel of B must stay in the second-level cache
LONGEST_SUM = 1024  # terms; sums of such sums round far less than one long run would
CLAIM_BYTES = 32  # for each turn of a tile's loop, about what the link between cores can carry


@dataclass(frozen=True)
class Tile:
    """`C = A @ B` or `C += A @ B`, where B is a panel only a few vectors wide."""

    dtype: np.dtype
    rows: int
    columns: int
    lanes: int
    add: bool

    def write(self, code: Code) -> None:
        dtype, lanes, size = self.dtype, self.lanes, self.dtype.itemsize
        height, depth = code.argument(), code.argument()
        a, a_row, a_step = code.argument("ptr"), code.argument(), code.argument()
        b, b_step = code.argument("ptr"), code.argument()
        c, c_row = code.argument("ptr"), code.argument()
        claim, claim_tile, claim_step = code.argument("ptr"), code.argument(), code.argument()
        last = code.do(f"sub i64 {height}, 1")
        spans = [(j, min(lanes, self.columns - j)) for j in range(0, self.columns, lanes)]

        def tile(top: str, _: list[Vector]) -> None:
            # Past the bottom edge the last row is computed again, so no second kernel is needed.
            rows = [code.smaller(code.do(f"add i64 {top}, {i}"), last) for i in range(self.rows)]
            a_rows = [code.offset(a, row, a_row) for row in rows]
            c_rows = [code.offset(c, row, c_row) for row in rows]
            cells = [(code.offset(row, j, size), count) for row in c_rows for j, count in spans]

            claimed = code.offset(claim, top, claim_tile)

            def outer_product(k: str, totals: list[Vector]) -> list[Vector]:
                if len(cells) >= 12:  # a tile this large has time to spare for it
                    place = ("ptr", code.offset(claimed, k, claim_step))
                    code.intrinsic("prefetch.p0", "void", place, ("i32", 1), ("i32", 2), ("i32", 1))
                b_row = code.offset(b, k, b_step)
                right = [code.load(code.offset(b_row, j, size), dtype, lanes, n) for j, n in spans]
                before, after = iter(totals), []
                for row in a_rows:
                    left = code.broadcast(code.offset(row, k, a_step), dtype, lanes)
                    after += [left.times_plus(vector, next(before)) for vector in right]
                return after

            totals = code.repeat(depth, outer_product, [code.number(0, dtype, lanes)] * len(cells))
            if self.add:
                earlier = [code.load(cell, dtype, lanes, count) for cell, count in cells]
                totals = list(map(Vector.__add__, totals, earlier))
            for total, (cell, count) in zip(totals, cells, strict=True):
                code.store(total, cell, count)

        code.repeat(height, tile, step=self.rows)


def matmul_calls(
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    target: Target,
    scratch: Callable[[str, tuple[int, ...], np.dtype], np.ndarray],
) -> list[Call]:
    """`c[...] = a @ b`, cut into panels. `scratch` lends memory to lay operands out better."""
    (height, depth), width, size = a.shape, b.shape[1], c.itemsize
    lanes = min(target.vector_bytes // size, max(4, 1 << (width - 1).bit_length()))
    vectors = _ceiling(width, lanes)
    panels = _ceiling(vectors, target.registers // 8)
    panel = _ceiling(vectors, panels) * lanes
    blocks = _ceiling(depth, min(LONGEST_SUM, PANEL_BYTES // (panel * size)))
    block = _ceiling(depth, blocks)

    calls = []
    if panels > 4 and a.strides[1] % 1024 == 0 and a.strides[1]:
        # Entries that lie a large power of two apart crowd into the same few sets of the cache.
        a, source = scratch("a", a.shape, a.dtype), a
        calls.append(copy_call(source, a, target))
    for start in range(0, depth, block):
        for left in range(0, width, panel):
            part_a, part_b = (
                a[:, start : start + block],
                b[start : start + block, left : left + panel],
            )
            part_c = c[:, left : left + panel]
            spread = panels > 1 and height >= 32 and len(part_b) * b.strides[0] > PANEL_BYTES
            if b.strides[1] != size or spread:
                part_b, source = scratch("b", part_b.shape, b.dtype), part_b
                calls.append(copy_call(source, part_b, target))
            columns = part_c.shape[1]
            rows = _tile_rows(height, _ceiling(columns, lanes), target)
            arguments = [height, len(part_b), address(part_a), *a.strides]
            arguments += [address(part_b), part_b.strides[0], address(part_c), c.strides[0]]
            arguments += [address(part_c), 0, 0]  # nothing to claim, so far
            calls.append(Call(Tile(c.dtype, rows, columns, lanes, start > 0), arguments))
    return calls


def claiming(call: Call, memory: np.ndarray) -> tuple[Call, np.ndarray]:
    """A tile's call that also fetches `memory` for writing, and the bytes it has no time for."""
    assert isinstance(call.kernel, Tile)
    (height, depth), rows = call.arguments[:2], call.kernel.rows
    if rows * _ceiling(call.kernel.columns, call.kernel.lanes) < 12:
        return call, memory
    step = min(CLAIM_BYTES, _ceiling(len(memory), height * depth // rows + 1))
    claim = [address(memory), step * depth // rows, step]
    return Call(call.kernel, [*call.arguments[:-3], *claim]), memory[claim[1] * height :]


def _tile_rows(height: int, vectors: int, target: Target) -> int:
    """As many rows as there are registers for, unless four would divide the height much better."""
    if height == 1:
        return 1
    most = min(8, (target.registers - vectors - 2) // vectors)  # the rest hold a row of B
    repeated, repeated_by_four = -height % most, -height % 4  # rows that are computed twice
    four_is_busy = vectors > 2  # it takes a dozen sums to keep the multipliers busy
    return 4 if four_is_busy and repeated > max(height // 12, repeated_by_four) else most


def _ceiling(count: int, size: int) -> int:
    return -(-count // size)
