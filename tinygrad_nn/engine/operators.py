"""NumPy's spelling for Tensors: operators, methods and `np.f(tensor)`.

There is no calculus here. Each spelling looks its function up in `FUNCTIONS`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .mode import mode
from .trees import leaves, refilled

if TYPE_CHECKING:
    from .tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # from NumPy's function to ours

# Their answers carry no gradient, so they may look at any tensor. They return NumPy's own types.
QUERIES = {
    *(np.allclose, np.array_equal, np.array_equiv, np.nonzero, np.flatnonzero, np.argwhere),
    *(np.nanargmax, np.nanargmin, np.argpartition, np.lexsort, np.linalg.matrix_rank),
    *(np.isreal, np.iscomplex, np.isrealobj, np.iscomplexobj, np.shares_memory),
    *(np.may_share_memory, np.diag_indices_from, np.triu_indices_from, np.tril_indices_from),
    *(np.array2string, np.array_repr, np.array_str, np.save, np.savez, np.savetxt),
}
_WRITERS = {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}


def implements(*numpy_functions: Any) -> Callable[[F], F]:
    """Make the decorated function answer when NumPy's is called on a Tensor."""

    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        if "<" in getattr(function, "__qualname__", ""):  # or errors would name a <lambda>
            function.__qualname__ = numpy_functions[0].__name__
        return function

    return register


def refuse_out(out: Any) -> None:
    if out is not None:
        raise TypeError(
            "Writing into an array, as in `array += tensor` or with `out=`, would lose the "
            "gradient. Write `array = array + tensor`, or add tensor.detach()."
        )


def _dispatch(function: Any, args: Any, options: dict[str, Any]) -> Any:
    """Our version of one of NumPy's functions or, if no gradient is at stake, NumPy's own."""
    if function in FUNCTIONS and options.get("out") is None:
        try:
            return FUNCTIONS[function](*args, **options)
        except TypeError:  # perhaps an option that only NumPy's version has
            if _tracked(args, options):
                raise
    return _without_rule(function, args, options)


def _tracked(*trees: Any) -> bool:
    return mode.recording and any(getattr(x, "requires_grad", False) for x in leaves(trees))


def _without_rule(function: Any, args: Any, options: dict[str, Any]) -> Any:
    name = function.__name__
    written = leaves([options.get("out"), args[:1] if name in _WRITERS else ()])
    if any(isinstance(x, Operators) for x in written):
        raise TypeError(f"np.{name} cannot write into a tensor. Pass tensor.data instead.")
    if function not in QUERIES and _tracked(args, options):
        refuse_out(written or None)
        module = getattr(function, "__module__", None) or ""
        if module == "numpy.fft" or name in ("eig", "eigvals", "roots", "sort_complex"):
            raise TypeError(
                f"np.{name} gives complex numbers, and tensors hold only real ones. "
                "Call it on tensor.numpy(), or use np.linalg.eigh for a symmetric matrix."
            )
        raise TypeError(
            f"{name} has no derivative rule{' with these options' * (function in FUNCTIONS)}. "
            "Give it one with tn.primitive, or call it on tensor.numpy() if no gradient should "
            "flow through it."
        )
    bare = (x.numpy() if isinstance(x, Operators) else x for x in leaves((args, options)))
    args, options = refilled((args, options), bare)
    return function(*args, **options)


def _method(function: Any) -> Callable[..., Tensor]:
    return lambda *args, **options: _dispatch(function, args, options)


def _operator(function: Any) -> Callable[[Any, Any], Tensor]:
    return lambda self, other: FUNCTIONS[function](self, other)


def _arithmetic(function: Any) -> tuple[Callable[[Any, Any], Tensor], ...]:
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

    return _operator(function), lambda self, other: FUNCTIONS[function](other, self), in_place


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
    itemsize: Any = property(operator.attrgetter("_value.itemsize"))
    nbytes: Any = property(operator.attrgetter("_value.nbytes"))
    T: Any = property(_method(np.transpose))
    mT: Any = property(_method(np.matrix_transpose))
    real: Any = property(_method(np.real))
    imag: Any = property(_method(np.imag))

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __divmod__, __rdivmod__ = _arithmetic(np.divmod)[:2]
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__, __round__ = _method(np.absolute), _method(np.invert), _method(np.round)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__: Any = _operator(np.equal)
    __ne__: Any = _operator(np.not_equal)
    __getitem__ = _operator(operator.getitem)

    sum, mean, max, min = _method(np.sum), _method(np.mean), _method(np.max), _method(np.min)
    prod, var, std = _method(np.prod), _method(np.var), _method(np.std)
    cumsum, cumprod, trace = _method(np.cumsum), _method(np.cumprod), _method(np.trace)
    any, all, nonzero = _method(np.any), _method(np.all), _method(np.nonzero)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    argpartition, searchsorted = _method(np.argpartition), _method(np.searchsorted)
    astype, copy, conj = _method(np.astype), _method(np.copy), _method(np.conjugate)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    take, repeat, diagonal = _method(np.take), _method(np.repeat), _method(np.diagonal)
    clip, round, dot = _method(np.clip), _method(np.round), _method(np.dot)
    choose, flatten, conjugate = _method(np.choose), ravel, conj

    def reshape(self, *shape: Any, **options: Any) -> Tensor:
        return FUNCTIONS[np.reshape](self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Tensor:
        return FUNCTIONS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def compress(self, condition: Any, axis: int | None = None) -> Tensor:
        return FUNCTIONS[np.compress](condition, self, axis)

    def tolist(self) -> Any:
        """The entries as nested lists of Python numbers, outside the graph."""
        return self.numpy().tolist()

    def fill(self, value: Any) -> None:
        self[...] = value

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        if _tracked(self, value):
            raise TypeError(
                "Assigning to entries would lose the gradient. Build a new tensor with tn.where, "
                "tn.stack or tn.concatenate, or assign inside `with tn.no_grad():`."
            )
        self.data[key] = value.numpy() if isinstance(value, Operators) else value

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __float__(self) -> float:
        return float(self._untracked().item())

    def __int__(self) -> int:
        return int(self._untracked().item())

    def __index__(self) -> int:
        return operator.index(self._untracked())

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        if self.size == 1:
            return format(self.numpy().item(), spec)
        return np.array2string(self.numpy(), formatter={"all": lambda x: format(x, spec)})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A tensor gives out only copies. To change it in place, use .data.")
        return np.asarray(self._untracked(), dtype)

    def __array_function__(self: Any, function: Any, types: Any, args: Any, options: Any) -> Any:
        in_a_graph = self.requires_grad or self.node or self.name or mode.tracing
        if function in (np.atleast_1d, np.atleast_2d) and len(args) == 1 and not in_a_graph:
            return function(self.numpy())  # this is how SciPy asks for an array
        return _dispatch(function, args, options)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc in FUNCTIONS:
            return FUNCTIONS[ufunc](*args)
        if method in ("reduce", "accumulate"):
            options = {"axis": 0} | options
        elif method in ("__call__", "outer") and ufunc in FUNCTIONS and set(options) <= {"dtype"}:
            is_test = not {"d->?", "dd->?"}.isdisjoint(ufunc.types)  # `dtype` is its answer's
            if options.get("dtype") is not None and not is_test:
                args = tuple(FUNCTIONS[np.astype](x, options["dtype"]) for x in args)
            if method == "outer":
                spread = np.shape(args[0]) + (1,) * np.ndim(args[1])
                args = FUNCTIONS[np.reshape](args[0], spread), args[1]
            return FUNCTIONS[ufunc](*args)
        if method == "__call__":
            return _without_rule(ufunc, args, options)
        return _dispatch(getattr(ufunc, method), args, options)
