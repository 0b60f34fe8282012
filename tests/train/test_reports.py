import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.engine import random
from tinygrad_nn.train.tasks import split_rows

X = np.random.default_rng(0).normal(size=(160, 12))


def narrow_net():
    return nn.MultiTaskNet(nn.Linear(12, 1), {"a": nn.Regression(), "b": nn.Regression()})


def compare(net, targets, X=X, **options):
    def adam(parameters):
        return optim.Adam(parameters, lr=0.03)

    return tn.compare_sharing(net, X, targets, 3, epochs=60, optimizer=adam, **options)


def test_sharing_helps_a_task_with_few_labels_and_a_twin():
    signal = X.sum(axis=1)
    few = np.where(np.arange(160) < 6, signal, np.nan)
    result = compare(narrow_net, {"a": signal, "b": few}, test=(-X, {"a": -signal, "b": -signal}))
    assert result.verdict("b") == "helped" and result.shared["b"].min() > 0.9
    assert "helped" in str(result).splitlines()[2]
    assert result.plot().axes[1].get_title() == "b: helped"


def test_sharing_one_unit_hurts_unrelated_tasks_and_the_pattern_is_left_alone():
    net = narrow_net()
    before = net.state_dict(), random.get_state()
    frame = pd.DataFrame(X).add_prefix("x")
    result = compare(net, pd.DataFrame({"a": X[:, 0], "b": X[:, 1]}), frame, weight=np.ones(160))
    assert min(result.alone["a"].min(), result.alone["b"].min()) > 0.99
    assert (result.shared["a"] + result.shared["b"]).max() < 1.3
    assert_equal((net.state_dict(), random.get_state()), before)


def test_a_trained_pattern_tells_the_comparison_nothing(penguin_net, penguins):
    net = penguin_net("uncertainty", help=nn.MaskedFeature(0))
    fresh = tn.compare_sharing(net, *penguins, seeds=[4], epochs=1, validation=penguins)
    tn.fit(net, *penguins, epochs=2)
    again = tn.compare_sharing(net, *penguins, seeds=[4], epochs=1, validation=penguins)
    assert_equal(vars(again), vars(fresh))
    assert list(fresh.shared) == ["species", "sex", "body_mass_g"]


def test_the_comparison_takes_numpys_integers_and_lists_but_no_plain_model(penguin_net, penguins):
    usual = tn.compare_sharing(penguin_net, *penguins, 1, penguins, epochs=1)
    other = tn.compare_sharing(penguin_net, *penguins, np.int64(1), list(penguins), epochs=1)
    assert_equal(vars(other), vars(usual))
    for wrong in nn.MLP([3, 2]), lambda: nn.MLP([3, 2]):
        with pytest.raises(TypeError, match="needs a MultiTaskNet"):
            tn.compare_sharing(wrong, *penguins)


def test_one_seed_has_no_spread_and_test_is_required(penguin_net, penguins):
    assert "±" not in str(tn.compare_sharing(penguin_net, *penguins, 1, epochs=1))
    assert "±" in str(tn.compare_sharing(penguin_net, *penguins, 2, epochs=1))
    with pytest.raises(ValueError, match="as test a share"):
        tn.compare_sharing(penguin_net, *penguins, test=None)


@pytest.mark.parametrize("report", [tn.compare_sharing, tn.task_conflicts])
def test_reports_refuse_rows_spread_over_ranks(penguin_net, penguins, report):
    with pytest.raises(TypeError, match="without comm"):
        report(penguin_net(), *penguins, comm=object())


def test_a_trunk_that_the_builder_reuses_is_not_trained():
    trunk = nn.Sequential(nn.Standardize(), nn.Linear(12, 2))
    before = trunk.state_dict()
    tn.compare_sharing(lambda: nn.MultiTaskNet(trunk, {"a": nn.Regression()}), X, X[:, 0], epochs=1)
    assert_equal(trunk.state_dict(), before)


def test_the_comparison_takes_its_scales_from_the_rows_that_count():
    def build():
        heads = {"a": nn.Regression(), "rare": nn.Multiclass(9)}
        return nn.MultiTaskNet(nn.Sequential(nn.Standardize(), nn.Linear(12, 2)), heads)

    rare = np.array([*"abcdefgh", *"z" * 152])
    training, _ = split_rows(160, 0.5, seed=1)
    ignored = [training[0], training[split_rows(80, 0.2)[1][-1]]]  # weight 0, and validation
    results = []
    for shift in (0, 1000):
        x, weight = X.copy(), np.arange(160) != ignored[0]
        x[ignored] += shift
        options = {"test": 0.5, "epochs": 1, "validation": 0.2, "weight": weight}
        results.append(tn.compare_sharing(build, x, {"a": x[:, 0], "rare": rare}, 1, **options))
    assert_equal(*map(vars, results))


@pytest.mark.parametrize("compile", [False, True])
def test_conflicts_are_the_norms_and_cosines_on_the_trunk(penguin_net, penguins, compile):
    options = {"epochs": 4, "compile": compile}
    plain = tn.fit(penguin_net(dropout=0.3), *penguins, **options)
    net = penguin_net(dropout=0.3)
    report = tn.task_conflicts(net, *penguins, **options)
    assert report.history == plain  # measuring does not disturb training
    g = {
        name: np.concatenate(
            [x.numpy().ravel() for x in tn.gradients(loss, net.trunk.parameters())]
        )
        for name, loss in net.losses(*penguins).items()
    }
    norm = {name: np.linalg.norm(gradient) for name, gradient in g.items()}
    assert_allclose([report.norms[name][-1] for name in g], list(norm.values()), rtol=1e-4)
    assert len(report.cosines) == 3
    for (a, b), cosines in report.cosines.items():
        assert cosines[3] == pytest.approx(g[a] @ g[b] / norm[a] / norm[b], abs=1e-4)
    assert "species and sex" in str(report) and len(report.plot().axes[1].lines) == 3
