import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import tinygrad_nn as tn
from tinygrad_nn import losses, nn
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
        FRAME[["wet", "size"]].to_records(),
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


def test_one_row_of_a_frame_is_read_by_name():
    model = nn.Linear(2, 1).prepare(FRAME)
    row, expected = FRAME[["wet", "size"]].iloc[2], model.predict(CLEAN[2])
    assert model.predict(row) == expected == model(row).numpy()


@pytest.mark.parametrize(
    "column", [[1_700_000_050.0] * 3, [1e-50, 2e-50, 4e-50], [-3e38, 3e38, 3e38], [0, 1e200, 3e200]]
)
def test_no_column_is_spoilt_by_its_scale(column):
    x = np.array(column)[:, None]
    model = nn.Sequential(nn.Standardize(), nn.Linear(1, 1))
    tn.fit(model, x, [0.0, 1.0, 2.0], losses.mse, epochs=1)
    units = x / x.max()
    expected = (units - units.mean()) / (units.std() or 1)
    assert model[0].predict(x) == pytest.approx(expected, abs=1e-6)


def test_one_validation_row_is_as_exact_as_the_training_rows():
    x, y = 1 + np.arange(8.0)[:, None] * 1e-9, np.arange(8.0)
    model = nn.Sequential(nn.Standardize(), nn.Linear(1, 1))
    history = tn.fit(model, x, y, losses.mse, epochs=1, validation=(x[7:], y[7:]))
    assert history["val_loss"] == [pytest.approx(losses.mse(model(x[7:]), y[7:]).item(), rel=1e-5)]


def test_the_columns_of_a_target_are_matched_by_name(tmp_path):
    y = pd.DataFrame({"a": [1, 1, 0], "b": [0, 0, 1]})
    swapped = y[["b", "a"]]
    for head in (nn.MultiLabel, nn.Regression):
        net, twin = (nn.MultiTaskNet(nn.Linear(2, 2), {"t": head(2)}) for _ in range(2))
        tn.save(tmp_path / "net", net.prepare(CLEAN, {"t": y}))
        tn.load(tmp_path / "net", twin)
        assert twin.loss(CLEAN, {"t": swapped}).item() == net.loss(CLEAN, {"t": y.values}).item()
        with pytest.raises(ValueError, match=r"\['a', 'c'\], but training had \['a', 'b'\]"):
            net.score(CLEAN, {"t": y.rename(columns={"b": "c"})})
    model = nn.Linear(2, 2)
    history = tn.fit(model, CLEAN, y, losses.mse, epochs=1, validation=(CLEAN, swapped))
    assert history["val_loss"] == [pytest.approx(losses.mse(model(CLEAN), y.values).item())]
