"""A window sliding over images, which is all that convolution and pooling need.

Images here are `(channels, height, width, batch)`. With the batch last, every copy below moves
long runs of memory, however small the images are and however few their channels.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..engine import Array, primitive

Pair = tuple[int, int]


class Slide(NamedTuple):
    """How a window moves. Each field has one entry for rows and one for columns."""

    size: Pair
    stride: Pair
    dilation: Pair
    before: Pair  # the padding above and to the left
    stops: Pair  # how many places the window takes


def _overlaps(slide: Slide, image: Pair) -> Iterator[tuple[Any, Any]]:
    """For each entry of the window: the stops at which it is on the image, and the pixels there."""

    def along(axis: int) -> Iterator[tuple[int, slice, slice]]:
        size, stride, dilation, before, stops = (field[axis] for field in slide)
        for entry in range(size):
            offset = (
                entry * dilation - before
            )  # at stop t, this entry is on pixel offset + t stride
            first = max(-(offset // stride), 0)
            last = min((image[axis] - 1 - offset) // stride, stops - 1)
            if first <= last:
                pixels = slice(offset + first * stride, offset + last * stride + 1, stride)
                yield entry, slice(first, last + 1), pixels

    for (i, down, rows), (j, across, columns) in product(along(0), along(1)):
        yield np.s_[:, i, j, down, across], np.s_[:, rows, columns]


def _back_to_pixels(g: Array, y: Array, x: Array, slide: Slide, fill: float) -> Array:
    return overlap_add(g, slide=slide, image=x.shape[1:3])


@primitive(_back_to_pixels, kind="opaque")
def windows(x: Array, *, slide: Slide, fill: float) -> Array:
    """What the window sees, as `(channels, *size, *stops, batch)`. Off the image it sees `fill`."""
    x = x.astype(x.dtype, order="C", copy=False)
    shape = (x.shape[0], *slide.size, *slide.stops, x.shape[3])
    seen = np.full_like(x, fill, shape=shape, order="C")
    for stops, pixels in _overlaps(slide, x.shape[1:3]):
        seen[stops] = x[pixels]
    return seen


@primitive(lambda g, y, seen, slide, image: windows(g, slide=slide, fill=0), kind="opaque")
def overlap_add(seen: Array, *, slide: Slide, image: Pair) -> Array:
    """Lay the windows back on the image, adding where they overlap: the transpose of `windows`."""
    total = np.zeros_like(seen, shape=(seen.shape[0], *image, seen.shape[5]), order="C")
    for stops, pixels in _overlaps(slide, image):
        total[pixels] += seen[stops]
    return total
