"""NumPy's spelling for Tensors: operators, methods and `np.f(tensor)`.

There is no calculus here. Each spelling looks its function up in `FUNCTIONS`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .mode import mode

if TYPE_CHECKING:
    from .tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # from NumPy's function to ours


def implements(*numpy_functions: Any) -> Callable[[F], F]:
    """Make the decorated function answer when NumPy's is called on a Tensor."""

    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def refuse_out(out: Any) -> None:
    if out is not None:
        raise TypeError("Writing into `out` would lose the gradient. Use the returned value.")


def _method(function: Any) -> Callable[..., Tensor]:
    return lambda *args, **options: FUNCTIONS[function](*args, **options)


def _binary(function: Any) -> tuple[Callable[[Any, Any], Tensor], ...]:
    """The methods behind `t + x`, `x + t` and `t += x`."""

    def in_place(self: Tensor, other: Any) -> Tensor:
        if self.node is None and self.requires_grad and mode.recording:
            raise RuntimeError(
                "A leaf that needs a gradient cannot change while the graph is recorded. "
                "Update it inside `with tn.no_grad():`, or write `y = w + x` for a new tensor."
            )
        result: Tensor = FUNCTIONS[function](self, other)
        if self.node is not None or result.requires_grad or result.dtype.kind != self.dtype.kind:
            return result  # a new step of the graph, as if `t = t + x`
        self.assign(result)
        return self

    return (
        lambda self, other: FUNCTIONS[function](self, other),
        lambda self, other: FUNCTIONS[function](other, self),
        in_place,
    )


def _without_rule(name: str, function: Any, args: Any, options: dict[str, Any]) -> Any:
    """Run one of NumPy's own functions, provided that no gradient is lost by it."""

    def bare(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(bare, x))
        if not isinstance(x, Operators):
            return x
        if x.requires_grad and mode.recording:
            raise TypeError(
                f"np.{name} has no derivative rule. Give it one with tn.primitive, "
                "or call it on tensor.numpy() if no gradient should flow through it."
            )
        return x.numpy()

    return function(*bare(args), **{key: bare(value) for key, value in options.items()})


class Operators:
    """The part of `Tensor` that makes it look like an array."""

    __slots__ = ()
    __array_priority__ = 1000
    __pandas_priority__ = 5000
    __hash__ = object.__hash__

    if TYPE_CHECKING:
        _value: Any
        requires_grad: bool

        def numpy(self) -> np.ndarray: ...
        def _untracked(self) -> np.ndarray: ...

    shape: Any = property(operator.attrgetter("_value.shape"))
    dtype: Any = property(operator.attrgetter("_value.dtype"))
    ndim: Any = property(operator.attrgetter("_value.ndim"))
    size: Any = property(operator.attrgetter("_value.size"))
    T: Any = property(_method(np.transpose))
    mT: Any = property(_method(np.matrix_transpose))

    __add__, __radd__, __iadd__ = _binary(np.add)
    __sub__, __rsub__, __isub__ = _binary(np.subtract)
    __mul__, __rmul__, __imul__ = _binary(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__, __imod__ = _binary(np.remainder)
    __pow__, __rpow__, __ipow__ = _binary(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _binary(np.matmul)
    __and__, __rand__, __iand__ = _binary(np.bitwise_and)
    __or__, __ror__, __ior__ = _binary(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _binary(np.bitwise_xor)
    __rshift__, __rrshift__, __irshift__ = _binary(np.right_shift)
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __eq__: Any = _method(np.equal)
    __ne__: Any = _method(np.not_equal)
    __getitem__ = _method(operator.getitem)

    sum, mean, max, min = map(_method, (np.sum, np.mean, np.max, np.min))
    any, all, argmax, argmin = map(_method, (np.any, np.all, np.argmax, np.argmin))
    prod, var, std, cumsum = map(_method, (np.prod, np.var, np.std, np.cumsum))
    cumprod, clip, squeeze, dot = map(_method, (np.cumprod, np.clip, np.squeeze, np.dot))
    astype, swapaxes, ravel = map(_method, (np.astype, np.swapaxes, np.ravel))

    def reshape(self, *shape: Any, **options: Any) -> Tensor:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)  # type: ignore

    def transpose(self, *axes: Any) -> Tensor:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)  # type: ignore

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        tracked = self.requires_grad or getattr(value, "requires_grad", False)
        if tracked and mode.recording:
            raise TypeError(
                "Assigning to entries would lose the gradient. Build a new tensor with tn.where, "
                "tn.stack or tn.concatenate, or assign inside `with tn.no_grad():`."
            )
        self.data[key] = value.numpy() if isinstance(value, Operators) else value

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __float__(self) -> float:
        return float(self._untracked().item())

    def __int__(self) -> int:
        return int(self._untracked().item())

    def __index__(self) -> int:
        return operator.index(self._untracked())

    def __format__(self, spec: str) -> str:
        return format(self.numpy().item(), spec) if spec else str(self)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in FUNCTIONS:
            return FUNCTIONS[function](*args, **options)
        return _without_rule(function.__name__, function, args, options)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc in FUNCTIONS:
            return FUNCTIONS[ufunc](*args)
        return _without_rule(ufunc.__name__, getattr(ufunc, method), args, options)
