"""The picture of a graph: values flow down it, and gradients back up."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import graphviz

from ..engine import Tensor
from ..formulas.notation import shape_text
from . import arrays
from .findings import findings
from .folded_cards import CARDS
from .folding import Box, Folding
from .links import Link, links_between
from .markup import (
    BLUE,
    BROWN,
    DARK,
    GREY,
    INK,
    LINE,
    ORANGE,
    PALE,
    PALE_BLUE,
    PALE_ORANGE,
    PALE_PINK,
    PALER,
    PINK,
    canvas,
    cell,
    counted,
    heading,
    legend,
    sample,
    text,
)
from .narration import backward_lines, forward_lines
from .picture import Picture, Step
from .survey import Survey
from .tasks import Tasks

MOST_WARNINGS = 3  # in one box
PANEL = "pulls"  # the id of the box between a trunk and its heads


class Flow:
    def __init__(self, output: Tensor, rules: bool, expand: Any, worksheet: bool, limit: int):
        self.survey = survey = Survey(output, worksheet)
        self.rules, self.tasks = rules, Tasks.of(survey)
        self.found = findings(survey)
        urgent = [tensor for tensor, message in self.found if message.startswith("first")]
        self.folding = folding = Folding(survey, self.tasks, expand, limit, urgent)
        self.links = links_between(folding)
        self.uses: dict[Box, list[Link]] = defaultdict(list)
        for link in self.links:
            self.uses[link.source].append(link)
        self.cards = {box: CARDS[box.kind](box, folding, self.uses[box]) for box in folding.boxes}
        self.ids: dict[Any, str] = {box: f"box{i}" for i, box in enumerate(folding.boxes)}
        self.ids |= {link: f"rule{i}" for i, link in enumerate(self.links) if self._has_node(link)}
        self.trunk = folding.home.get(self.tasks.features) if self.tasks else None
        self.panel = self.tasks.panel() if self.tasks and self.trunk else None

    def _is_spelled_out(self, box: Box) -> bool:
        """Do the box's rules sit on its edges? Between a network's layers they go inside it."""
        return not self.folding.is_network or self.folding.is_asked_for(box)

    def _has_node(self, link: Link) -> bool:
        alone = link.source.kind == "tensor" or link.operand is link.source.output
        return self.rules and link.is_one_step and alone and self._is_spelled_out(link.target)

    def picture(self, title: str | None) -> Picture:
        title = self._title() if title is None else title
        dot = canvas(nodesep="0.3", ranksep="0.32", newrank="true", label=self._legend())
        with dot.subgraph(name="cluster_all") as page:
            label = heading(title, *self._remarks())
            page.attr(label=label, labelloc="t", peripheries="0")
            self.groups = self._chains()
            self._add_nodes(page, 0, self._labels())
        self._add_edges(dot)
        found = [self._named(*finding) for finding in self.found]
        return Picture(dot.source, title, self._steps(), found)

    def _named(self, tensor: Tensor, message: str) -> str:
        """A finding, after the name of its tensor or else of the layer's output."""
        survey = self.survey
        while tensor not in survey.names and tensor.node and tensor.node.call:
            tensor = survey.users[tensor][0]
        return f"{survey.name(tensor)}: {message}"

    def _labels(self) -> list[tuple[Any, tuple[Any, ...], str]]:
        """Each node, with the module calls around it and its label."""
        warnings = defaultdict(list)
        for tensor, message in self.found:
            box = self.folding.home[tensor]
            warnings[box].append(self._named(tensor, message) if box.kind == "run" else message)
        nodes: list[tuple[Any, tuple[Any, ...], str]] = []
        for box, card in self.cards.items():
            shown = warnings[box][:MOST_WARNINGS]
            if hidden := len(warnings[box]) - len(shown):
                shown.append(f"and {hidden:,} more")
            inside = box.kind == "module" or (
                box.kind == "tensor" and not self._is_spelled_out(box)
            )
            nodes.append((box, box.inside, card.label(shown, self.rules and inside)))
        for link in self.links:
            if link in self.ids:
                nodes.append((link, link.target.inside, link.label()))
        if self.panel:
            nodes.append((PANEL, (), self.panel[0]))
        return nodes

    def _add_nodes(self, dot: graphviz.Digraph, depth: int, nodes: list[Any]) -> None:
        """Add `nodes`, which lie `depth` module calls deep, with a frame for each open module."""
        nested = defaultdict(list)
        for node in nodes:
            item, inside, label = node
            if len(inside) > depth:
                nested[inside[depth]].append(node)
            else:
                name = self.ids.get(item, PANEL)
                order = "out" if item in self.cards and self.cards[item].ports else None
                look = {"group": self.groups.get(item), "ordering": order, "tooltip": " "}
                dot.node(name, f"<{label}>", id=name, **look)
        for call, inner in nested.items():
            path, kind = self.survey.paths.get(call.module), type(call.module).__name__
            is_model = not path and call in self.folding.containers
            if is_model or (depth > 1 and len(inner) == len(nodes)):  # a frame would say nothing
                self._add_nodes(dot, depth + 1, inner)
                continue
            with dot.subgraph(name=f"cluster_{self.ids[inner[0][0]]}_{depth}") as frame:
                label = text(path or kind, size=14, bold=True)
                label += text(f"  {kind}" if path else "", GREY, 12)
                frame.attr(label=f"<{label}>", labeljust="l", peripheries="1", margin="12")
                frame.attr(style="rounded,filled", color=LINE, fillcolor="#FAFBFC", tooltip=" ")
                self._add_nodes(frame, depth + 1, inner)

    def _chains(self) -> dict[Any, str]:
        """Graphviz keeps a group in a straight line. Each box continues its longest input's."""
        length: dict[Box, float] = defaultdict(float)
        longest: dict[Box, Link] = {}
        for link in self.links:
            reach = length[link.source] + 1 + bool(link.users) / 4
            if reach > length[link.target]:
                length[link.target], longest[link.target] = reach, link
        groups: dict[Any, str] = {}
        for box in reversed(self.folding.boxes):
            group = groups.setdefault(box, self.ids[box])
            main = longest.get(box)
            if main and len(self.uses[main.source]) == 1 and box.kind != "total":
                groups[main.source] = groups[main] = group
        for link in self.links:
            if len(self.uses[link.source]) == 1:
                groups.setdefault(link, groups[link.source])
            elif longest[link.target] is link:
                groups[link] = groups[link.target]
        if self.trunk:
            groups[PANEL] = groups[self.trunk]
        return groups

    def _add_edges(self, dot: graphviz.Digraph) -> None:
        plain: dict[tuple[str, str], bool] = {}  # does a gradient come back along it?
        for link in self.links:
            source, target = self.ids[link.source], self.ids[link.target]
            if port := self.cards[link.source].ports.get(link):
                source += f":{port}:s"
            if self.tasks and link.operand is self.tasks.features:
                plain[source, PANEL] = bool(link.users) or plain.get((source, PANEL), False)
                source = PANEL
            if link in self.ids:
                dot.edge(source, self.ids[link], dir="back", color=ORANGE, weight="4", tooltip=" ")
                weight = "3" if self.groups.get(link) == self.groups[link.target] else None
                dot.edge(self.ids[link], target, color=BLUE, weight=weight, tooltip=" ")
            else:
                plain[source, target] = bool(link.users) or plain.get((source, target), False)
        for (source, target), both in plain.items():
            colour = f"{ORANGE};0.5:{BLUE}" if both else BLUE
            dot.edge(source, target, dir="both" if both else None, color=colour, tooltip=" ")

    def _steps(self) -> list[Step]:
        steps = [
            Step("forward", [self.ids[box]], forward_lines(card))
            for box, card in self.cards.items()
        ]
        for box, card in reversed(self.cards.items()):
            if card.gradient is not None:
                if box is self.trunk and self.panel:
                    steps.append(Step("backward", [PANEL], self.panel[1]))
                edges = [self.ids[link] for link in self.uses[box] if link in self.ids]
                lines = backward_lines(card, self.cards)
                steps.append(Step("backward", [self.ids[box], *edges], lines))
        return steps

    def _title(self) -> str:
        name = self.survey.name(self.survey.output)
        if self.survey.worksheet:
            return f"Worksheet: find the gradients of {name}"
        if self.tasks:
            return f"A shared trunk and {counted(len(self.tasks.losses), 'task')}"
        return f"Backpropagation from {name}" if self.survey.tracked else f"The graph of {name}"

    def _remarks(self) -> list[str]:
        survey, output = self.survey, self.survey.output
        steps = [tensor for tensor in survey.order if tensor.node]
        remarks = []
        if self.folding.is_network:
            size = sum(t.size for t in survey.order if survey.is_parameter(t))
            batch = f"a batch of {counted(len(self.tasks.features), 'row')}, " if self.tasks else ""
            remarks.append(
                f"{batch}{counted(size, 'parameter')}, {counted(len(steps), 'operation')}"
            )
        elif 1 < len(steps) <= 12:
            formula = survey.formulas(steps).forward
            remarks += [f"{survey.name(output)} = {formula}"] * (len(formula) <= 70)
        if output.size != 1 and survey.tracked:
            remarks.append(
                f"gradients are those of the sum of all {shape_text(output.shape)} entries"
            )
        if folded := sum(len(box.steps) for box in self.cards if box.kind == "run"):
            remarks.append(f"{folded:,} of {len(steps):,} operations are folded into dashed boxes")
        return remarks

    def _legend(self) -> str:
        name = self.survey.name(self.survey.output)
        entries = [
            (sample("value ↓", BLUE, PALE_BLUE), "computed on the way down"),
            (sample("dark", "white", DARK), "parameters, which training changes"),
            (sample("gradient ↑", BROWN, PALE_ORANGE), f"∂{name[:20]}/∂box, on the way up"),
            (sample("light", INK, PALE), "inputs, which need no gradient"),
        ]
        if any(link.is_scalar for link in self.links if link in self.ids):
            entries.append((sample("a × b = c", INK, PALER), "upstream × local = contribution"))
        if any(not c.is_compact and not arrays.is_small(c.value) for c in self.cards.values()):
            entries.append(
                (
                    cell(arrays.squares([1, 2, 3, 4], BLUE)),
                    "mean size of each unit, darker if larger",
                )
            )
            entries.append((sample("×", PINK, "white"), "0 for the whole batch"))
        if self.found or self.tasks:
            entries.append((sample("pink", PINK, PALE_PINK), "worth a look"))
        return legend(entries)
