"""The label of a box that holds one tensor."""

from __future__ import annotations

from functools import cached_property

from ..engine import Tensor
from ..formulas.graph import operands
from ..formulas.notation import shape_text
from ..nn import Parameter
from . import arrays
from .folding import Box, Folding
from .links import Link
from .markup import (
    BLANK,
    DARK,
    GREY,
    INK,
    LINE,
    PALE,
    cell,
    equals,
    factor,
    number,
    reading,
    rounded,
    side_by_side,
    table,
    text,
    warning,
)
from .survey import norm

MOST_ADDENDS = 4  # contributions that get a cell each


class Card:
    """One tensor: a leaf, or the result of one operation. Folded boxes build on this."""

    def __init__(self, box: Box, folding: Folding, uses: list[Link]) -> None:
        self.box, self.folding, self.survey = box, folding, folding.survey
        self.tensor = box.output
        self.name = self.survey.name(self.tensor)
        self.value = self.survey.values[self.tensor]
        self.gradient = self.survey.gradients.get(self.tensor)
        self.uses = [link for link in uses if link.users and link.operand is self.tensor]
        self.is_last = self.tensor is self.survey.output
        self.exits = dict.fromkeys(link.operand for link in uses)
        used = [x for t in box.members for x in operands(t)] if box.kind == "module" else []
        own = [t for t in box.members if self.survey.is_parameter(t)]
        self.parameters = list(dict.fromkeys(own + [x for x in used if isinstance(x, Parameter)]))

    def title(self) -> tuple[str, str]:
        """The bold start of the top line, and the rest."""
        if self.tensor.node:
            return self.name, f" = {self.survey.formulas([self.tensor]).forward}"
        return self.name, "  parameter" if self.parameters else "  input"

    def details(self) -> list[str]:
        """Rows between the title and the numbers."""
        return []

    def footer(self) -> list[str]:
        return []

    @property
    def is_compact(self) -> bool:
        return not self.tensor.ndim

    @property
    def ports(self) -> dict[Link, str]:
        """Where each contribution arrives, if there is a cell for each."""
        adds_up = 1 < len(self.uses) <= MOST_ADDENDS and not self.tensor.ndim
        return {link: f"via{i}" for i, link in enumerate(self.uses)} if adds_up else {}

    def label(self, warnings: list[str], with_rules: bool) -> str:
        is_leaf = self.tensor.node is None and self.box.kind == "tensor"
        dark = bool(self.parameters) and self.box.kind in ("tensor", "module", "head")
        ink, (start, rest) = "white" if dark else INK, self.title()
        pieces = (
            text(start, ink, 16, bold=True),
            text(rest, ink, 14 if dark or is_leaf else 16, wrap=44),
        )
        top = cell(*pieces)
        if self.tensor.ndim:
            size = "length " * (self.tensor.ndim == 1) + shape_text(self.tensor.shape)
            shape = cell(text(f"    {size}", ink), align="right")
            top = cell(*pieces, align="left", balign="left") + shape
        fill = DARK if dark else PALE if is_leaf else None
        top = cell(table(top), bgcolor=fill, cellpadding=2)
        rows = [self._numbers(), *(self.rule_rows() if with_rules else ()), *self.footer()]
        pink = [warning(message) for message in warnings]
        rows = [top, *self.details(), *(pink + rows if self.ports else rows + pink)]  # ports last
        frame = {"color": DARK if dark or not is_leaf else LINE, "border": 3 if self.is_last else 1}
        if not fill:
            frame |= {
                "style": "dashed,rounded" if self.box.kind == "run" else "rounded",
                "cellspacing": 4,
            }
        return table(*rows, bgcolor="white", **frame)

    def _shown(self, gradient: object) -> str:
        if self.survey.worksheet:
            return "1" if self.is_last and not self.tensor.ndim else BLANK
        return number(norm([gradient]) if self.tensor.ndim else gradient)

    def _numbers(self) -> str:
        tracked, blank = self.tensor in self.survey.tracked, self.survey.worksheet
        gradient = self.value if blank else self.gradient  # a worksheet takes only the shape
        if self.is_compact:
            shown = arrays.extent(self.value) if self.tensor.ndim else number(self.value)
            return side_by_side(reading("value", shown), *self._gradient_cells() * tracked)
        if arrays.is_small(self.value):
            return side_by_side(*self.grids(self.tensor))
        strips = [arrays.strip(gradient, True, blank)] if tracked else []
        return cell(table(arrays.strip(self.value), *strips))

    def grids(self, tensor: Tensor) -> list[str]:
        """Cells with a small array's entries and, if it has one, its gradient."""
        value, blank = self.survey.values[tensor], self.survey.worksheet
        if tensor not in self.survey.tracked:
            return [arrays.grid(value)]
        return [
            arrays.grid(value),
            arrays.grid(self.survey.gradients.get(tensor, value), True, blank),
        ]

    def _gradient_cells(self) -> list[str]:
        if self.tensor not in self.survey.tracked:
            return []
        caption = "gradient" + (" norm" if self.tensor.ndim else " (start)" * self.is_last)
        if not self.ports:
            many = len(self.uses) > 1 and not self.tensor.ndim
            caption += f", a sum of {len(self.uses)}" * many
            return [reading(caption, self._shown(self.gradient), True)]
        cells: list[str] = []
        for link, port in self.ports.items():
            shown = (
                BLANK if self.survey.worksheet else (factor if cells else number)(link.contribution)
            )
            via = self.survey.name(link.target.output) if link.is_one_step else "folded steps"
            cells += [
                reading(f"via {via}", shown, True, port=port),
                reading("", "+", True, width=14),
            ]
        cells[-1] = reading("", "=" if self.survey.worksheet else self._sum_sign(), True, width=14)
        return [*cells, reading(caption, self._shown(self.gradient), True, bgcolor="#FFD9A3")]

    def _sum_sign(self) -> str:
        return equals(sum(rounded(link.contribution) for link in self.uses), self.gradient)

    @cached_property
    def equations(self) -> dict[Tensor, str]:
        """What each tensor that goes into the box receives from it, if that is short to say."""
        survey, steps = self.survey, self.box.steps
        one_result = all(t is self.tensor or not t.node for t in self.exits)
        size = sum(len(operands(tensor)) for tensor in steps)
        if self.gradient is None or not one_result or not 0 < size <= 12:
            return {}
        return {
            x: survey.equation(x, formula)
            for x, formula in survey.formulas(steps).backward().items()
        }

    def rule_rows(self) -> list[str]:
        """The rules in matrix form, for a box whose edges carry none."""
        lines: list[str] = []
        for rule in self.equations.values() if len(self.box.steps) <= 2 else ():
            joins = lines and len(lines[-1]) + len(rule) < 76
            lines.append(f"{lines.pop()}      {rule}" if joins else rule)
        return [cell(text(f"  {line}  ", GREY, 12), tooltip="gradient") for line in lines[:4]]
