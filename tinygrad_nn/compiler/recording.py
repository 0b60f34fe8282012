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
from .arguments import Arguments, leaves, mapped, signature
from .reach import ATOMS
from .simplify import simplify
from .trace import Tracer
from .watch import Snapshot, random_states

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
        snapshot = Snapshot([function, *arguments.others])
        self.snapshots = deque([snapshot], maxlen=4)  # the states of Python in which it is right
        self.reached = snapshot.reached
        randomness, tracer = random_states(), Tracer()
        for tensor in arguments.data:
            tracer.take(tensor)
        with tracer.active():
            self.result = arguments.call(function)

        self.flags = snapshot.flags_flipped()  # None if it changed more in Python than flags
        passing = self._sort_inputs(tracer, arguments.data)
        self.program = tracer.program([*passing, *self.state], self._sort_outputs(tracer))
        self.obstacle = tracer.obstacle or self._obstacle(tracer, arguments, passing)
        if random_states() != randomness:
            self.obstacle = "draws from NumPy's or Python's random numbers. Pass the draws in"
        usable = not self.obstacle and self.flags is not None
        if usable and any(value.op.startswith("user") for value in self.program.values()):
            self.program = simplify(self.program)  # what a user's primitive reads is read now

    def _sort_inputs(self, tracer: Tracer, data: list[Tensor]) -> list[Tensor]:
        """The program reads the arguments and old gradients, which pass through, then `state`."""
        old_grads = {grad: t for t, grad in tracer.grads_read.items() if grad is not None}
        self.grads_fed = list(old_grads.values())
        self.grads_absent = [t for t, grad in tracer.grads_read.items() if grad is None]
        passing = {*data, *old_grads}
        self.state = [tensor for tensor in tracer.inputs if tensor not in passing]
        return [*data, *old_grads]

    def _sort_outputs(self, tracer: Tracer) -> list[Tensor]:
        """The program gives the new gradients, the losses' notes, then the result's tensors."""
        changed = [t for t in self.grads_fed if tracer.changed(tracer.grads_read[t])]
        written = dict.fromkeys([*tracer.grads_written, *changed])
        self.grads_cleared = [t for t in written if t._grad is None]
        self.grads_set = [t for t in written if t._grad is not None]
        self.noted = [t for t in self.state if t.unlabelled is not None]  # for a later step
        outputs: list[Any] = [t._grad for t in self.grads_set]
        for tensor in self.noted:
            outputs.append(as_tensor(tensor.unlabelled))
            tensor.unlabelled = np.True_ if tensor.unlabelled else None

        def placeholder(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor) or id(leaf) in self.reached:
                return leaf
            outputs.append(leaf)
            # Once backward() has used the graph, nobody expects the loss to have one.
            return Output(len(outputs) - 1, leaf.name, leaf.requires_grad and not written)

        self.template = mapped(placeholder, self.result)
        return outputs

    def _obstacle(self, tracer: Tracer, arguments: Arguments, passing: list[Tensor]) -> str | None:
        """Why the program cannot stand in for the function, to follow "because it ..."."""
        results = list(leaves(self.template))
        if not self.snapshots[0].complete:
            return "can reach a generator, or more objects than can be watched"
        if arguments.changed or any(
            tracer.changed(t) or t in tracer.grads_written for t in arguments.data
        ):
            return "changes one of its arguments. Return the new value"
        if len(set(passing)) < len(passing) or any(id(t) in self.reached for t in passing):
            return "gets one tensor in two ways. Pass it once, or only name it"
        if not all(isinstance(x, (Output, *ATOMS)) or id(x) in self.reached for x in results):
            return "returns a new object. Return tensors, in tuples, lists or dicts"
        if any(isinstance(x, Output) and x.tracked for x in results) and any(
            isinstance(x, Tensor) and x.requires_grad for x in arguments.others
        ):
            return "is being differentiated from outside. Compile tn.grad(f), not f"
        if len(tracer.known) > MOST_OPERATIONS:
            return f"has over {MOST_OPERATIONS:,} operations. Compile a loop's body"
        return None

    def holds(self) -> bool:
        """Is all that the function can see in Python as it was?"""
        return any(map(Snapshot.holds, self.snapshots))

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
        flags = [(id(owner), name, value) for owner, name, value in self.flags or ()]
        return [self.program.fingerprint(), template, flags, *([*map(id, x)] for x in lists)]


def _no_graph(*_: Any) -> Array:
    raise RuntimeError(
        "The result of a tn.jit function keeps no graph. Call backward() or tn.grad inside the "
        "function, or call the function without tn.jit."
    )


_COMPILED = Primitive(_no_graph, [_no_graph], "variadic")
