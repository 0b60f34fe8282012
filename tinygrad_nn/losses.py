"""Loss functions, each `f(scores, targets, reduction="mean", weight=None)`.

A NaN target is a missing label, and the mean is over the labels present. `weight` has one number
for each row, and makes the mean a weighted one. `reduction` is "mean", "sum" or "none".
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .engine import Array, Tensor, as_tensor, primitive
from .engine.mode import mode
from .engine.ops.activations import log_softmax, relu, sigmoid, softmax, softplus
from .engine.ops.shapes import as_floats
from .engine.tensor import plain, wrap
from .optim import mark_unlabelled


def mse(scores: Array, targets: Array, reduction: str = "mean", weight: Array = None) -> Tensor:
    """The squared error, (score − target)²."""
    scores, targets, present = _paired("mse", scores, targets)
    return _reduce((scores - targets) ** 2, present, reduction, weight)


def mae(scores: Array, targets: Array, reduction: str = "mean", weight: Array = None) -> Tensor:
    """The absolute error, |score − target|."""
    scores, targets, present = _paired("mae", scores, targets)
    return _reduce(abs(scores - targets), present, reduction, weight)


def huber(
    scores: Array, targets: Array, reduction: str = "mean", weight: Array = None, delta: float = 1.0
) -> Tensor:
    """Half the squared error up to an error of `delta`, and a straight line from there on."""
    if not delta > 0:
        raise ValueError(f"huber needs a delta above 0, but got {delta}.")
    scores, targets, present = _paired("huber", scores, targets)
    error = scores - targets
    each = np.where(abs(error) <= delta, 0.5 * error**2, delta * (abs(error) - 0.5 * delta))
    return _reduce(each, present, reduction, weight)


def hinge(scores: Array, targets: Array, reduction: str = "mean", weight: Array = None) -> Tensor:
    """The SVM's loss, max(0, 1 − target × score), for targets −1 and +1. A 0 counts as −1."""
    scores, targets, present = _paired("hinge", scores, targets)
    labels = plain(targets)
    _refuse((labels != 0) & (abs(labels) != 1), labels, "hinge", "Use −1 and +1, or 0 and 1.")
    signs = (targets > 0).astype(scores.dtype) * 2 - 1
    return _reduce(relu(1 - signs * scores), present, reduction, weight)


@primitive(lambda g, y, s, t: g * (sigmoid(s) - t), lambda g, y, s, t: -g * s)
def sigmoid_cross_entropy(scores: Array, targets: Array) -> Array:
    """−t log p − (1 − t) log(1 − p), where p = sigmoid(score)."""
    wrong_side = np.where(scores >= 0, 1 - targets, targets)
    return wrong_side * np.where(wrong_side == 0, 0, abs(scores)) + softplus(-abs(scores))


def binary_cross_entropy(
    scores: Array, targets: Array, reduction: str = "mean", weight: Array = None
) -> Tensor:
    """The loss for yes or no. It takes scores before the sigmoid, and targets from 0 to 1."""
    scores, targets, present = _paired("binary_cross_entropy", scores, targets)
    labels = plain(targets)
    advice = "Targets run from 0 to 1. For labels −1 and +1, pass (targets + 1) / 2."
    _refuse((labels < 0) | (labels > 1), labels, "binary_cross_entropy", advice)
    return _reduce(sigmoid_cross_entropy(scores, targets), present, reduction, weight)


@primitive(
    lambda g, y, s, t, axis: g[..., None] * (softmax(s, axis) - t),
    lambda g, y, s, t, axis: -g[..., None] * log_softmax(s, axis),
)
def softmax_cross_entropy(scores: Array, targets: Array, *, axis: int) -> Array:
    """−Σ t log softmax(scores) along the last axis. The rule needs targets that sum to 1."""
    return -(targets * np.where(targets == 0, 0, log_softmax(scores, axis))).sum(axis=axis)


def cross_entropy(
    scores: Array, targets: Array, reduction: str = "mean", weight: Array = None
) -> Tensor:
    """The loss for one class out of K. It takes scores of shape `(N, K)`, before the softmax.

    `targets` are N class numbers from 0 to K − 1, or N rows of probabilities.
    """
    scores, targets = as_floats(as_tensor(scores)), as_tensor(targets)
    if scores.ndim == 0 or scores.shape[-1] < 2:
        raise ValueError(
            f"cross_entropy needs a score for each of two or more classes, but the scores have "
            f"shape {scores.shape}. With one score for each row, use binary_cross_entropy."
        )
    if targets.shape == scores.shape:
        targets, present = _probability_rows(as_tensor(targets, scores.dtype))
    else:
        targets, present = _one_hot(targets, scores)
    return _reduce(softmax_cross_entropy(scores, targets, axis=-1), present, reduction, weight)


def elementwise(formula: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """A loss like those above, with gaps and weights, from its formula for one score and target.

    >>> quartic = elementwise(lambda score, target: (score - target) ** 4)
    >>> quartic([[2.0], [5.0]], [0.0, np.nan]).item()
    16.0
    """

    @functools.wraps(formula)
    def loss(
        scores: Array, targets: Array, reduction: str = "mean", weight: Array = None
    ) -> Tensor:
        scores, targets, present = _paired(loss.__name__, scores, targets)
        each = formula(scores, targets)
        if each.shape != scores.shape:
            raise ValueError("elementwise needs a loss for each score. Leave out the sum or mean.")
        return _reduce(each, present, reduction, weight)

    return loss


def l1(params: Iterable[Tensor]) -> Tensor:
    """The lasso penalty: the sum of |w| over all entries of all `params`."""
    return _total([abs(w).sum() for w in ([params] if isinstance(params, Tensor) else params)])


def l2(params: Iterable[Tensor]) -> Tensor:
    """The ridge penalty: the sum of w² over all entries of all `params`."""
    return _total([(w**2).sum() for w in ([params] if isinstance(params, Tensor) else params)])


def _total(terms: list[Tensor]) -> Tensor:
    if not terms:
        raise ValueError("The penalty got no parameters. Pass model.parameters(), or a list.")
    return sum(terms[1:], terms[0])


def _paired(name: str, scores: Array, targets: Array) -> tuple[Tensor, Tensor, Tensor | None]:
    """Scores, targets of the same shape with 0 in the gaps, and the mask of labels present."""
    scores, targets = as_floats(as_tensor(scores)), as_tensor(targets)
    if targets.shape != scores.shape:
        if (*targets.shape, 1) != scores.shape and targets.shape != (*scores.shape, 1):
            raise ValueError(
                f"{name} got scores of shape {scores.shape} and targets of shape "
                f"{targets.shape}. Losses never broadcast: give one target for each score."
            )
        targets = targets.reshape(scores.shape)
    targets, present = _without_gaps(targets)
    return scores, as_tensor(targets, scores.dtype), present


def _without_gaps(targets: Tensor) -> tuple[Any, Any]:
    # A trace must hold for later batches too, and those may have gaps.
    if targets.dtype.kind != "f" or not (mode.tracing or np.isnan(plain(targets)).any()):
        return targets, None
    present = ~np.isnan(targets)
    return np.where(present, targets, 0), present


def _one_hot(classes: Tensor, scores: Tensor) -> tuple[Array, Tensor | None]:
    rows, count = scores.shape[:-1], scores.shape[-1]
    if classes.shape not in (rows, (*rows, 1)):
        raise ValueError(
            f"cross_entropy got scores of shape {scores.shape} and targets of shape "
            f"{classes.shape}. Give a class number for each row, or a row of probabilities."
        )
    classes, present = _without_gaps(classes if classes.shape == rows else classes.reshape(rows))
    # Formulas and traces follow the labels, so for them the work is done on the Tensor.
    numbers = classes if classes.name or classes.node or mode.tracing else plain(classes)
    hot = numbers[..., None] == np.arange(count)
    if mode.tracing or np.count_nonzero(hot) != classes.size:  # a row without a 1 is a bad class
        _check_classes(plain(classes), count)
    hot = hot.astype(scores.dtype)
    return hot if numbers is classes else wrap(hot), present


def _check_classes(numbers: Array, count: int) -> None:
    bad = (numbers < 0) | (numbers >= count)
    if numbers.dtype.kind == "f":
        bad = bad | (numbers != np.floor(numbers))
    advice = (
        f"The scores have {count} columns (classes 0 to {count - 1}). "
        "If your classes count from 1, subtract 1; mark a missing label with NaN."
    )
    _refuse(bad, numbers, "cross_entropy", advice, what="class")


def _probability_rows(targets: Tensor) -> tuple[Any, Tensor | None]:
    rows = plain(targets)
    totals = rows.sum(axis=-1)
    advice = "A row of targets is a probability for each class, or all NaN for a missing label."
    _refuse(rows < 0, rows, "cross_entropy", advice)
    partly_missing = np.isnan(totals) & ~np.isnan(rows).all(axis=-1)
    _refuse((abs(totals - 1) > 1e-4) | partly_missing, totals, "cross_entropy", advice, "the sum")
    targets, present = _without_gaps(targets)
    return targets, None if present is None else present.all(axis=-1)


def _refuse(bad: Array, values: Array, name: str, advice: str, what: str = "target") -> None:
    if bad.any():
        place = tuple(np.argwhere(np.atleast_1d(bad))[0])
        value = np.atleast_1d(values)[place].item()
        raise ValueError(f"{name} got {what} {value:g} in row {place[0]}. {advice}")


def _reduce(each: Any, present: Tensor | None, reduction: str, weight: Array) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}.")
    counts: Any = None  # how much each entry counts in the mean, where not all count 1
    if present is not None:
        each, counts = np.where(present, each, 0), present.astype(each.dtype)
    if weight is not None:
        weight = _row_weights(weight, each)
        each = each * weight
        counts = np.broadcast_to(weight, each.shape) if counts is None else counts * weight
    if counts is None:
        total: Any = max(each.size, 1)
    else:
        total = counts.sum()
        mark_unlabelled(each, plain(total) == 0)
        total = np.where(total == 0, 1, total)
    if reduction == "none":
        return each
    return each.sum() / total if reduction == "mean" else each.sum()


def _row_weights(weight: Array, each: Tensor) -> Tensor:
    weight = as_tensor(weight, each.dtype)
    rows = each.shape[:1]
    if weight.shape not in (rows, (*rows, 1)):
        raise ValueError(f"weight needs one number for each row, shape {rows}, not {weight.shape}.")
    numbers = plain(weight)
    advice = "Weights are finite and not negative."
    _refuse(~np.isfinite(numbers) | (numbers < 0), numbers, "The loss", advice, "weight")
    return weight.reshape(rows + (1,) * (each.ndim - 1))
