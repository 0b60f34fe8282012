"""The edges between boxes, and the chain rule along each."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

from ..engine import Array, Tensor
from ..formulas.graph import operands
from .folding import Box, Folding
from .markup import BLANK, BROWN, GREY, PALER, cell, equals, factor, number, rounded, table, text
from .survey import Survey

NUMBER = re.compile(r"−?[\d.]+(e−?\d+)?")


@dataclass(eq=False)
class Link:
    """The use of a tensor in another box. `users` are those there that send a gradient back."""

    survey: Survey
    operand: Tensor
    source: Box
    target: Box
    users: list[Tensor] = field(default_factory=list)

    @cached_property
    def contribution(self) -> Array:
        return sum(self.survey.sent(self.operand, user) for user in self.users)

    @property
    def is_one_step(self) -> bool:
        node = self.target.output.node
        few = node is not None and len(node.inputs) <= 100  # a join of more takes long to spell out
        return self.target.kind == "tensor" and bool(self.users) and few

    @property
    def is_scalar(self) -> bool:
        return self.is_one_step and not self.operand.ndim and not self.target.output.ndim

    @cached_property
    def local(self) -> Array:
        return self.survey.sent(self.operand, self.target.output, upstream=1)

    @cached_property
    def formula(self) -> str:
        """The local derivative of numbers, or the whole contribution of arrays."""
        return self.survey.formulas(self.users).backward(local=self.is_scalar)[self.operand]

    def derivative(self) -> tuple[str, str]:
        """An equation for the local derivative, and the number that ends it."""
        start, value = (
            f"{self.survey.partial(self.operand, self.target.output)} = ",
            number(self.local),
        )
        return start if NUMBER.fullmatch(self.formula) else f"{start}{self.formula} = ", value

    def product(self) -> tuple[str, str, str, str]:
        """Upstream gradient, local derivative, = or ≈, and contribution."""
        upstream = self.survey.gradients[self.target.output]
        sign = equals(rounded(upstream) * rounded(self.local), self.contribution)
        # A zero gradient contributes zero, even through an infinite derivative.
        sign = "→" if upstream == 0 and self.local * 0 != 0 else sign
        return factor(upstream), factor(self.local), sign, number(self.contribution)

    def label(self) -> str:
        """The small node that sits on the edge."""
        survey = self.survey
        if survey.worksheet:
            of = self.target.output if self.is_scalar else None
            rows = [text(f"{survey.partial(self.operand, of)} = {BLANK * 2}", size=14)]
            rows += [text(f"{BLANK} × {BLANK} = {BLANK}", GREY, 15)] * self.is_scalar
        elif self.is_scalar:
            (start, value), (upstream, local, sign, result) = self.derivative(), self.product()
            rows = [
                text(start, size=14, wrap=46) + text(value, size=14, bold=True),
                text(upstream, BROWN, 15)
                + text(" × ", GREY, 15)
                + text(local, size=15, bold=True)
                + text(f" {sign} ", GREY, 15)
                + text(result, BROWN, 15, bold=True),
            ]
        else:
            rows = [text(survey.equation(self.operand, self.formula), size=14, wrap=60)]
        inside = cell(table(*map(cell, rows)), tooltip="gradient", width=130)
        return table(inside, bgcolor=PALER, style="rounded", cellpadding=4)


def links_between(folding: Folding) -> list[Link]:
    """One link for each tensor and each other box that uses it."""
    survey, home = folding.survey, folding.home
    links: dict[tuple[Tensor, Box], Link] = {}
    for box in folding.boxes:
        for user in box.members:
            for operand in dict.fromkeys(operands(user)):
                # A layer that runs again lists its parameters again, which needs no edges.
                again = operand in survey.paths and {box.kind, home[operand].kind} <= {
                    "module",
                    "run",
                }
                if home[operand] is not box and not (again and user.node and user.node.call):
                    if (operand, box) not in links:
                        links[operand, box] = Link(survey, operand, home[operand], box)
                    if survey.carries_gradient(operand, user):
                        links[operand, box].users.append(user)
    return list(links.values())
