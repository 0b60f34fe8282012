"""What the figures of the reports share."""

from __future__ import annotations

from typing import Any


def new_figure(count: int, width: float = 3.4) -> tuple[Any, list[Any]]:
    """A Matplotlib figure with `count` panels, four to a row."""
    from matplotlib import pyplot

    columns, rows = min(max(count, 1), 4), (max(count, 1) + 3) // 4
    figure = pyplot.figure(figsize=(width * columns + 0.4, 3 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def as_text(name: str) -> str:
    """A name that Matplotlib will not read as a formula."""
    return name.replace("$", r"\$")
