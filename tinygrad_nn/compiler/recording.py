"""A recording: one real call of a function, with all that is needed to repeat it without Python."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import Array, Node, Primitive, Tensor, as_tensor
from ..engine.tensor import wrap
from .arguments import Arguments, is_data, leaves, mapped, signature
from .trace import Tracer
from .watch import ATOMS, Snapshot, random_states

MOST_OPERATIONS = 50_000


@dataclass
class Output:
    """Stands in a result for one of the program's outputs."""

    position: int
    name: str | None
    tracked: bool


class Recording:
    """Calls `function(*args, **options)`, and keeps the result and the program behind it."""

    def __init__(self, function: Callable[..., Any], args: Any, options: dict[str, Any]) -> None:
        arguments = Arguments(args, options)
        given = list(leaves((arguments.args, arguments.options)))
        fed = [argument for argument in given if is_data(argument)]
        snapshot = Snapshot([function, *(x for x in given if not is_data(x))])
        self.snapshots = deque([snapshot], maxlen=4)  # the states of Python in which it is right
        self.reached = snapshot.reached
        randomness, tracer = random_states(), Tracer()
        for tensor in fed:
            tracer.take(tensor)
        with tracer.active():
            self.result = arguments.call(function)

        # The program's inputs are the arguments, then the old gradients, then other tensors.
        old_grads = {grad: t for t, grad in tracer.grads_read.items() if grad is not None}
        passing = dict.fromkeys([*fed, *old_grads])
        self.grads_fed = list(old_grads.values())
        self.grads_absent = [t for t, grad in tracer.grads_read.items() if grad is None]
        self.state = [tensor for tensor in tracer.inputs if tensor not in passing]
        self.tracked = [tensor.requires_grad for tensor in self.state]

        # Its outputs are the new gradients and the losses' notes, then the tensors in the result.
        changed = [t for grad, t in old_grads.items() if tracer.changed(grad)]
        written = dict.fromkeys([*tracer.grads_written, *changed])
        self.grads_cleared = [t for t in written if t._grad is None]
        self.grads_set = [t for t in written if t._grad is not None]
        self.noted = [t for t in self.state if t.unlabelled is not None]  # for a later step
        self.outputs: list[Any] = [t._grad for t in self.grads_set]
        self.outputs += [as_tensor(t.unlabelled) for t in self.noted]
        self.consumed = bool(tracer.grads_written)  # has backward() already used the graph?
        self.template = mapped(self._placeholder, self.result)
        self.program = tracer.program([*passing, *self.state], self.outputs)
        del self.outputs
        for tensor in self.noted:
            tensor.unlabelled = np.True_ if tensor.unlabelled else None

        reached, obstacles = self.reached, [tracer.obstacle]
        if random_states() != randomness:
            obstacles.append("draws from NumPy's or Python's random numbers. Pass the draws in")
        if not snapshot.complete:
            obstacles.append("can reach a generator, or more objects than can be watched")
        if arguments.changed or any(tracer.changed(tensor) or tensor in written for tensor in fed):
            obstacles.append("changes one of its arguments. Return the new value")
        if len(passing) < len(fed) + len(old_grads) or any(id(t) in reached for t in passing):
            obstacles.append("gets one tensor in two ways. Pass it once, or only name it")
        if any(not self._repeatable(leaf) for leaf in leaves(self.template)):
            obstacles.append("returns a new object. Return tensors, in tuples, lists or dicts")
        if not self.consumed and any(getattr(x, "requires_grad", False) for x in given):
            obstacles += ["is being differentiated"] * self._returns_tracked()
        if len(tracer.known) > MOST_OPERATIONS:
            obstacles.append(f"has over {MOST_OPERATIONS:,} operations. Compile a loop's body")
        self.obstacle = next(filter(None, obstacles), None)

    def holds(self) -> bool:
        """Is all that the function can see in Python as it was?"""
        return any(map(Snapshot.holds, self.snapshots))

    def _placeholder(self, leaf: Any) -> Any:
        if not isinstance(leaf, Tensor) or id(leaf) in self.reached:
            return leaf
        self.outputs.append(leaf)
        return Output(len(self.outputs) - 1, leaf.name, leaf.requires_grad and not self.consumed)

    def _repeatable(self, leaf: Any) -> bool:
        return isinstance(leaf, (Output, *ATOMS)) or id(leaf) in self.reached

    def _returns_tracked(self) -> bool:
        return any(isinstance(leaf, Output) and leaf.tracked for leaf in leaves(self.template))

    def hand_over(self) -> Any:
        """The result, in the form that compiled calls give it. The recording lets go of it."""
        result, self.result = self.result, None
        if self.obstacle:
            return result
        pairs = zip(leaves(self.template), leaves(result), strict=True)
        return self.filled({o.position: t._read() for o, t in pairs if isinstance(o, Output)}.get)

    def filled(self, output: Callable[[int], Array]) -> Any:
        """The result of a call, given a way to get each of the program's outputs."""

        def tensor(leaf: Any) -> Any:
            if type(leaf) is not Output:
                return leaf
            result = wrap(output(leaf.position))
            result.name = leaf.name
            if leaf.tracked:  # there is no graph to follow, and backward() must not skip it quietly
                sources = [t for t in self.state if t.requires_grad]
                values = [t._value for t in sources]
                result.node = Node(_COMPILED, sources, values, {}, result._value, None)
                result.requires_grad = True
            return result

        return mapped(tensor, self.template)

    def same_as(self, other: Recording) -> bool:
        return self._fingerprint == other._fingerprint

    @functools.cached_property
    def _fingerprint(self) -> list[Any]:
        lists = (
            self.state,
            self.grads_fed,
            self.grads_absent,
            self.grads_cleared,
            self.grads_set,
            self.noted,
        )
        template = mapped(lambda x: x if type(x) is Output else signature(x, []), self.template)
        return [self.program.fingerprint(), template, self.tracked, *([*map(id, x)] for x in lists)]


def _no_graph(*_: Any) -> Array:
    raise RuntimeError(
        "The result of a tn.jit function keeps no graph. Call backward() or tn.grad inside the "
        "function, or call the function without tn.jit."
    )


_COMPILED = Primitive(_no_graph, [_no_graph], "variadic")
