"""A derivation as the source of a plain NumPy function."""

from __future__ import annotations

import ast
import inspect
import keyword
import re
import sys
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..engine.operators import FUNCTIONS
from .algebra import MATMULS
from .derivation import Derivation
from .graph import Namer
from .lines import own_lines
from .notation import ATOM, GREEK, POWER, PRODUCT, SIGN, Notation, Written, swaps_last_axes
from .symbols import NeedsNumbers, run_on_symbols
from .terms import Term, Terms, behind, is_builtin

SCATTER = '''def scatter(values, key, shape):
    """Zeros, with `values` added in at `key`."""
    result = np.zeros(shape, np.result_type(values, 0.0))
    np.add.at(result, key, values)
    return result'''
RESERVED = ("np", "gradients", "leaves", "scatter", "map", "float", "slice", "ValueError")
NEW_SHAPES = "Sizes are built in: explain again for new shapes."
NEW_COUNT = "The number of entries that a mask picks is built in: explain again, or use np.where."


class Program:
    """The source of `gradients(**leaves)`, and in `leaves` the arguments that the graph saw."""

    def __init__(self, derivation: Derivation) -> None:
        symbols = [term for versions in derivation.leaves.values() for term in versions]
        self.leaves: dict[str, Any] = {str(s.name): np.array(s.value) for s in symbols}
        self.namer = Namer([*RESERVED, *keyword.kwlist, "__debug__"])
        self.imports: dict[Any, tuple[str, str, str]] = {}  # each with module, name and alias
        self.helpers: dict[Any, tuple[str, str]] = {}  # each with its name and source
        self.handed_in: dict[int, str] = {}  # things that have no spelling, by id
        self.fixed_sizes = derivation.algebra.counted or any(
            term.kind == "divide" and term.args[1].is_number and term.args[0].kind == "sum"
            for term in derivation.results.values()
        )
        masks = _counted_masks([derivation.output, *derivation.gradients.values()])
        forward, backward = derivation.lines(also=masks)
        lines = dict(sorted({**forward, **backward}.items(), key=lambda line: line[0].serial))
        names = {symbol: self.identifier(str(symbol.name)) for symbol in symbols}
        names |= {term: self.identifier(name) for term, name in lines.items()}
        python = Python(names, self)
        body = []
        for term in sorted({*lines, *masks}, key=lambda term: term.serial):
            if term in lines:
                body.append(f"{names[term]} = {python(term)}")
            if term in masks:  # its count is a size, which no shape of an argument shows
                picked = f"np.count_nonzero({python.write(term).text})"
                body += _refusal(f"{picked} != {np.count_nonzero(term.value)}", NEW_COUNT)
        body.append("return {")
        for name, term in derivation.gradients.items():
            body.append(f"    {name!r}: {python.write(term).text},")
        main = self._function({str(s.name): names[s] for s in symbols}, derivation, [*body, "}"])
        helpers = [source for _, source in self.helpers.values()]
        imports = ["import numpy as np"] + [
            f"from {module} import {name}" + f" as {alias}" * (alias != name)
            for module, name, alias in self.imports.values()
        ]
        self.source = "\n\n\n".join(["\n".join(imports), *helpers, main]) + "\n"

    def _function(self, arrays: dict[str, str], derivation: Derivation, body: list[str]) -> str:
        given = {**arrays, **{name: name for name in self.handed_in.values()}}
        # A loss compares its labels with class numbers, an array that the caller has never seen.
        counting = {
            str(versions[0].name): f"{versions[0].name}=np.arange({tensor.size})"
            for tensor, versions in derivation.leaves.items()
            if not tensor.name
            and _is_arange(versions[0].value)
            and all(derivation.results[t].kind == "equal" for t in derivation.graph.users[tensor])
        }
        signature = [name for name in given if given[name] == name and name not in counting]
        start = [f"{given[name]} = leaves[{name!r}]" for name in given if given[name] != name]
        signature += [*counting.values(), *["**leaves"] * bool(start)]
        if shaped := [arrays[name] for name in arrays if self.leaves[name].ndim]:
            listed, each = ", ".join(shaped), "map(np.asarray, [{}])"
            start.append(f"{listed} = {(each if shaped[1:] else 'np.asarray({})').format(listed)}")
        if shaped and self.fixed_sizes:
            shapes = [self.leaves[name].shape for name in arrays if self.leaves[name].ndim]
            start += _refusal(f"[leaf.shape for leaf in [{listed}]] != {shapes}", NEW_SHAPES)
        return _definition("gradients", signature, start + body)

    def identifier(self, name: str) -> str:
        """A variable for `name`: the name itself, if Python allows it and it is free."""
        spelled = "".join(GREEK.get(c, c) for c in name)
        word = re.sub(r"\W+", "_", spelled, flags=re.ASCII)
        return self.namer.unique(word if word.isidentifier() else f"_{word}")

    def hand_in(self, thing: Any, name: str) -> str:
        """Make `thing` one more argument of the function."""
        if id(thing) not in self.handed_in:
            self.namer.taken |= self.leaves.keys()
            self.handed_in[id(thing)] = name = self.identifier(name)
            self.leaves[name] = thing
        return self.handed_in[id(thing)]

    def reference(self, thing: Any) -> str:
        """A primitive whose code cannot be read, or a class: imported, or else handed in."""
        module, name = str(thing.__module__), thing.__name__
        found = getattr(sys.modules.get(module), name, None) is thing
        if not found or not all(map(str.isidentifier, [name, *module.split(".")])):
            return self.hand_in(thing, name)
        if thing not in self.imports:
            self.imports[thing] = module, name, self.identifier(name)
        return self.imports[thing][2]

    def function_for(self, term: Term) -> str:
        """What to call for this term: NumPy's function, or one written from the primitive's."""
        assert term.op is not None
        for module in (np, np.linalg) if is_builtin(term.op) else ():
            function = getattr(module, term.op.name, None)
            if function in FUNCTIONS and _gives(function, term):
                return f"{module.__name__.replace('numpy', 'np')}.{term.op.name}"
        return ""

    def helper(self, term: Term) -> str:
        """A function with the primitive's own arithmetic, found by running it on symbols."""
        op = term.op
        assert op is not None
        arrays = [arg for arg in term.args if hasattr(arg.value, "dtype")]
        namer = Namer([*RESERVED, *(name for name, _ in self.helpers.values())])
        wishes = [*inspect.signature(op.function).parameters, *["x"] * len(term.args)]
        args = [
            Term(arg.value, name=namer.unique(wish)) if arg in arrays else arg
            for arg, wish in zip(term.args, wishes, strict=False)
        ]
        terms = Terms()
        (result,) = run_on_symbols(
            lambda *symbols: [op.function(*symbols, **term.options)],
            args,
            [arg.value for arg in args],
            terms,
            terms.apply,
        )
        calls_itself = any(part.op is op for part in behind([result]))
        if op.kind == "opaque" or calls_itself or _counted_masks([result]):
            raise NeedsNumbers
        names = {line: namer.numbered("t") for line in own_lines([result]) if line is not result}
        python = Python(names, self)
        body = [f"{name} = {python(line)}" for line, name in names.items()]
        body.append(f"return {python(result)}")
        signature = [arg.name for arg in args if arg.name]
        key = (op, *signature, *body)
        if key not in self.helpers:
            self.namer.taken |= namer.taken
            name = self.identifier(op.name)
            self.helpers[key] = name, _definition(name, signature, body)
        return self.helpers[key][0]


def _definition(name: str, signature: list[str], body: list[str]) -> str:
    return f"def {name}({', '.join(signature)}):\n" + textwrap.indent("\n".join(body), "    ")


def _refusal(condition: str, message: str) -> list[str]:
    return [f"if {condition}:", f'    raise ValueError("{message}")']


def _counted_masks(results: list[Term]) -> set[Term]:
    """The masks whose number of True entries may be built into `results`, as in x[x > 0].mean().

    That is all that pick entries, unless those keep their shape until they are put back in place.
    """
    counted: set[Term] = set()
    sized_by: dict[Term, set[Term]] = {}  # the masks that decide each term's shape
    for term in behind(results):
        picked = [arg for arg in term.args if arg in sized_by and term.kind != "scatter"]
        masks = {mask for arg in picked for mask in sized_by[arg]}
        if term.kind == "sum" or any(arg.shape != term.shape for arg in picked):
            counted, masks = counted | masks, set()
        if term.kind == "index":
            masks.update(key for key in term.args[1:] if np.result_type(key.value).kind == "b")
        if masks:
            sized_by[term] = masks
    return counted.union(*(sized_by.get(result, ()) for result in results))


def _is_arange(value: Any) -> bool:
    counts = value.dtype.kind == "i" and value.ndim == 1
    return counts and np.array_equal(value, np.arange(value.size))


def _gives(function: Any, term: Term) -> bool:
    """Does NumPy's function take the same arguments as its namesake, and mean the same?"""
    if FUNCTIONS[function] is term.op:
        return True
    try:
        with np.errstate(all="ignore"):
            value = function(*(arg.value for arg in term.args), **term.options)
        return np.shape(value) == term.shape and np.allclose(value, term.value, equal_nan=True)
    except (TypeError, ValueError, IndexError):
        return False


class Python(Notation):
    column, minus = 2, "-"

    def __init__(self, names: Mapping[Term, str], program: Program) -> None:
        super().__init__(names)
        self.program = program

    def symbol(self, name: str) -> Written:
        return Written(name)

    def number(self, value: float) -> str:
        return re.sub("inf|nan", r"np.\g<0>", repr(value))

    def literal(self, value: Any) -> str:
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) is float:
            return self.number(value)
        if hasattr(value, "_asdict"):
            self.program.fixed_sizes = True
            return self._called(self.program.reference(type(value)), [], value._asdict())
        if isinstance(value, np.dtype):
            return f"np.{value.name}"
        if isinstance(value, np.ndarray) and value.size <= 1000:  # a rule's own, such as np.eye(3)
            self.program.fixed_sizes = True
            if value.size and np.isfinite(value).all():
                return f"np.array({value.tolist()})"
        try:
            ast.literal_eval(repr(value))
        except (ValueError, SyntaxError):
            self.program.fixed_sizes |= isinstance(value, np.ndarray)
            return self.program.hand_in(value, "constant")
        return repr(value)

    def formula(self, term: Term) -> Written:
        self.program.fixed_sizes |= "shape" in term.options
        return super().formula(term)

    def general(self, term: Term) -> Written:
        assert term.op is not None
        args = [self.write(arg).text for arg in term.args]
        if term.rule is not None:
            variadic = term.op.kind == "variadic"
            rule = f"{self.program.reference(term.op)}.rules[{0 if variadic else term.rule}]"
            return Written(self._called(rule, args, term.options) + f"[{term.rule}]" * variadic)
        if function := self.program.function_for(term):
            return Written(self._called(function, args, term.options))
        try:
            function = self.program.helper(term)
        except NeedsNumbers:
            return Written(self._called(self.program.reference(term.op), args, term.options))
        arrays = [self.write(arg).text for arg in term.args if hasattr(arg.value, "dtype")]
        return Written(self._called(function, arrays, {}))

    def _called(self, function: str, args: list[str], options: dict[str, Any]) -> str:
        keywords = [f"{key}={self.literal(value)}" for key, value in options.items()]
        return f"{function}({', '.join(args + keywords)})"

    def _product(self, term: Term, sign: str) -> Written:
        """Python gives *, / and @ the same rank, so bracket wherever they are mixed."""
        a, b = term.args
        left = self.inside(a, POWER if sign == "@" or a.kind in MATMULS else SIGN)
        chained = sign == "*" and b.kind == "multiply" and a.is_float
        right = self.inside(b, PRODUCT if chained else POWER)
        return Written(f"{left} {sign} {right}", SIGN if left.startswith("-") else PRODUCT)

    def _multiply(self, term: Term) -> Written:
        return self._product(term, "*")

    def _divide(self, term: Term) -> Written:
        return self._product(term, "/")

    def _matmul(self, term: Term) -> Written:
        return self._product(term, "@")

    def _power(self, term: Term) -> Written:
        base, exponent = (self.inside(arg, ATOM) for arg in term.args)
        return Written(f"{base} ** {exponent}", POWER)

    def _transpose(self, term: Term) -> Written | None:
        if not swaps_last_axes(term):
            return None
        return Written(self.inside(term.args[0], ATOM) + (".mT" if term.shape[2:] else ".T"))

    def _sum(self, term: Term) -> Written:
        axis, keepdims = term.options["axis"], term.options["keepdims"]
        axis = axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis
        options = ({} if axis is None else {"axis": axis}) | (
            {"keepdims": True} if keepdims else {}
        )
        return Written(self._called("np.sum", [self.write(term.args[0]).text], options))

    def _with(self, function: str, term: Term, last: Any) -> Written:
        return Written(f"{function}({self.write(term.args[0]).text}, {self.literal(last)})")

    def _astype(self, term: Term) -> Written:
        return self._with("np.asarray", term, term.options["dtype"])

    def _reshape(self, term: Term) -> Written:
        return self._with("np.reshape", term, term.shape)

    def _broadcast_to(self, term: Term) -> Written:
        inner = term.args[0]
        if inner.is_number:
            return Written(f"np.full({term.shape}, {self.number(float(inner.value))})")
        return self._with("np.broadcast_to", term, term.shape)

    def _index(self, term: Term) -> Written:
        if term.args[0].shape:
            return super()._index(term)
        key = self.subscript(term.options["key"], term.args[1:])
        return Written(f"np.asarray({self.write(term.args[0]).text})[{key}]")

    def _scatter(self, term: Term) -> Written:
        self.program.helpers["scatter"] = "scatter", SCATTER
        key = self.subscript(term.options["key"], term.args[1:])
        return Written(f"scatter({self.write(term.args[0]).text}, np.s_[{key}], {term.shape})")

    def _concatenate(self, term: Term) -> Written:
        parts = ", ".join(self.write(arg).text for arg in term.args)
        return Written(self._called("np.concatenate", [f"[{parts}]"], term.options))
