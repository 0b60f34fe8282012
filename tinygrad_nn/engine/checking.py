"""`gradcheck` compares backpropagation with central differences, (f(x + h) − f(x − h)) / 2h.

It moves all entries of an input at once, each by a random amount, and so needs two evaluations
however large the input is. Where the two sides disagree it halves the entries that move, down to
the one at fault.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import random
from .backward import backpropagate, contributions, topological_order, tracked_inputs
from .derivatives import outputs_of
from .mode import Event, Observer, mode, switched
from .primitive import Node
from .tensor import Array, Tensor, wrap
from .trees import leaves, named_leaves, refilled

STEP = 1e-6


class GradientError(AssertionError):
    """Backpropagation and central differences disagree."""


@dataclass
class Report:
    """What `gradcheck` found: for each input, its shape and its slope as found in both ways."""

    rows: list[tuple[str, tuple[int, ...], float, float]] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # inputs for which the usual step says nothing
    kinks: int = 0  # entries at which the slopes on either side differ, or one does not exist

    def __repr__(self) -> str:
        width = max([len("input"), *(len(row[0]) for row in self.rows)])
        lines = [
            "The gradients match central differences. Slopes along a random direction:",
            f"  {'input':{width}}  {'shape':14} {'backpropagation':>16} {'differences':>16}",
        ]
        for name, shape, exact, estimate in self.rows:
            lines.append(f"  {name:{width}}  {shape!s:14} {exact:16.8g} {estimate:16.8g}")
        if self.others:
            lines.append(f"Empty, or checked with other steps: {', '.join(self.others)}")
        if self.kinks:
            lines.append(f"Entries at a kink, or at the edge of the domain: {self.kinks}")
        return "\n".join(lines)


def gradcheck(
    f: Callable[..., Any], *inputs: Any, rtol: float = 1e-5, atol: float = 1e-8
) -> Report:
    """Check the gradient of `f(*inputs)` in float64. Returns a report, or raises GradientError.

    Inputs are numbers, arrays, Tensors, modules, or lists and dicts of them. Integers beside
    floats are taken for labels and left alone. `f` may also take no arguments, as in
    `gradcheck(lambda: loss_of(model), model)`. Dropout is held still, and nothing is changed.

    >>> report = gradcheck(lambda x: (x * x).sum(), np.float32([1, 2, 3]))
    """
    wrap(np.float64(0))._notify("leave")
    arguments, variables = _variables(inputs)
    if not _takes(f, inputs):
        arguments = ()
    check = _Check(lambda: f(*arguments), variables, rtol, atol)
    with _in_float64(variables), switched(recording=True), np.errstate(all="ignore"):
        output = check.run()
        if not np.isfinite(output._value).all():
            raise GradientError("The function is not finite here. Use tn.detect_anomaly().")
        if not np.array_equal(output._value, check.run()._value):
            raise GradientError(
                "The function gave two different results for the same input. "
                "Draw its random numbers outside, and pass them in or close over them."
            )
        if not arguments and variables.keys().isdisjoint(topological_order(output)):
            raise GradientError(
                "The function was called with no arguments, and its result does not depend on the "
                "inputs. Compute it from them inside the function, and outside `no_grad`."
            )
        if fault := check.first_fault(output):
            raise GradientError(f"{fault}\n{_blame(output, rtol, atol)}")
    return check.report


class _Check(Observer):
    """Runs a function again and again, each time from the same state and in float64."""

    def __init__(
        self, f: Callable[[], Any], variables: dict[Tensor, str], rtol: float, atol: float
    ) -> None:
        self.f, self.variables, self.rtol, self.atol = f, variables, rtol, atol
        self.report, self.rng = Report(), np.random.default_rng(0)
        self.overwritten: dict[Tensor, Array] = {}

    def applied(self, node: Node) -> None:
        if node.op.name == "astype" and node.value.dtype.kind == "f":
            x = node.input_values[0]
            node.value = x if x.dtype == np.float64 else node.value

    def noticed(self, event: Event, tensor: Tensor) -> None:
        if event == "write" and tensor not in self.overwritten:
            self.overwritten[tensor] = tensor._read()

    def run(self) -> Array:
        state = random.get_state()
        try:
            with switched(observers=(*mode.observers, self)):
                return np.concatenate([y.ravel() for y in outputs_of(self.f())])
        finally:
            while self.overwritten:
                Tensor._write(*self.overwritten.popitem())
            random.set_state(state)

    def moved(self, x: Tensor, entries: Array, steps: Array) -> Array:
        """The outputs, with some entries of `x` moved."""
        before, x._value = x._value, x._value.copy()
        x._value.reshape(-1)[entries] += steps
        try:
            return self.run()._value.astype(np.float64)
        finally:
            x._value = before

    def first_fault(self, output: Tensor) -> str | None:
        # Only random weights show mixed-up outputs, but the plain sum is easier to follow.
        weights = self.rng.uniform(0.5, 1.5, output.size)
        if fault := self.fault(output, weights, " of a weighted sum of the outputs"):
            what = " of the sum of the outputs" if output.size > 1 else ""
            return self.fault(output, np.ones(output.size), what) or fault
        return None

    def fault(self, output: Tensor, weights: Array, what: str) -> str | None:
        found = backpropagate(output, wrap(weights), self.variables)
        for x, name in self.variables.items():
            gradient = np.ravel(found[x]) if x in found else np.zeros(x.size)
            if fault := self.compare(x, name, gradient, weights, output._value):
                return f"The gradient{what} is wrong for {name}{fault}"
        return None

    def compare(self, x: Tensor, name: str, gradient: Array, weights: Array, y: Array) -> str:
        values = x._value.ravel()
        noise = self.atol + 1e-14 / STEP * (weights @ abs(y))
        waiting = [entries] if (entries := np.flatnonzero(np.isfinite(values))).size else []
        row = None
        while waiting:
            entries = waiting.pop()
            signs = self.rng.choice([-1, 1], entries.size)
            direction = signs * self.rng.uniform(0.5, 1, entries.size) if entries.size > 1 else 1
            direction = direction * np.maximum(abs(values[entries]), 1)
            above, below = (self.moved(x, entries, h * direction) for h in (STEP, -STEP))
            exact, estimate = gradient[entries] @ direction, weights @ (above - below) / (2 * STEP)
            middle = entries.size // 2
            typical = np.partition(abs(gradient[entries] * direction), middle)[middle]
            if abs(exact - estimate) <= noise + self.rtol * typical < np.inf:
                row = row or (name, x.shape, exact, estimate)
            elif entries.size > 1:
                waiting += np.array_split(entries, 2)[::-1]
            elif not self.excused(x, entries[0], gradient[entries[0]], weights, y, noise):
                place = list(map(int, np.unravel_index(entries[0], x.shape)))
                return (
                    f"{f' at index {place}' if place else ''}: backpropagation gives "
                    f"{gradient[entries[0]]:.8g}, but central differences give "
                    f"{estimate / direction[0]:.8g}."
                )
        if row:
            self.report.rows.append(row)
        else:
            self.report.others.append(name)
        return ""

    def excused(
        self, x: Tensor, entry: int, exact: float, weights: Array, y: Array, noise: float
    ) -> bool:
        """Was the step at fault, being too long or too short, or lying across a kink or an edge?"""

        def slopes(h: float) -> Array:
            return np.array([weights @ (self.moved(x, entry, step) - y) / step for step in (-h, h)])

        size = abs(x._value.flat[entry])
        usual, relative = STEP * max(size, 1), STEP * (size or 1)
        slack = noise + self.rtol * (abs(exact) if np.isfinite(exact) else 0)
        steps = relative, usual, usual * 100, usual / 100
        if any(abs(exact - slopes(h).mean()) <= slack for h in steps):
            return True
        self.report.kinks += 1
        if not np.isfinite(slopes(relative)).all():  # as for sqrt at 0
            return not np.isnan(exact)
        if np.isinf(exact):  # as for cbrt at 0: the shorter the step, the steeper the slope
            return bool((np.sign(exact) * slopes(usual / 100) > 2 * abs(slopes(usual))).any())
        sides = slopes(usual)
        return bool(sides.min() - slack <= exact <= sides.max() + slack)


def _blame(output: Tensor, rtol: float, atol: float) -> str:
    """Check each operation of the graph on its own, and name the first whose rule is wrong."""
    for tensor in topological_order(output):
        for position in tracked_inputs(node := tensor.node):
            assert node is not None
            if _changes_g(node, position):
                return f"The rule of {node.op.name} changes g in place. Make a new array instead."
            if node.op.name != "astype" and _is_wrong(node, position, rtol, atol):
                label = "" if tensor.name is None else f", which made {tensor.name}"
                return (
                    f"The first wrong rule is that of {node.op.name} for input {position}{label}."
                )
    return (
        "Each operation is right on its own, so either the function has a kink here, or part of it "
        "left the graph through .detach(), .numpy(), .item(), .data or no_grad."
    )


def _changes_g(node: Node, position: int) -> bool:
    """Rules share arrays with each other, so `g *= 2` spoils gradients elsewhere."""
    g = np.full_like(node.value, 0.7)[()]
    contributions(node, [position], lent := g.copy(), node.value, node.input_values)
    return not np.array_equal(g, lent)


def _is_wrong(node: Node, position: int, rtol: float, atol: float) -> bool:
    x = Tensor(node.input_values[position], requires_grad=True)
    operands = [*node.input_values[:position], x, *node.input_values[position + 1 :]]
    finite = np.isfinite(node.value)
    check = _Check(lambda: node.op(*operands, **node.options)[finite], {x: ""}, rtol, atol)
    with _in_float64(check.variables):
        return check.first_fault(check.run()) is not None


@contextmanager
def _in_float64(variables: dict[Tensor, str]) -> Iterator[None]:
    """Make each variable, for a while, a leaf of float64 that needs a gradient."""
    before = {x: (x._value, x._lent, x.requires_grad, x.node) for x in variables}
    for x in variables:
        x._value = np.array(x._value, np.float64, order="C")
        x._lent, x.requires_grad, x.node = False, True, None
    try:
        yield
    finally:
        for x, state in before.items():
            x._value, x._lent, x.requires_grad, x.node = state


def _variables(inputs: tuple[Any, ...]) -> tuple[Any, dict[Tensor, str]]:
    """The arguments for `f`, and the name of each tensor to be checked."""
    inputs = tuple(np.array(x) if _is_numbers(x) else x for x in inputs)
    for kinds in ("f", "iu"):
        arguments, variables = [], {}
        for path, x in named_leaves(inputs):
            if hasattr(x, "parameters"):
                named = x.named_parameters() if hasattr(x, "named_parameters") else None
                for name, parameter in named or enumerate(x.parameters()):
                    variables[parameter] = str(name) if named else f"parameter {name}"
            elif (x.dtype if isinstance(x, Tensor) else np.asarray(x).dtype).kind in kinds:
                x = x if isinstance(x, Tensor) else Tensor(x)
                variables[x] = x.name or "input " + path[1:].replace("]", "", 1)
            arguments.append(x)
        if variables:
            return refilled(inputs, arguments), variables
    raise ValueError("gradcheck got nothing to check. Pass numbers, arrays, Tensors or a module.")


def _is_numbers(x: Any) -> bool:
    return isinstance(x, list) and all(isinstance(leaf, int | float) for leaf in leaves(x))


def _takes(f: Callable[..., Any], arguments: tuple[Any, ...]) -> bool:
    """Does `f` want the inputs as arguments? If not, it must close over them."""
    if not all(isinstance(x, Tensor) or hasattr(x, "parameters") for x in leaves(arguments)):
        return True
    if isinstance(f, np.ufunc) or inspect.isbuiltin(f):
        return True
    return any(p.default is p.empty for p in inspect.signature(f).parameters.values())
