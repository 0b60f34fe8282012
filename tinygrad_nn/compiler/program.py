"""A program: the arithmetic of one step, as a graph of values with no Python left in it."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine import Array


@dataclass(eq=False, slots=True)
class Value:
    """An input, a constant, or the result of `function(*inputs, **options)`."""

    op: str
    shape: tuple[int, ...]
    dtype: np.dtype
    inputs: tuple[Value, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    function: Any = None
    data: Any = None  # a constant's array or Python number
    size: int = field(init=False)
    kind: str | None = field(init=False, default=None)  # kept for kinds.kind_of

    def __post_init__(self) -> None:
        self.size = math.prod(self.shape)

    def on(self, inputs: tuple[Value, ...]) -> Value:
        """The same operation on other inputs."""
        if inputs == self.inputs:
            return self
        return Value(self.op, self.shape, self.dtype, inputs, self.options, self.function)


@dataclass
class Program:
    """If every check among `effects` passes, hand back `outputs` and make the `updates`."""

    inputs: list[Value]
    effects: list[Value]  # checks ("forbid") and "opaque" calls, in the order that they must keep
    outputs: list[Value]
    updates: dict[Value, Value]  # the next value of each input that the step changes

    def values(self) -> list[Value]:
        """Each value that matters, after its inputs. Dead code is simply never reached."""
        return in_order([*self.inputs, *self.effects, *self.outputs, *self.updates.values()])

    def rewritten(self, rule: Callable[[Value], Value]) -> Program:
        """The program with each value replaced by `rule(value)`, inputs first."""
        new: dict[Value, Value] = {}
        for value in self.values():
            new[value] = rule(value.on(tuple(map(new.__getitem__, value.inputs))))
        effects = dict.fromkeys(new[effect] for effect in self.effects)
        updates = {state: new[value] for state, value in self.updates.items()}
        return Program(
            self.inputs,
            [effect for effect in effects if effect.op != "constant"],
            [new[output] for output in self.outputs],
            {state: value for state, value in updates.items() if value is not state},
        )

    def fingerprint(self) -> list[Any]:
        """Equal for two programs just when they compute the same thing in the same way."""
        place = {value: i for i, value in enumerate(self.values())}
        ends = [*self.outputs, *self.updates, *self.updates.values()]
        steps = [(identity_of(value), [place[x] for x in value.inputs]) for value in place]
        return [steps, [place[value] for value in ends]]


def in_order(ends: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """`ends` and all that they are computed from, back to the `known`, each after its inputs."""
    done: dict[Value, None] = {}
    stack: list[tuple[Any, Iterator[Value]]] = [(None, iter(ends))]
    while stack:
        for x in stack[-1][1]:
            if x not in done and x not in known:
                stack.append((x, iter(x.inputs)))
                break
        else:
            done[stack.pop()[0]] = None
    return list(done)[:-1]


def identity_of(value: Value) -> tuple[Any, ...]:
    """All that tells one value from another, apart from its inputs."""
    options = [(name, _key(option)) for name, option in value.options.items()]
    return value.op, value.shape, value.dtype, value.function, _key(value.data), *options


def _key(item: Any) -> Any:
    if item is None:
        return None
    if hasattr(item, "tobytes"):
        return item.dtype, item.shape, item.tobytes()
    if isinstance(item, list | tuple):
        return tuple(map(_key, item))
    return item if callable(item) else repr(item)  # repr tells 0.0 from -0.0


def constant(data: Any) -> Value:
    array = data if hasattr(data, "dtype") else np.asarray(data)
    return Value("constant", array.shape, array.dtype, data=data)


def cast(value: Value, dtype: np.dtype) -> Value:
    if value.op == "constant":
        with np.errstate(all="ignore"):
            return constant(np.asarray(value.data).astype(dtype, copy=False))
    if value.dtype == dtype:
        return value
    return Value("astype", value.shape, dtype, (value,), {"dtype": dtype}, _astype)


def _astype(x: Any, dtype: np.dtype) -> Any:
    return x.astype(dtype)


class CheckFailed(Exception):
    """The data would send the step down another path than the one that was traced."""


def forbid(condition: Value) -> Value:
    """The check that no entry of `condition` is true."""
    return Value("forbid", (), np.dtype(bool), (condition,), function=_forbid)


def _forbid(condition: Array) -> Array:
    if np.any(condition):
        raise CheckFailed
    return np.False_


def evaluate(value: Value, inputs: Sequence[Array]) -> Array:
    """One operation, by NumPy."""
    result = value.function(*inputs, **value.options)
    if np.shape(result) != value.shape:  # x[mask], say, when the mask has changed
        raise CheckFailed
    return result if hasattr(result, "dtype") else np.asarray(result, value.dtype)


def replay(program: Program, inputs: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    """The outputs and the updates, by NumPy. Native code and each pass are tested against this."""
    known = dict(zip(program.inputs, inputs, strict=True))
    with np.errstate(all="ignore"):
        for value in program.values():
            if value.op == "constant":
                known[value] = value.data
            elif value.op != "input":
                known[value] = evaluate(value, [known[x] for x in value.inputs])
    return [known[x] for x in program.outputs], [
        known[program.updates.get(x, x)] for x in program.inputs
    ]
