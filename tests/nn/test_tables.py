import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from tinygrad_nn import nn
from tinygrad_nn.nn.tables import as_features

CLEAN = np.array([[1.0, 0.0], [2.0, 1.0], [4.0, 1.0]])
FRAME = pd.DataFrame(CLEAN, columns=["size", "wet"], index=[9, 3, 3])


@pytest.mark.parametrize(
    "X",
    [
        CLEAN.tolist(),
        CLEAN.astype(object),
        np.asfortranarray(CLEAN.astype(np.uint8)),
        csr_array(CLEAN),
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.astype({"wet": "boolean", "size": "category"}),
        FRAME.to_dict("list"),
        FRAME.to_dict("records"),
        FRAME[["wet", "size"]].assign(name="unused"),
    ],
)
def test_every_form_of_a_table_gives_the_same_array(X):
    x = as_features(X, ["size", "wet"], np.float32)
    assert np.array_equal(x, CLEAN) and x.dtype == np.float32 and x.flags.c_contiguous


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 2], [3, np.nan]], "NaN in row 1, column 1 of X.*SimpleImputer"),
        ([[1, 2], [None, 4]], "NaN in row 1, column 0"),
        ([[1, -np.inf]], "-inf in row 0, column 1"),
        (np.ma.masked_equal(CLEAN, 4), "NaN in row 2, column 0"),
        ({"wet": pd.array([True, None])}, "row 1 of column 'wet'.*SimpleImputer"),
        ({"n": pd.array([1, None])}, "row 1 of column 'n'.*SimpleImputer"),
        (FRAME.assign(town=["a", "b", "c"]), "text 'a' in row 0 of column 'town'.*OneHotEncoder"),
        (FRAME.assign(town=pd.Categorical(["1", "2", "1"])), "column 'town'.*OneHotEncoder"),
        ([[1, "b"]], "text 'b' in row 0, column 1"),
        (FRAME.assign(day=pd.Timestamp("2020-01-01")), "column 'day'"),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1, 2], "b": [1]}, "one length"),
        (FRAME[["wet", "wet"]], "Several columns are named 'wet'"),
    ],
)
def test_a_bad_feature_is_named_with_its_remedy(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        as_features(X)


def test_a_missing_column_is_named():
    with pytest.raises(ValueError, match=r"lacks the columns \['wet'\]"):
        nn.Linear(2, 1).prepare(FRAME).predict(FRAME[["size"]])


def test_data_that_is_ready_is_not_copied():
    x = CLEAN.astype(np.float32)
    assert as_features(x, dtype=np.float32) is x


def test_timestamps_are_not_blurred_by_float32():
    seconds = 1_700_000_000 + np.arange(50)[:, None]
    assert np.array_equal(as_features(seconds, dtype=np.float32), seconds)
    assert as_features(seconds - seconds[0], dtype=np.float32).dtype == np.float32
