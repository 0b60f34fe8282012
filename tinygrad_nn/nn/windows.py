"""A window sliding over images: the primitives behind pooling and convolution.

Images here are `(channels, height, width, batch)`. With the batch last, every copy below moves
long runs of memory, however small the images are and however few their channels.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..engine import Array, primitive

Pair = tuple[int, int]

BAND = 2**20  # a convolution unfolds about this many numbers at a time

# On Linux, freed arrays go back to the system, and a step can spend most of its time fetching the
# pages again. malloc keeps up to twice the largest block that it has seen freed, if that was under
# 32 MiB (M_MMAP_THRESHOLD in `man mallopt`). So free one: untouched, it uses no memory.
np.empty(31 * 2**20, np.uint8)


class Slide(NamedTuple):
    """How a window moves. Each field has one entry for rows and one for columns."""

    image: Pair
    margins: tuple[Pair, ...]  # the padding before and after
    size: Pair
    stride: Pair
    dilation: Pair
    stops: Pair  # how many places the window takes


def _canvas(like: Array, channels: int, slide: Slide, fill: float = 0) -> tuple[Array, Array]:
    """Blank images with their padding, and a view of the part inside the padding."""
    (height, width), ((top, bottom), (left, right)) = slide.image, slide.margins
    shape = (channels, top + height + bottom, left + width + right, like.shape[-1])
    canvas = np.full_like(like, fill, shape=shape, order="C")
    return canvas, canvas[:, top : top + height, left : left + width]


def _padded(x: Array, slide: Slide, fill: float = 0) -> Array:
    if slide.margins == ((0, 0), (0, 0)):
        return x.astype(x.dtype, order="C", copy=False)
    canvas, inside = _canvas(x, len(x), slide, fill)
    inside[...] = x
    return canvas


def _visits(canvas: Array, slide: Slide, rows: range) -> Iterator[tuple[int, int, Array]]:
    """Each entry (i, j) of the window, with a view of its pixels at these rows of stops."""
    (down, across), (row_gap, column_gap) = slide.stride, slide.dilation
    for i in range(slide.size[0]):
        for j in range(slide.size[1]):
            pixels = canvas[:, rows.start * down + i * row_gap :: down, j * column_gap :: across]
            yield i, j, pixels[:, : len(rows), : slide.stops[1]]


def _unfold(canvas: Array, slide: Slide, rows: range) -> Array:
    shape = (len(canvas), *slide.size, len(rows), slide.stops[1], canvas.shape[3])
    seen = np.empty_like(canvas, shape=shape, order="C")
    for i, j, pixels in _visits(canvas, slide, rows):
        seen[:, i, j] = pixels
    return seen


def _fold(seen: Array, canvas: Array, slide: Slide, rows: range) -> None:
    for i, j, pixels in _visits(canvas, slide, rows):
        pixels += seen[:, i, j]


def _to_pixels(g: Array, y: Array, x: Array, slide: Slide, fill: float) -> Array:
    return overlap_add(g, slide=slide)


@primitive(_to_pixels, kind="opaque")
def windows(x: Array, *, slide: Slide, fill: float) -> Array:
    """What the window sees, as `(channels, *size, *stops, batch)`. Off the image it sees `fill`."""
    return _unfold(_padded(x, slide, fill), slide, range(slide.stops[0]))


def tiles(x: Array, slide: Slide) -> Array:
    """`windows`, where they lie side by side and inside the image. Then a reshape is enough."""
    (rows, columns), (height, width) = slide.stops, slide.size
    if slide.image != (rows * height, columns * width):
        x = x[:, : rows * height, : columns * width]
    # ravel copies only if the batch is not yet last in memory.
    return x.ravel().reshape(len(x), rows, height, columns, width, x.shape[3])


@primitive(lambda g, y, seen, slide: windows(g, slide=slide, fill=0), kind="opaque")
def overlap_add(seen: Array, *, slide: Slide) -> Array:
    """Lay the windows back on the image, adding where they overlap: the transpose of `windows`."""
    canvas, inside = _canvas(seen, len(seen), slide)
    _fold(seen, canvas, slide, range(slide.stops[0]))
    return inside


# Convolution is the matrix product `filters @ windows(x)`, so its rules are a matrix product's.
# The windows are many times larger than the images, and are therefore made a band at a time and
# never kept. The rules of these three primitives are made of the same three, to any order.


def _bands(canvas: Array, slide: Slide) -> Iterator[tuple[range, Any]]:
    """A few rows of stops at a time, with the index of their columns in `_matrices(y)`."""
    rows, width = range(slide.stops[0]), slide.stops[1] * canvas.shape[3]
    step = BAND // max(len(canvas) * math.prod(slide.size) * width, 1) + 1
    for first in rows[::step]:
        yield rows[first : first + step], np.s_[:, :, first * width : (first + step) * width]


def _matrices(x: Array, groups: int, row_axes: int = 1) -> Array:
    """One matrix for each group of channels, whose rows come from the first `row_axes` axes."""
    rows = math.prod(x.shape[:row_axes]) // groups
    return x.reshape(groups, rows, math.prod(x.shape[row_axes:]))


def _to_images(g: Array, y: Array, x: Array, filters: Array, **how: Any) -> Array:
    return convolve_transposed(g, filters, **how)


def _to_filters(g: Array, y: Array, x: Array, filters: Array, **how: Any) -> Array:
    return filter_gradient(x, g, **how)


@primitive(_to_images, _to_filters, kind="bilinear")
def convolve(x: Array, filters: Array, *, slide: Slide, groups: int) -> Array:
    """`filters @ windows(x)`."""
    canvas = _padded(x, slide)
    y = np.empty_like(x, shape=(len(filters), *slide.stops, x.shape[3]), order="C")
    for rows, columns in _bands(canvas, slide):
        seen = _matrices(_unfold(canvas, slide, rows), groups, 3)
        np.matmul(_matrices(filters, groups), seen, out=_matrices(y, groups)[columns])
    return y


@primitive(
    lambda g, x, y, filters, **how: convolve(g, filters, **how),
    lambda g, x, y, filters, **how: _to_filters(y, None, g, filters, **how),
    kind="bilinear",
)
def convolve_transposed(y: Array, filters: Array, *, slide: Slide, groups: int) -> Array:
    """`overlap_add(filters.T @ y)`."""
    canvas, inside = _canvas(y, groups * filters.shape[1], slide)
    outputs = _matrices(y, groups)
    product = np.multiply if len(y) == groups else np.matmul  # matmul is slow at column × row
    for rows, columns in _bands(canvas, slide):
        seen = product(_matrices(filters, groups).swapaxes(1, 2), outputs[columns])
        shape = (len(canvas), *slide.size, len(rows), *y.shape[2:])
        _fold(seen.reshape(shape), canvas, slide, rows)
    return inside


@primitive(
    lambda g, filters, x, y, **how: convolve_transposed(y, g, **how),
    lambda g, filters, x, y, **how: convolve(x, g, **how),
    kind="bilinear",
)
def filter_gradient(x: Array, y: Array, *, slide: Slide, groups: int) -> Array:
    """`(windows(x) @ y.T).T`, which BLAS does faster than the equal `y @ windows(x).T`."""
    canvas, outputs = _padded(x, slide), _matrices(y, groups)
    total: Array = sum(
        _matrices(_unfold(canvas, slide, rows), groups, 3) @ outputs[columns].swapaxes(1, 2)
        for rows, columns in _bands(canvas, slide)
    )
    return total.swapaxes(1, 2).copy().reshape(len(y), len(x) // groups, *slide.size)
