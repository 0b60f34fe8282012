"""A term is a formula together with its value. Equal formulas are the same object."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..engine import Array, Primitive

_serials = itertools.count()


class Term:
    """A symbol, a constant, or a primitive applied to other terms.

    `kind` is the operation's name, which users' primitives lack, whatever they are called. `form`
    is `kind` as far as algebra may look: a named term is kept whole. If `rule` is set, the term is
    a call of that rule of `op`, which has no formula.
    """

    def __init__(
        self,
        value: Array,
        op: Primitive | None = None,
        args: Sequence[Term] = (),
        options: dict[str, Any] | None = None,
        name: str | None = None,
        rule: int | None = None,
    ) -> None:
        self.value, self.op, self.args, self.options = value, op, args, options or {}
        self.name, self.rule, self.serial = name, rule, next(_serials)
        self.shape: tuple[int, ...] = getattr(value, "shape", ())
        self.kind = op.name if op and rule is None and is_builtin(op) else ""
        self.form = "" if name else self.kind
        self.is_number = name is None and op is None and type(value) in (int, float)
        self.is_float = value.dtype.kind == "f" if hasattr(value, "dtype") else self.is_number

    @property
    def changes_nothing(self) -> bool:
        """Is this a move that leaves every entry where it was, as general code often makes?"""
        if self.kind == "transpose":
            return list(self.options["axes"]) == sorted(self.options["axes"])
        return self.kind == "identity" or (
            self.kind == "reshape" and self.shape == self.args[0].shape
        )


def is_builtin(op: Primitive) -> bool:
    return (op.__module__ or "numpy").startswith(("tinygrad_nn.", "numpy"))


class Terms:
    """Makes terms, each once, so that a repeated formula is recognised by identity."""

    def __init__(self) -> None:
        self._known: dict[Any, Term] = {}

    def constant(self, value: Any) -> Term:
        if isinstance(value, np.generic):
            value = value.item()
        key = (type(value), id(value) if isinstance(value, np.ndarray) else value)
        if key not in self._known:
            self._known[key] = Term(value)
        return self._known[key]

    def number(self, value: float) -> Term:
        """A number in its shortest spelling: 2, not 2.0."""
        return self.constant(int(value) if abs(value) < 1e15 and value == int(value) else value)

    def apply(
        self,
        op: Primitive,
        args: Sequence[Term],
        options: dict[str, Any] | None = None,
        value: Array = None,
        name: str | None = None,
    ) -> Term:
        """`op` of `args`, exactly as given. Pass the `value` where it is known."""
        options = options or {}
        key = (op, *args, *map(_spelling, options.items()))
        if key in self._known and name is None and op.kind != "opaque":
            return self._known[key]
        if value is None:
            first = args[0].value
            first = np.float64(first) if all(arg.is_number for arg in args) else first
            value = op.function(first, *(arg.value for arg in args[1:]), **options)
        term = Term(value, op, args, options, name)
        # A rule's softmax(s) should read as the user's Y, but its 1 − u² not as 1 − loss.
        if name is None or op.name not in ("add", "subtract", "multiply", "divide", "power"):
            self._known[key] = term
        return term


def _spelling(option: tuple[str, Any]) -> Any:
    return (option[0], id(option[1])) if isinstance(option[1], np.ndarray) else repr(option)


def behind(results: Iterable[Term]) -> list[Term]:
    """`results` and all that they are made of, parts first."""
    found = set(results)
    stack = list(found)
    while stack:
        fresh = set(stack.pop().args) - found
        found |= fresh
        stack += fresh
    return sorted(found, key=lambda term: term.serial)
