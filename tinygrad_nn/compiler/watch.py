"""Watching Python: has anything changed that a function could have read while it was traced?

A trace holds what the function did, not why. The why lies in its globals, its closure and all
that can be reached from them, so a trace is used only while all that is as it was.
"""

from __future__ import annotations

import argparse
import contextlib
import dis
import functools
import gc
import pickle
import random
import sys
import types
from collections import deque
from collections.abc import Iterable
from operator import is_
from typing import Any

import numpy as np

from ..engine import Primitive, Tensor
from ..engine.random import generator

MOST_OBJECTS = 200_000
ATOMS = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype)
# Code from these packages is trusted not to depend on globals that users change.
LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "pandas", "cupy", "mpi4py", "tinygrad_nn"}
LIBRARIES.discard("__main__")
_HOLDERS = (
    *(list, tuple, dict, set, frozenset, deque, types.CellType, types.MethodType, property),
    *(staticmethod, classmethod, functools.partial, types.SimpleNamespace, argparse.Namespace),
)
_BORDER = (object(),)  # ends a list's contents, so that an item cannot slip into the next unseen


class Snapshot:
    """All that can be reached from `roots`, as it is now."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.reached: dict[int, Any] = {}
        self.holders: list[Any] = []  # objects whose contents are compared by identity
        self.spaces: list[Any] = []  # namespaces, of which only the names in use are compared
        self.names: list[str] = []
        self.sealed: list[Any] = []  # arrays and foreign objects, compared by their bytes
        self.complete = True
        self._walk(list(roots))
        self.contents = self._contents()
        self.bytes = list(map(_bytes, self.sealed))

    def _contents(self) -> list[Any]:
        contents = gc.get_referents(*self.holders)  # one quick call for lists, dicts and objects
        contents += map(dict.get, self.spaces, self.names)
        return contents

    def holds(self) -> bool:
        """Is everything as it was?"""
        now, before = self._contents(), self.contents
        if len(now) != len(before):
            return False
        if not all(map(is_, now, before)) and not all(map(_same, now, before)):
            return False
        return not self.sealed or list(map(_bytes, self.sealed)) == self.bytes

    def _walk(self, stack: list[Any]) -> None:
        names: set[str] = set()  # every global and attribute name in the user's code
        modules: dict[types.ModuleType, set[str]] = {}
        while stack:
            item = stack.pop()
            if isinstance(item, types.ModuleType):
                if not _in_library(item.__name__):
                    modules.setdefault(item, set())
            elif not isinstance(item, ATOMS) and id(item) not in self.reached:
                self.reached[id(item)] = item
                stack += self._inside(item, names)
            if len(self.reached) + len(stack) > MOST_OBJECTS:
                self.complete = False
                return
            if not stack:  # any of the names might be read from any of the user's modules
                for module, done in modules.items():
                    stack += self._named(vars(module), (names & vars(module).keys()) - done)
                    done |= names

    def _named(self, space: dict[str, Any], names: Iterable[str]) -> list[Any]:
        names = sorted(names)
        self.spaces += [space] * len(names)
        self.names += names
        return [space.get(name) for name in names]

    def _inside(self, item: Any, names: set[str]) -> list[Any]:
        """Put `item` under watch, and return what it leads to."""
        if isinstance(item, Tensor):
            return []  # the trace reads these afresh on each call
        if isinstance(item, Primitive):
            return [item.function, *item.rules]
        if isinstance(item, types.FunctionType):
            inside: list[Any] = [*(item.__closure__ or ())]
            if _in_library(item.__module__):
                return inside
            self.holders.append(item)
            used = _names_in(item.__code__)
            names.update(name for _, name in used)
            imported = [sys.modules.get(name) for op, name in used if op == "IMPORT_NAME"]
            globals_ = {name for op, name in used if op in ("LOAD_GLOBAL", "STORE_GLOBAL")}
            inside += [item.__defaults__, item.__kwdefaults__, vars(item), *imported]
            return inside + self._named(item.__globals__, globals_)
        if isinstance(item, type):
            if _in_library(item.__module__):
                return []
            (space,) = gc.get_referents(vars(item))
            self.holders.append(space)
            methods = [x for name, x in space.items() if callable(x) and name != "__init__"]
            return [*item.__bases__, *methods, *(x for k, x in space.items() if k[:2] != "__")]
        module = type(item).__module__
        if module.startswith(__package__):  # a compiled function's own books change all the time
            return [getattr(item, "function", None)]
        if (
            isinstance(item, _HOLDERS)
            or module.startswith("tinygrad_nn")
            or not _in_library(module)
        ):
            getattr(item, "__dict__", None)  # Python makes this at first use
            if type(item) not in (tuple, types.MethodType):
                self.holders += [item, _BORDER] if isinstance(item, list | deque) else [item]
            return gc.get_referents(item)
        if hasattr(item, "__wrapped__"):
            return [item.__wrapped__]
        if isinstance(item, types.BuiltinMethodType):
            return [item.__self__]
        if isinstance(item, types.GeneratorType):
            self.complete = False  # there is no telling where it has got to
        elif not callable(item):
            self.sealed.append(item)
        return []


def _in_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in LIBRARIES


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> set[tuple[str, str]]:
    """Each name in a function's code, with the instruction that uses it."""
    own = {(i.opname, i.argval) for i in dis.get_instructions(code) if i.opcode in dis.hasname}
    return own.union(*(_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType)))


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, ATOMS) and repr(a) == repr(b))


def _bytes(item: Any) -> Any:
    if type(item) is np.ndarray:
        return item.shape, item.tobytes()
    with contextlib.suppress(Exception):  # files and locks have no bytes, and feed no arithmetic
        return pickle.dumps(item)


def random_states() -> bytes:
    """The generators that any code can draw from without naming them."""
    return pickle.dumps((random.getstate(), np.random.get_state(), generator().bit_generator.state))
