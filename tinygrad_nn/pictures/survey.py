"""The numbers and formulas that a picture of a graph shows. No `.grad` is read or changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..engine import Array, Tensor
from ..engine.backward import backpropagate, contributions, tracked_inputs
from ..formulas.algebra import Algebra
from ..formulas.graph import Graph
from ..formulas.notation import SUM, Text, subscripted
from ..formulas.symbols import backward_pass, step
from ..formulas.terms import Term
from ..nn import Parameter
from .markup import factor


def norm(arrays: Iterable[Array]) -> float:
    """The Euclidean length of all entries together, safe from overflow."""
    entries = np.abs(np.concatenate([np.ravel(x) for x in arrays]), dtype=float)
    largest = entries.max(initial=0)
    return float(largest * np.linalg.norm(entries / largest) if 0 < largest < np.inf else largest)


class Survey(Graph):
    """A graph with its gradients. For a worksheet they are never computed, so none can leak."""

    def __init__(self, output: Tensor, worksheet: bool) -> None:
        super().__init__(output)
        self.worksheet = worksheet
        self.gradients: dict[Tensor, Array] = {}
        if output.requires_grad and not worksheet:
            self.gradients = backpropagate(output, Tensor(np.ones(output.shape, output.dtype)))

    @cached_property
    def tracked(self) -> set[Tensor]:
        """The tensors that a gradient reaches."""
        reached = {self.output} if self.output.requires_grad else set()
        for tensor in reversed(self.order) if self.worksheet else ():
            if tensor in reached:
                reached.update(tracked_inputs(tensor.node).values())
        return reached | self.gradients.keys()

    def name(self, tensor: Tensor) -> str:
        if tensor not in self.names:
            self.names[tensor] = self.namer.numbered("v")
        name, given = self.names[tensor], tensor.name and tensor not in self.paths
        return name if given else subscripted(name)

    def partial(self, tensor: Tensor, of: Tensor | None = None) -> str:
        return f"∂{self.name(self.output if of is None else of)}/∂{self.name(tensor)}"

    def equation(self, tensor: Tensor, contribution: str) -> str:
        sign = "+=" if len(self.users[tensor]) > 1 else "="
        return f"{self.partial(tensor)} {sign} {contribution}"

    def is_parameter(self, tensor: Tensor) -> bool:
        return isinstance(tensor, Parameter) or (tensor.node is None and tensor.requires_grad)

    def positions(self, operand: Tensor, user: Tensor) -> list[int]:
        """Where a gradient flows from `user` to `operand`: twice in x * x, never through a mask."""
        inputs = tracked_inputs(user.node).items() if user in self.tracked else ()
        return [position for position, x in inputs if x is operand]

    def carries_gradient(self, operand: Tensor, user: Tensor) -> bool:
        assert user.node is not None
        if user.node.op.kind == "variadic":  # no search, for it may have thousands of inputs
            return operand.requires_grad and user in self.tracked
        return bool(self.positions(operand, user))

    def sent(self, operand: Tensor, user: Tensor, upstream: Array = None) -> Array:
        """What `user` contributes to the gradient of `operand`."""
        node = user.node
        assert node is not None
        g = self.gradients[user] if upstream is None else node.value.dtype.type(upstream)
        parts = contributions(node, self.positions(operand, user), g, node.value, node.input_values)
        return sum(part for _, part in parts)

    def formulas(self, steps: Sequence[Tensor]) -> Formulas:
        return Formulas(self, steps)


class Formulas:
    """The formulas of a few operations in a row, in terms of what goes into them."""

    def __init__(self, survey: Survey, steps: Sequence[Tensor]) -> None:
        self.survey, self.last, self.algebra = survey, steps[-1], Algebra(assume=True)
        self.symbols: dict[Tensor, Term] = {}
        self.results: dict[Tensor, Term] = {}
        for tensor in steps:
            assert tensor.node is not None
            name = survey.name(tensor) if tensor is self.last else None
            self.results[tensor] = step(self.algebra, tensor.node, self._term, name)

    def _term(self, tensor: Tensor, value: Array) -> Term:
        if tensor in self.results:
            return self.results[tensor]
        return self.symbols.setdefault(tensor, Term(value, name=self.survey.name(tensor)))

    @property
    def forward(self) -> str:
        return Text()(self.results[self.last])

    @property
    def in_numbers(self) -> str:
        """The forward formula with the values of single numbers put in."""
        values = {term: factor(term.value) for term in self.symbols.values() if not term.shape}
        return Text(values)(self.results[self.last])

    def backward(self, local: bool = False) -> dict[Tensor, str]:
        """What each input receives, or with `local` the derivative of the result by it."""
        upstream: Any = self.algebra.number(1)
        if self.last is self.survey.output:
            upstream = self.algebra.spread(upstream, self.last.shape)
        elif not local:
            upstream = Term(self.survey.gradients[self.last], name=self.survey.partial(self.last))
        parts = backward_pass(self.algebra, self.results, upstream)
        return {x: Text().inside(parts[x], SUM) for x in self.symbols if x in parts}
