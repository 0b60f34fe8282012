"""Which tensors share a box. A graph folds by module, by task, and where it is too long to read."""

from __future__ import annotations

import difflib
import itertools
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

from ..engine import Tensor
from ..formulas.graph import calls_of, operands
from .survey import Survey
from .tasks import Tasks

Kind = Literal["tensor", "module", "activation", "head", "loss", "total", "run"]
LONGEST_RUN = 6  # of bare operations between the layers of a network


@dataclass(eq=False, slots=True)
class Box:
    kind: Kind
    about: Any  # the tensor, the module's call, or the task's name
    members: list[Tensor] = field(default_factory=list)  # in the graph's order
    inside: tuple[Any, ...] = ()  # the open module calls around it
    parts: list[Box] = field(default_factory=list)  # what a run was folded from

    @property
    def output(self) -> Tensor:
        return self.members[-1]

    @property
    def steps(self) -> list[Tensor]:
        return [tensor for tensor in self.members if tensor.node]


class Folding:
    """The `boxes` of a picture, in order, and the box that is `home` to each tensor."""

    def __init__(
        self, survey: Survey, tasks: Tasks | None, expand: Any, limit: int, urgent: list[Tensor]
    ) -> None:
        self.survey, self.tasks, self.limit = survey, tasks, limit
        self.chains = {None: [], **{call: calls_of(call) for call in survey.calls}}
        self.containers = {call for chain in self.chains.values() for call in chain[:-1]}
        self.opened, self.pinned = self._chosen(expand)
        self.around_opened = {outer for call in self.opened for outer in calls_of(call)}
        if len(survey.calls) == 1 and not self.containers:
            self.around_opened = self.opened = set(survey.calls)  # one box would show nothing

        deepest = max(map(len, self.chains.values()))
        for level in range(deepest, 1, -1):  # the smallest modules that make the picture fit
            self._by_module(level)
            hides_most = any(2 * len(box.members) > len(survey.order) for box in self.boxes)
            if (level == deepest or not hides_most) and self._fits():
                break
        else:
            self._by_module(deepest)
        self.is_network = any(box.kind != "tensor" for box in self.boxes)
        if self.is_network:
            self._fold(self._is_bare, LONGEST_RUN)
        if not self._fits():
            ends = max(limit // (8 if self.is_network else 12), 1)
            kept = {*self.boxes[:ends], *self.boxes[-ends:], *(self.home[t] for t in urgent)}
            kept.update(box for box in self.boxes if box.kind in ("head", "loss", "total"))
            kept.update(box for box in self.boxes if box.kind == "run" and not box.parts)
            kept.update([box for box in self.boxes if self.is_asked_for(box)][:limit])
            self._fold(lambda box: box not in kept, 1)

    def _chosen(self, expand: Any) -> tuple[set[Any], set[Tensor]]:
        """The module calls and the tensors that `expand` names."""
        survey = self.survey
        calls = {call for chain in self.chains.values() for call in chain}
        if isinstance(expand, bool | list | tuple | None) and (expand is True or not expand):
            return calls if expand else set(), set()
        known: dict[Hashable, set[Any]] = {}
        for call in calls:
            path = survey.paths.get(call.module, "")
            endings = [path[i:] for i in range(len(path)) if i == 0 or path[i - 1] == "."]
            for name in (call.module, type(call.module).__name__, *endings):
                known.setdefault(name, set()).add(call)
        for tensor, name in survey.names.items():
            known.setdefault(name, set()).add(tensor)
        chosen: set[Any] = set()
        for name in expand if isinstance(expand, list | tuple | set) else [expand]:
            if name not in known:
                paths = [survey.paths.get(call.module) for call in survey.calls]
                names = [key for key in known if isinstance(key, str)]
                close = difflib.get_close_matches(str(name), names) or [
                    *filter(None, paths),
                    *names,
                ]
                raise ValueError(
                    f"Nothing in this graph is called {name!r}. expand= takes a module's path or "
                    f"class, or a tensor's name, such as: {', '.join(map(repr, close[:6]))}."
                )
            chosen |= known[name]
        pinned = {item for item in chosen if isinstance(item, Tensor)}
        makers = [t if t.node else survey.users[t][0] for t in pinned if survey.users[t]]
        chosen |= {t.node.call for t in makers if t.node}
        return {call for call in calls if not chosen.isdisjoint(calls_of(call))}, pinned

    def _place(self, call: Any, level: int) -> tuple[Kind, Any, tuple[Any, ...]]:
        """The box for what a module call makes: its kind, what it is about, and what it is in."""
        chain = self.chains[call]
        for depth, outer in enumerate(chain, 1):
            is_head = self.tasks is not None and outer.module in self.tasks.heads
            foldable = is_head or outer not in self.containers or depth >= level
            if (
                foldable
                and outer not in self.around_opened
                and (depth > 1 or outer not in self.containers)
            ):
                return "head" if is_head else "module", outer, tuple(chain[: depth - 1])
        return "tensor", None, tuple(chain)

    def _by_module(self, level: int) -> None:
        survey, tasks = self.survey, self.tasks
        places = {call: self._place(call, level) for call in self.chains}
        of_tasks = tasks.boxes if tasks and tasks.call not in self.opened else {}
        shared: dict[Any, Box] = {}
        home: dict[Tensor, Box] = {}
        for tensor in survey.order:
            if tensor.node:
                kind, about, inside = places[tensor.node.call]
                if tensor in of_tasks and tensor.node.call not in self.opened:
                    (kind, about), inside = of_tasks[tensor], ()
                if kind == "tensor":
                    home[tensor] = Box(kind, tensor, inside=inside)
                else:
                    home[tensor] = shared.setdefault((kind, about), Box(kind, about, inside=inside))
        for tensor in survey.order:
            if tensor.node is None:
                home[tensor] = self._leaf_box(tensor, [home[user] for user in survey.users[tensor]])
            home[tensor].members.append(tensor)
        self._settle([home[tensor] for tensor in survey.order if home[tensor].output is tensor])
        if survey.activations:  # some, such as gelu, take several operations
            self._fold(
                lambda box: box.output in survey.activations and not self.is_asked_for(box),
                1,
                "activation",
            )

    def _leaf_box(self, leaf: Tensor, users: list[Box]) -> Box:
        """Weights, masks and constants go into the folded box that uses them. Inputs stay out."""
        owned = leaf in self.survey.paths
        for user, box in zip(self.survey.users[leaf], users, strict=True):
            data = (x for x in operands(user) if x not in self.survey.paths)
            starts_it = leaf.ndim and not any(x.node or x.name for x in data)
            is_input = not owned and (leaf.name or starts_it) and box.kind in ("module", "head")
            if box.kind != "tensor" and not is_input:
                return box
        return Box("tensor", leaf, inside=users[0].inside if owned and users else ())

    def _settle(self, boxes: list[Box]) -> None:
        self.boxes = boxes
        self.home = {tensor: box for box in boxes for tensor in box.members}

    def _fits(self) -> bool:
        """Is the picture neither too full, too tall nor too wide?"""
        if len(self.boxes) > 2 * self.limit:
            return False
        counted = {box for box in self.boxes if not self.is_asked_for(box)}
        height = dict.fromkeys(self.boxes, 0)
        for box in reversed(self.boxes):
            sources = {self.home[x] for tensor in box.members for x in operands(tensor)}
            for source in sources - {box}:
                height[source] = max(height[source], height[box] + (source in counted))
        widths = Counter(height[box] for box in counted)
        return max(len(counted), 3 * len(widths), 5 * max(widths.values(), default=0)) <= self.limit

    def is_asked_for(self, box: Box) -> bool:
        return box.output in self.pinned or bool(box.inside and box.inside[-1] in self.opened)

    def _is_bare(self, box: Box) -> bool:
        unnamed = box.kind == "tensor" and not box.output.name
        return unnamed and box is not self.boxes[-1] and not self.is_asked_for(box)

    def _fold(self, foldable: Any, longest: int, kind: Kind = "run") -> None:
        """Put each run of over `longest` foldable boxes into one. Runs in order make no cycle."""
        boxes = []
        for folds, group in itertools.groupby(self.boxes, foldable):
            parts = list(group)
            if folds and len(parts) > longest:
                members = [tensor for box in parts for tensor in box.members]
                parts = [Box(kind, None, members, _common({box.inside for box in parts}), parts)]
            boxes += parts
        self._settle(boxes)


def _common(chains: Collection[tuple[Any, ...]]) -> tuple[Any, ...]:
    agreed = itertools.takewhile(lambda calls: len(set(calls)) == 1, zip(*chains, strict=False))
    return tuple(calls[0] for calls in agreed)
