"""Functions of functions: `grad` and its kin. All are built on `vjp`, and nest to any depth.

Arguments and results are numbers, arrays, Tensors, or lists and dicts of them. What comes back is
tracked only where it depends on a tracked tensor outside the function.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .backward import alias, backpropagate, check_tracked, seed_for, tracked_inputs
from .batching import matrix_of
from .mode import mode, switched
from .ops.shapes import as_floats, concatenate, stack
from .primitive import as_tensor
from .tensor import Tensor, wrap
from .trees import leaves, named_leaves, refilled

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def gradients(y: Tensor, xs: Tensor | Iterable[Tensor], grad: Any = None) -> list[Tensor]:
    """The gradient of `y` at each of `xs`, as tracked Tensors. It leaves `.grad` alone.

    >>> x = Tensor(2.0, requires_grad=True)
    >>> (slope,) = gradients(x**3, [x])
    >>> slope.item(), gradients(slope, [x])[0].item()
    (12.0, 12.0)
    """
    xs = [xs] if isinstance(xs, Tensor) else list(xs)
    check_tracked(y)
    if not all(isinstance(x, Tensor) and x.requires_grad for x in xs):
        raise ValueError("gradients needs inputs that were made with requires_grad=True.")
    with switched(recording=True):
        return [_variable(g) for g in _pull(y, seed_for(y, grad), xs, on_tensors=True)]


def vjp(f: Function, *xs: Any) -> tuple[Any, Callable[..., tuple[Any, ...]]]:
    """`f(*xs)`, and a function from a weight for each output to a gradient for each of `xs`.

    >>> y, pullback = vjp(lambda a, b: a * b, 2.0, 5.0)
    >>> pullback(1.0)
    (Tensor(5.), Tensor(2.))
    """
    start = wrap(None).serial
    with switched(recording=True):
        variables = [_variable(x) for x in leaves(xs)]
        try:
            result = f(*refilled(xs, variables))
        except (TypeError, AttributeError) as error:
            if any(type(x) is list for x in xs):
                error.add_note(
                    "A list is taken item by item. To take it as one, pass np.array(it)."
                )
            raise
        outputs = outputs_of(result)
    outside = [_depends_on_outside(y, start) for y in outputs]

    def pullback(weights: Any = None) -> tuple[Any, ...]:
        given = [None] * len(outputs) if weights is None else _matched(result, weights)
        totals: list[Any] = [None] * len(variables)
        for y, weight, tracked in zip(outputs, given, outside, strict=True):
            seed = seed_for(y, weight)
            on_tensors = mode.tracing or (mode.recording and (tracked or seed.requires_grad))
            parts = _pull(y, seed, variables, on_tensors)
            totals = [b if a is None else a + b for a, b in zip(totals, parts, strict=True)]
        if not any(getattr(weight, "requires_grad", False) for weight in given):
            totals = [_released(total, start) for total in totals]
        return refilled(xs, totals)

    return refilled(result, (_released(y, start) for y in outputs)), pullback


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns both `f`'s one number and its gradient. See `grad`."""

    def both(*args: Any, **options: Any) -> tuple[Tensor, Any]:
        y, pullback = vjp(*_partial(f, argnums, args, options))
        if not isinstance(y, Tensor) or y.size != 1:
            found = f"shape {y.shape}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
            raise ValueError(
                f"grad needs a function that returns one number, but got {found}. "
                "Return a .sum() or .mean(), or use tn.jacobian."
            )
        return y, pullback()[0]

    return both


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of `f`, which returns one number, with respect to its arguments `argnums`.

    >>> grad(grad(lambda x: x**3))(2.0)
    Tensor(12.)
    """
    both = value_and_grad(f, argnums)
    return lambda *args, **options: both(*args, **options)[1]


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The derivative of each output by each input, in the shape `output.shape + input.shape`."""

    def derivatives(*args: Any, **options: Any) -> Any:
        function, xs = _partial(f, argnums, args, options)
        form = None

        def flat(xs: Any) -> Any:
            nonlocal form
            form = function(xs)
            return np.concatenate([y.ravel() for y in outputs_of(form)])

        y, pullback = vjp(flat, xs)

        def row(weights: Any) -> Any:
            return concatenate(leaves(pullback(weights)), axis=None)

        matrix = None
        if y.size > 4 and y.dtype.kind == "f" and not (y.requires_grad or mode.tracing):
            matrix = matrix_of(row, y.size, y.dtype)
        if matrix is None:
            matrix = stack([row(np.arange(y.size) == entry) for entry in range(max(y.size, 1))])
        matrix = matrix if isinstance(matrix, Tensor) else wrap(matrix)
        inputs = list(map(_variable, leaves(xs)))

        def blocks(output: Tensor, rows: slice) -> Iterator[Tensor]:
            for x, columns in _spans(inputs):
                yield as_tensor(matrix[rows, columns], x.dtype).reshape(output.shape + x.shape)

        outputs = _spans(outputs_of(form))
        return refilled(form, (refilled(xs, blocks(*output)) for output in outputs))

    return derivatives


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """All second derivatives of `f`, in the shape `input.shape + input.shape`."""
    return jacobian(grad(f, argnums), argnums)


def jvp(f: Function, xs: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*xs)`, and how fast it changes when each of `xs` moves along its tangent.

    A pullback is linear in its weights, so its own pullback pushes tangents forward.

    >>> jvp(lambda a, b: a * b, (2.0, 5.0), (1.0, 0.0))
    (Tensor(10.), Tensor(5.))
    """
    if not isinstance(xs, list | tuple):
        xs, tangents = (xs,), (tangents,)
    start = wrap(None).serial
    y, pullback = vjp(f, *xs)
    ones = refilled(y, (np.ones(output.shape, output.dtype) for output in leaves(y)))
    _, pushforward = vjp(pullback, ones)
    return y, refilled(y, (_released(t, start) for t in leaves(pushforward(tangents))))


def outputs_of(result: Any) -> list[Tensor]:
    """What a user's function returned, as a flat list."""
    if outputs := [as_tensor(y) for y in leaves(result)]:
        return outputs
    raise TypeError(f"The function to differentiate returned {result!r}. Return its result.")


def _spans(tensors: Iterable[Tensor]) -> Iterator[tuple[Tensor, slice]]:
    """Each tensor with its place in the row of all their entries."""
    end = 0
    for tensor in tensors:
        yield tensor, slice(end, end := end + tensor.size)


def _variable(x: Any) -> Tensor:
    """A new tensor to differentiate by, so that nested derivatives never mix up their inputs."""
    x = as_floats(as_tensor(x))
    return alias(x, x._read(), requires_grad=True)


def _pull(y: Tensor, seed: Tensor, xs: list[Tensor], on_tensors: bool) -> list[Tensor]:
    found = backpropagate(y, seed, xs, on_tensors)
    as_result: Any = as_tensor if on_tensors else wrap
    return [as_result(found[x]) if x in found else Tensor(np.zeros(x.shape, x.dtype)) for x in xs]


def _depends_on_outside(y: Tensor, start: int) -> bool:
    """Is there a tracked tensor behind `y` that is older than `start`, or is a user's leaf?"""
    seen, waiting = {y}, [y] if y.requires_grad else []
    while waiting:
        tensor = waiting.pop()
        if tensor.serial < start or tensor.node is None:
            return True
        for operand in tracked_inputs(tensor.node).values():
            if operand not in seen:
                seen.add(operand)
                waiting.append(operand)
    return False


def _released(y: Tensor, start: int) -> Tensor:
    return y if mode.recording and _depends_on_outside(y, start) else y.detach()


def _matched(tree: Any, other: Any) -> list[Any]:
    """The parts of `other` that stand where `tree` has its leaves."""
    if other is None:  # no weight, or an input that stands still
        return [np.zeros(leaf.shape) for leaf in map(as_tensor, leaves(tree))]
    if not isinstance(tree, dict | list | tuple):
        return [] if tree is None else [other]
    keys = list(tree if isinstance(tree, dict) else range(len(tree)))
    fits = set(other) == set(keys) if isinstance(other, dict) else not isinstance(tree, dict)
    if not fits or not hasattr(other, "__len__") or len(other) != len(keys):
        paths = ", ".join(path for path, _ in named_leaves(tree))
        raise ValueError(f"Give one weight or tangent for each of {paths}, in the same form.")
    return [part for key in keys for part in _matched(tree[key], other[key])]


def _partial(f: Function, argnums: Argnums, args: Any, options: Any) -> tuple[Function, Any]:
    """`f` as a function of one tree, the arguments at `argnums`, and the present value of that."""
    single = not isinstance(argnums, Iterable)
    chosen: Any = [argnums] if single else argnums
    valid = {i % len(args) for i in chosen if -len(args) <= i < len(args)}
    if len(valid) != len(chosen):
        raise ValueError(
            f"argnums={argnums} must name different positional arguments, counting from 0, "
            f"but the call has {len(args)}."
        )

    def function(xs: Any) -> Any:
        filled = list(args)
        for position, x in zip(chosen, [xs] if single else xs, strict=True):
            filled[position] = x
        return f(*filled, **options)

    return function, args[chosen[0]] if single else tuple(args[i] for i in chosen)
