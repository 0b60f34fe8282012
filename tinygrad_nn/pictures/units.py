"""The textbook's picture of a model: a circle for each unit and a line for each weight."""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ..formulas.notation import shape_text, subscripted
from ..nn import Module
from .columns import Column, columns_of
from .markup import (
    BLANK,
    BLUE,
    DARK,
    GREY,
    INK,
    LINE,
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
MOST_UNITS, MOST_DEPTHS, MOST_STACKED, MOST_LABELS = 8, 6, 4, 12


class Weight(NamedTuple):
    start: str
    end: str
    value: float


def draw_model(model: Module, example: Any, worksheet: bool, title: str | None) -> Picture:
    columns = columns_of(model, example)
    size = counted(sum(parameter.size for parameter in model.parameters()), "parameter")
    if not columns:
        return _list_of_layers(model, title or type(model).__name__, size)
    return Units(columns, example is not None, worksheet).picture(title, type(model).__name__, size)


def _list_of_layers(model: Module, title: str, size: str) -> Picture:
    """For a model that has no units to show: its parameters, layer by layer."""
    layers = [(path, m) for path, m in model.named_modules() if len(m.named_modules()) == 1]
    rows = [
        cell(text(path, GREY), align="left")
        + cell(text(type(module).__name__, size=15, bold=True), align="left")
        + cell(
            text(",  ".join(f"{k} {shape_text(p.shape)}" for k, p in module.named_parameters())),
            align="left",
        )
        for path, module in layers[:60]
    ]
    rows += [cell(text(f"and {len(layers) - 60} more", GREY), colspan=3)] * (len(layers) > 60)
    advice = "pass example= to see the units of its dense layers"
    dot = canvas(label=heading(title, size, advice), labelloc="t")
    frame = {"border": 1, "color": LINE, "style": "rounded", "cellspacing": 8}
    dot.node("layers", f"<{table(*rows or [cell()], **frame)}>")
    return Picture(dot.source, title)


class Units:
    """Every position is worked out here. Graphviz only draws."""

    def __init__(self, columns: list[Column], with_values: bool, worksheet: bool) -> None:
        self.columns, self.with_values, self.worksheet = columns, with_values, worksheet
        self.dot = canvas(
            layout="neato", inputscale="72", splines="false", outputorder="edgesfirst"
        )
        self.places: dict[str, np.ndarray] = {}
        self.units: dict[Column, dict[int, str]] = {}  # the node of each unit that is shown
        self.bias_places: dict[int, tuple[float, float]] = {}  # by depth
        self.bottom = 0.0
        self.remarks: dict[str, str] = {}
        self.captions: list[tuple[str, float, Column]] = []  # those that go along the top

    def picture(self, title: str | None, kind: str, size: str) -> Picture:
        stacks: dict[int, list[Column]] = defaultdict(list)
        for column in self.columns:
            stacks[column.depth].append(column)
        slots: list[list[Column] | None] = list(stacks.values())
        if len(slots) > MOST_DEPTHS:
            self.remarks["layers"] = f"{len(slots) - 5} layers in the middle left out"
            slots = [*slots[:3], None, *slots[-2:]]
        small = (
            all(sum(c.width for c in stack) <= 5 for stack in stacks.values()) and len(slots) < 5
        )
        x, (stride, row) = 0.0, (340, 108) if small else (230, 72)
        for stack in slots:
            if stack is None:
                x -= stride / 2
                self._put(
                    "gap",
                    x,
                    0,
                    text("· · ·", size=26) + "<BR/>" + text(f"{len(stacks) - 5} more layers", GREY),
                )
                x += stride / 2
            else:
                self._stack(stack, x, row)
                x += stride
        top = max(y for _, y in self.places.values()) + HEADING
        for name, left, column in self.captions:
            self._put(name, left, top, self._caption(column))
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
        self.dot.attr(label=heading(title, ", ".join([size, *self.remarks.values()])), labelloc="t")
        return Picture(self.dot.source, title)

    def _put(self, name: str, x: float, y: float, label: str, **look: str) -> None:
        self.places[name] = np.array([x, y])
        self.dot.node(name, f"<{label}>", pos=f"{x:.1f},{y:.1f}!", tooltip=" ", **look)

    def _circle(self, name: str, x: float, y: float, label: str, size: float, **look: str) -> None:
        circle = {"shape": "circle", "fixedsize": "shape", "style": "filled", "margin": "0"}
        self._put(name, x, y, label, width=str(size), **circle, **look)

    def _stack(self, stack: list[Column], x: float, row: float) -> None:
        """Columns of one depth, such as a trunk's heads, one above another."""
        if len(stack) > MOST_STACKED:
            self.remarks["heads"] = f"{counted(len(stack) - MOST_STACKED, 'more head')} left out"
            stack = stack[:MOST_STACKED]
        most = MOST_UNITS if len(stack) == 1 else 4
        at_end = stack[0].depth == self.columns[-1].depth
        gap = 0 if len(stack) == 1 else 24 if at_end else HEADING
        y = (sum(min(column.width, most) * row + gap for column in stack) + gap) / 2
        for column in stack:
            name, width = f"c{self.columns.index(column)}", column.width
            if len(stack) == 1:
                self.captions.append((name, x, column))
            elif at_end:
                beside = x + 44 + max(40, 5 * min(len(column.output or ""), 26))
                self._put(name, beside, y - gap - min(width, most) * row / 2, self._caption(column))
            else:
                self._put(name, x, y - gap / 2 - row / 2 + 32, self._caption(column))
            y -= gap + row / 2
            shown: list[int | None] = list(range(min(width, most)))
            if width > most:
                shown[-2:] = [None, width - 1]
            self.units[column] = {unit: f"{name}u{unit}" for unit in shown if unit is not None}
            for unit in shown:
                if unit is None:
                    self._put(f"{name}gap", x, y, text(f"{width - most + 1:,} more", GREY))
                else:
                    fill = PALE_BLUE if column.depth else PALE
                    look = {
                        "fillcolor": fill,
                        "color": DARK,
                        "penwidth": "2.6" if column.output else "1.2",
                    }
                    self._circle(f"{name}u{unit}", x, y, self._unit(column, unit), 0.8, **look)
                y -= row
            y += row / 2
        self.bottom = min(self.bottom, y - row)
        self.bias_places[stack[0].depth] = x, y - row / 2

    def _bias(self, depth: int) -> str:
        """The constant unit under the columns of this depth, drawn when it is first needed."""
        name = f"bias{depth}"
        if name not in self.places:
            label = text("1", BLUE, 14, bold=True) + "<BR/>" + text("bias", GREY, 10)
            self._circle(name, *self.bias_places[depth], label, 0.55, fillcolor="white", color=GREY)
        return name

    def _name(self, column: Column) -> str:
        if column.output or not column.depth:
            return column.output or "input"
        return f"hidden {column.depth}" if self.columns[-1].depth > 2 else "hidden"

    def _caption(self, column: Column) -> str:
        stages = column.stages if len(column.stages) < 4 else ["…", *column.stages[-2:]]
        notes = [counted(column.width, "unit")]
        notes += [("" if column.layer else "after ") + ", ".join(stages)] * bool(stages)
        far = [source for source in column.sources if source.depth + 1 < column.depth]
        notes += [f"with a skip from {self._name(source)}" for source in far]
        name = cell(text(self._name(column), size=15, bold=True, wrap=26))
        return table(
            name, cell(text(", ".join(notes), GREY, 12, wrap=32)), cellpadding=2, bgcolor="white"
        )

    def _symbol(self, column: Column, unit: int) -> str:
        letter = "ŷ" if column.output else "h" if column.depth else "x"
        return subscripted(f"{letter}{unit + 1 if column.width > 1 else ''}")

    def _unit(self, column: Column, unit: int) -> str:
        label = text(self._symbol(column, unit), size=16, bold=True)
        if not self.with_values:
            return label
        shown = BLANK[:4] if self.worksheet and column.depth else number(_values(column)[unit], 2)
        return label + "<BR/>" + text(shown, BLUE, 14 if len(shown) < 6 else 11, bold=True)

    def _weights(self, roomy: bool) -> None:
        gaps: dict[int, list[Weight]] = defaultdict(list)  # the weights into each depth
        for column, ends in self.units.items():
            for source in column.sources:
                starts = self.units.get(source, {})
                if column.layer is None:
                    for unit in (
                        starts.keys() & ends.keys() if source.depth + 1 == column.depth else ()
                    ):
                        self.dot.edge(starts[unit], ends[unit], style="dashed", color=GREY)
                elif starts:
                    matrix = column.layer.weight.numpy()
                    pairs = itertools.product(starts, ends)
                    gaps[column.depth] += [
                        Weight(starts[i], ends[j], matrix[i, j]) for i, j in pairs
                    ]
                    if column.layer.bias is not None:
                        bias = column.layer.bias.numpy()
                        gaps[column.depth] += [
                            Weight(self._bias(source.depth), ends[j], bias[j]) for j in ends
                        ]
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
            layer = column.layer
            if layer is None or layer.weight.shape[0] > 4 or len(column.stages) > 1:
                continue
            pairs = list(zip(layer.weight.numpy()[:, 0], _values(column.sources[0]), strict=True))
            biases = [] if layer.bias is None else [layer.bias.numpy()[0]]
            parts = [f"{factor(w, 2)} × {factor(x, 2)}" for w, x in pairs] + [
                factor(b, 2) for b in biases
            ]
            by_hand = sum(rounded(w, 2) * rounded(x, 2) for w, x in pairs) + sum(
                rounded(b, 2) for b in biases
            )
            total, value = " + ".join(parts), _values(column)[0]
            sign = equals(by_hand, value, 2)
            if column.stages:
                if "softmax" in column.stages[0] or "Norm" in column.stages[0]:
                    continue  # these depend on more than the unit's own sum
                total, sign = f"{column.stages[0]}({total})", "≈"
            line = text(f"{self._symbol(column, 0)} = {total} {sign} ", size=14, wrap=120)
            rows.append(cell(line, text(number(value, 2), BLUE, 14, bold=True), align="left"))
        return rows[:4]

    def _legend(self) -> str:
        entries = [
            (
                cell(
                    table(cell(bgcolor=colour, width=26, height=5, fixedsize="true"), cellpadding=0)
                ),
                meaning,
            )
            for colour, meaning in [
                (GREEN, "positive weight"),
                (PURPLE, "negative weight"),
                (INK, "thicker if larger"),
            ]
        ]
        entries += [(sample("value", BLUE, PALE_BLUE), "for this example")] * self.with_values
        return legend(entries, columns=4)


def _values(column: Column) -> np.ndarray:
    return column.tensor.numpy().reshape(-1, column.width)[0]


def _colour(weight: float) -> str:
    return GREEN if weight >= 0 else PURPLE
