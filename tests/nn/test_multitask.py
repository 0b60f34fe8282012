import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim

X, TARGETS = tn.datasets.penguins()


def penguin_net(weights=None, **heads):
    usual = {"species": nn.Multiclass(3), "sex": nn.Binary(), "body_mass_g": nn.Regression()}
    trunk = nn.Sequential(nn.Standardize(), nn.MLP([3, 8], output="tanh", dtype=np.float64))
    return nn.MultiTaskNet(trunk, usual | heads, weights).prepare(X, TARGETS)


def one_head(head, y):
    return nn.MultiTaskNet(nn.Linear(1, 2), {"t": head}).prepare(np.ones((len(y), 1)), {"t": y})


def test_the_penguins_are_the_measured_ones():
    assert X.shape == (342, 3) and X[0].tolist() == [39.1, 18.7, 181]
    assert list(TARGETS["sex"]).count(None) == 9
    assert np.unique(TARGETS["species"], return_counts=True)[1].tolist() == [151, 68, 123]


def test_the_loss_is_the_weighted_mean_over_the_labels_present():
    net = penguin_net({"body_mass_g": 2})
    scores = {name: value.numpy() for name, value in net(X).items()}
    species = np.unique(TARGETS["species"], return_inverse=True)[1]
    known, mass = ~pd.isna(TARGETS["sex"]), TARGETS["body_mass_g"]
    signs = np.where(TARGETS["sex"] == "male", 1, -1)
    expected = {
        "species": -tn.log_softmax(scores["species"])[np.arange(342), species].mean(),
        "sex": np.log1p(np.exp(-signs * scores["sex"][:, 0]))[known].mean(),
        "body_mass_g": (
            (scores["body_mass_g"][:, 0] - (mass - mass.mean()) / mass.std()) ** 2
        ).mean(),
    }
    backwards = dict(reversed(TARGETS.items()))
    assert {k: v.item() for k, v in net.losses(X, backwards).items()} == pytest.approx(expected)
    total = np.average(list(expected.values()), weights=[1, 1, 2])
    assert net.loss(X, pd.DataFrame(backwards)).item() == pytest.approx(total)


@pytest.mark.parametrize("weights", [None, "uncertainty"])
def test_the_gradient_of_the_loss_is_right(weights):
    net = penguin_net(weights, hidden=nn.MaskedFeature(0), sex=nn.Binary(hidden=[3]))
    rows = {name: column[::20] for name, column in TARGETS.items()}
    assert tn.gradcheck(lambda: net.loss(X[::20], rows), net)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (["b", None, "a", np.nan], ["a", "b"]),
        (pd.Series(["b", None, "a", None], dtype="string", index=[7, 1, 5, 5]), ["a", "b"]),
        (pd.Categorical(["b", None, "a", None], ["b", "z", "a"]), ["a", "b"]),
        (pd.array([True, None, False, None]), [False, True]),
        (pd.Series([7, None, -1, None], dtype="Int64"), [-1, 7]),
        (np.array([[1], [np.nan], [-1], [np.nan]]), [-1.0, 1.0]),
        (np.ma.masked_equal([1, 9, 0, 9], 9), [0, 1]),
        ([True, pd.NA, False, pd.NaT], [False, True]),
    ],
)
def test_labels_of_any_type_come_back_and_gaps_are_no_class(y, classes):
    head = one_head(nn.Binary(), y).heads["t"]
    np.testing.assert_array_equal(head.encode(y).values.ravel(), [1, np.nan, 0, np.nan])
    assert repr(head.decode(np.array([[-1.0], [1.0]])).tolist()) == repr(classes)


def test_a_class_that_training_lacks_can_still_be_known():
    def classes(y, **options):
        return one_head(nn.Multiclass(3, **options), y).heads["t"].classes.tolist()

    assert classes([0, 2]) == [0, 1, 2]
    assert classes(pd.Categorical(["a"], ["a", "b", "c"])) == ["a", "b", "c"]
    assert classes(["x"], classes=["z", "y", "x"]) == ["z", "y", "x"]


@pytest.mark.parametrize(
    ("head", "y", "message"),
    [
        (nn.Binary(), ["a", "b", "c"], r"2 classes, but its labels have 3: \['a', 'b', 'c'\]"),
        (nn.Multiclass(3), ["a", "b"], "classes="),
        (nn.Binary(), ["a", 1], "all text or all numbers"),
        (nn.Multiclass(3), np.eye(3), "argmax"),
        (nn.Regression(), ["heavy"], "text 'heavy' in row 0 of target 't'"),
        (nn.Regression(), [1, np.inf], "inf in row 1"),
        (nn.Regression(), [None, None], "no value of target 't'"),
        (nn.Regression(2), [1, 2], "2 outputs"),
    ],
)
def test_labels_that_do_not_suit_the_head_are_refused(head, y, message):
    with pytest.raises(ValueError, match=message):
        one_head(head, y)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (TARGETS | {"island": TARGETS["sex"]}, r"\['island'\] have no head"),
        ({"sex": TARGETS["sex"]}, r"\['species', 'body_mass_g'\] have no targets"),
        (TARGETS | {"sex": TARGETS["sex"][1:]}, "342 rows, but target 'sex' has 341"),
        (TARGETS | {"species": ["Adelie", "King"] * 171}, "'King' in row 1 of target 'species'"),
    ],
)
def test_bad_targets_are_named(targets, message):
    net = penguin_net()
    for use in (net.loss, net.score):
        with pytest.raises(ValueError, match=message):
            use(X, targets)


def test_a_net_says_when_it_needs_prepare_and_a_failed_prepare_fixes_nothing():
    net = nn.MultiTaskNet(nn.Linear(3, 4), {"body_mass_g": nn.Regression(), "species": nn.Binary()})
    targets = {name: TARGETS[name] for name in net.heads}
    with pytest.raises(ValueError, match="2 classes"):
        net.prepare(X, targets)
    assert net.heads["body_mass_g"].mean is None
    for use in (lambda: net.loss(X, targets), lambda: net.predict(X)):
        with pytest.raises(RuntimeError, match="prepare"):
            use()


def test_the_width_of_an_unknown_trunk_must_be_given():
    trunk = nn.Sequential(nn.Linear(3, 2), lambda x: np.concatenate([x, x], axis=1))
    with pytest.raises(ValueError, match="width="):
        nn.MultiTaskNet(trunk, {"t": nn.Binary()})
    assert nn.MultiTaskNet(trunk, {"t": nn.Binary()}, width=4)(X)["t"].shape == (342, 1)


def test_predictions_probabilities_and_scores_agree():
    y = {"tags": (X.mean(axis=0) < X).astype(float), "pair": X[:, :2] * 1000}
    y["tags"][::2, 0] = y["pair"][::3, 1] = np.nan
    trunk = nn.Sequential(nn.Standardize(), nn.MLP([3, 8], output="relu"), nn.Dropout())
    heads = {"tags": nn.MultiLabel(3), "pair": nn.Regression(2), "sex": nn.Binary()}
    y["sex"] = TARGETS["sex"]
    net = nn.MultiTaskNet(trunk, heads).prepare(X, y)
    predicted, chances, score = net.predict(X), net.predict_proba(X), net.score(X, y)
    assert list(chances) == ["tags", "sex"] and net.training
    assert np.array_equal(predicted["tags"], chances["tags"] > 0.5)
    assert np.array_equal(predicted["sex"], heads["sex"].classes[chances["sex"].argmax(axis=1)])
    for name in ("tags", "sex"):
        assert score[name] == pytest.approx((predicted[name] == y[name])[~pd.isna(y[name])].mean())
    columns = zip(y["pair"].T, predicted["pair"].T, strict=True)
    each = [r2_score(true[true == true], guess[true == true]) for true, guess in columns]
    assert score["pair"] == pytest.approx(np.mean(each))
    assert net.predict(X[:0])["pair"].shape == (0, 2)


def test_a_row_weight_is_like_repeating_the_row():
    net, times = penguin_net(), np.arange(342) % 3
    repeated = X.repeat(times, axis=0), {k: v.repeat(times) for k, v in TARGETS.items()}
    assert net.loss(X, TARGETS, times).item() == pytest.approx(net.loss(*repeated).item())
    assert net.score(X, TARGETS, times) == pytest.approx(net.score(*repeated))


@pytest.mark.parametrize("class_weight", ["balanced", {"Chinstrap": 151 / 68, "Gentoo": 151 / 123}])
def test_class_weights_can_make_all_classes_count_the_same(class_weight):
    net = penguin_net(species=nn.Multiclass(3, class_weight=class_weight))
    masks = [TARGETS["species"] == name for name in net.heads["species"].classes]
    each = [net.losses(X, TARGETS, mask)["species"].item() for mask in masks]
    assert net.losses(X, TARGETS)["species"].item() == pytest.approx(np.mean(each))


def test_a_loss_that_knows_nothing_of_gaps_gets_the_labelled_rows():
    gappy = TARGETS | {"body_mass_g": np.where(X[:, 0] > 45, np.nan, TARGETS["body_mass_g"])}
    found = []
    for loss in (losses.mae, lambda scores, targets: abs(scores - targets).mean()):
        tn.seed(0)
        found.append(penguin_net(body_mass_g=nn.Regression(loss=loss)).loss(X, gappy).item())
    assert found[0] == pytest.approx(found[1])


def test_a_gap_never_passes_for_a_class():
    def own(scores, targets):  # NaN == 1 is False, so here a gap would be the first class
        return np.log1p(np.exp(np.where(targets == 1, -scores, scores))).mean()

    found = []
    for loss in (losses.binary_cross_entropy, own):
        tn.seed(0)
        found.append(penguin_net(sex=nn.Binary(loss=loss)).loss(X, TARGETS).item())
    assert found[0] == pytest.approx(found[1])


@pytest.mark.parametrize(
    "own",
    [
        losses.elementwise(lambda s, t: abs(s - t)),
        lambda s, t, weight: losses.mae(s, t, weight=weight),
    ],
)
def test_a_loss_of_ones_own_runs_as_native_code_despite_gaps(own):
    gappy = TARGETS | {"body_mass_g": np.where(X[:, 0] > 45, np.nan, TARGETS["body_mass_g"])}
    runs = []
    for loss, compile in (losses.mae, False), (own, True):
        tn.seed(0)
        net = penguin_net(body_mass_g=nn.Regression(loss=loss))
        options = {"weight": X[:, 1], "drop_last": True, "compile": compile}
        runs.append(tn.fit(net, X, gappy, epochs=3, **options))
    assert runs[1]["loss"] == pytest.approx(runs[0]["loss"]) and runs[1].native_steps >= 28


@pytest.mark.parametrize("weights", [None, "uncertainty", "pcgrad"])
def test_a_head_with_no_label_has_no_loss_and_does_not_move(weights):
    net = penguin_net(weights)
    opt = optim.AdamW(net.parameters(), weight_decay=0.1)
    unlabelled = TARGETS | {"sex": [None] * 342}
    for targets in (TARGETS, unlabelled):
        before = net.state_dict()
        opt.zero_grad()
        net.loss(X, targets).backward()
        opt.step()
    for name, parameter in net.named_parameters():
        assert np.array_equal(parameter.numpy(), before[name]) == ("sex" in name)
    assert net.losses(X, unlabelled)["sex"].item() == 0


def test_a_masked_feature_is_hidden_in_some_rows_and_only_in_training():
    seen = []
    trunk = nn.Sequential(nn.Standardize(), lambda x: seen.append(x.numpy()) or x, nn.Linear(3, 4))
    frame, y = pd.DataFrame(X, columns=["a", "b", "c"]), {"sex": TARGETS["sex"]}
    net = nn.MultiTaskNet(trunk, {"sex": nn.Binary(), "help": nn.MaskedFeature("b")})
    loss = net.prepare(frame, y).losses(frame, y)["help"].item()
    hidden = abs(seen[-1][:, 1]) < 1e-9
    assert 0.2 < hidden.mean() < 0.4 and seen[-1][:, [0, 2]].all()
    guesses = net.heads["help"](trunk[2](seen[-1])).numpy()[:, 0]
    assert list(net.predict(frame)) == ["sex"] and abs(seen[-1]).min() > 1e-9
    assert loss == pytest.approx(((guesses - seen[-1][:, 1])[hidden] ** 2).mean(), rel=1e-5)
    assert list(net.eval().losses(frame, y)) == ["sex"] and abs(seen[-1]).min() > 1e-9


def test_the_loss_can_be_compiled_in_a_step_of_ones_own():
    y = {"big": np.where(X[:, 0] > 50, np.nan, (X[:, 1] > 17) * 5.0), "mass": X[:, 2] * 20}
    trunk = nn.Sequential(nn.Standardize(), nn.Linear(3, 4))
    heads = {"big": nn.Binary(class_weight="balanced"), "mass": nn.Regression()}
    net = nn.MultiTaskNet(trunk, heads).prepare(X, y)
    compiled = tn.jit(lambda x, y: net.loss(x, y))
    for start in range(5):
        batch = X[start::19], {name: column[start::19] for name, column in y.items()}
        assert compiled(*batch).item() == pytest.approx(net.loss(*batch).item(), rel=1e-5)
    assert compiled.native_calls == 3


@pytest.mark.parametrize("weights", [None, "uncertainty", "pcgrad"])
def test_the_loss_carries_notes_for_pictures_and_is_freed_at_once(weights):
    net = penguin_net(weights, sex=nn.Binary(class_weight={"male": 9}))
    gc.disable()
    try:
        loss = net.loss(X, TARGETS)
        notes = loss.node.call.notes
        assert notes["labelled"]["sex"].item() == 333 and notes["features"].shape == (342, 8)
        assert list(notes["losses"]) == list(notes["weights"]) == list(net.heads)
        features = weakref.ref(notes["features"].node.value)
        del loss, notes
        assert features() is None
    finally:
        gc.enable()


def test_a_new_regression_predicts_nearly_the_mean():
    tn.seed(0)
    mass = TARGETS["body_mass_g"]
    assert abs(penguin_net().predict(X)["body_mass_g"] - mass.mean()).max() < 0.3 * mass.std()
