"""What each kind of box says: its label in the picture, and its lines in the step-through page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ..formulas.graph import operands
from ..formulas.notation import shape_text
from ..nn import Linear, Parameter
from . import arrays
from .folding import Box, Folding
from .links import Link
from .markup import (
    BLANK,
    BROWN,
    DARK,
    GREY,
    INK,
    LINE,
    ORANGE,
    PALE,
    PALE_ORANGE,
    PALER,
    cell,
    counted,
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


def tally(names: Iterable[str], most: int = 4) -> str:
    counts = Counter(names)
    listed = [name if n == 1 else f"{n:,} × {name}" for name, n in counts.most_common(most)]
    return ", ".join(listed + ["…"] * (len(counts) > most))


class Card:
    """One tensor: a leaf, or the result of one operation. Folded boxes build on this."""

    def __init__(self, box: Box, folding: Folding, uses: list[Link], rules: bool) -> None:
        self.box, self.folding, self.survey, self.rules = box, folding, folding.survey, rules
        self.tensor = box.output
        self.name = self.survey.name(self.tensor)
        self.value = self.survey.values[self.tensor]
        self.gradient = self.survey.gradients.get(self.tensor)
        self.uses = [link for link in uses if link.users and link.operand is self.tensor]
        self.is_last = self.tensor is self.survey.output
        self.exits = dict.fromkeys(link.operand for link in uses)
        used = [x for t in box.members for x in operands(t)] if box.kind == "module" else []
        self.parameters = [t for t in box.members if self.survey.is_parameter(t)]
        self.parameters += {x for x in used if isinstance(x, Parameter)} - {*self.parameters}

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
            grids = [arrays.grid(gradient, True, blank)] if tracked else []
            return side_by_side(arrays.grid(self.value), *grids)
        strips = [arrays.strip(gradient, True, blank)] if tracked else []
        return cell(table(arrays.strip(self.value), *strips))

    def _gradient_cells(self) -> list[str]:
        if self.tensor not in self.survey.tracked:
            return []
        caption = (
            "gradient norm"
            if self.tensor.ndim
            else "gradient (start)"
            if self.is_last
            else "gradient"
        )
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

    def rule_rows(self) -> list[str]:
        """The rules in matrix form, for a box whose edges carry none."""
        steps = self.box.steps
        if not self.rules or self.gradient is None or not 0 < len(steps) <= 2:
            return []
        lines: list[str] = []
        for operand, formula in self.survey.formulas(steps).backward().items():
            sign = "+=" if len(self.survey.users[operand]) > 1 else "="
            rule = f"{self.survey.partial(operand)} {sign} {formula}"
            joins = lines and len(lines[-1]) + len(rule) < 76
            lines.append(f"{lines.pop()}      {rule}" if joins else rule)
        return [cell(text(f" {line} ", GREY, 12), tooltip="gradient") for line in lines[:4]]

    def forward_lines(self) -> list[str]:
        if self.tensor.ndim:
            summary = f"{shape_text(self.tensor.shape)}, with entries {arrays.extent(self.value)}"
            return ["".join(self.title()), summary]
        if self.box.kind != "tensor" or self.tensor.node is None:
            return ["".join(self.title()), f"{self.name} = {number(self.value)}"]
        formulas = self.survey.formulas([self.tensor])
        sides = dict.fromkeys([self.name, formulas.forward, formulas.in_numbers])
        values = [term.value for term in formulas.symbols.values() if not term.shape]
        exact = all(np.isclose(rounded(x), x, 1e-7, 0) for x in values)
        return [f"{' = '.join(sides)} {'=' if exact else '≈'} {number(self.value)}"]

    def backward_lines(self) -> list[str]:
        survey, uses = self.survey, self.uses
        own = survey.partial(self.tensor)
        if self.is_last:
            return [f"{own} = 1{' for each entry' * bool(self.tensor.ndim)}: the start"]
        if uses and len(uses) <= MOST_ADDENDS and all(link.is_scalar for link in uses):
            results = [link.target.output for link in uses]
            chain = " + ".join(
                f"{survey.partial(y)} · {survey.partial(self.tensor, y)}" for y in results
            )
            products = " + ".join("{} × {}".format(*link.product()) for link in uses)
            by_hand = sum(
                rounded(survey.gradients[k.target.output]) * rounded(k.local) for k in uses
            )
            total = f"{equals(by_hand, self.gradient)} {number(self.gradient)}"
            return [
                ", ".join("".join(link.derivative()) for link in uses),
                f"{own} = {chain} = {products} {total}",
            ]
        rules = [
            link.rule(len(uses) > 1) for link in uses if link.is_one_step and not link.is_scalar
        ]
        size = (
            f"has norm {self._shown(self.gradient)}"
            if self.tensor.ndim
            else f"= {self._shown(self.gradient)}"
        )
        return [*rules[:MOST_ADDENDS], f"{own} {size}"]


class ModuleCard(Card):
    """A call of a module, with its parameters inside."""

    def title(self) -> tuple[str, str]:
        module = self.box.about.module
        sizes = "  {} → {}".format(*module.weight.shape) if isinstance(module, Linear) else ""
        return type(module).__name__, f"{sizes}   {self._equation()}"

    def _equation(self) -> str:
        steps = self.box.steps
        formula = self.survey.formulas(steps).forward if len(steps) <= 2 else ""
        return f"{self.name} = {formula}" if 0 < len(formula) < 30 else f"output {self.name}"

    def footer(self) -> list[str]:
        if not self.parameters:
            return []
        path = self.survey.paths.get(self.box.about.module) if self.box.kind == "module" else None
        count = counted(sum(p.size for p in self.parameters), "parameter")
        pieces = [text(f"{path}: {count}" if path else count, size=12)]
        gradients = [
            self.survey.gradients[p] for p in self.parameters if p in self.survey.gradients
        ]
        if gradients:
            pieces.append(text(f", gradient norm {number(norm(gradients))}", BROWN, 12))
        elif not any(p.requires_grad for p in self.parameters):
            pieces.append(text(", frozen", GREY, 12))
        return [cell(*pieces, bgcolor=PALER, cellpadding=3)]


class HeadCard(ModuleCard):
    is_compact = True

    def title(self) -> tuple[str, str]:
        assert self.folding.tasks is not None
        return str(self.folding.tasks.heads[self.box.about.module]), "  head"

    def details(self) -> list[str]:
        widths = [p.shape for p in self.parameters if p.ndim == 2]
        sizes = " → ".join(map(str, [*(w[0] for w in widths), *(w[1] for w in widths[-1:])]))
        return [cell(text(f"{type(self.box.about.module).__name__}  {sizes}"))]

    def rule_rows(self) -> list[str]:
        return []


class LossCard(Card):
    """One task's loss."""

    def title(self) -> tuple[str, str]:
        return str(self.box.about), "  loss"

    def details(self) -> list[str]:
        assert self.folding.tasks is not None
        present, rows = self.folding.tasks.labels(self.box.about)
        message = f"{present:,} of {rows:,} labelled"
        function = self.folding.tasks.call.module.heads[self.box.about].loss
        kind = cell(text(getattr(function, "__name__", type(function).__name__)))
        return [kind, warning(message) if present < rows else cell(text(message, GREY))]

    def rule_rows(self) -> list[str]:
        return []


class TotalCard(LossCard):
    """The tasks' losses, combined."""

    def title(self) -> tuple[str, str]:
        return self.name, " = the tasks' losses, weighted"

    def details(self) -> list[str]:
        tasks = self.folding.tasks
        assert tasks is not None
        total = sum(tasks.weights.values()) or 1
        pairs = [
            (tasks.weights[name] / total, self.survey.values[t]) for name, t in tasks.losses.items()
        ]
        if len(pairs) > 6 or not np.isclose(sum(w * loss for w, loss in pairs), self.value, 1e-4):
            return []  # learned weights bring terms of their own
        if self.survey.worksheet:
            return []  # the weights are the losses' gradients
        return [cell(text(" + ".join(f"{number(w)} × {factor(loss)}" for w, loss in pairs)))]


class RunCard(Card):
    """A stretch of the graph that is folded for its length. The numbers are its last result's."""

    def title(self) -> tuple[str, str]:
        layers = self._layers()
        if self.box.about == "heads":
            return "the other heads", "  folded"
        if layers:
            return counted(len(layers), "layer"), "  folded"
        steps = self.box.steps
        return counted(
            len(steps or self.box.members), "operation" if steps else "input"
        ), "  folded"

    def _layers(self) -> list[Box]:
        return [part for part in self.box.parts if part.kind == "module"]

    def details(self) -> list[str]:
        layers = self._layers()
        inner = {tensor for layer in layers for tensor in layer.members}
        names = [type(layer.about.module).__name__ for layer in layers]
        names += [t.node.op.name for t in self.box.members if t.node and t not in inner]
        rows = [tally(names)] if names else []
        if self.parameters:
            listed = tally(map(self.survey.name, self.parameters))
            rows.append(f"{counted(sum(p.size for p in self.parameters), 'parameter')} in {listed}")
        rows = [cell(text(row, wrap=56)) for row in rows]
        outputs = [layer.output for layer in layers if layer.output in self.survey.gradients]
        picks = np.linspace(0, len(outputs) - 1, min(len(outputs), arrays.MOST_SQUARES)).round()
        norms = [norm([self.survey.gradients[outputs[int(pick)]]]) for pick in picks]
        if len(norms) > 2:
            logs = np.log10(np.maximum(norms, 1e-300))
            span = f"gradient norm by layer, from {number(norms[0], 2)} to {number(norms[-1], 2)}"
            heat = arrays.squares(logs - logs.min() + 1e-9, ORANGE)
            rows.append(
                cell(
                    table(cell(text(span, BROWN, 12)), cell(heat)),
                    bgcolor=PALE_ORANGE,
                    tooltip="gradient",
                )
            )
        others = [t for t in self.exits if t is not self.tensor and t.node and self.box.parts]
        for tensor in others if len(others) <= 3 else ():
            value = self.survey.values[tensor]
            shown = f", {shape_text(value.shape)}" if value.ndim else f" = {number(value)}"
            rows.append(
                cell(text(f"giving {self.survey.name(tensor)}{shown}", GREY, 12), tooltip="value")
            )
        return [*rows, cell(text(f"ending in {self.name}:", GREY, 12))]

    def rule_rows(self) -> list[str]:
        return []


CARDS = {
    "tensor": Card,
    "module": ModuleCard,
    "head": HeadCard,
    "loss": LossCard,
    "total": TotalCard,
    "run": RunCard,
}
