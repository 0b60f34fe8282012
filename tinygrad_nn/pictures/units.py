"""The textbook's picture of a model: a circle for each unit and a line for each weight."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ..formulas.notation import subscripted
from ..nn import Module
from .columns import Column, branch, columns_of
from .listing import list_of_layers
from .markup import (
    BLANK,
    BLUE,
    DARK,
    GREY,
    INK,
    PALE,
    PALE_BLUE,
    canvas,
    cell,
    counted,
    equals,
    factor,
    heading,
    legend,
    number,
    rounded,
    sample,
    table,
    text,
)
from .picture import Picture

GREEN, PURPLE = "#1B7837", "#762A83"
HEADING = 64  # the height of a caption, in points
MOST_UNITS, MOST_IN_LANE, MOST_DEPTHS, MOST_STACKED, MOST_LABELS = 8, 4, 6, 4, 12


class Weight(NamedTuple):
    start: str
    end: str
    value: float


def draw_model(model: Module, example: Any, worksheet: bool, title: str | None) -> Picture:
    columns = columns_of(model, example)
    size = counted(sum(parameter.size for parameter in model.parameters()), "parameter")
    if not columns:
        return list_of_layers(model, title or type(model).__name__, size)
    return Units(columns, example is not None, worksheet).picture(title, type(model).__name__, size)


class Units:
    """Every position is worked out here. Graphviz only draws."""

    def __init__(self, columns: list[Column], with_values: bool, worksheet: bool) -> None:
        self.columns, self.with_values, self.worksheet = columns, with_values, worksheet
        self.dot = canvas(
            layout="neato", inputscale="72", splines="false", outputorder="edgesfirst"
        )
        self.places: dict[str, np.ndarray] = {}
        self.units: dict[Column, dict[int, str]] = {}  # the node of each unit that is shown
        self.lanes: dict[Column, float] = {}  # the middle of each column that is one of several
        self.left_out: set[Column] = set()
        self.bias_places: dict[Column, tuple[float, float]] = {}
        self.bottom = 0.0
        self.captions: list[tuple[float, list[Column]]] = []  # those that go along the top

    def picture(self, title: str | None, kind: str, size: str) -> Picture:
        stacks: dict[int, list[Column]] = defaultdict(list)
        for column in self.columns:
            stacks[column.depth].append(column)
        slots = list(stacks.values())
        remarks = [size]
        if len(slots) > MOST_DEPTHS:
            remarks.append(f"{len(slots) - 5} layers in the middle left out")
            slots = [*slots[:3], [], *slots[-2:]]
        small = len(slots) < 5 and all(sum(c.width for c in stack) <= 5 for stack in slots)
        x, (stride, row) = 0.0, (340, 108) if small else (230, 72)
        for stack in slots:
            if stack:
                self._stack(stack, x, row)
                x += stride
            else:
                more = text(f"{len(stacks) - 5} more layers", GREY)
                self._put("gap", x - stride / 2, 0, text("· · ·", size=26) + "<BR/>" + more)
        if heads := sum(bool(column.output) for column in self.left_out):
            remarks.append(f"{counted(heads, 'more head')} left out")
        top = max(y for _, y in self.places.values()) + HEADING
        for left, columns in self.captions:
            y = top + 10 * (len(columns) - 1)
            self._put(f"caption{columns[0].depth}", left, y, self._caption(columns))
        self._weights(roomy=small)
        middle = (x - stride) / 2
        if equations := self._equations():
            self.bottom -= 36 + 11 * len(equations)
            self._put("equations", middle, self.bottom, table(*equations))
        self._put("legend", middle, self.bottom - 30 - 11 * len(equations), self._legend()[1:-1])
        if title is None:
            widths = [
                "+".join(str(c.width) for c in stack[:MOST_STACKED])
                + "+…" * (len(stack) > MOST_STACKED)
                for stack in stacks.values()
            ]
            widths = widths if len(widths) <= 8 else [*widths[:3], "…", *widths[-2:]]
            title = f"{kind}  {' → '.join(widths)}"
        self.dot.attr(label=heading(title, ", ".join(remarks)), labelloc="t")
        return Picture(self.dot.source, title)

    def _put(self, name: str, x: float, y: float, label: str, **look: str) -> None:
        self.places[name] = np.array([x, y])
        self.dot.node(name, f"<{label}>", pos=f"{x:.1f},{y:.1f}!", tooltip=" ", **look)

    def _circle(self, name: str, x: float, y: float, label: str, size: float, **look: str) -> None:
        circle = {"shape": "circle", "fixedsize": "shape", "style": "filled", "margin": "0"}
        self._put(name, x, y, label, width=str(size), **circle, **look)

    def _stack(self, stack: list[Column], x: float, row: float) -> None:
        """Columns of one depth, such as a trunk's heads, one above another."""
        stack = [column for column in stack if column not in self.left_out]
        for column in stack[MOST_STACKED:]:
            self.left_out.update(branch(column, self.columns))
        stack = stack[:MOST_STACKED]
        if len(stack) > 1 and not self.lanes.keys() >= set(stack):
            self._share_out(stack, row)
        beside = [column for column in stack if column.output and column in self.lanes]
        if above := [column for column in stack if column not in beside]:
            self.captions.append((x, above))
        for column in stack:
            self._column(column, x, row)
        for column in beside:
            right = x + 44 + max(40, 5 * min(len(column.output or ""), 26))
            name = f"c{self.columns.index(column)}"
            self._put(name, right, self.lanes[column], self._caption([column]))

    def _share_out(self, stack: list[Column], row: float) -> None:
        """Give each branch a lane of its own, so that no line crosses another branch's caption."""
        branches = [branch(column, self.columns) for column in stack]
        heights = [  # a hidden column has a bias unit under it
            24 + row * max(min(c.width, MOST_IN_LANE) + (not c.output) for c in columns)
            for columns in branches
        ]
        y = sum(heights) / 2
        for columns, height in zip(branches, heights, strict=True):
            self.lanes |= {c: y - height / 2 + (0 if c.output else row / 2) for c in columns}
            y -= height

    def _column(self, column: Column, x: float, row: float) -> None:
        name, width = f"c{self.columns.index(column)}", column.width
        most = MOST_IN_LANE if column in self.lanes else MOST_UNITS
        shown: list[int | None] = list(range(min(width, most)))
        if width > most:
            shown[-2:] = [None, width - 1]
        self.units[column] = {unit: f"{name}u{unit}" for unit in shown if unit is not None}
        fill, outline = PALE_BLUE if column.depth else PALE, "2.6" if column.output else "1.2"
        look = {"fillcolor": fill, "color": DARK, "penwidth": outline}
        y = self.lanes.get(column, 0) + (len(shown) - 1) * row / 2
        for unit in shown:
            if unit is None:
                self._put(f"{name}gap", x, y, text(f"{width - most + 1:,} more", GREY))
            else:
                self._circle(f"{name}u{unit}", x, y, self._unit(column, unit), 0.8, **look)
            y -= row
        self.bottom = min(self.bottom, y - row / 2)
        self.bias_places[column] = x, y

    def _bias(self, column: Column) -> str:
        """The constant unit under a column, drawn when it is first needed."""
        name = f"bias{self.columns.index(column)}"
        if name not in self.places:
            label = text("1", BLUE, 14, bold=True) + "<BR/>" + text("bias", GREY, 10)
            self._circle(
                name, *self.bias_places[column], label, 0.55, fillcolor="white", color=GREY
            )
        return name

    def _name(self, column: Column) -> str:
        if column.output or not column.depth:
            return column.output or "input"
        return f"hidden {column.depth}" if self.columns[-1].depth > 2 else "hidden"

    def _caption(self, columns: list[Column]) -> str:
        """The name of some columns of one depth, and a line about each."""
        rows = [cell(text(self._name(columns[0]), size=15, bold=True, wrap=26))]
        for column in columns:
            stages = column.stages if len(column.stages) < 4 else ["…", *column.stages[-2:]]
            notes = [counted(column.width, "unit")]
            notes += [("" if column.layer else "after ") + ", ".join(stages)] * bool(stages)
            far = [source for source in column.sources if source.depth + 1 < column.depth]
            notes += [f"with a skip from {self._name(source)}" for source in far]
            rows.append(cell(text(", ".join(notes), GREY, 12, wrap=32)))
        return table(*rows)

    def _symbol(self, column: Column, unit: int) -> str:
        letter = "ŷ" if column.output else "h" if column.depth else "x"
        return subscripted(f"{letter}{unit + 1 if column.width > 1 else ''}")

    def _unit(self, column: Column, unit: int) -> str:
        label = text(self._symbol(column, unit), size=16, bold=True)
        if not self.with_values:
            return label
        shown = BLANK[:4] if self.worksheet and column.depth else number(column.values[unit], 2)
        return label + "<BR/>" + text(shown, BLUE, 14 if len(shown) < 6 else 11, bold=True)

    def _weights(self, roomy: bool) -> None:
        gaps: dict[int, list[Weight]] = defaultdict(list)  # the weights into each depth
        for column, ends in self.units.items():
            for source in column.sources:
                starts = self.units.get(source, {})
                if column.layer is not None and starts:
                    matrix, bias = column.layer.weight.numpy(), column.layer.bias
                    weights = gaps[column.depth]
                    weights += [
                        Weight(starts[i], ends[j], matrix[i, j]) for i in starts for j in ends
                    ]
                    if bias is not None:
                        weights += [
                            Weight(self._bias(source), ends[j], bias.numpy()[j]) for j in ends
                        ]
                elif source.depth + 1 == column.depth:
                    for unit in starts.keys() & ends.keys():
                        self.dot.edge(starts[unit], ends[unit], style="dashed", color=GREY)
        sizes = [abs(w.value) for weights in gaps.values() for w in weights if np.isfinite(w.value)]
        largest = max(sizes, default=0) or 1
        for weights in gaps.values():
            labelled = len(weights) <= (MOST_LABELS if roomy else MOST_LABELS // 2)
            for start, end, value in weights:
                strength = min(1, abs(value) / largest)
                opacity = "" if labelled else f"{round(70 + 170 * strength):02X}"
                self.dot.edge(
                    start,
                    end,
                    color=_colour(value) + opacity,
                    penwidth=f"{0.6 + (5 if labelled else 2.6) * strength:.2f}",
                    arrowsize="0.55",
                    arrowhead="normal" if labelled else "none",
                    tooltip=number(value),
                )
            if labelled:
                self._label(weights)

    def _label(self, weights: list[Weight]) -> None:
        """Put each number on its line, clear of the other numbers and, if possible, lines."""
        along = np.linspace(0.2, 0.8, 25)[:, None]
        lines = [(1 - along) * self.places[w.start] + along * self.places[w.end] for w in weights]
        taken: list[np.ndarray] = []

        def room(spots: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
            """The distance to the nearest of `others`, in label sizes."""
            points = np.reshape(others, (-1, 2))
            return (abs(spots[:, None] - points) / (52, 25)).max(axis=2).min(axis=1, initial=2)

        for weight, line in zip(weights, lines, strict=True):
            crossing = [other for other in lines if other is not line]
            score = 10 * np.minimum(room(line, taken), 1) + np.minimum(room(line, crossing), 0.8)
            taken.append(line[np.argmax(score - 0.1 * abs(along[:, 0] - 0.4))])
            colour = _colour(weight.value)
            words = cell(text(number(weight.value, 2), colour, 12, bold=True))
            label = table(words, border=1, color=colour, bgcolor="white", style="rounded")
            self._put(f"{weight.start}_{weight.end}", taken[-1][0], taken[-1][1], label)

    def _equations(self) -> list[str]:
        """For the first unit of each small layer, its arithmetic in full."""
        rows = []
        for column in self.units if self.with_values and not self.worksheet else ():
            layer, stages = column.layer, column.stages
            if layer is None or layer.weight.shape[0] > 4 or len(stages) > 1:
                continue
            if stages and ("softmax" in stages[0] or "Norm" in stages[0]):
                continue  # these depend on more than the unit's own sum
            pairs = list(zip(layer.weight.numpy()[:, 0], column.sources[0].values, strict=True))
            biases = [] if layer.bias is None else [layer.bias.numpy()[0]]
            terms = [*pairs, *zip(biases)]
            total = " + ".join(" × ".join(factor(x, 2) for x in term) for term in terms)
            by_hand = sum(math.prod(rounded(x, 2) for x in term) for term in terms)
            total, value = f"{stages[0]}({total})" if stages else total, column.values[0]
            sign = "≈" if stages else equals(by_hand, value, 2)
            # One piece of text: a browser's widths differ from Graphviz's over so long a line.
            line = text(f"{self._symbol(column, 0)} = {total} {sign} {number(value, 2)}", wrap=120)
            name = cell(text(f"{self._name(column)}:  ", GREY), align="right")
            rows.append(name + cell(line, align="left"))
        return rows[:4]

    def _legend(self) -> str:
        lines = {GREEN: "positive weight", PURPLE: "negative weight", INK: "thicker if larger"}
        size = {"width": 26, "height": 5, "fixedsize": "true"}
        entries = [
            (cell(table(cell(bgcolor=colour, **size), cellpadding=0)), meaning)
            for colour, meaning in lines.items()
        ]
        entries += [(sample("value", BLUE, PALE_BLUE), "for this example")] * self.with_values
        return legend(entries, columns=4)


def _colour(weight: float) -> str:
    return GREEN if weight >= 0 else PURPLE
