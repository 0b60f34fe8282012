"""Watching Python: has anything changed that a function could have read while it was traced?

A trace holds what the function did, not why. The why lies in all that the function can reach, so
a trace is used only while all that is as it was.
"""

from __future__ import annotations

import gc
import pickle
import random
from collections import deque
from collections.abc import Iterable
from operator import attrgetter, is_
from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.random import generator
from .reach import ATOMS, Reach, contents_of

Flag = tuple[Tensor | dict[str, Any], str, bool]  # an owner, a name, and the value to give it

_BORDER = (object(),)  # ends a list's contents, so that an item cannot slip into the next unseen
_TRACKED = attrgetter("requires_grad")


class Snapshot:
    """All that can be reached from `roots`, as it is now."""

    def __init__(self, roots: Iterable[Any]) -> None:
        reach = Reach(roots)
        self.reached, self.complete = reach.found, reach.complete
        self.holders: list[Any] = []
        for holder in reach.holders:
            self.holders += [holder, _BORDER] if isinstance(holder, list | deque) else [holder]
        self.spaces = [space for space, names in reach.spaces for _ in names]
        self.names = [name for _, names in reach.spaces for name in names]
        self.growing = reach.growing
        self.tensors, self.sealed = reach.tensors, reach.sealed
        self.contents, self.bytes = self._contents(), list(map(contents_of, self.sealed))

        self._tracked = list(map(_TRACKED, self.tensors))
        self._entries = [(d, dict(d)) for d in reach.holders if type(d) is dict]
        self._entries += [(d, {name: d.get(name) for name in names}) for d, names in reach.spaces]

    def _contents(self) -> list[Any]:
        contents = gc.get_referents(*self.holders)  # one quick call for lists, dicts and objects
        contents += map(dict.get, self.spaces, self.names)
        contents += map(len, self.growing)
        contents += map(_TRACKED, self.tensors)
        return contents

    def holds(self) -> bool:
        """Is everything as it was?"""
        now, before = self._contents(), self.contents
        if len(now) != len(before):
            return False
        if not all(map(is_, now, before)) and not all(map(_same, now, before)):
            return False
        return not self.sealed or list(map(contents_of, self.sealed)) == self.bytes

    def flags_flipped(self) -> list[Flag] | None:
        """What has changed, if that is only flags, as `eval()` and `freeze()` change. Else None."""
        flags: list[Flag] = [
            (tensor, "requires_grad", not before)
            for tensor, before in zip(self.tensors, self._tracked, strict=True)
            if tensor.requires_grad != before
        ]
        for space, name, before in self._changed_entries():
            if type(before) is bool and type(space.get(name)) is bool:
                flags.append((space, name, not before))
        set_flags([(owner, name, not value) for owner, name, value in flags])
        only_flags = self.holds()
        set_flags(flags)
        return flags if only_flags else None

    def culprit(self) -> str:
        """A name for what has changed."""
        names = (f"`{name}`" for _, name, old in self._changed_entries() if type(old) is not bool)
        return next(names, "a list, an array, a generator or the like")

    def _changed_entries(self) -> list[tuple[dict[str, Any], str, Any]]:
        return [
            (space, name, before)
            for space, entries in self._entries
            for name, before in entries.items()
            if not _same(space.get(name), before)
        ]


def set_flags(flags: list[Flag]) -> None:
    for owner, name, value in flags:
        if isinstance(owner, dict):
            owner[name] = value
        else:
            setattr(owner, name, value)


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, ATOMS) and repr(a) == repr(b))


def random_states() -> bytes:
    """The generators that any code can draw from without naming them."""
    return pickle.dumps((random.getstate(), np.random.get_state(), generator().bit_generator.state))
