"""A Tensor is an array that remembers how it was computed."""

from __future__ import annotations

import itertools
import sys
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from .arrays import not_real, real_array
from .copying import Copying
from .mode import Event, mode
from .operators import Operators

if TYPE_CHECKING:
    from .primitive import Node

# Rules and composed functions take arrays, numbers and Tensors alike.
Array: TypeAlias = Any

_serials = itertools.count()


class Tensor(Operators, Copying):
    """An array with a place in a computation graph.

    >>> w = Tensor(3.0, requires_grad=True, name="w")
    >>> (w * w).backward()
    >>> w.grad.item()
    6.0

    Graphs and tensors share arrays freely, because the engine never writes into one. The
    exception is an array lent out through `.data`, and of that one graphs keep a copy.
    """

    __slots__ = (
        "_grad",
        "_lent",
        "_value",
        "name",
        "node",
        "requires_grad",
        "serial",
        "unlabelled",
    )
    _value: Array
    _lent: bool  # might someone outside hold `_value`, and write into it?
    _grad: Any  # a Tensor or None, or on an inner node the bare array until someone asks
    name: str | None
    node: Node | None  # how it was computed, or None for a leaf
    requires_grad: bool
    serial: int  # a result's is higher than its inputs'
    unlabelled: Array  # a loss's note to the optimiser: see optim.mark_unlabelled

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: Any = None
    ) -> None:
        value = _numbers(data, dtype)
        if requires_grad and value.dtype.kind != "f":
            if dtype is not None:
                raise TypeError(f"A {value.dtype} tensor has no gradient. Use a float dtype.")
            value = value.astype(np.float64)
        wrap(value, None, requires_grad, self).name = name
        if mode.observers:
            self._notify("create")

    def _notify(self, event: Event) -> None:
        for observer in mode.observers:
            observer.noticed(event, self)

    def _read(self) -> Array:
        """The present value, as an array that will never change."""
        if mode.observers:
            self._notify("read")
        return self._value.copy("K") if self._lent and self._is_lent() else self._value

    def _is_lent(self) -> bool:
        if self._lent and sys.getrefcount(self._value) == 2:  # the borrower has let go
            self._lent = False
        return self._lent

    # Gradients

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward()` left here, or None."""
        if self._grad is not None and not isinstance(self._grad, Tensor):
            self._grad = wrap(self._grad)
        if mode.observers:
            self._notify("read grad")
        return self._grad

    @grad.setter
    def grad(self, gradient: Any) -> None:
        if mode.observers:
            self._notify("write grad")
        if gradient is None:
            self.unlabelled = None
        else:
            # A tensor of its own, so that changing one gradient never changes another.
            gradient = gradient.detach() if isinstance(gradient, Tensor) else Tensor(gradient)
            if gradient.shape != self.shape:
                raise ValueError(f".grad must have shape {self.shape}, not {gradient.shape}.")
            if gradient.dtype != self.dtype:
                gradient = gradient.astype(self.dtype)
        self._grad = gradient

    def _add_to_grad(self, gradient: Tensor) -> None:
        if mode.observers:
            self._notify("read grad")
            self._notify("write grad")
        self._grad = gradient if self._grad is None else self._grad + gradient

    def backward(self, grad: Any = None) -> None:
        """Add this tensor's gradient to the `.grad` of each leaf, and set it on inner nodes.

        A tensor with several entries needs `grad`, the weight of each. The graph stays.
        """
        from .backward import backward

        backward(self, grad)

    def named(self, name: str) -> Self:
        """Give this tensor a name for pictures and formulas, and return it."""
        self.name = name
        return self

    # Changing the value

    @property
    def data(self) -> Array:
        """The array inside, to read or to change in place: `w.data -= 0.1 * w.grad`."""
        self._notify("leave")
        if not self._lent:
            self._value, self._lent = np.array(self._value), True
        return self._value

    @data.setter
    def data(self, data: Any) -> None:
        if data is not self._value:
            self._notify("leave")
            self._value, self._lent = self._fitting(data), False

    def assign(self, new: Array) -> None:
        """Take a new value, keeping shape and dtype. Graphs already recorded keep the old one."""
        self._write(self._fitting(new))

    def _fitting(self, new: Array) -> Array:
        new = new if isinstance(new, Tensor) else Tensor(new)
        if new.dtype != self.dtype:
            new = new.detach().astype(self.dtype)
        if new.shape != self.shape:
            raise ValueError(f"A tensor of shape {self.shape} cannot take shape {new.shape}.")
        return new._read()

    def _write(self, value: Array) -> None:
        if mode.observers:
            self._notify("write")
        if self._lent:
            self._value[...] = value
        else:
            self._value = value

    # Leaving the graph

    def detach(self) -> Tensor:
        """The same value with no history, so that no gradient flows through it."""
        return wrap(self._read())

    def numpy(self) -> np.ndarray:
        """A copy of the value, as a NumPy array."""
        self._notify("leave")
        return np.array(self._value)

    def item(self) -> Any:
        """The only entry, as a Python number."""
        self._notify("leave")
        return self._value.item()

    def _untracked(self) -> np.ndarray:
        if self.requires_grad:
            raise TypeError(
                "Turning a tracked tensor into a plain number or array would lose its gradient. "
                "To keep it, use tn.exp (not math.exp) and X @ w (not X.dot(w)), and join tensors "
                "with tn.stack. To leave the graph, call .item(), .numpy() or .detach()."
            )
        return self.numpy()

    def __bool__(self) -> bool:
        self._notify("branch")
        return bool(self._value)

    def __repr__(self) -> str:
        notes = f", dtype={self.dtype}" if self.dtype not in (float, int, bool) else ""
        notes += ", requires_grad=True" if self.requires_grad else ""
        notes += f", name={self.name!r}" if self.name is not None else ""
        return f"Tensor({np.array2string(self.numpy(), separator=', ', prefix='Tensor(')}{notes})"


def wrap(
    value: Array, node: Node | None = None, requires_grad: bool = False, blank: Any = None
) -> Tensor:
    """A Tensor around an array that nobody will change, without the copy."""
    tensor = object.__new__(Tensor) if blank is None else blank
    tensor._value, tensor._lent = value, False
    tensor.node, tensor.requires_grad, tensor.serial = node, requires_grad, next(_serials)
    tensor._grad = tensor.name = tensor.unlabelled = None
    return tensor


def plain(tensor: Tensor) -> Array:
    """The tensor's value, for arithmetic that needs no gradient.

    It is the bare array, which is quickest, or a detached Tensor while a tracer must see.
    """
    return tensor.detach() if mode.tracing else tensor._read()


def _numbers(data: Any, dtype: Any) -> Array:
    """A private copy of `data`. One number stays a NumPy scalar, whose arithmetic is quick."""
    if isinstance(data, Tensor) and not data.requires_grad:
        return (data if dtype is None else data.astype(dtype))._read()
    value = real_array(data)
    if dtype is not None and value.dtype != dtype:
        if np.dtype(dtype).kind not in "fiub":
            raise not_real(np.dtype(dtype))
        value = value.astype(dtype)
    return value[()] if value.ndim == 0 else value
