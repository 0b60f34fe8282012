"""`detect_anomaly` finds the operation that first makes a NaN or an infinity."""

from __future__ import annotations

import linecache
import sys
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .backward import backpropagate
from .mode import Observer, mode, switched
from .operators import FUNCTIONS
from .primitive import Node
from .tensor import Array, wrap

_LIBRARIES = (__name__.partition(".")[0], "numpy")


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise FloatingPointError where a NaN or an infinity first appears, forward or backward.

    The error names the operation and the line of your code that ran it.
    """
    wrap(np.float64(0))._notify("leave")  # the checks read values, which no trace can follow
    with switched(observers=(*mode.observers, _Watcher())), np.errstate(all="ignore"):
        yield


class _Watcher(Observer):
    def __init__(self) -> None:
        self.lines: weakref.WeakKeyDictionary[Node, tuple[str, int]] = weakref.WeakKeyDictionary()

    def applied(self, node: Node) -> None:
        self.lines[node] = users_line()
        ufunc = getattr(np, node.op.name, None)
        by_entry = isinstance(ufunc, np.ufunc) and FUNCTIONS.get(ufunc) is node.op
        for test in (np.isnan, lambda x: ~np.isfinite(x)):
            made = _found(test, node.value)
            for x in node.input_values:  # a gap in the labels or a mask of −inf is only passed on
                made = made & ~(_found(test, x) if by_entry else _found(test, x).any())
            # Inside a rule, 0 × inf may yet be put right. Its result goes to `contributed`.
            if made.any() and not _in_backward_pass():
                self.report(node, f"{node.op.name} made", np.where(made, node.value, 0))

    def contributed(self, node: Node, position: int, contribution: Any) -> None:
        gradient = getattr(contribution, "_value", contribution)
        if not np.isfinite(gradient).all():
            who = f"In the backward pass, the rule of {node.op.name} for input {position} made"
            self.report(node, who, gradient)

    def report(self, node: Node, who: str, value: Array) -> None:
        bad = np.isnan(value) if np.isnan(value).any() else np.isinf(value)
        place = tuple(np.argwhere(bad)[0].tolist())
        message = f"{who} {value[place]}" + (f" at index {list(place)}." if place else ".")
        for position, x in enumerate(node.input_values):
            if np.shape(x) in ((), np.shape(value)):
                message += f" Input {position} was {x[place] if np.ndim(x) else x}."
            elif _found(np.isnan, x).any():
                message += f" Input {position} already held NaN."
        if node not in self.lines:
            raise FloatingPointError(f"{message} Run the forward pass in the block to see where.")
        file, line = self.lines[node]
        source = linecache.getline(file, line).strip()
        raise FloatingPointError(f'{message}\n  File "{file}", line {line}\n    {source}')


def _found(test: Any, x: Array) -> Array:
    floats = np.result_type(x if hasattr(x, "dtype") else type(x)).kind == "f"
    return test(x) if floats else np.False_


def _in_backward_pass() -> bool:
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return backpropagate.__module__ in modules


def users_line() -> tuple[str, int]:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
