"""How terms are written: as text for people, and as LaTeX."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..engine.ops.indexing import ARRAY
from .algebra import MATMULS, denominator
from .terms import Term

# How tightly each kind of formula holds together. A looser one inside a tighter needs brackets.
LOGIC, COMPARISON, SUM, SIGN, PRODUCT, MATMUL, POWER, ATOM = range(8)

INFIX = {  # text, LaTeX, Python, tightness
    "add": ("+", "+", "+", SUM),
    "subtract": ("−", "-", "-", SUM),
    "less": ("<", "<", "<", COMPARISON),
    "less_equal": ("≤", r"\le", "<=", COMPARISON),
    "greater": (">", ">", ">", COMPARISON),
    "greater_equal": ("≥", r"\ge", ">=", COMPARISON),
    "equal": ("=", "=", "==", COMPARISON),
    "not_equal": ("≠", r"\ne", "!=", COMPARISON),
    "bitwise_and": ("&", r"\land", "&", LOGIC),
    "bitwise_or": ("|", r"\lor", "|", LOGIC),
}
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Written(NamedTuple):
    text: str
    tightness: int = ATOM


def shape_text(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape)) or "one number"


def subscripted(name: str) -> str:
    return name.translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def printable(name: str) -> str:
    """`name` with line breaks and other control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def swaps_last_axes(term: Term) -> bool:
    axes = list(term.options["axes"])
    return len(axes) > 1 and [*axes[:-2], axes[-1], axes[-2]] == sorted(axes)


class Notation:
    """What all notations share. A method `_kind` writes the operation of that name."""

    column = 0  # of INFIX
    minus = "−"

    def __init__(self, names: Mapping[Term, str] | None = None) -> None:
        self.names = {} if names is None else names

    def __call__(self, term: Term) -> str:
        """The term's formula, even if it has a name."""
        written = self.formula(term) if term.op else self.write(term)
        return written.text if written.tightness > COMPARISON else self.brackets(written.text)

    def write(self, term: Term) -> Written:
        if name := self.names.get(term, term.name):
            return self.symbol(name)
        if term.is_number:
            text = self.number(term.value)
            return Written(text, SIGN if text.startswith(self.minus) else ATOM)
        return self.formula(term) if term.op else Written(self.literal(term.value))

    def formula(self, term: Term) -> Written:
        if term.changes_nothing:
            return self.write(term.args[0])
        if term.kind in INFIX:
            *signs, tightness = INFIX[term.kind]
            assert isinstance(tightness, int)
            left, right = (SUM, PRODUCT) if tightness == SUM else (tightness + 1,) * 2
            if tightness == LOGIC:
                left = right = SUM
            a, b = self.inside(term.args[0], left), self.inside(term.args[1], right)
            return Written(f"{a} {signs[self.column]} {b}", tightness)
        method = getattr(self, "_matmul" if term.kind in MATMULS else f"_{term.kind}", None)
        return (method and method(term)) or self.general(term)

    def inside(self, term: Term, tightness: int) -> str:
        """The term as an operand, in brackets if it is looser than `tightness`."""
        written = self.write(term)
        return written.text if written.tightness >= tightness else self.brackets(written.text)

    def subscript(self, key: tuple[Any, ...], arrays: Any) -> str:
        remaining = iter(arrays)

        def part(item: Any) -> str:
            if isinstance(item, slice):
                bounds = ["" if end is None else str(end) for end in (item.start, item.stop)]
                return ":".join(bounds + ([] if item.step is None else [str(item.step)]))
            if item is ARRAY:
                return self.write(next(remaining)).text
            return "..." if item is ... else self.literal(item)

        return ", ".join(map(part, key)) or "()"

    def _negative(self, term: Term) -> Written:
        return Written(self.minus + self.inside(term.args[0], PRODUCT), SIGN)

    def _index(self, term: Term) -> Written:
        key = self.subscript(term.options["key"], term.args[1:])
        return Written(f"{self.inside(term.args[0], ATOM)}[{key}]")

    def brackets(self, text: str) -> str:
        return f"({text})"

    def symbol(self, name: str) -> Written:
        raise NotImplementedError

    def number(self, value: float) -> str:
        raise NotImplementedError

    def literal(self, value: Any) -> str:
        raise NotImplementedError

    def general(self, term: Term) -> Written:
        raise NotImplementedError


class Text(Notation):
    """Unicode mathematics: `*` is entry by entry, and matrices side by side are multiplied."""

    dot, star, at, gap, prime = " · ", " * ", " @ ", " ", "′"
    takes_coefficient = re.compile(r"[(\[]|(?!e\d)[^\W\dΣ](?![a-zA-Z_])")  # 2x, but 2 · sin(x)

    def write(self, term: Term) -> Written:
        is_pi = term.is_number and term.value == math.pi
        return self.symbol("π") if is_pi else super().write(term)

    def symbol(self, name: str) -> Written:
        return Written(printable(name), SUM if name.startswith("∂") else ATOM)

    def number(self, value: float) -> str:
        return re.sub(r"e\+?(-?)0*", r"e\1", f"{value + 0:.6g}").replace("-", self.minus)

    def literal(self, value: Any) -> str:
        if isinstance(value, np.ndarray):
            return self.word(f"constant({shape_text(value.shape)})")
        if type(value) is float:
            return self.number(value)
        return self.word(getattr(value, "__name__", None) or str(value))

    def word(self, text: str) -> str:
        return printable(text)

    def brackets(self, text: str) -> str:
        return f"[{text}]" if "(" in text and "[" not in text else f"({text})"

    def call(self, name: str, *args: str) -> Written:
        return Written(f"{name}({', '.join(args)})")

    def raised(self, base: str, exponent: Term) -> str:
        if exponent.is_number and type(exponent.value) is int:
            return base + str(exponent.value).translate(SUPERSCRIPTS)
        return f"{base}^{self.inside(exponent, ATOM)}"

    def transposed(self, base: str) -> str:
        return base + "ᵀ"

    def sigma(self, over: str) -> str:
        return f"Σ_{over}" if over else "Σ"

    def general(self, term: Term) -> Written:
        assert term.op is not None
        name = self.word(term.op.name)
        if term.rule is None:
            usual = {"axis": "-1"} if "softmax" in term.op.name else {}
            options = [
                f"{self.word(key)}={self.literal(value)}"
                for key, value in term.options.items()
                if str(value) not in ("None", "False", usual.get(key)) and len(str(value)) < 40
            ]
            args = [self.write(arg).text for arg in term.args[:8]]
            return self.call(name, *args, *["…"] * (len(term.args) > 8), *options)
        g, _, *inputs = term.args
        which = self.number(term.rule + 1) if len(inputs) > 1 else ""
        arguments = [self.write(x).text for x in inputs]
        if g.is_number and g.value == 1:
            return self.call(name + self.prime + which, *arguments)
        return self.call(name + self.word("_backward") + which, self.write(g).text, *arguments)

    def _multiply(self, term: Term) -> Written:
        a, b = term.args
        left, right = self.inside(a, SIGN), self.inside(b, PRODUCT)
        times = self.star if a.shape and b.shape else self.dot
        if b.kind in MATMULS and self.at in right:  # Python would read a * b @ c as (a * b) @ c
            right = self.brackets(right)
        if a.is_number and (parts := denominator(a.value)) > 0:
            return self._divide(Term(None, args=[b, Term(parts)]))
        if (
            a.is_number
            and not re.search("e|times|π|pi", left)
            and self.takes_coefficient.match(right)
        ):
            times = ""
        return Written(left + times + right, SIGN if left.startswith(self.minus) else PRODUCT)

    def _divide(self, term: Term) -> Written:
        left, right = self.inside(term.args[0], SIGN), self.inside(term.args[1], POWER)
        return Written(f"{left} / {right}", SIGN if left.startswith(self.minus) else PRODUCT)

    def _power(self, term: Term) -> Written:
        base, exponent = term.args
        if base.is_number and base.value == math.e:  # not e, which may be the name of an error
            return self.call(self.word("exp"), self.write(exponent).text)
        return Written(self.raised(self.inside(base, ATOM), exponent), POWER)

    def _matmul(self, term: Term) -> Written:
        left, right = self.inside(term.args[0], MATMUL), self.inside(term.args[1], POWER)
        if term.kind == "vecdot":
            left = self.transposed(self.inside(term.args[0], ATOM))
        return Written(left + self.between_matrices(left, right) + right, MATMUL)

    def between_matrices(self, left: str, right: str) -> str:
        if re.search(r"[a-zA-Z_]{2}\d*ᵀ?$", left) or re.match(r"[a-zA-Z_]{2}", right):
            return self.at
        if right.startswith("[") and not left.endswith("ᵀ"):
            return self.at  # W[…] would look like indexing
        return "" if left[-1] in "ᵀ)]₀₁₂₃₄₅₆₇₈₉" or len(left) == 1 else self.gap

    def _transpose(self, term: Term) -> Written | None:
        if not swaps_last_axes(term):
            return None
        return Written(self.transposed(self.inside(term.args[0], ATOM)), POWER)

    def _sum(self, term: Term) -> Written | None:
        (inner,), axis = term.args, term.options["axis"]
        ndim = len(inner.shape)
        axes = range(ndim) if axis is None else sorted({a % ndim for a in np.ravel(axis).tolist()})
        if len(axes) < ndim and ndim != 2:
            return None
        over = "" if len(axes) == ndim else ("rows", "columns")[axes[0]] if axes else "nothing"
        return self.call(self.sigma(over), self.write(inner).text)

    def _astype(self, term: Term) -> Written | None:
        return self.write(term.args[0]) if term.is_float else None

    def _square(self, term: Term) -> Written:
        return Written(self.raised(self.inside(term.args[0], ATOM), Term(2)), POWER)

    def _absolute(self, term: Term) -> Written:
        return Written(f"|{self.write(term.args[0]).text}|")

    def _index(self, term: Term) -> Written:
        key = term.options["key"]
        only_adds_axes = None in key and all(part in (None, ..., slice(None)) for part in key)
        return self._reshape(term) if only_adds_axes else super()._index(term)

    def _reshape(self, term: Term) -> Written:
        (inner,) = term.args
        if len(inner.shape) == 1 and term.shape == (*inner.shape, 1):
            return self.call(self.word("column"), self.write(inner).text)
        size = self.word(shape_text(term.shape))
        return self.call(self.word("reshape"), self.write(inner).text, size)

    def _broadcast_to(self, term: Term) -> Written:
        inner, size = term.args[0], self.word(shape_text(term.shape))
        if inner.shape:
            return self.call(self.word("broadcast"), self.write(inner).text, size)
        if inner.is_number and inner.value in (0, 1):
            return self.call(self.word("ones" if inner.value else "zeros"), size)
        ones = self.call(self.word("ones"), size).text
        return Written(self.inside(inner, SIGN) + self.dot + ones, SIGN)

    def _scatter(self, term: Term) -> Written:
        place = f"{self.word('at ')}[{self.subscript(term.options['key'], term.args[1:])}]"
        return self.call(self.word("scatter"), self.write(term.args[0]).text, place)


GREEK = dict(
    zip(
        "αβγδεηθλμπσφω",
        "alpha beta gamma delta epsilon eta theta lambda mu pi sigma phi omega".split(),  # noqa: SIM905
        strict=True,
    )
)
ESCAPES = {
    **{c: f"\\{c}" for c in "#$%&_{} "},
    **{c: f"{{{c}}}" for c in "<>-[]"},
    **{c: f"{{\\{name}}}" for c, name in GREEK.items()},
    **{"\\": r"{\backslash}", "^": r"{\wedge}", "~": r"{\sim}", "×": r"{\times}"},
    **{"'": r"{\prime}", "`": r"{\grave{}}", "∞": r"{\infty}"},
}


class Latex(Text):
    """The same formulas, in the LaTeX that MathJax and KaTeX both know."""

    column, minus = 1, "-"
    dot, star, prime = r" \cdot ", r" \odot ", "'"
    takes_coefficient = re.compile(r"\\left|\{*\\?(?!frac|mathrm|sum)[a-zA-Z]")

    def symbol(self, name: str) -> Written:
        match = re.fullmatch(r"([^\W\d_]+)(?:(\d+)|_([a-zA-Z0-9]+))?", name)
        stem, index = (match[1], match[2] or match[3]) if match else (name, None)
        if stem in GREEK or stem in GREEK.values():
            stem = f"{{\\{GREEK.get(stem, stem)}}}"
        elif len(stem) > 1 or not stem.isalpha():
            stem = self.word(stem)
        return Written(f"{stem}_{{{index}}}" if index else stem)

    def number(self, value: float) -> str:
        text = re.sub(r"e(-?\d+)", r"{\\times}10^{\1}", super().number(value))
        return text.replace("inf", r"\infty ").replace("nan", r"\mathrm{NaN}")

    def word(self, text: str) -> str:
        return r"\mathrm{" + "".join(ESCAPES.get(c, c) for c in printable(text)) + "}"

    def brackets(self, text: str) -> str:
        return rf"\left[{text}\right]" if r"\left(" in text else rf"\left({text}\right)"

    def call(self, name: str, *args: str) -> Written:
        return Written(rf"{name}\!\left({', '.join(args)}\right)")

    def raised(self, base: str, exponent: Term) -> str:
        return f"{{{base}}}^{{{self.write(exponent).text}}}"

    def transposed(self, base: str) -> str:
        return base + r"^{\top}"

    def sigma(self, over: str) -> str:
        return rf"\sum\nolimits_{{{self.word(over)}}}" if over else r"\sum"

    def between_matrices(self, left: str, right: str) -> str:
        return r"\,"

    def _divide(self, term: Term) -> Written:
        above, below = (self.write(arg).text for arg in term.args)
        return Written(rf"\frac{{{above}}}{{{below}}}", MATMUL)

    def _sqrt(self, term: Term) -> Written:
        return Written(rf"\sqrt{{{self.write(term.args[0]).text}}}", POWER)
