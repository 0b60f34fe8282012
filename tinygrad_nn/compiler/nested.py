"""Arguments and results come in nested tuples, lists and dicts. The compiler wants them flat."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any


def leaves(nest: Any) -> Iterator[Any]:
    if is_nest(nest):
        for part in nest.values() if type(nest) is dict else nest:
            yield from leaves(part)
    else:
        yield nest


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """A nest of the same form, with `function` applied to each leaf in order."""
    if not is_nest(nest):
        return function(nest)
    if type(nest) is dict:
        return {key: mapped(function, part) for key, part in nest.items()}
    parts = [mapped(function, part) for part in nest]
    return type(nest)(parts) if type(nest) in (list, tuple) else nest._make(parts)


def is_nest(item: Any) -> bool:
    return type(item) in (list, tuple, dict) or (isinstance(item, tuple) and hasattr(item, "_make"))
