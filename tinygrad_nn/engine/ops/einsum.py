"""`einsum`, composed from transposes, sums and matrix products."""

import itertools
import math
import string
from typing import Any

import numpy as np

from ..operators import implements
from ..tensor import Array
from .products import grouped
from .reductions import prepared
from .shapes import same_precision

Labels = list[Any]  # a letter for each named axis, and -1, -2, ... for those of an ellipsis
Term = tuple[Array, Labels]


@implements(np.einsum)
def einsum(*operands: Any, out: None = None, dtype: Any = None, optimize: Any = False) -> Array:
    """Sum products over the axes that the subscripts leave out, always in a cheap order."""
    subscripts, arrays = _as_text(operands)
    arrays = [prepared(x, dtype, out) for x in same_precision(arrays)]
    inputs, output = _labels(subscripts, arrays)
    sizes: dict[Any, int] = {}
    for x, labels in zip(arrays, inputs, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            if size != 1 and sizes.setdefault(label, size) != size:
                raise ValueError(
                    f"In einsum('{subscripts}'), an axis has the sizes {sizes[label]} and {size}."
                )
    terms = [_diagonals(x, labels, sizes) for x, labels in zip(arrays, inputs, strict=True)]

    def needed(*used_up: int) -> set[Any]:
        return set(output).union(*(t[1] for i, t in enumerate(terms) if i not in used_up))

    def result_size(pair: tuple[int, int]) -> int:
        left = needed(*pair) & {*terms[pair[0]][1], *terms[pair[1]][1]}
        return math.prod(sizes.get(label, 1) for label in left)

    while len(terms) > 1:
        i, j = min(itertools.combinations(range(len(terms)), 2), key=result_size)
        terms[i] = _product(terms[i], terms[j], needed(i, j))
        del terms[j]
    x, labels = _summed(terms[0], set(output))
    return x.transpose([labels.index(label) for label in output])


def _as_text(operands: tuple[Any, ...]) -> tuple[str, Any]:
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]
    letters = string.ascii_uppercase + string.ascii_lowercase

    def text(numbers: Any) -> str:
        return "".join("..." if number is ... else letters[number] for number in numbers)

    output = "->" + text(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(text, operands[1::2])) + output, operands[:-1:2]


def _labels(subscripts: str, arrays: list[Array]) -> tuple[list[Labels], Labels]:
    # NumPy finds and names any mistake in the subscripts.
    result = np.einsum(subscripts, *(np.zeros((1,) * x.ndim) for x in arrays))

    def labels(text: str, ndim: int) -> Labels:
        before, _, after = text.partition("...")
        return [*before, *range(len(before) + len(after) - ndim, 0), *after]

    left, arrow, right = subscripts.partition("->")
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    inputs = [labels(text, x.ndim) for text, x in zip(left.split(","), arrays, strict=True)]
    return inputs, labels(right, np.ndim(result))


def _diagonals(x: Array, labels: Labels, sizes: dict[Any, int]) -> Term:
    """The operand at its full size, with one axis for each label."""
    shape = tuple(sizes.get(label, 1) for label in labels)
    x = x if x.shape == shape else np.broadcast_to(x, shape)
    distinct = list(dict.fromkeys(labels))
    if len(distinct) < len(labels):
        grid = np.ix_(*(np.arange(sizes.get(label, 1)) for label in distinct))
        x = x[tuple(grid[distinct.index(label)] for label in labels)]
    return x, distinct


def _summed(term: Term, keep: set[Any]) -> Term:
    x, labels = term
    axes = tuple(i for i, label in enumerate(labels) if label not in keep)
    return x.sum(axis=axes) if axes else x, [label for label in labels if label in keep]


def _product(first: Term, second: Term, keep: set[Any]) -> Term:
    a, left = _summed(first, keep.union(second[1]))
    b, right = _summed(second, keep.union(left))
    batch = [label for label in left if label in right and label in keep]
    inner = [label for label in left if label not in keep]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
    a = grouped(a, *([left.index(label) for label in group] for group in (batch, rows, inner)))
    b = grouped(b, *([right.index(label) for label in group] for group in (batch, inner, columns)))
    labels = batch + rows + columns
    return (a @ b if inner else a * b).reshape([sizes[label] for label in labels]), labels
