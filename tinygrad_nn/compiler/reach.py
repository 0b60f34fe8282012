"""What can a function see? Its globals and its closure, and all that they lead to.

Of the user's own modules, classes and objects, only the attributes that the code names count. So
a trainer may keep its data and its history beside a compiled method that never looks at them.
"""

from __future__ import annotations

import argparse
import dis
import functools
import gc
import inspect
import pickle
import sys
import types
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine import Primitive, Tensor
from ..nn import Buffer, Module, Parameter

MOST_OBJECTS = 200_000
ATOMS = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype)

# Code from these packages is trusted not to depend on globals that users change.
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "pandas", "cupy", "mpi4py", "tinygrad_nn"}
_HOLDERS: tuple[type, ...] = (
    *(list, tuple, dict, set, frozenset, deque, types.SimpleNamespace, argparse.Namespace),
    *(type({}.keys()), type({}.values()), type({}.items()), types.MappingProxyType),
    *(types.CellType, types.MethodType, functools.partial),
    *(property, functools.cached_property, staticmethod, classmethod),
)
# Code that names one of these may read any attribute.
_INTROSPECTION = {"vars", "getattr", "globals", "__dict__", "asdict", "astuple", "getmembers"}
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_BYSTANDERS = {*_CONSTRUCTORS, "__repr__", "__getstate__", "__setstate__", "__del__"}


class Reach:
    """All that can be reached from `roots`, sorted by the way in which it can be watched."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.found: dict[int, Any] = {}
        self.holders: list[Any] = []  # lists, dicts and objects, all of whose contents count
        self.spaces: list[tuple[dict[str, Any], set[str]]] = []  # and the names that count in each
        self.growing: list[dict[str, Any]] = []  # namespaces in which a new name would count too
        self.tensors: list[Tensor] = []
        self.sealed: list[Any] = []  # arrays and foreign objects, whose bytes count
        self.complete = True

        self._names = {"forward", "parameters"}  # those in the user's code, and those we call
        self._by_attribute: list[tuple[dict[str, Any], set[str]]] = []
        self._stack = list(roots)
        while self._stack and self.complete:
            item = self._stack.pop()
            if not isinstance(item, ATOMS) and id(item) not in self.found:
                self.found[id(item)] = item
                self._stack += self._inside(item)
            self.complete &= len(self.found) + len(self._stack) <= MOST_OBJECTS
            if not self._stack:
                self._follow_names()

    def _follow_names(self) -> None:
        """Any name in the code might be an attribute of any of the user's objects."""
        everything = not self._names.isdisjoint(_INTROSPECTION)
        for space, followed in self._by_attribute:
            names = space.keys() if everything else space.keys() & self._names
            new = {name for name in names - followed if not _is_special(name)}
            self._stack += [space[name] for name in new]
            followed |= new

    def _space(self, space: dict[str, Any], names: Iterable[str], more: bool = True) -> list[Any]:
        """Watch these names in a namespace and, with `more`, any that the code turns out to use."""
        self.spaces.append((space, set(names)))
        if more:
            self._by_attribute.append(self.spaces[-1])
            self.growing.append(space)
        return [space.get(name) for name in self.spaces[-1][1]]

    def _inside(self, item: Any) -> list[Any]:
        """Put `item` under watch, and return what it leads to."""
        kind = type(item)
        if isinstance(item, types.ModuleType):
            return [] if _in_library(item.__name__) else self._space(vars(item), ())
        if isinstance(item, types.FunctionType):
            return self._function(item)
        if isinstance(item, type):  # it is in plain sight, so the code may make an instance
            made = [vars(base) for base in item.__mro__ if not _in_library(base.__module__)]
            return [*self._class(item), *(s.get(name) for s in made for name in _CONSTRUCTORS)]
        if isinstance(item, Primitive):
            return [item.function, *item.rules]
        if kind.__module__.startswith(__package__):  # a compiled function's books always change
            return [getattr(item, "function", None)]
        if isinstance(item, Tensor):  # the program reads its numbers afresh on each call
            self.tensors.append(item)
            return [*self._class(kind), getattr(item, "__dict__", None)]
        if isinstance(item, _HOLDERS) or kind.__module__.startswith("tinygrad_nn."):
            return self._holder(item)
        return self._foreign(item) if _in_library(kind.__module__) else self._object(item)

    def _function(self, function: types.FunctionType) -> list[Any]:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        inside: list[Any] = [cell for name, cell in cells.items() if name != "__class__"]
        if _in_library(function.__globals__.get("__name__")):
            return inside
        used = _names_in(function.__code__)
        self._names.update(name for _, name in used)
        self.holders.append(function)
        inside += [function.__defaults__, function.__kwdefaults__, vars(function)]
        inside += [sys.modules.get(name) for op, name in used if op == "IMPORT_NAME"]
        names = {name for op, name in used if op in ("LOAD_GLOBAL", "STORE_GLOBAL")}
        return inside + self._space(function.__globals__, names, more="globals" in names)

    def _class(self, kind: type) -> list[Any]:
        inside = []
        for base in kind.__mro__:
            space = _space_of(base)
            if not _in_library(base.__module__) and id(space) not in self.found:
                self.found[id(space)] = space
                special = {name for name in space if _is_special(name) and callable(space[name])}
                inside += self._space(space, special - _BYSTANDERS)
        return inside

    def _holder(self, item: Any) -> list[Any]:
        getattr(item, "__dict__", None)  # Python makes this at first use
        if type(item) not in (tuple, types.MethodType):
            self.holders.append(item)
        parts = [part for part in gc.get_referents(item) if part is not type(item)]
        return [*self._class(type(item)), *parts]

    def _object(self, item: Any) -> list[Any]:
        """An instance of one of the user's classes."""
        parts, names = self._holder(item), set()
        space = getattr(item, "__dict__", {})
        for base in type(item).__mro__:
            if base.__module__.startswith("tinygrad_nn."):
                names |= _names_of_class(base)
            elif _in_library(base.__module__) and base.__module__ not in (
                "builtins",
                "abc",
                "typing",
            ):
                return parts  # there is no telling what the library's methods read
        if isinstance(item, Module):
            names |= {name for name in space if _holds_weights(space[name], depth=4)}
        overridden = [getattr(type(item), name, None) for name in names]
        named = self._space(space, names & space.keys())
        return [*(part for part in parts if part is not space), *overridden, *named]

    def _foreign(self, item: Any) -> list[Any]:
        """An instance of another library's class."""
        if isinstance(item, weakref.ref):
            return [item()]
        if hasattr(item, "__wrapped__"):
            return [item.__wrapped__]
        if isinstance(item, types.BuiltinMethodType):
            return [item.__self__]
        if isinstance(item, np.ufunc) or inspect.isroutine(item) or inspect.isdatadescriptor(item):
            return []
        if isinstance(item, types.GeneratorType):
            self.complete = False  # there is no telling where it has got to
        try:
            contents_of(item)
        except Exception:  # a lock, a file, or something that holds one
            return [getattr(item, "__dict__", None)]
        self.sealed.append(item)
        return []


def contents_of(sealed: Any) -> Any:
    return (sealed.shape, sealed.tobytes()) if type(sealed) is np.ndarray else pickle.dumps(sealed)


def _in_library(module: str | None) -> bool:
    return module != "__main__" and (module or "").partition(".")[0] in _LIBRARIES


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _space_of(kind: type) -> dict[str, Any]:
    """The very dict behind the read-only `vars(kind)`."""
    return gc.get_referents(vars(kind))[0]


def _holds_weights(item: Any, depth: int) -> bool:
    """Would `parameters()` find anything here?"""
    if isinstance(item, list | tuple | dict) and depth:
        parts = item.values() if isinstance(item, dict) else item
        return any(_holds_weights(part, depth - 1) for part in parts)
    return isinstance(item, Module | Parameter | Buffer)


@functools.cache
def _names_of_class(kind: type) -> set[str]:
    """The attributes that one of our own classes has or uses."""
    codes = [x.__code__ for x in vars(kind).values() if isinstance(x, types.FunctionType)]
    names = {*vars(kind), *(name for code in codes for _, name in _names_in(code))}
    return {name for name in names if not _is_special(name)}


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> set[tuple[str, str]]:
    """Each name or string in a function's code, with the instruction that uses it."""
    own = {(i.opname, i.argval) for i in dis.get_instructions(code) if i.opcode in dis.hasname}
    own |= {("LOAD_CONST", x) for x in code.co_consts if isinstance(x, str) and x.isidentifier()}
    return own.union(*(_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType)))
