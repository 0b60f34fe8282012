"""Data as users have it, turned into arrays of real numbers."""

import sys
from typing import Any

import numpy as np


def real_array(data: Any) -> np.ndarray:
    """A copy of `data`. None, pandas' NA and masked entries are gaps, and become NaN."""
    array = np.array(data)
    if type(data) is not np.ndarray and isinstance(data, np.ndarray) and np.ma.is_masked(data):
        array = np.where(np.ma.getmaskarray(data), np.nan, array)
    if array.dtype.kind == "O":  # lists with None, and DataFrames of mixed dtypes
        if pandas := sys.modules.get("pandas"):
            array[pandas.isna(array)] = np.nan
        for kind in set(map(type, array.flat)) - {type(None)}:
            if issubclass(kind, str | bytes | complex) or not hasattr(kind, "__float__"):
                raise not_real(kind.__name__)
        array = array.astype(np.float64)
    if array.dtype.kind not in "fiub":
        raise not_real("text" if array.dtype.kind in "UST" else array.dtype)
    return array


def not_real(found: Any) -> TypeError:
    return TypeError(
        f"A tensor holds real numbers, but got {found}. "
        "Encode text as numbers, and keep a complex number as two real ones."
    )
