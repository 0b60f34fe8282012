"""Arrays in a label: small ones as grids of numbers, large ones as heat strips."""

from __future__ import annotations

import numpy as np

from ..engine import Array
from .markup import (
    BLANK,
    BLUE,
    BROWN,
    ORANGE,
    PALE_BLUE,
    PALE_ORANGE,
    PINK,
    cell,
    number,
    table,
    text,
)
from .survey import norm

MOST_SQUARES = 32


def is_small(value: Array) -> bool:
    return value.ndim <= 2 and 0 < value.size <= 20 and max(value.shape, default=0) <= 6


def by_unit(value: Array) -> Array:
    """`value` with one column for each unit: the last axis, or an image's channels."""
    value = np.moveaxis(value, 1, -1) if value.ndim == 4 else value
    return np.reshape(value, (-1, value.shape[-1]))


def extent(value: Array) -> str:
    """The range of the entries, or the only one."""
    known = np.asarray(value, float)[~np.isnan(value)]
    if not known.size:
        return "NaN" if value.size else "empty"
    low, high = number(known.min(), 2), number(known.max(), 2)
    return (low if low == high else f"{low} to {high}") + ", NaN" * (known.size < value.size)


def grid(value: Array, gradient: bool = False, blank: bool = False) -> str:
    """A cell with every entry in it."""
    colour, fill = (BROWN, PALE_ORANGE) if gradient else (BLUE, PALE_BLUE)
    caption = "gradient" if gradient else "value"
    align = "right" if value.ndim > 1 and len(value) > 1 else "center"
    sizes = np.abs(np.asarray(value, float))
    ordinary = np.isfinite(sizes).all() and 0.02 < sizes.max() < 1000 and (sizes % 1).any()

    def entry(x: float) -> str:
        """Equal decimals line up, unless they would hide the entries."""
        return f"{round(float(x), 3) + 0:.3f}".replace("-", "−") if ordinary else number(x)

    rows = [
        "".join(
            cell(text(f" {BLANK[:5] if blank else entry(x)}", colour), align=align, width=30)
            for x in row
        )
        for row in np.atleast_2d(value)
    ]
    inside = table(
        cell(text(caption, colour, 11)), cell(table(*rows, cellpadding=3)), cellpadding=0
    )
    return cell(inside, bgcolor=fill, tooltip=caption, cellpadding=3)


def _shade(colour: str, strength: float) -> str:
    channels = (int(colour[i : i + 2], 16) for i in (1, 3, 5))
    return "#" + "".join(f"{round(255 + (c - 255) * (0.1 + 0.9 * strength)):02X}" for c in channels)


def squares(sizes: Array, colour: str) -> str:
    """A row of squares, darker for larger `sizes`. Neighbours share one if there are many."""
    groups = np.array_split(np.asarray(sizes, float), min(len(sizes), MOST_SQUARES))
    means = np.array([group.mean() for group in groups])
    largest = means[np.isfinite(means)].max(initial=0)
    box = {"width": 17 if len(means) <= 16 else 9, "height": 19}
    cells = [
        cell(bgcolor=_shade(colour, mean / largest), **box)
        if 0 < mean < np.inf
        else cell(text("×" if mean == 0 else "!", PINK, 11, bold=True), bgcolor="white", **box)
        for mean in means
    ]
    return table("".join(cells), cellspacing=1, cellpadding=0)


def strip(value: Array, gradient: bool = False, blank: bool = False) -> str:
    """Three cells: a caption, the mean size of each unit, and a summary."""
    colour, caption = (BROWN, "gradient") if gradient else (BLUE, "value")
    heat, summary = "", f"norm {BLANK}"
    if not blank:
        summary = f"norm {number(norm([value]))}" if gradient else extent(value)
        if value.size:
            sizes = np.abs(by_unit(value), dtype=float).mean(axis=0)
            heat = squares(sizes, ORANGE if gradient else BLUE)
    return (
        cell(text(caption, colour), align="left", width=58)
        + cell(heat, tooltip=caption)
        + cell(text(summary, colour, bold=True), align="right", width=96, tooltip=caption)
    )
