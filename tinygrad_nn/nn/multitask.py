"""One shared trunk, and a head for each task."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from ..engine import Array, Tensor, as_tensor, no_grad
from ..engine.mode import mode, switched
from .gradients import trainable
from .heads import Head, MaskedFeature
from .labels import Labels, label_counts
from .layers import Sequential, positive_size
from .module import Call, Module, dtype_of, evaluating
from .sample import Sample
from .tables import as_features, as_weights, chunks, named_columns, refuse
from .weighting import as_weighting


class MultiTaskNet(Module):
    """A trunk whose features feed one head for each task.

    `weights` combines the tasks' losses: None for their mean, a dict of numbers, "uncertainty",
    "pcgrad", a function of the dict of losses, or a `Weighting`. `width` is the number of features
    that the trunk gives, and is needed only where it ends in a layer of your own.

    >>> from tinygrad_nn import nn
    >>> net = MultiTaskNet(nn.MLP([3, 8], output="relu"), {"kind": nn.Multiclass(4)})
    >>> net(np.ones((10, 3)))["kind"].shape
    (10, 4)
    """

    def __init__(
        self,
        trunk: Module | Callable[[Tensor], Tensor],
        heads: Mapping[str, Head],
        weights: Any = None,
        width: int | None = None,
    ) -> None:
        self.trunk = trunk if isinstance(trunk, Module) else Sequential(trunk)
        self.feature_names = self.trunk.feature_names
        known = self.trunk.output_width(None)
        if width is None and known is None:
            raise ValueError("Pass width=, the number of features that this trunk gives each row.")
        self.width = positive_size("width", known if width is None else width)
        if not isinstance(heads, Mapping) or not heads:
            raise ValueError(
                "heads is a dict with a head for each task: {'mass': nn.Regression()}."
            )
        self.heads: dict[str, Head] = {}
        self.weighting = as_weighting(weights)
        for name, head in heads.items():
            self.add_head(name, head)
        if unknown := [name for name in self.weighting.fixed if name not in heads]:
            raise ValueError(f"weights names {unknown}, but the heads are {list(heads)}.")
        if not any(self.weighting.shares(self.main_tasks).values()):
            raise ValueError("At least one head must be a main task, with a weight above 0.")

    def add_head(self, name: str, head: Head) -> Self:
        """Add a task. To train it alone, `freeze()` the net first."""
        if not isinstance(name, str) or not isinstance(head, Head):
            raise TypeError(
                f"A task is a name and a head, as in {{'mass': nn.Regression()}}, but got "
                f"{name!r} and {head!r}."
            )
        if name in self.heads or head in self.heads.values():
            raise ValueError(f"Each task needs a name and a head of its own, but {name!r} shares.")
        head.attach(name, self.width, dtype_of(self.trunk))
        self.weighting.attach(name, head)
        self.heads[name] = head
        return self

    @property
    def main_tasks(self) -> list[str]:
        """The names of the heads that are not `extra`."""
        return [name for name, head in self.heads.items() if not head.extra]

    def forward(self, x: Array) -> dict[str, Tensor]:
        features = self.trunk(self.in_order(x))
        return {name: head(features) for name, head in self.heads.items()}

    # Targets

    def by_head(self, targets: Any, rows: int, needed: Collection[str]) -> dict[str, Any]:
        """The columns of `targets` in the order of the heads, checked against their names."""
        names = [name for name, head in self.heads.items() if not isinstance(head, MaskedFeature)]
        columns = named_columns(targets)
        if columns is None and (len(names) > 1 or targets is None):
            raise TypeError(f"Targets are a dict or a DataFrame, with the columns {names}.")
        columns = {names[0]: targets} if columns is None else columns
        if unknown := [name for name in columns if name not in names]:
            raise ValueError(f"The targets {unknown} have no head. The heads are {names}.")
        if absent := [name for name in names if name in needed and name not in columns]:
            raise ValueError(f"The heads {absent} have no targets. Give None for missing labels.")
        for name, column in columns.items():
            if (found := len(column) if hasattr(column, "__len__") else 0) != rows:
                raise ValueError(f"X has {rows} rows, but target {name!r} has {found}.")
        return {name: columns[name] for name in names if name in columns}

    def _learning(self) -> list[str]:
        return [name for name, head in self.heads.items() if trainable(head.parameters())]

    def learn_from(self, sample: Sample) -> None:
        if sample.model is not self and named_columns(sample.targets) is None:
            return  # a larger model uses the scores, with targets of its own
        if self.trunk.feature_names is None and sample.model is self:
            self.trunk.feature_names = self.feature_names  # so that it can move to another net
        for name, column in self._columns(sample.x, sample.targets).items():
            self.heads[name].learn_targets(column, sample)

    def _columns(self, x: Array, targets: Any) -> dict[str, Any]:
        columns = self.by_head(targets, len(x), self._learning())
        for name, head in self.heads.items():
            if isinstance(head, MaskedFeature):
                columns[name] = x[:, head.position(self.feature_names, x.shape)]
        return columns

    def encode(self, x: Array, targets: Any, weight: Any = None) -> dict[str, Labels]:
        """Each task's targets as its loss takes them. Frozen heads may go without."""
        if weight is not None:
            weight = weight if isinstance(weight, Tensor) else as_weights(weight, len(x))
            weight = weight.astype(dtype_of(self))
        encoded = {}
        for name, column in self._columns(x, targets).items():
            values, own = self.heads[name].encode(column)
            both = weight if own is None else own if weight is None else own * weight
            encoded[name] = Labels(values, both)
        return encoded

    # Losses

    def loss(self, X: Any, targets: Any, weight: Any = None) -> Tensor:
        """The tasks' losses combined into one. `weight` has a number for each row."""
        losses, labels, features = self._losses(X, targets, weight)
        gaps = {k: np.isnan(task.values).reshape(len(features), -1) for k, task in labels.items()}
        labelled = {name: (~gap.all(axis=1)).sum() for name, gap in gaps.items()}
        counts = label_counts(labels, losses)
        return self.combine(losses, counts, features=features, labelled=labelled)

    def losses(self, X: Any, targets: Any, weight: Any = None) -> dict[str, Tensor]:
        """Each task's mean loss over its labels present."""
        return self._losses(X, targets, weight)[0]

    def _losses(self, X: Any, targets: Any, weight: Any) -> Any:
        x = X if isinstance(X, Tensor) else Tensor(as_features(X, self.feature_names))
        refuse(~np.isfinite(x.detach()), x.detach(), "X", "Features must be finite.")
        return self.task_losses(x, self.encode(x.detach(), targets, weight))

    def task_losses(
        self, x: Tensor, encoded: Mapping[str, Labels]
    ) -> tuple[dict[str, Tensor], dict[str, Labels], Tensor]:
        """From encoded labels: each task's loss, the labels that it used, and the features."""
        labels = {name: Labels(as_tensor(values), w) for name, (values, w) in encoded.items()}
        with self._call():
            for name, head in self.heads.items():
                if isinstance(head, MaskedFeature) and name in labels:
                    hidden = labels.pop(name)
                    if head.training:
                        x, labels[name] = head.hide(x, hidden, self.feature_names)
            features, heads = self.trunk(x), self.heads
            losses = {
                k: task.labelled_loss(heads[k].loss, heads[k](features))
                for k, task in labels.items()
            }
        return losses, labels, features

    def combine(self, losses: dict[str, Tensor], counts: dict[str, Array], **notes: Any) -> Tensor:
        """One loss from the tasks' losses and the `label_counts` behind them."""
        labelled = {
            name: (count > 0).astype(losses[name].dtype) if isinstance(count, Tensor) else 1.0
            for name, count in counts.items()
        }
        with no_grad():
            weights = self.weighting.weights(losses)
        # A call of its own holds the notes: if the losses' nodes pointed at it, that were a cycle.
        with self._call(losses=losses, weights=weights, **notes):
            return self.weighting.forward(losses, labelled, self.trunk)

    @contextmanager
    def _call(self, **notes: Any) -> Iterator[None]:
        with switched(call=Call(self, mode.call, notes or None)):
            yield

    # Predictions, which never use dropout or batch statistics

    def features(self, X: Any) -> np.ndarray:
        """What the trunk makes of each row."""
        return Module.predict(self.trunk, as_features(X, self.feature_names))

    def _scores(self, X: Any) -> dict[str, np.ndarray]:
        x = as_features(X, self.feature_names)
        with evaluating():
            parts = [self(x[rows]) for rows in chunks(x)]
        return {k: np.concatenate([part[k].numpy() for part in parts]) for k in self.main_tasks}

    def predict(self, X: Any) -> dict[str, np.ndarray]:
        """Each main task's predictions, in the labels and units of its targets."""
        return {name: self.heads[name].decode(scores) for name, scores in self._scores(X).items()}

    def predict_proba(self, X: Any) -> dict[str, np.ndarray]:
        """For each classification, a column of probabilities for each of the head's `classes`."""
        each = {k: self.heads[k].probabilities(scores) for k, scores in self._scores(X).items()}
        return {name: chances for name, chances in each.items() if chances is not None}

    def score(
        self, X: Any, targets: Any, weight: Any = None, strict: bool = True
    ) -> dict[str, float]:
        """The accuracy or R² of each main task, over its labels present.

        A class that training never saw is an error or, with `strict=False`, a wrong answer.
        """
        scores = self._scores(X)
        needed = [name for name in self._learning() if name in scores]
        rows = len(next(iter(scores.values())))
        columns = self.by_head(targets, rows, needed)
        weight = as_weights(np.ones(rows) if weight is None else weight, rows)
        heads = {name: self.heads[name] for name in scores if name in columns}
        for name, head in heads.items() if strict else ():
            head.encode(columns[name])
        return {
            name: head.score(scores[name], columns[name], weight) for name, head in heads.items()
        }
