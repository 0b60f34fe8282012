"""The labels of boxes that hold several operations: layers, heads, losses and long runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ..formulas.graph import operands
from ..formulas.notation import shape_text
from ..nn import Linear
from . import arrays
from .cards import Card
from .folding import Box
from .markup import (
    BROWN,
    GREY,
    ORANGE,
    PALE_ORANGE,
    PALER,
    cell,
    counted,
    factor,
    number,
    side_by_side,
    table,
    text,
    warning,
)
from .survey import norm


def tally(names: Iterable[str], most: int = 4) -> str:
    counts = Counter(names)
    listed = [name if n == 1 else f"{n:,} × {name}" for name, n in counts.most_common(most)]
    return ", ".join(listed + ["…"] * (len(counts) > most))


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
        cells = [cell(text(f"  {path}: {count}" if path else f"  {count}", size=12), align="left")]
        gradients = [g for p in self.parameters if (g := self.survey.gradients.get(p)) is not None]
        if gradients:
            size = text(f" their gradient norm {number(norm(gradients))}  ", BROWN, 12)
            cells.append(cell(size, align="right", tooltip="gradient"))
        elif not any(p.requires_grad for p in self.parameters):
            cells.append(cell(text("  frozen  ", GREY, 12), align="right"))
        return [side_by_side(*cells, bgcolor=PALER, cellpadding=3), *self._small_parameters()]

    def _small_parameters(self) -> list[str]:
        """A layer small enough to work by hand shows its weights, which a worksheet needs."""
        shown = [self.value, *(self.survey.values[p] for p in self.parameters)]
        if self.is_compact or len(self.parameters) > 2 or not all(map(arrays.is_small, shown)):
            return []
        rows = [
            cell(text(self.survey.name(p), bold=True), width=30) + "".join(self.grids(p))
            for p in self.parameters
        ]
        return [cell(table(*rows, cellspacing=2), bgcolor=PALER, cellpadding=0)]


class ActivationCard(Card):
    """An activation that is made of several operations."""

    def title(self) -> tuple[str, str]:
        argument = self.survey.name(operands(self.box.steps[0])[0])
        return self.name, f" = {self.survey.activations[self.tensor]}({argument})"


class HeadCard(ModuleCard):
    is_compact = True

    def title(self) -> tuple[str, str]:
        assert self.folding.tasks is not None
        return str(self.folding.tasks.heads[self.box.about.module]), "  head"

    def details(self) -> list[str]:
        widths = [p.shape for p in self.parameters if p.ndim == 2]
        sizes = " → ".join(map(str, [*(w[0] for w in widths), *(w[1] for w in widths[-1:])]))
        return [cell(text(f"{type(self.box.about.module).__name__}  {sizes}"))]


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
        terms = " + ".join(f"{number(w)} × {factor(loss)}" for w, loss in pairs)
        return [cell(text(terms, size=12), tooltip="value", cellpadding=5)]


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
        for part in self.box.parts:
            if part.kind == "activation":
                names.append(self.survey.activations[part.output])
                inner.update(part.members)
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


CARDS = {
    "tensor": Card,
    "module": ModuleCard,
    "activation": ActivationCard,
    "head": HeadCard,
    "loss": LossCard,
    "total": TotalCard,
    "run": RunCard,
}
