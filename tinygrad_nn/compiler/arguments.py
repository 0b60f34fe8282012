"""Arguments and results: arrays and Tensors, nested in tuples, lists and dicts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from operator import is_
from typing import Any

import numpy as np

from ..engine import Array, Tensor
from ..engine.tensor import wrap
from .reach import ATOMS


def is_data(argument: Any) -> bool:
    """Can a program be fed other numbers in its place?"""
    if type(argument) is np.ndarray:
        return argument.dtype.kind in "fiub"
    return type(argument) is Tensor and not argument.requires_grad


def signature(argument: Any, fed: list[Array]) -> Any:
    """What a program depends on in an argument. The arrays that it can be fed go into `fed`."""
    if is_data(argument):
        fed.append(argument._value if type(argument) is Tensor else argument)
        return argument.shape, argument.dtype
    if _is_nest(argument):
        parts = argument.items() if type(argument) is dict else argument
        return type(argument), *[signature(part, fed) for part in parts]
    return (type(argument), repr(argument)) if isinstance(argument, ATOMS) else id(argument)


class Arguments:
    """A call's arguments with each array as a Tensor on the same memory, which tracing can see."""

    def __init__(self, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        self.originals: dict[int, Any] = {}  # by the identity of what stands in for each
        self.copies: list[tuple[Any, list[Any]]] = []  # of lists and dicts, with what they held
        self.args, self.options = self._stand_in((args, options))
        self.changed = False

    @functools.cached_property
    def data(self) -> list[Tensor]:
        return [x for x in leaves((self.args, self.options)) if is_data(x)]

    @functools.cached_property
    def others(self) -> list[Any]:
        return [x for x in leaves((self.args, self.options)) if not is_data(x)]

    def _stand_in(self, item: Any) -> Any:
        if _is_nest(item):
            new = _each(self._stand_in, item)
            self.copies += [] if isinstance(new, tuple) else [(new, _contents(new))]
        elif type(item) is np.ndarray and is_data(item):
            new = wrap(item)
            new._lent = True
        else:
            return item
        self.originals[id(new)] = item
        return new

    def call(self, function: Callable[..., Any]) -> Any:
        """Call the function, and pass on to the caller what it does to its lists and dicts."""
        try:
            return function(*self.args, **self.options)
        finally:
            for copy, before in self.copies:
                if len(now := _contents(copy)) != len(before) or not all(map(is_, now, before)):
                    original, self.changed = self.originals[id(copy)], True
                    original.clear()
                    fill = original.update if type(copy) is dict else original.extend
                    fill(_each(lambda item: self.originals.get(id(item), item), copy))


def leaves(nest: Any) -> Iterator[Any]:
    if _is_nest(nest):
        for part in nest.values() if type(nest) is dict else nest:
            yield from leaves(part)
    else:
        yield nest


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """A nest of the same form, with `function` applied to each leaf in order."""
    return _each(lambda part: mapped(function, part), nest) if _is_nest(nest) else function(nest)


def _each(function: Callable[[Any], Any], nest: Any) -> Any:
    if type(nest) is dict:
        return {key: function(part) for key, part in nest.items()}
    return getattr(nest, "_make", type(nest))(map(function, nest))


def _contents(nest: Any) -> list[Any]:
    return [*nest, *nest.values()] if type(nest) is dict else list(nest)


def _is_nest(item: Any) -> bool:
    """Only these can be rebuilt faithfully. Other containers are watched as objects."""
    return type(item) in (list, tuple, dict) or (isinstance(item, tuple) and hasattr(item, "_make"))
