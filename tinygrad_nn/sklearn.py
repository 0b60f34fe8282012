"""A multi-task network as a scikit-learn estimator. It needs the `sklearn` extra."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from . import nn, optim
from .nn.classifiers import Classifier, factorize
from .nn.tables import as_features, as_values, named_columns
from .train import History, fit
from .train.state import seeded

MOST_CLASSES = 20  # a column of whole numbers with more values than this is a regression


class MultiTaskMLP(BaseEstimator):
    """Standardised features, shared `hidden` layers, and one head for each column of `y`.

    A column of text, booleans, categories, or up to 20 different whole numbers is classified, and
    any other is regressed. To decide yourself, give `heads` "classification" or "regression", or
    a dict from column (its name, or its number) to one of those or to a head. `y` may have gaps.

    `weights` is as in `nn.MultiTaskNet`, `lr` and `weight_decay` as in `optim.AdamW`, and the rest
    as in `nn.MLP` and `fit`. The learning rate falls from `lr` to 0 over the epochs, which takes
    the noise out of the last steps. After fitting, `net_` is the network and `history_` its losses.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (64, 64),
        *,
        heads: Any = None,
        weights: Any = None,
        activation: Any = "relu",
        dropout: float = 0.0,
        lr: float = 2e-3,
        weight_decay: float = 0.0,
        epochs: int = 60,
        batch_size: int = 32,
        validation: float | None = None,
        patience: int | None = None,
        compile: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.hidden, self.heads, self.weights = hidden, heads, weights
        self.activation, self.dropout = activation, dropout
        self.lr, self.weight_decay = lr, weight_decay
        self.epochs, self.batch_size = epochs, batch_size
        self.validation, self.patience = validation, patience
        self.compile, self.random_state = compile, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new network. A 1-D `y` is one task."""
        if y is None:
            raise ValueError("MultiTaskMLP requires y to be passed, but the target y is None.")
        before = dict(vars(self))
        try:
            self._fit(self._features(X, reset=True), y, sample_weight)
        except Exception:
            self.__dict__ = before
            raise
        return self

    def _fit(self, x: np.ndarray, y: Any, sample_weight: Any) -> None:
        columns = _columns(y)
        choices = self.heads or {}
        if not isinstance(choices, Mapping):
            choices = dict.fromkeys(columns, choices)
        choices = {str(name): choice for name, choice in choices.items()}
        if unknown := [name for name in choices if name not in columns]:
            raise ValueError(f"heads names {unknown}, but y has the columns {list(columns)}.")
        state = self.random_state
        with nullcontext() if state is None else seeded(check_random_state(state).randint(2**31)):
            heads = {name: _head(name, columns[name], choices.get(name)) for name in columns}
            sizes = [x.shape[1], *np.atleast_1d(self.hidden).tolist()]
            layers: list[Any] = [nn.Standardize()]
            dtype = np.float32 if x.dtype == np.float32 else np.float64  # as scikit-learn's MLPs
            for n_in, n_out in pairwise(sizes):
                layers += [nn.Linear(n_in, n_out, dtype=dtype), self.activation]
                layers += [nn.Dropout(self.dropout)] if self.dropout else []
            weights = copy.deepcopy(self.weights)
            net = nn.MultiTaskNet(nn.Sequential(*layers), heads, weights, width=sizes[-1])
            optimizer = optim.AdamW(net.parameters(), self.lr, weight_decay=self.weight_decay)

            def slow_down(history: History) -> None:
                optimizer.lr = self.lr * (1 - history.epochs / self.epochs)

            self.history_ = fit(
                net,
                x,
                columns,
                optimizer=optimizer,
                callback=slow_down,
                epochs=self.epochs,
                batch_size=self.batch_size,
                validation=self.validation,
                patience=self.patience,
                compile=self.compile,
                progress=False,
                weight=sample_weight,
                drop_last=len(x) > 4 * self.batch_size,  # leaves one shape of batch to compile
            )
        self.net_, self.n_iter_ = net, self.history_.epochs
        self._form: Any = "dict" if named_columns(y) else np.ndim(as_values(y))
        if hasattr(y, "iloc") and y.ndim == 2:
            self._form = y.iloc[:0].copy()

    def predict(self, X: Any) -> Any:
        """Predictions in the form that `y` had: an array, a dict or a DataFrame."""
        x = self._features(X)
        columns = self.net_.predict(x)
        if hasattr(self._form, "iloc"):
            named = {name: columns[str(name)] for name in self._form if str(name) in columns}
            return type(self._form)(named, index=X.index if hasattr(X, "iloc") else None)
        if self._form == "dict":
            return columns
        if self._form == 1:
            return columns["0"]
        mixed = len({column.dtype.kind == "U" for column in columns.values()}) > 1
        return np.stack(list(columns.values()), axis=1, dtype=object if mixed else None)

    def _classifies(self) -> bool:
        if not hasattr(self, "net_"):
            return self.heads != "regression"
        return any(isinstance(head, Classifier) for head in self.net_.heads.values())

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes_`. For several tasks, a list, or a dict if named."""
        x = self._features(X)
        return self._one_or_all(self.net_.predict_proba(x))

    @property
    def classes_(self) -> Any:
        heads = self.net_.heads.items()
        found = {name: head.classes for name, head in heads if isinstance(head, Classifier)}
        if not found:
            raise AttributeError("Only classifications have classes_.")
        return self._one_or_all(found)

    def _one_or_all(self, by_task: dict[str, Any]) -> Any:
        if len(self.net_.heads) == 1:
            return next(iter(by_task.values()))
        return list(by_task.values()) if isinstance(self._form, int) else by_task

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean over the tasks of their accuracy or R². `net_.score` gives each."""
        x = self._features(X)
        columns = _columns(y)
        if named_columns(y) is None and len(columns) == len(self.net_.heads):
            columns = dict(zip(self.net_.heads, columns.values(), strict=True))
        each = self.net_.score(x, columns, sample_weight, strict=False)  # a fold may lack a class
        return float(np.nanmean(list(each.values())))

    def _features(self, X: Any, reset: bool = False) -> np.ndarray:
        if not reset:
            check_is_fitted(self, "net_")
        if (table := named_columns(X)) is not None:  # by name, and with errors that name columns
            names = list(table) if reset else getattr(self, "feature_names_in_", None)
            x = as_features(X, names)
            if reset or names is None:
                validate_data(self, x, reset=reset)
            if reset and all(isinstance(name, str) for name in getattr(X, "columns", ())):
                self.feature_names_in_ = np.array(names, dtype=object)
            return x
        return as_features(
            validate_data(self, X, reset=reset, accept_sparse=True, ensure_all_finite=False)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = tags.input_tags.sparse = True
        kinds = [self.heads]
        if hasattr(self, "net_"):
            each = (isinstance(head, Classifier) for head in self.net_.heads.values())
            kinds = ["classification" if classifies else "regression" for classifies in each]
        tags.classifier_tags = ClassifierTags() if self._classifies() else None
        if all(kind == "classification" for kind in kinds):
            tags.estimator_type = "classifier"
        elif all(kind == "regression" for kind in kinds):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def _columns(y: Any) -> dict[str, Any]:
    if (table := named_columns(y)) is not None:
        return table
    values = as_values(y)
    if values.ndim not in (1, 2):
        raise ValueError(f"y needs a column for each task, but has shape {values.shape}.")
    if values.ndim == 1:
        return {"0": y if hasattr(y, "dtype") else values}
    return {str(i): column for i, column in enumerate(values.T)}


def _head(name: str, column: Any, choice: Any) -> nn.Head:
    if isinstance(choice, nn.Head):
        return copy.deepcopy(choice)
    if choice not in (None, "classification", "regression"):
        raise ValueError(f"A head is 'classification', 'regression' or an nn head, not {choice!r}.")
    if choice == "regression":
        return nn.Regression()
    labels, _ = factorize(as_values(column).ravel())
    numbers = all(isinstance(x, Real) and not isinstance(x, bool) for x in labels)
    numbers &= not hasattr(getattr(column, "dtype", None), "categories")
    whole = numbers and all(float(x).is_integer() for x in labels)
    if choice is None and numbers and not (whole and 2 <= len(labels) <= MOST_CLASSES):
        return nn.Regression()
    if numbers and not whole:
        raise ValueError(f"Target {name!r} is continuous, so it has no classes. Use 'regression'.")
    if len(labels) < 2:
        raise ValueError(f"Target {name!r} has only one class, {labels}. It needs two or more.")
    return nn.Binary() if len(labels) == 2 else nn.Multiclass(len(labels))
