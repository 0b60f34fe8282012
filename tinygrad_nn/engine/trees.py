"""Lists, tuples and dicts of values, nested to any depth, seen as one flat list."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any


def named_leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in `tree` with its path, such as `['weights'][0]`."""
    if isinstance(tree, Mapping | list | tuple):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from named_leaves(branch, f"{path}[{key!r}]")
    elif tree is not None:
        yield path, tree


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in named_leaves(tree)]


def refilled(tree: Any, values: Iterable[Any]) -> Any:
    """A tree of the same form, with `values` as its leaves."""
    values = iter(values)
    if isinstance(tree, Mapping):
        return {key: refilled(branch, values) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        build = getattr(tree, "_make", type(tree))  # a named tuple is made from a list by _make
        return build([refilled(branch, values) for branch in tree])
    return None if tree is None else next(values)
