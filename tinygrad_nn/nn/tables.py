"""Data as users have it (arrays, lists, dicts, DataFrames), read into arrays of numbers.

Rows always pair up by position, whatever their index. pandas itself is never imported.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..engine import Array, Tensor

_FILL = "Fill the gaps first, as sklearn.impute.SimpleImputer does."
_ENCODE = "Encode it first, as sklearn.preprocessing.OneHotEncoder does."


def named_columns(table: Any) -> dict[str, Any] | None:
    """The columns of a DataFrame, a dict or a list of records, by name. None for anything else."""
    if isinstance(table, np.ndarray):
        return table.dtype.names and {name: table[name] for name in table.dtype.names}
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        keys = dict.fromkeys(key for row in table for key in row)
        table = {key: [row.get(key) for row in table] for key in keys}
    if not isinstance(table, Mapping) and not hasattr(table, "columns"):
        return None
    names = list(table if isinstance(table, Mapping) else table.columns)
    if twice := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise ValueError(f"Several columns are named {twice[0]!r}. Give each its own name.")
    return {str(name): table[name] for name in names}


def column_names(X: Any, known: np.ndarray | None) -> np.ndarray | None:
    """The names already `known`, or else those of the columns of `X`, if it has any."""
    return np.array(list(table)) if known is None and (table := named_columns(X)) else known


def first_names(each: Iterable[np.ndarray | None]) -> np.ndarray | None:
    """Of several processes' `column_names`, the first that are given."""
    return next((names for names in each if names is not None), None)


def is_named_row(X: Any) -> bool:
    """Is this a Series such as `frame.iloc[0]`, whose index holds the names of columns?"""
    return hasattr(X, "iloc") and X.ndim == 1 and all(isinstance(key, str) for key in X.index)


def as_values(data: Any) -> np.ndarray:
    """An array in which each value keeps its type, so that a gap among words stays a gap."""
    if isinstance(data, Tensor):
        return data.numpy()
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.array(None), data.data)
    if isinstance(getattr(data, "dtype", None), np.dtype):
        return np.asarray(data)
    return np.asarray(data.astype(object) if hasattr(data, "isna") else data, dtype=object)


def is_gap(value: Any) -> bool:
    """Is this None, NaN, or pandas' NA or NaT?"""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def as_numbers(data: Any, what: str, advice: str = "") -> np.ndarray:
    """`data` as an array of numbers, with NaN in the gaps. Errors call it `what`."""
    if isinstance(data, Tensor | np.ma.MaskedArray):
        data = as_values(data)
    elif hasattr(type(data), "toarray"):  # SciPy's sparse matrices, which OneHotEncoder makes
        data = data.toarray()
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError(f"The rows of {what} differ in length. Make them all alike.") from None
    if values.dtype.kind in "fiub":
        return values
    if values.dtype.kind in "OUST":
        values = as_values(data).astype(object, copy=False)
        kinds = set(map(type, values.flat))
        if any(issubclass(kind, str | bytes) for kind in kinds):
            at = next(i for i, value in np.ndenumerate(values) if isinstance(value, str | bytes))
            raise ValueError(f"Found the text {values[at]!r} in {_place(at, what)}. {advice}")
        if any(kind.__name__ == "NAType" for kind in kinds):
            values = np.where(np.vectorize(is_gap)(values), np.nan, values)
        try:
            return values.astype(np.float64)
        except (TypeError, ValueError):
            pass
    found = type(values.flat[0]).__name__ if values.size else values.dtype
    raise TypeError(f"Expected real numbers in {what}, but found {found}. Convert it to numbers.")


def as_targets(data: Any, names: Iterable[str] | None, what: str, advice: str) -> np.ndarray:
    """`data` as numbers. A table gives its columns in the order of `names`, if there are any."""
    if not (table := named_columns(data)):
        return as_numbers(data, what, advice)
    names = list(table if names is None else map(str, names))
    if set(names) != set(table):
        raise ValueError(f"The columns of {what} are {list(table)}, but training had {names}.")
    return np.column_stack([as_numbers(table[k], f"column {k!r} of {what}", advice) for k in names])


def as_features(
    X: Any, names: Iterable[str] | None = None, dtype: Any = None, integers: bool = False
) -> np.ndarray:
    """`X` as one C-contiguous array of finite numbers, copied at most once.

    A table with named columns gives those in `names`, in that order. The result has `dtype`, but
    for `integers` if asked, and for columns such as timestamps that it would blur.
    """
    if names is not None and is_named_row(X):
        return as_features(dict(X), names, dtype, integers)[0]
    table = named_columns(X)
    if table is None:
        parts = {"X": as_numbers(X, "X", _ENCODE)}
    else:
        names = list(table) if names is None else list(map(str, names))
        if absent := [name for name in names if name not in table]:
            raise ValueError(f"X lacks the columns {absent}. The model was trained on {names}.")
        labelled = {f"column {name!r}": table[name] for name in names}
        parts = {what: as_numbers(column, what, _ENCODE) for what, column in labelled.items()}
        if len(shapes := {part.shape for part in parts.values()}) != 1 or len(min(shapes)) > 1:
            found = {what: part.shape for what, part in parts.items()}
            raise ValueError(f"X needs flat columns of one length, but their shapes are {found}.")
    for what, part in parts.items():
        _refuse_gaps(part, what)
    if dtype is None and table is None:
        return np.ascontiguousarray(parts["X"])
    own = np.result_type(*parts.values())
    if dtype is None or (integers and own.kind in "iu"):
        dtype = own
    elif not all(_survives(part, dtype) for part in parts.values()):
        dtype = np.float64
    if table is None:
        return np.ascontiguousarray(parts["X"], dtype)
    columns = [np.atleast_1d(part) for part in parts.values()]
    x = np.empty((len(columns[0]), len(columns)), dtype)
    for rows in chunks(x):  # a few rows at a time stay in the cache
        x[rows] = np.array([column[rows] for column in columns]).T
    return x


def as_weights(weight: Any, rows: int) -> np.ndarray | None:
    """One weight for each row, checked."""
    if weight is None:
        return None
    weight = as_numbers(weight, "the row weights")
    if weight.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"Give one weight for each of the {rows} rows, not shape {weight.shape}.")
    weight = weight.ravel().astype(np.float64, copy=False)
    refuse(~np.isfinite(weight) | (weight < 0), weight, "the row weights", "Use 0 or more.")
    return weight


def refuse(bad: Array, values: Array, what: str, advice: str) -> None:
    """If any entry is `bad`, raise an error that says where the first one is."""
    if bad.any():
        at = tuple(np.argwhere(np.asarray(bad))[0])
        value = as_values(values)[at]
        shown = "NaN" if is_gap(value) else repr(np.asarray(value).item())
        raise ValueError(f"Found {shown} in {_place(at, what)}. {advice}")


def chunks(x: np.ndarray) -> list[slice]:
    """Runs of rows that are short enough for a network's layers to stay small."""
    rows = min(2048, max(1, 2**19 // max(1, math.prod(x.shape[1:]))))
    return [slice(start, start + rows) for start in range(0, max(len(x), 1), rows)]


def as_table(rows: Sequence[Sequence[str]]) -> str:
    """Rows of words as text, with the columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _place(at: tuple[Any, ...], what: str) -> str:
    words = [f"{axis} {index}" for axis, index in zip(("row", "column"), at, strict=False)]
    return f"{', '.join(words)} of {what}" if words else what


def _refuse_gaps(x: np.ndarray, what: str) -> None:
    parts = [x] if x.size < 2**19 else (x[rows] for rows in chunks(x))  # so that masks stay small
    if x.dtype.kind == "f" and not all(np.isfinite(part).all() for part in parts):
        refuse(~np.isfinite(x), x, what, f"Features must be finite. {_FILL}")


def _survives(x: np.ndarray, dtype: Any) -> bool:
    """Would `dtype` keep each column to three digits of its range, which is 1 for a constant?"""
    if x.itemsize < np.dtype(dtype).itemsize or x.dtype == dtype or not x.size:
        return True
    low, high = x.min(axis=0).astype(np.float64), x.max(axis=0).astype(np.float64)
    size, limits = np.maximum(-low, high), np.finfo(dtype)
    blur = np.maximum(size * limits.eps, limits.tiny)
    sharp = 1000 * blur < np.where(low == high, 1, high - low)
    return bool(np.all(sharp & (size < limits.max / 2)))
