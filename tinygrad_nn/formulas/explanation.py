"""`explain`: a gradient's derivation as text, as LaTeX and as NumPy."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from ..engine import Tensor
from .derivation import Derivation
from .graph import Graph
from .lines import fits_one_line
from .notation import Latex, Text, printable, shape_text, subscripted
from .python import Program
from .terms import Term

MOST_TENSORS = 200_000


def explain(y: Tensor) -> Explanation:
    """Derive the gradient of `y` for each named leaf that needs one, in the user's names.

    A `y` with several entries stands for their sum. No `.grad` changes.

    >>> w = Tensor(3.0, requires_grad=True, name="w")
    >>> print(explain((w * w + w).named("f")))
    Forward
      f = w · w + w
    <BLANKLINE>
    Gradients
      df/dw = 1 + 2w
    """
    if not isinstance(y, Tensor):
        raise TypeError(
            f"explain takes a Tensor, such as a loss, but got {type(y).__name__}. "
            "Run the function or model on some inputs, and pass its result."
        )
    if not y.requires_grad:
        raise ValueError(
            "This tensor depends on nothing that needs a gradient, so there is nothing to derive. "
            "Create its inputs with requires_grad=True, and compute it outside `no_grad`."
        )
    graph = Graph(y)
    if len(graph.order) > MOST_TENSORS:
        raise ValueError(
            f"This graph has {len(graph.order):,} tensors, and explain stops at {MOST_TENSORS:,}. "
            "Explain one step of the loop, or see the whole of it folded with tn.draw."
        )
    return Explanation(graph)


class Explanation:
    """A derivation. `str()` gives it as text, and a notebook shows it as mathematics."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def _derivation(self) -> Derivation:
        return Derivation(self._graph, assume=True)

    @cached_property
    def _program(self) -> Program:
        return Program(Derivation(self._graph, assume=False))

    @property
    def python(self) -> str:
        """The source of a plain NumPy function, `gradients(**leaves) -> dict`."""
        return self._program.source

    @property
    def leaves(self) -> dict[str, Any]:
        """The arguments of that function by name, with the values that the graph saw."""
        return dict(self._program.leaves)

    @property
    def tensors(self) -> dict[str, Tensor]:
        """The tensor that each name stands for."""
        return {name: tensor for tensor, name in self._graph.names.items()}

    @property
    def latex(self) -> str:
        """An `aligned` environment, to put between `$$`."""
        rows = []
        for title, equations in self._sections(Latex, r"\frac{{\partial {}}}{{\partial {}}}"):
            rows.append(rf"&\textbf{{{title}}}")
            rows += [f"{left} &= {right}" for left, right in equations]
        rows += ["&" + Latex().word(remark) for remark in self._remarks()]
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def __str__(self) -> str:
        graph = self._graph
        inputs = [
            f"  {printable(graph.names[t])}: {shape_text(t.shape)}"
            + (f", {printable(graph.paths[t])}" if t in graph.paths else "")
            for t in graph.order
            if t.node is None and (t.shape or not t.name)
        ]
        parts = ["\n".join(["Given", *inputs])] if inputs else []
        for title, equations in self._sections(Text, "d{}/d{}"):
            parts.append("\n".join([title, *(f"  {left} = {right}" for left, right in equations)]))
        return "\n\n".join(parts + self._remarks())

    __repr__ = __str__

    def _repr_latex_(self) -> str | None:
        latex = self.latex
        return f"$${latex}$$" if latex.count("\n") < 300 else None  # more would stall a notebook

    def _remarks(self) -> list[str]:
        facts = self._derivation.algebra.assumptions
        remarks = [f"This uses that {printable(fact)}." for fact in facts]
        if self._graph.output.size != 1:
            name = printable(self._graph.names[self._graph.output])
            remarks.append(f"These are the gradients of the sum of the entries of {name}.")
        return remarks

    def _sections(
        self, notation: type[Text], ratio: str
    ) -> list[tuple[str, list[tuple[str, str]]]]:
        derivation = self._derivation
        forward, backward = derivation.lines(also=[derivation.output])
        if notation is Text:  # 2u₂ reads better than 2u2
            for names in (forward, backward):
                names |= {term: term.name or subscripted(name) for term, name in names.items()}
        brief, full = notation(forward | backward), notation(forward)

        def derivative(name: str) -> str:
            return ratio.format(brief.write(derivation.output).text, brief.symbol(name).text)

        def upstream(term: Term) -> str:
            of = derivation.gradient_of.get(term)
            return f"{derivative(forward[of])} = {brief(term)}" if of in forward else brief(term)

        gradients = derivation.gradients
        stepwise = [(derivative(name), brief.write(term).text) for name, term in gradients.items()]
        short = all(fits_one_line(term, forward) for term in gradients.values())
        written_out = [
            (derivative(name), full.write(term).text)
            for name, term in (gradients.items() if backward and short else ())
        ]
        sections = {
            "Forward": [(brief.write(term).text, brief(term)) for term in forward],
            "Backward": [(brief.write(term).text, upstream(term)) for term in backward],
            "Gradients": stepwise,
            "Written out": written_out,
        }
        return [section for section in sections.items() if section[1]]
