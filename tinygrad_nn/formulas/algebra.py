"""School algebra, to tidy what the rules produce. There is no calculus here.

Products and sums are taken apart into monomials, collected, and put together again. Every step
keeps the shape of the term, so a broadcast disappears only where another operand implies it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from ..engine import Array, Primitive
from ..engine.operators import FUNCTIONS
from ..engine.ops import elementwise as ops
from ..engine.ops.activations import _softmax
from ..engine.ops.logic import where
from ..engine.ops.shapes import _astype, _broadcast_to, _reshape
from .terms import Term, Terms

DEPTH = 5  # how far into a term to look, which keeps the work linear in the size of the graph
PRODUCTS = ("multiply", "divide", "negative", "power")
SUMS = ("add", "subtract")
MOVES = ("reshape", "transpose", "index", "broadcast_to")
MATMULS = ("matmul", "matvec", "vecmat", "vecdot")


@dataclass(slots=True)
class Monomial:
    """top / bottom × the product of each factor to its whole power."""

    top: float = 1
    bottom: float = 1
    powers: dict[Term, int] = field(default_factory=dict)

    def __mul__(self, other: Monomial) -> Monomial:
        powers = self.powers.copy()
        for factor, power in other.powers.items():
            powers[factor] = powers.get(factor, 0) + power
            if not powers[factor]:
                del powers[factor]
        return Monomial(*_reduced(self.top * other.top, self.bottom * other.bottom), powers)

    def inverse(self) -> Monomial:
        return Monomial(self.bottom, self.top, {f: -power for f, power in self.powers.items()})


def _reduced(top: float, bottom: float) -> tuple[float, float]:
    if bottom == 1:
        return float(top), 1
    if top % 1 == bottom % 1 == 0 and abs(bottom) < 1e9:
        common = math.copysign(math.gcd(int(top), int(bottom)), bottom)
        return top / common, bottom / common
    return (top, bottom) if abs(top) == 1 and 1e-9 < bottom < 1e9 else (top / bottom, 1)


def denominator(value: float) -> int:
    """n, if `value` reads best as 1/n: so for 1/3, but not for 0.25. Otherwise 0."""
    n = round(1 / value) if 1e-4 < abs(value) < 1 else 0
    return n if n and 1 / n == value and 10**4 % n else 0


def monomial(term: Term, depth: int = DEPTH) -> Monomial:
    if term.is_number and math.isfinite(term.value):
        n = denominator(term.value)
        return Monomial(*_reduced(1, n)) if n else Monomial(term.value)
    form = term.form if depth and term.is_float else ""
    if form in ("broadcast_to", "astype"):
        return monomial(term.args[0], depth - 1)
    if form == "negative":
        return Monomial(-1) * monomial(term.args[0], depth - 1)
    if form in ("multiply", "divide"):
        left, right = monomial(term.args[0], depth - 1), monomial(term.args[1], depth - 1)
        if form == "multiply":
            return left * right
        if right.top:
            return left * right.inverse()
    if form == "power" and term.args[1].is_number and term.args[1].value % 1 == 0:
        base, power = term.args[0], int(term.args[1].value)
        if power == 1:
            return monomial(base, depth - 1)
        return Monomial(powers={base: power} if power else {})
    return Monomial(powers={term: 1})


def summands(term: Term, depth: int = DEPTH) -> list[Monomial]:
    if depth and term.form in SUMS and term.is_float:
        left, right = summands(term.args[0], depth - 1), summands(term.args[1], min(depth - 1, 1))
        return left + [Monomial(1 if term.form == "add" else -1) * part for part in right]
    return [monomial(term)]


def collected(parts: Iterable[Monomial]) -> list[Monomial]:
    """Like terms, added up."""
    alike: dict[Any, Monomial] = {}
    for part in parts:
        key = frozenset(part.powers.items())
        if seen := alike.get(key):
            top = seen.top * part.bottom + part.top * seen.bottom
            part = Monomial(*_reduced(top, seen.bottom * part.bottom), seen.powers)
        alike[key] = part
    return [part for part in alike.values() if part.top]


def multiplied_out(part: Monomial, factor: Term) -> list[Monomial]:
    rest = part * Monomial(powers={factor: -1})
    return [rest * summand for summand in summands(factor, 2)]


def _sums_in(part: Monomial) -> list[Term]:
    return [f for f, power in part.powers.items() if power == 1 and f.form in SUMS and f.is_float]


def _only_adds_axes(scatter: Term) -> bool:
    in_order = all(getattr(part, "step", None) is None for part in scatter.options["key"])
    return in_order and np.size(scatter.args[0].value) == scatter.value.size


def _has_gaps(term: Term, depth: int = DEPTH) -> bool:
    """Is this the gradient of an indexing, with zeros for the entries that were left out?"""
    if depth and term.form in (*SUMS, "reshape", "transpose"):
        return all(_has_gaps(arg, depth - 1) for arg in term.args)
    return term.form == "scatter"


class Algebra(Terms):
    """Terms that simplify as they are made.

    With `assume`, it also uses facts about the data at hand, and lists them in `assumptions`.
    """

    def __init__(self, assume: bool = False) -> None:
        super().__init__()
        self.assume = assume
        self.written: set[Term] = set()  # the forward pass, as opposed to what rules made
        self.assumptions: dict[str, None] = {}
        self.counted = False  # has a number of entries gone into a formula?

    def simplified(
        self, op: Primitive, args: Sequence[Term], options: dict[str, Any], value: Array
    ) -> Term:
        term = self.apply(op, args, options, value)
        simpler = self._rewritten(term) if term.is_float and term.form else None
        if simpler is None and not term.shape and all(arg.is_number for arg in args):
            return self.constant(np.asarray(value)[()])
        return term if simpler is None else self.spread(simpler, term.shape)

    def total(self, terms: Sequence[Term]) -> Term:
        """The sum of terms of one shape."""
        if len(terms) == 1:
            return terms[0]
        return self.spread(self._sum([p for term in terms for p in summands(term)]), terms[0].shape)

    def spread(self, term: Term, shape: tuple[int, ...]) -> Term:
        if term.shape == shape:
            return term
        inner = term.args[0] if term.form == "broadcast_to" else term
        return self.apply(_broadcast_to, [inner], {"shape": shape})

    def _rewritten(self, term: Term) -> Term | None:
        form, args = term.form, term.args
        first = args[0]
        if form in PRODUCTS:
            return self._product(monomial(term))
        if form in SUMS:
            return first if self._is_idle_guard(args[1]) else self._sum(summands(term))
        if form in ("identity", "astype") and first.is_float:
            return first
        if form == "transpose" and (flipped := self._flipped(term)):
            return flipped
        if form == "where":
            return self._choice(*args)
        if form == "exp" and first.kind == "log_softmax":
            return self.apply(_softmax, first.args, first.options)
        if form == "scatter" and len(args) == 1 and _only_adds_axes(term):
            return self.simplified(_reshape, args, {"shape": term.shape}, term.value)
        if form in MOVES:
            return self._moved(term)
        if form == "sum" or form in MATMULS:
            return self._linear(term)
        return None

    def _is_idle_guard(self, mask: Term) -> bool:
        """Rules step around ties and singular points with masks such as x == 0. Is none hit?"""
        idle = self.assume and mask.form == "equal" and mask not in self.written
        if idle := idle and not np.any(mask.value):
            self.assumptions["no value is at a tie or a singular point"] = None
        return idle

    def _choice(self, condition: Term, *branches: Term) -> Term:
        if self._is_idle_guard(condition):
            return branches[1]
        if condition.op is None and condition.name is None and not condition.shape:
            return branches[0 if condition.value else 1]
        a, b = (x.args[0] if x.form == "broadcast_to" else x for x in branches)
        return a if a is b else self.apply(where, [condition, a, b])

    def _moved(self, term: Term) -> Term | None:
        assert term.op is not None
        form, inner = term.form, term.args[0]
        core = inner.args[0] if inner.form == "broadcast_to" else inner
        if form == "broadcast_to" or (not core.shape and len(term.args) == 1):
            return core
        if form == "reshape":
            inner = inner.args[0] if inner.form == "reshape" else inner
            same = inner.shape == term.shape
            return inner if same else self.apply(term.op, [inner], term.options)
        if form == "transpose":
            axes = term.options["axes"]
            if inner.form == "transpose":
                axes, inner = tuple(inner.options["axes"][axis] for axis in axes), inner.args[0]
            same = list(axes) == sorted(axes)
            return inner if same else self.apply(term.op, [inner], {"axes": axes})
        return None

    def _flipped(self, term: Term) -> Term | None:
        """(AᵀB)ᵀ is BᵀA, and (−A)ᵀ is −Aᵀ."""
        (inner,), op = term.args, cast(Primitive, term.op)
        matrices = all(len(x.shape) == 2 for x in inner.args) and term.options["axes"] == (1, 0)
        turns = inner.form == "matmul" and any(x.form == "transpose" for x in inner.args)
        if not matrices or inner in self.written or not (turns or inner.form == "negative"):
            return None
        args = [self.apply(op, [x], term.options) for x in reversed(inner.args)]
        args = [(None if turns else self._flipped(x)) or self._moved(x) or x for x in args]
        return self.simplified(cast(Primitive, inner.op), args, {}, term.value)

    def _linear(self, term: Term) -> Term | None:
        """Signs move out of sums and matrix products."""
        assert term.op is not None
        first, outside = term.args[0], Monomial()
        if term.form == "sum":
            part = monomial(first)
            if term.value.size and not any(factor.shape for factor in part.powers):
                self.counted = True
                return self._product(Monomial(np.size(first.value) // term.value.size) * part)
            if self._sums_to_one(term, part):
                return self._product(Monomial(part.top, part.bottom))
        args = []
        for arg in term.args:
            if (part := monomial(arg)).top < 0:
                outside *= Monomial(-1)
                arg = self.spread(self._product(Monomial(-1) * part), arg.shape)
            args.append(arg)
        inner = self.apply(term.op, args, term.options)
        return self._product(outside * Monomial(powers={inner: 1}))

    def _sums_to_one(self, total: Term, part: Monomial) -> bool:
        if not self.assume or list(part.powers.values()) != [1]:
            return False
        (data,) = part.powers
        last = total.options["axis"] in (-1, len(data.shape) - 1)
        if data.op or not last or data.shape != total.args[0].shape or data.shape[-1] < 2:
            return False
        if not data.options.get("is_data") or not np.allclose(data.value.sum(axis=-1), 1):
            return False
        self.assumptions[f"each row of {data.name} sums to 1"] = None
        return True

    def _product(self, part: Monomial, look_inside: bool = True) -> Term:
        if part.top == 0:
            return self.number(0)
        if look_inside and (len(part.powers) > 1 or (part.top, part.bottom) != (1, 1)):
            simpler = self._masked(part) or self._cancelled(part)
            if simpler is not None:
                return simpler
        above = self._chain({f: power for f, power in part.powers.items() if power > 0})
        below = self._chain({f: -power for f, power in part.powers.items() if power < 0})
        if above is None:
            above = self.number(part.top)
        elif part.top == -1:
            above = self.apply(ops.negative, [above])
        elif part.top != 1:
            above = self.apply(ops.multiply, [self.number(part.top), above])
        if part.bottom != 1:
            bottom = self.number(part.bottom)
            below = bottom if below is None else self.apply(ops.multiply, [bottom, below])
        return above if below is None else self.apply(ops.divide, [above, below])

    def _chain(self, powers: dict[Term, int]) -> Term | None:
        """The factors multiplied together. It starts with a float, or masks would act as logic."""
        factors: list[Term] = []
        for factor in sorted(powers, key=lambda factor: not factor.is_float):
            power = powers[factor]
            if not factor.is_float and (power > 1 or not factors):
                value = np.asarray(factor.value, float)
                factor = self.apply(_astype, [factor], {"dtype": value.dtype}, value)
            factors.append(
                factor if power == 1 else self.apply(ops.power, [factor, self.number(power)])
            )
        if not factors:
            return None
        return functools.reduce(lambda a, b: self.apply(ops.multiply, [a, b]), factors)

    def _masked(self, part: Monomial) -> Term | None:
        """where(c, a, 0) × b is where(c, a × b, 0), even where b is infinite."""
        for factor, power in part.powers.items():
            if power == 1 and factor.form == "where":
                condition, *branches = factor.args
                if any(branch.is_number and branch.value == 0 for branch in branches):
                    rest = part * Monomial(powers={factor: -1})
                    branches = [self._product(monomial(x) * rest, False) for x in branches]
                    return self.apply(where, [condition, *branches])
        return None if self.assume else self._guarded(part)

    def _guarded(self, part: Monomial) -> Term | None:
        """In code, the zeros that indexing or a mask leaves must stay 0 when multiplied by ∞."""
        divides = any(power < 0 for power in part.powers.values())
        for factor, power in part.powers.items():
            is_mask = divides and np.result_type(factor.value).kind == "b"
            if power == 1 and len(part.powers) > 1 and (is_mask or _has_gaps(factor)):
                zero, not_equal = self.number(0), cast(Primitive, FUNCTIONS[np.not_equal])
                kept = factor if is_mask else self.apply(not_equal, [factor, zero])
                rest = part * Monomial(powers={factor: -1}) if is_mask else part
                return self.apply(where, [kept, self._product(rest, False), zero])
        return None

    def _cancelled(self, part: Monomial) -> Term | None:
        """(a / y + b) × y is a + b × y."""
        for factor in _sums_in(part):
            below = {f for s in summands(factor, 2) for f, power in s.powers.items() if power < 0}
            if any(part.powers.get(f, 0) > 0 for f in below):
                parts = multiplied_out(part, factor)
                flat = collected(
                    piece
                    for p in parts
                    for piece in (multiplied_out(p, _sums_in(p)[0]) if _sums_in(p) else [p])
                )
                return self._sum(flat if len(flat) <= len(parts) else parts)
        return None

    def _sum(self, parts: list[Monomial]) -> Term:
        parts = collected(parts)
        if len(parts) < 2:
            return self._product(parts[0], False) if parts else self.number(0)
        common = Monomial()
        if len({(abs(part.top), part.bottom) for part in parts}) == 1:
            common = Monomial(abs(parts[0].top), parts[0].bottom)
            parts = [Monomial(math.copysign(1, part.top), 1, part.powers) for part in parts]
        parts.insert(0, parts.pop(next((i for i, p in enumerate(parts) if p.top > 0), 0)))
        total = self._product(parts[0], False)
        for part in parts[1:]:
            size = self._product(Monomial(abs(part.top), part.bottom, part.powers), False)
            total = self.apply(ops.add if part.top > 0 else ops.subtract, [total, size])
        return self._product(common * Monomial(powers={total: 1}), False)
