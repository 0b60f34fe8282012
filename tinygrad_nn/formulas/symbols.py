"""Formulas come from running a primitive's own code on symbols, and reading what it did.

A symbol is a named Tensor, which every operation records.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ..engine import Array, Node, Primitive, Tensor
from ..engine.backward import contributions, tracked_inputs, unbroadcast
from ..engine.mode import Event, Observer, switched
from ..engine.ops.elementwise import multiply
from ..engine.tensor import wrap
from ..engine.zeros import any_nan
from .algebra import Algebra
from .terms import Term, Terms


class NeedsNumbers(Exception):
    """The code looked at the numbers inside a symbol, so no formula describes it."""


class _Watcher(Observer):
    def noticed(self, event: Event, tensor: Tensor) -> None:
        if event in ("leave", "branch"):
            raise NeedsNumbers


def run_on_symbols(
    function: Callable[..., Sequence[Array]],
    args: Sequence[Term],
    values: Sequence[Array],
    terms: Terms,
    make: Any,
) -> list[Term]:
    """The formulas of `function`'s results, where `args` stand for the arrays in `values`."""
    meaning: dict[Any, Term] = {}
    symbols = []
    for term, value in zip(args, values, strict=True):
        if hasattr(value, "dtype"):
            value = wrap(np.asarray(value).view()).named("symbol")
            meaning[value] = meaning[id(value._value)] = term  # `.detach()` keeps the array
        symbols.append(value)
    try:
        with switched(recording=True, tracing=True, observers=(_Watcher(),), call=None):
            results = function(*symbols)
    except Exception as error:  # it ran on arrays, so whatever stops it now is due to the symbols
        raise NeedsNumbers from error

    def read(x: Any) -> Term:
        if not isinstance(x, Tensor):
            return terms.constant(x)
        if x not in meaning:
            if x.node is None or x.serial < first:
                meaning[x] = meaning.get(id(x._value)) or terms.constant(x._value[()])
            else:
                parts = [read(operand) for operand in x.node.inputs]
                meaning[x] = make(x.node.op, parts, x.node.options, x.node.value)
        return meaning[x]

    first = min((s.serial for s in symbols if isinstance(s, Tensor)), default=0)
    return [read(result) for result in results]


def step(
    terms: Terms, node: Node, symbol: Callable[[Tensor, Array], Term], name: str | None
) -> Term:
    """The forward formula of one node, as it was written. `symbol` gives its operands' terms."""
    floats = all(v.dtype.kind == "f" for v in node.input_values if hasattr(v, "dtype"))
    args = [
        symbol(x, value)
        if isinstance(x, Tensor)
        else (terms.number if floats and type(x) is float else terms.constant)(x)
        for x, value in zip(node.inputs, node.input_values, strict=True)
    ]
    return terms.apply(node.op, args, node.options, node.value, name)


def chain_rule(
    algebra: Algebra, node: Node, g: Term, y: Term, positions: Collection[int]
) -> list[Term]:
    """What the upstream gradient `g` of the result `y` sends to the inputs at `positions`."""
    args = [g, y, *y.args]
    values = [np.asarray(g.value, node.value.dtype), node.value, *node.input_values]

    def formulas(careful: bool, make: Any) -> list[Term]:
        def rules(g: Array, y: Array, *inputs: Array) -> list[Array]:
            return [part for _, part in contributions(node, positions, g, y, inputs, careful)]

        return run_on_symbols(rules, args, values, algebra, make)

    def numbers() -> list[Array]:
        parts = contributions(node, positions, values[0], node.value, node.input_values)
        return [part for _, part in parts]

    def readable(op: Primitive, operands: Sequence[Term], *rest: Any) -> Term:
        if any(x.shape and not x.op and not x.name for x in operands):
            raise NeedsNumbers  # an array of the rule's own, such as det's lists of rows
        return algebra.simplified(op, operands, *rest)

    try:
        parts = formulas(False, readable if algebra.assume else algebra.simplified)
        nans = [any_nan([np.asarray(part.value)]) for part in parts]
        if any(nans) and nans != [any_nan([part]) for part in numbers()]:
            if not algebra.assume:
                return formulas(True, algebra.apply)  # code has to spell out the engine's policy
            algebra.assumptions["0 × NaN and 0 × ∞ count as 0 on the way back"] = None
        return parts
    except NeedsNumbers:
        return [_unreadable(algebra, node, args, values, position) for position in positions]


def _unreadable(
    algebra: Algebra, node: Node, args: list[Term], values: list[Array], position: int
) -> Term:
    """A call of the rule itself, for one that has no formula."""
    rules: Any = node.op.rules
    variadic = node.op.kind == "variadic"

    def rule(g: Array) -> Array:
        part = rules[0 if variadic else position](g, *values[1:], **node.options)
        return np.asarray(part[position] if variadic else part)

    def summed(part: Array) -> list[Array]:
        shape = node.input_values[position].shape
        return [part if part.shape == shape else unbroadcast(part, shape, node, position)]

    g, value = values[0], rule(values[0])
    call = Term(value, node.op, args, node.options, rule=position)
    if algebra.assume and g.shape in ((), value.shape):
        # Only a rule that scales each entry of g may be written as g * f′(x).
        slope, ramp = rule(np.ones_like(g)), np.linspace(2, 3, g.size).reshape(g.shape)
        if np.allclose(rule(ramp.astype(g.dtype)), ramp * slope, atol=0, equal_nan=True):
            prime = Term(slope, node.op, [algebra.number(1), *args[1:]], rule=position)
            call = algebra.simplified(multiply, [args[0], prime], {}, value)
    return run_on_symbols(summed, [call], [value], algebra, algebra.simplified)[0]


def backward_pass(algebra: Algebra, results: dict[Tensor, Term], seed: Term) -> dict[Tensor, Term]:
    """Backpropagation in formulas, from the last of `results` to all that they were made from."""
    algebra.written.update(results.values())
    received = {next(reversed(results)): [seed]}
    gradients: dict[Tensor, Term] = {}
    for tensor, term in reversed(results.items()):
        if tensor in received and (node := tensor.node):
            gradients[tensor] = algebra.total(received.pop(tensor))
            inputs = tracked_inputs(node)
            parts = chain_rule(algebra, node, gradients[tensor], term, inputs)
            for operand, part in zip(inputs.values(), parts, strict=True):
                received.setdefault(operand, []).append(part)
    return gradients | {leaf: algebra.total(parts) for leaf, parts in received.items()}
