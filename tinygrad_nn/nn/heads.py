"""Heads: each turns the trunk's features into one task's scores, loss and predictions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from .. import losses
from ..engine import Array, Tensor, as_tensor, random
from ..engine.ops.activations import sigmoid, softmax
from ..engine.tensor import plain
from .labels import Labels, Loss, as_classes, factorize
from .layers import MLP, as_floats, positive_size
from .module import Buffer, Module, dtype_of
from .sample import Sample, Unprepared
from .tables import as_numbers, as_values, refuse

ClassWeight = Mapping[Any, float] | str | None


class Head(Module):
    """What all heads share. Each takes these arguments:

    - `hidden`: the widths of ReLU layers of its own, between the trunk and its scores.
    - `loss`: a function of `(scores, targets)` in place of the usual one.
    - `extra`: if True the task only helps the others, and is left out of predictions and of the
      validation loss.
    """

    metric = "accuracy"  # what `score` measures
    usual_loss: ClassVar[Any]

    def __init__(
        self,
        outputs: int,
        hidden: Sequence[int] = (),
        loss: Loss | None = None,
        extra: bool = False,
    ) -> None:
        if loss is not None and not callable(loss):
            raise TypeError(f"loss is a function, such as losses.huber, but got {loss!r}.")
        self.outputs = positive_size("The number of outputs", outputs)
        self.hidden, self.extra = tuple(hidden), extra
        self.loss: Loss = loss or type(self).usual_loss
        self.name = ""
        self.network: Any = None

    def attach(self, name: str, width: int, dtype: Any) -> None:
        """Make the head's layers, now that the width of the trunk is known."""
        self.name = name
        if self.network is None:
            self.network = MLP([width, *self.hidden, self.outputs], dtype=dtype)

    def forward(self, features: Array) -> Tensor:
        if self.network is None:
            raise RuntimeError("A head gets its layers from the MultiTaskNet that it is put in.")
        return self.network(features)

    def learn_targets(self, targets: Any, sample: Sample) -> None:
        """Fix whatever depends on the whole training set."""

    def encode(self, targets: Any) -> Labels:
        """The user's targets as the loss takes them."""
        raise NotImplementedError

    def decode(self, scores: np.ndarray) -> np.ndarray:
        """Scores as predictions, in the user's own labels and units."""
        raise NotImplementedError

    def probabilities(self, scores: np.ndarray) -> np.ndarray | None:
        return None

    def score(self, scores: np.ndarray, targets: Any, weight: Array) -> float:
        """How good the scores are, over the labels present: 1 is perfect."""
        raise NotImplementedError

    @property
    def what(self) -> str:
        return f"target {self.name!r}"

    def _numbers(self, targets: Any, advice: str) -> Array:
        """The targets as floats of shape `(rows, outputs)`."""
        if not isinstance(targets, Tensor):
            targets = as_numbers(targets, self.what, advice)
        values = targets.reshape(-1, 1) if targets.ndim == 1 else targets
        if values.shape[1:] != (self.outputs,):
            raise ValueError(
                f"The head {self.name!r} has {self.outputs} outputs, but its targets have shape "
                f"{targets.shape}. Give one column for each output."
            )
        refuse(np.isinf(targets), targets, self.what, "Mark a missing label with NaN.")
        return values.astype(np.float64)


class Regression(Head):
    """Predict `n` numbers. The loss is the squared error, in standard deviations of the target."""

    metric, usual_loss = "R²", losses.mse
    learned: ClassVar = {"mean": Buffer, "scale": Buffer}
    mean: Any = None
    scale: Any = None
    _advice = "A Regression head takes numbers. For classes, use Binary or Multiclass."

    def __init__(self, n: int = 1, **options: Any) -> None:
        super().__init__(n, **options)

    def learn_targets(self, targets: Any, sample: Sample) -> None:
        if self.mean is None:
            values = np.asarray(self._numbers(targets, self._advice))
            self.mean, self.scale = map(Buffer, sample.scales([(values, slice(None))], self.what))

    def _scales(self) -> tuple[Array, Array]:
        if self.mean is None or self.scale is None:
            raise Unprepared(f"The scale of {self.what}")
        return plain(self.mean), plain(self.scale)

    def encode(self, targets: Any) -> Labels:
        mean, scale = self._scales()
        return Labels(
            ((self._numbers(targets, self._advice) - mean) / scale).astype(dtype_of(self))
        )

    def decode(self, scores: np.ndarray) -> np.ndarray:
        mean, scale = self._scales()
        values = scores * scale + mean
        return values[..., 0] if self.outputs == 1 else values

    def score(self, scores: np.ndarray, targets: Any, weight: Array) -> float:
        truth = np.asarray(self._numbers(targets, self._advice))
        predicted, each = self.decode(scores).reshape(truth.shape), []
        for true, guess in zip(truth.T, predicted.T, strict=True):
            if not np.isnan(middle := _mean(true, true, weight)):
                error, variance = (_mean((true - x) ** 2, true, weight) for x in (guess, middle))
                varies = variance > (1e-12 * middle) ** 2
                each.append(1 - error / variance if varies else float(error == 0))
        return float(np.mean(each)) if each else np.nan


class MaskedFeature(Regression):
    """An extra task that needs no labels: hide one input feature, and predict it from the rest.

    In training only, a random `share` of the rows has the feature replaced by its mean, which is 0
    once standardised. `column` is its name or its number.
    """

    def __init__(self, column: str | int, share: float = 0.3, **options: Any) -> None:
        if not 0 < share < 1:
            raise ValueError(f"share is the part of the rows to hide, above 0 and below 1: {share}")
        super().__init__(1, **options, extra=True)
        self.column, self.share = column, share

    def position(self, names: np.ndarray | None, shape: tuple[int, ...]) -> int:
        columns = [] if names is None else names.tolist()
        if self.column in columns:
            return columns.index(self.column)
        if isinstance(self.column, str) or len(shape) != 2 or not 0 <= self.column < shape[1]:
            raise ValueError(
                f"MaskedFeature found no column {self.column!r} in X of shape {shape}. "
                f"Give a column's number{f', or one of {columns}' if columns else ''}."
            )
        return self.column

    def hide(self, x: Tensor, labels: Labels, names: np.ndarray | None) -> tuple[Any, Labels]:
        """`x` with the feature hidden in some rows, and the labels of those rows alone."""
        x, values = as_floats(x), as_tensor(labels.values)
        hidden = as_tensor(random.uniform(values) < self.share)
        here = np.arange(x.shape[1]) == self.position(names, x.shape)
        shown = np.where(hidden & here, self._scales()[0].astype(x.dtype), x)
        return shown, Labels(np.where(hidden, values, np.nan), labels.weight)


class Classifier(Head):
    """What `Binary` and `Multiclass` share: labels of any type, numbered in sorted order.

    `classes` lists the labels, where the training set may lack some. `class_weight` is a dict
    from label to weight, or "balanced" to make all classes count the same.
    """

    learned: ClassVar = {"classes": np.array, "class_counts": Buffer}
    classes: Any = None
    class_counts: Any = None  # how often the training set holds each

    def __init__(
        self,
        k: int,
        outputs: int,
        classes: Sequence[Any] | None = None,
        class_weight: ClassWeight = None,
        **options: Any,
    ) -> None:
        super().__init__(outputs, **options)
        if classes is not None and not len(classes) == len(set(classes)) == k:
            raise ValueError(f"This head needs {k} different classes, but got {list(classes)}.")
        if isinstance(class_weight, Mapping):
            usable = all(0 <= weight < np.inf for weight in class_weight.values())
        else:
            usable = class_weight in (None, "balanced")
        if not usable:
            raise ValueError(
                f"class_weight is 'balanced' or a dict of weights from 0 up, not {class_weight!r}."
            )
        self.k, self.class_weight = k, class_weight
        self.given = None if classes is None else as_classes(list(classes), "a head")

    def learn_targets(self, targets: Any, sample: Sample) -> None:
        if self.classes is not None:
            return
        labels, places = factorize(as_values(self._column(targets)))
        counts = np.bincount(places + 1, sample.weight, len(labels) + 1)[1:]
        total: Counter[Any] = Counter()
        for part in sample.gather(dict(zip(labels, counts.tolist(), strict=True))):
            total.update(part)
        declared = getattr(getattr(targets, "dtype", None), "categories", ())
        self.classes = self._complete(list(total), list(declared))
        self.class_counts = Buffer([float(total[label]) for label in self.classes.tolist()])

    def _complete(self, seen: list[Any], declared: list[Any]) -> np.ndarray:
        """All k classes: those seen, or else a natural set of k that holds them."""
        if self.given is not None:
            return self.given
        found = np.sort(as_classes(seen, self.what))
        for classes in (found, np.array(declared), np.arange(self.k).astype(found.dtype)):
            distinct = set(classes.tolist())
            if seen and len(distinct) == len(classes) == self.k and distinct >= set(seen):
                return np.sort(as_classes(classes.tolist(), self.what))
        shown = ", ".join(map(repr, found[:8].tolist())) + ", ..." * (len(found) > 8)
        advice = "Give the head their number" + ", or list them as classes=" * (len(seen) < self.k)
        raise ValueError(
            f"The head {self.name!r} has {self.k} classes, but its labels have {len(seen)}: "
            f"[{shown}]. {advice}. Mark a missing label with None or NaN."
        )

    def _column(self, targets: Any) -> Array:
        values = targets if isinstance(targets, Tensor) else as_values(targets)
        if values.ndim != 1 and values.shape[1:] != (1,):
            raise ValueError(
                f"The head {self.name!r} needs one label for each row, not shape {values.shape}. "
                "For one-hot rows pass their argmax; for several labels a row use MultiLabel."
            )
        return values.ravel()

    def _known(self) -> np.ndarray:
        if self.classes is None or self.class_counts is None:
            raise Unprepared(f"The classes of {self.what}")
        return self.classes

    def _class_numbers(self, targets: Any) -> Array:
        """Each label's place in `classes`: integers, or floats where there may be gaps."""
        classes, values = self._known(), self._column(targets)
        advice = f"The classes that it was prepared with are {classes.tolist()}."
        if isinstance(values, Tensor) and classes.dtype.kind != "U":  # as in a compiled step
            matches, gaps = values[:, None] == classes, np.isnan(values)
            refuse(~matches.any(axis=1) & ~gaps, values, self.what, advice)
            numbers = (matches * np.arange(self.k)).sum(axis=1)
            return np.where(gaps, np.nan, numbers).astype(dtype_of(self))
        labels, places = factorize(as_values(values))
        number = {label: i for i, label in enumerate(classes.tolist())}
        numbers = np.array([*(number.get(label, -2) for label in labels), -1])[places]
        refuse(numbers == -2, values, self.what, advice)
        gaps = numbers == -1
        return np.where(gaps, np.nan, numbers).astype(dtype_of(self)) if gaps.any() else numbers

    def encode(self, targets: Any) -> Labels:
        numbers = self._class_numbers(targets)
        if self.class_weight is None:
            return Labels(numbers)
        if isinstance(self.class_weight, Mapping):
            classes = self.classes.tolist()
            if unknown := [label for label in self.class_weight if label not in classes]:
                raise ValueError(f"class_weight names {unknown}, but the classes are {classes}.")
            weights = np.array([self.class_weight.get(label, 1.0) for label in classes])
        else:
            counts = plain(self.class_counts)
            weights = counts.sum() / self.k / np.where(counts == 0, 1, counts)
        each: Any = sum((numbers == i) * weights[i] for i in range(self.k))
        return Labels(numbers, each.astype(dtype_of(self)))

    def choose(self, scores: np.ndarray) -> np.ndarray:
        """The number of the likeliest class."""
        return scores.argmax(axis=-1)

    def decode(self, scores: np.ndarray) -> np.ndarray:
        return self._known()[self.choose(scores)]

    def score(self, scores: np.ndarray, targets: Any, weight: Array) -> float:
        truth = np.asarray(self._class_numbers(targets))
        return _mean(self.choose(scores) == truth, truth, weight)


class Binary(Classifier):
    """Choose between two classes. The one score is the log odds of the second."""

    usual_loss = losses.binary_cross_entropy

    def __init__(self, **options: Any) -> None:
        super().__init__(2, 1, **options)

    def encode(self, targets: Any) -> Labels:
        numbers, weight = super().encode(targets)
        return Labels(numbers.reshape(-1, 1), weight)

    def choose(self, scores: np.ndarray) -> np.ndarray:
        return (scores[..., 0] > 0).astype(np.intp)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return sigmoid(np.concatenate([-scores, scores], axis=-1))


class Multiclass(Classifier):
    """Choose one of `k` classes, with a score for each."""

    usual_loss = losses.cross_entropy

    def __init__(self, k: int, **options: Any) -> None:
        if positive_size("The number of classes", k) < 2:
            raise ValueError("Multiclass needs two or more classes. For numbers, use Regression.")
        super().__init__(k, k, **options)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores)


class MultiLabel(Head):
    """Answer `k` questions with yes or no. Targets have shape `(rows, k)`: 0, 1 or a gap."""

    usual_loss = losses.binary_cross_entropy

    def __init__(self, k: int, **options: Any) -> None:
        super().__init__(k, **options)

    def encode(self, targets: Any) -> Labels:
        advice = "A MultiLabel head takes 0, 1 or a gap in each column."
        values = self._numbers(targets, advice)
        refuse((values != 0) & (values != 1) & ~np.isnan(values), values, self.what, advice)
        return Labels(values.astype(dtype_of(self)))

    def decode(self, scores: np.ndarray) -> np.ndarray:
        return (scores > 0).astype(np.int64)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return sigmoid(scores)

    def score(self, scores: np.ndarray, targets: Any, weight: Array) -> float:
        truth = np.asarray(self.encode(targets).values)
        return _mean(self.decode(scores) == truth, truth, weight)


def _mean(values: np.ndarray, truth: np.ndarray, weight: np.ndarray) -> float:
    """The weighted mean of `values`, where the truth is known. NaN if it is nowhere."""
    weight = (~np.isnan(truth).T * weight).T
    total = weight.sum()
    return float((np.where(weight > 0, values, 0) * weight).sum() / total) if total else np.nan
