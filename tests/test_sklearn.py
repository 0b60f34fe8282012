import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.sklearn import MultiTaskMLP

X, TARGETS = tn.datasets.penguins()
FRAME = pd.DataFrame(X, columns=["length", "depth", "flipper"], index=np.arange(342)[::-1])
Y = pd.DataFrame(TARGETS, index=FRAME.index)
FOLDS = KFold(2, shuffle=True, random_state=0)


def quick(**options):
    usual = {"hidden": (8,), "epochs": 12, "lr": 0.05, "batch_size": 128, "random_state": 0}
    return MultiTaskMLP(**usual | options)


@parametrize_with_checks([quick(), quick(heads="classification"), quick(heads="regression")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def kinds(model):
    return [type(head).__name__ for head in model.net_.heads.values()]


def test_heads_follow_the_columns_and_can_be_overridden():
    y = Y.assign(code=np.arange(342) % 4, grade=pd.Categorical(np.arange(342) % 30))
    found = kinds(quick(epochs=1).fit(X, y))
    assert found == ["Multiclass", "Binary", "Regression", "Multiclass", "Multiclass"]
    heads = {"code": "regression", "sex": nn.Binary(hidden=[3])}
    model = quick(epochs=1, heads=heads).fit(X, y)
    assert kinds(model)[3] == "Regression" and model.net_.heads["sex"].hidden == (3,)
    assert heads["sex"].network is None
    with pytest.raises(ValueError, match=r"names \['code'\]"):
        model.fit(X, Y)
    assert len(kinds(model)) == 5


def test_predictions_have_the_form_of_y():
    frame = quick().fit(FRAME, Y).predict(FRAME[["flipper", "length", "depth"]])
    assert frame.index.equals(Y.index) and list(frame) == list(Y)
    assert (frame.species == Y.species).mean() > 0.9
    assert_equal(quick().fit(X, TARGETS).predict(X), {k: frame[k].to_numpy() for k in frame})
    assert_equal(quick().fit(X, Y.to_numpy()).predict(X), frame.to_numpy())
    assert list(quick().fit(X, Y.to_dict("records")).predict(X)) == list(Y)
    assert quick().fit(X, Y.species).predict(X).shape == (342,)


def test_score_is_the_mean_over_tasks_matched_by_name_or_else_by_position():
    model = quick().fit(X, Y)
    expected = pytest.approx(np.mean(list(model.net_.score(X, Y).values())))
    assert model.score(X, Y.iloc[:, ::-1]) == expected and model.score(X, Y.to_numpy()) == expected


def test_it_works_in_pipelines_searches_and_pickles():
    table = FRAME.assign(town=["a", "b"] * 171)
    with pytest.raises(ValueError, match=r"column 'town'.*OneHotEncoder"):
        quick().fit(table, Y)
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    grid = {"multitaskmlp__lr": [1e-6, 0.05]}
    search = GridSearchCV(make_pipeline(encode, quick()), grid, cv=FOLDS).fit(table, Y)
    assert search.best_params_ == {"multitaskmlp__lr": 0.05} and search.best_score_ > 0.75
    best = search.best_estimator_
    assert pickle.loads(pickle.dumps(best)).predict(table).equals(best.predict(table))
    assert clone(best).fit(table, Y).predict(table).equals(best.predict(table))


@pytest.mark.parametrize(("task", "scoring"), [("species", "roc_auc_ovr"), ("body_mass_g", "r2")])
def test_one_task_works_with_the_usual_scorers(task, scoring):
    assert cross_val_score(quick(), X, Y[task], cv=FOLDS, scoring=scoring).min() > 0.7


def test_a_class_that_a_fold_lacks_counts_as_a_wrong_answer():
    model = quick().fit(X[:200], Y.species[:200])
    assert len(model.classes_) == 2
    assert model.score(X, Y.species) == pytest.approx((model.predict(X) == Y.species).mean())
