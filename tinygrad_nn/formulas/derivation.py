"""A whole backward pass in formulas, cut into lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ..engine import Array, Tensor
from .algebra import Algebra
from .graph import Graph, Namer
from .lines import own_lines
from .symbols import backward_pass, step
from .terms import Term, behind


class Derivation:
    """The gradients of `graph.output`, and the lines that lead to them.

    With `assume`, formulas may rest on facts about the data at hand, which reads better.
    Without, they hold for any data.
    """

    def __init__(self, graph: Graph, assume: bool) -> None:
        self.graph, self.algebra = graph, Algebra(assume)
        self.namer = Namer(graph.names.values())
        self.leaves: dict[Tensor, list[Term]] = {}
        self.results: dict[Tensor, Term] = {}
        with np.errstate(all="ignore"):
            for tensor in graph.order:
                if tensor.node:
                    name = graph.names.get(tensor)
                    self.results[tensor] = step(self.algebra, tensor.node, self._term, name)
            self.output = self._term(graph.output, graph.values[graph.output])
            seed = self.algebra.spread(self.algebra.number(1), self.output.shape)
            every = backward_pass(self.algebra, self.results or {graph.output: seed}, seed)
        tracked = [tensor for tensor in self.leaves if tensor in every]
        named = [tensor for tensor in tracked if tensor.name or tensor in graph.paths]
        self.gradients = {graph.names[tensor]: every[tensor] for tensor in named or tracked}
        # Of two results with the same gradient, as in a = m + b, the later is the one to mention.
        self.gradient_of = {every[t]: self.results[t] for t in self.results if t in every}
        self.upstream = {term for term in every.values() if not term.is_number}

    def _term(self, tensor: Tensor, value: Array) -> Term:
        """A tensor's term. A leaf that changed between two uses has one for each value."""
        if tensor.node:
            return self.results[tensor]
        versions = self.leaves.setdefault(tensor, [])
        if versions and _same(versions[-1].value, value):
            return versions[-1]
        name = self.graph.names[tensor]
        name = self.namer.numbered(f"{name}_") if versions else name
        versions.append(Term(value, name=name, options={"is_data": not tensor.requires_grad}))
        return versions[-1]

    def lines(self, also: Iterable[Term]) -> tuple[dict[Term, str], dict[Term, str]]:
        """The forward and the backward terms that get a line of their own, with their names.

        They lead to the gradients, and `also` to these terms.
        """
        results = [*self.gradients.values(), *also]
        terms = behind(results)
        # A probability that a loss's rule computes is the network's output: call it Y.
        wanted = {t for t in terms if t.kind in ("softmax", "sigmoid") and t.shape}
        lines = own_lines(results, wanted)
        from_upstream: set[Term] = set()
        for term in terms:
            made_by_rule = term.serial > self.output.serial
            if made_by_rule and (term in self.upstream or not from_upstream.isdisjoint(term.args)):
                from_upstream.add(term)

        def stem(term: Term) -> str:
            return "Y" if term in wanted else "δ" if term in from_upstream else "u"

        counts = Counter(stem(term) for term in lines if not term.name)
        namer = Namer(self.namer.taken)
        forward: dict[Term, str] = {}
        backward: dict[Term, str] = {}
        for term in lines:
            fresh = namer.unique if counts[stem(term)] == 1 else namer.numbered
            (backward if term in from_upstream else forward)[term] = term.name or fresh(stem(term))
        return forward, backward


def _same(a: Array, b: Array) -> bool:
    return a is b or np.array_equal(a, b, equal_nan=True)
