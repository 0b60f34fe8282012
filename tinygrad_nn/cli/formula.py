"""A formula from the shell. It is parsed, and only its arithmetic is carried out."""

from __future__ import annotations

import ast
import difflib
import functools
import keyword
import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from .. import losses
from ..engine import Tensor
from ..engine.operators import FUNCTIONS
from ..engine.ops.activations import ACTIVATIONS

LONGEST = 10_000  # characters
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _extreme(of_entries: Any, of_two: Any) -> Callable[..., Any]:
    """`max` or `min`: of one array's entries, or entry by entry of several."""

    def extreme(x: Any, *others: Any, **options: Any) -> Any:
        if others and options:
            raise ValueError(f"{next(iter(options))}= goes with one array only.")
        return functools.reduce(of_two, others, x) if others else of_entries(x, **options)

    extreme.__qualname__ = of_entries.__name__  # as errors will call it
    return extreme


REDUCTIONS = np.sum, np.mean, np.prod, np.var, np.std
KNOWN: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in FUNCTIONS if isinstance(f, np.ufunc)},
    **{f.__name__: f for f in (*REDUCTIONS, np.where, np.clip, np.dot)},
    **{f.__name__: f for f in (losses.mse, losses.cross_entropy, losses.binary_cross_entropy)},
    **ACTIVATIONS,
    "abs": np.absolute,
    "ln": np.log,
    "max": _extreme(np.max, np.maximum),
    "min": _extreme(np.min, np.minimum),
}
CONSTANTS = {"pi": math.pi, "e": math.e}


def compute(formula: str, values: Sequence[str], wrt: str | None, needs_values: bool) -> Tensor:
    """The result of `formula`, with a named leaf for each of `values`, such as "w=0.5"."""
    given: dict[str, Tensor] = {}
    for assignment in values:
        leaf = _leaf(assignment)
        if given.setdefault(str(leaf.name), leaf) is not leaf:
            raise ValueError(f"{leaf.name} has two values. Give it one.")
    wanted = None if wrt is None else wrt.replace(",", " ").split()
    reader = Reader(formula, given, wanted, needs_values or bool(values))
    results = reader.results()
    if not results or not isinstance(results[-1], Tensor):
        raise ValueError('The formula needs a variable, as in "x**2" x=3.')
    if unused := [name for name in [*given, *(reader.wrt or ())] if name not in reader.used]:
        raise ValueError(f"The formula has no {unused[0]}.{_suggestion(unused[0], reader.used)}")
    if results[-1].dtype == bool:
        raise ValueError("A comparison has no derivative. Use it to choose: where(x > 1, x, 0).")
    return results[-1]


def _leaf(assignment: str) -> Tensor:
    name, _, value = (part.strip() for part in assignment.partition("="))
    try:
        leaf = Tensor(Reader(value, {}, None, True).results()[0], name=name, dtype=np.float64)
        if name.isidentifier() and not np.isnan(leaf).any():
            return leaf
    except (ValueError, TypeError, IndexError):
        pass
    raise ValueError(
        f"Cannot read {assignment.strip()!r}. Give a name and a number or a list, as in w=0.5 or "
        '"W=[[1, 2], [3, 4]]", and put a formula with spaces in quotes.'
    )


def _suggestion(name: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(choices), 5, 0.5)
    close.sort(key=lambda choice: sorted(choice) != sorted(name))  # swapped letters come first
    return f" Did you mean {close[0]}?" if close else ""


class Reader:
    """Carries out a formula, step by step, and points at the place of any mistake."""

    def __init__(
        self, formula: str, given: dict[str, Tensor], wrt: list[str] | None, needs_values: bool
    ) -> None:
        if len(formula) > LONGEST:
            raise ValueError(f"The formula is over {LONGEST:,} characters. Write it in Python.")
        self.typed = " ".join(formula.strip().replace("\n", "; ").split())
        self.text = self.typed.translate(str.maketrans("−×·", "-**")).replace("^", "**")
        self.names: dict[str, Any] = dict(given)
        self.wrt, self.needs_values = wrt, needs_values
        self.used: set[str] = set()

    def results(self) -> list[Any]:
        """The value of each step."""
        try:
            return [self._statement(statement) for statement in ast.parse(self.text).body]
        except SyntaxError as error:
            for word in re.finditer(r"\w+", self.text):
                if keyword.iskeyword(word[0]):
                    self._point(f"Python reserves {word[0]}. Choose another name.", *word.span())
            reason = error.msg.partition(". Perhaps")[0]
            hint = "" if "(" in reason or ")" in reason else " Is an operator such as * missing?"
            start = error.offset - 1 if error.offset else len(self.text)
            self._point(
                f"Cannot read the formula: {reason}.{hint}", start, (error.end_offset or 0) - 1
            )
        except (RecursionError, MemoryError):
            raise ValueError(
                "The formula is nested too deeply. Name its parts: a = ...; b = ..."
            ) from None

    def _point(self, message: str, start: int, end: int) -> NoReturn:
        doubled = self.typed.replace("^", "^\0")  # as long as the text, where ^ became **
        start, end = (i - doubled.count("\0", 0, max(i, 0)) for i in (start, end))
        left = max(0, start - 60)
        marks = " " * (start - left) + "^" * min(max(end - start, 1), 60)
        raise ValueError(f"{message}\n\n    {self.typed[left : start + 60]}\n    {marks}") from None

    def _refuse(self, message: str, node: Any) -> NoReturn:
        # Python counts columns in bytes.
        start, end = (
            len(self.text.encode()[:i].decode()) for i in (node.col_offset, node.end_col_offset)
        )
        self._point(message, start, end)

    def _statement(self, node: ast.stmt) -> Any:
        match node:
            case ast.Expr(value):
                return self._value(value)
            case ast.Assign([ast.Name(name) as target], value):
                result = self._value(value)
                if name in self.names:
                    self._refuse(f"{name} has a value already. Choose another name.", target)
                if isinstance(result, Tensor):
                    result = (+result if result.name else result).named(name)
                self.names[name] = result
                return result
        self._refuse("This is not a formula.", node)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as value):
                return self._apply(np.float64, node, value)
            case ast.Name(name):
                return self._variable(name, node)
            case ast.List(entries) | ast.Tuple(entries):
                return self._apply(np.stack, node, [self._value(entry) for entry in entries])
            case ast.Attribute(inner, "T"):
                return self._apply(np.transpose, node, self._value(inner))
            case ast.Subscript(inner, key):
                return self._apply(operator.getitem, node, self._value(inner), self._literal(key))
            case ast.UnaryOp(op, inner) if type(op) in OPERATORS:
                return self._apply(OPERATORS[type(op)], node, self._value(inner))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in OPERATORS
            ):
                return self._apply(OPERATORS[type(op)], node, self._value(left), self._value(right))
            case ast.Call(ast.Name(name) as function, args, keywords):
                if name not in KNOWN:
                    hint = (
                        f" To multiply, write {name}*(...)."
                        if name in self.names
                        else _suggestion(name, KNOWN)
                    )
                    self._refuse(f"Unknown function {name}.{hint}", function)
                if isinstance(KNOWN[name], np.ufunc) and len(args) != (needed := KNOWN[name].nin):  # type: ignore[attr-defined]
                    self._refuse(f"{name} takes {needed} argument{'s' * (needed > 1)}.", node)
                if KNOWN[name] in REDUCTIONS and len(args) != 1:
                    self._refuse(f"{name} takes one array, as in {name}(W, axis=0).", node)
                options = {str(option.arg): self._literal(option.value) for option in keywords}
                return self._apply(KNOWN[name], node, *map(self._value, args), **options)
        self._refuse("A formula has numbers, names, + - * / ** @ and functions such as tanh.", node)

    def _literal(self, node: ast.expr) -> Any:
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            self._refuse("This must be a plain number, as in v[0] or axis=1.", node)

    def _variable(self, name: str, node: ast.expr) -> Any:
        if name not in self.names:
            if name in CONSTANTS:
                return np.float64(CONSTANTS[name])
            if name in KNOWN and len(name) > 2:
                self._refuse(f"{name} is a function. Write {name}(x).", node)
            if self.needs_values:
                self._refuse(
                    f"{name} has no value. Add {name}=1.{_suggestion(name, self.names)}", node
                )
            self.names[name] = Tensor(0.3 + 0.4 / (2 + len(self.names)), name=name)  # any will do
        self.used.add(name)
        value = self.names[name]
        if isinstance(value, Tensor) and value.node is None:
            value.requires_grad = self.wrt is None or name in self.wrt
        return value

    def _apply(
        self, function: Callable[..., Any], node: ast.expr, /, *args: Any, **options: Any
    ) -> Any:
        try:
            return function(*args, **options)
        except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
            self._refuse(str(error), node)
