"""The heads that choose one class, with labels of any type."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from .. import losses
from ..engine import Array, Tensor
from ..engine.ops.activations import sigmoid, softmax
from ..engine.tensor import plain
from .heads import Head, known_mean
from .labels import Labels
from .layers import positive_size
from .module import Buffer, dtype_of
from .sample import Sample, Unprepared
from .tables import as_values, is_gap, refuse

ClassWeight = Mapping[Any, float] | str | None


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

    def _class_numbers(self, targets: Any, strict: bool = True) -> Array:
        """Each label's place in `classes`: integers, or floats where there may be gaps.

        A label that is not among them raises an error or, if not `strict`, gets the place -2.
        """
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
        refuse((numbers == -2) & strict, values, self.what, advice)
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
        truth = self._class_numbers(as_values(targets), strict=False)
        return known_mean(self.choose(scores) == truth, truth, weight)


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


def factorize(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct labels, and for each value its place among them, or -1 for a gap."""
    if values.dtype.kind in "fiub":
        found, places = np.unique(values, return_inverse=True)
        distinct = found.tolist()
    else:
        items = values.tolist()
        distinct = list(dict.fromkeys(items))
        place = {label: i for i, label in enumerate(distinct)}
        places = np.fromiter(map(place.__getitem__, items), np.intp, len(items))
    real = np.array([not is_gap(label) for label in distinct], bool)
    renumbered = np.where(real, real.cumsum() - 1, -1)
    return [label for label, keep in zip(distinct, real, strict=True) if keep], renumbered[places]


def as_classes(labels: list[Any], what: str) -> np.ndarray:
    """Labels as an array that can be saved: all text, all booleans or all numbers."""
    if not any(all(isinstance(x, kind) for x in labels) for kind in (str, Real | np.bool_)):
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(
            f"The classes of {what} must be all text or all numbers, but are {', '.join(kinds)}. "
            "Convert them to one of those."
        )
    return np.array(labels)
