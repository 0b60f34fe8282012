import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim

X = np.random.default_rng(0).normal(size=(70, 3))
CLASSES = X.argmax(axis=1)


def test_all_heads_learn_though_grams_dwarf_the_rest(penguin_net, penguins):
    (X, targets), net = penguins, penguin_net()
    frame, held = pd.DataFrame(targets), np.arange(342) % 5 == 0
    history = tn.fit(net, X[~held], frame[~held], epochs=200, compile=True)
    score = net.score(X[held], frame[held])
    assert score["species"] > 0.93 and score["sex"] > 0.75 and score["body_mass_g"] > 0.72
    assert history.native_steps > 0.99 * history.steps == 0.99 * 1800


def test_fit_is_the_loop_that_one_writes_by_hand():
    model, twin = nn.MLP([3, 5, 3]), nn.MLP([3, 5, 3])
    twin.load_state_dict(model.state_dict())
    weight, opt, total = X[:, 0] ** 2, optim.Adam(twin.parameters()), 0
    for rows in (slice(32), slice(32, 64), slice(64, 70)):
        loss = losses.cross_entropy(twin(X[rows]), CLASSES[rows], weight=weight[rows])
        opt.zero_grad()
        loss.backward()
        opt.step()
        total += loss.item() * weight[rows].sum()
    losses.l2(model.parameters()).backward()  # a stale gradient, which must not count
    history = tn.fit(model, X, CLASSES, losses.cross_entropy, None, 1, shuffle=False, weight=weight)
    assert_equal(model.state_dict(), twin.state_dict())
    assert history == {"loss": [pytest.approx(total / weight.sum())]}


@pytest.mark.parametrize("weights", [{"sex": 3}, "uncertainty", "pcgrad"])
def test_native_code_trains_as_python_does(penguin_net, penguins, weights):
    X, targets = penguins
    targets = targets | {"body_mass_g": np.where(np.arange(342) % 30, np.nan, X[:, 2])}
    runs = []
    for compile in (False, True):
        heads = {"help": nn.MaskedFeature(2), "sex": nn.Binary(class_weight="balanced")}
        net = penguin_net(weights, 0.2, np.float64, **heads)
        options = {"epochs": 4, "validation": 0.25, "weight": X[:, 0], "compile": compile}
        runs.append((tn.fit(net, X, targets, **options), net))
    (eager, first), (native, second) = runs
    assert (eager.native_steps, native.native_steps) == (0, native.steps - 2)
    assert_allclose(list(native.values()), list(eager.values()), rtol=1e-9)
    for a, b in zip(first.parameters(), second.parameters(), strict=True):
        assert_allclose(a.numpy(), b.numpy(), atol=1e-9)


def test_the_history_holds_each_tasks_losses_and_plots_them(penguin_net, penguins):
    net = penguin_net(dropout=0.5, help=nn.MaskedFeature(0), sex=nn.Binary(extra=True))
    history = tn.fit(net, *penguins, epochs=2, validation=penguins)
    final = {name: loss.item() for name, loss in net.losses(*penguins).items()}
    assert {name: history[f"val_loss/{name}"][-1] for name in final} == pytest.approx(final)
    assert history["val_loss"][-1] == pytest.approx((final["species"] + final["body_mass_g"]) / 2)
    panels = {axes.get_title(): axes for axes in history.plot().axes}
    assert set(panels) == {"loss", *net.heads}
    drawn = [list(line.get_ydata()) for line in panels["sex"].lines[:2]]
    assert drawn == [history["loss/sex"], history["val_loss/sex"]]


def test_held_out_rows_shape_neither_weights_nor_scales():
    from tinygrad_nn.train.tasks import split_rows

    states, held = [], split_rows(70, 0.2)[1]
    for shift in (0, 1000):
        tn.seed(0)
        x = X.copy()
        x[held] += shift
        net = nn.MultiTaskNet(
            nn.Sequential(nn.Standardize(), nn.Linear(3, 2)), {"t": nn.Regression()}
        )
        tn.fit(net, x, x[:, 0], epochs=2, validation=0.2)
        states.append(net.state_dict())
    assert len(held) == 14
    assert_equal(*states)


@pytest.mark.parametrize("compile", [False, True])
def test_early_stopping_restores_the_best_weights(compile):
    model, noise = nn.MLP([3, 40, 1]), np.random.default_rng(1).normal(size=70) + X[:, 0]
    held, opt = (X[20:], noise[20:]), optim.Adam(model.parameters(), lr=0.02)
    options = {"epochs": 500, "validation": held, "patience": 5, "compile": compile}
    history = tn.fit(model, X[:20], noise[:20], losses.mse, opt, **options)
    assert history.epochs == history.best_epoch + 6 < 500
    assert losses.mse(model(held[0]), held[1]).item() == pytest.approx(min(history["val_loss"]))


def spoilt(array, row, value):
    array = array.astype(float)
    array[row] = value
    return array


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": spoilt(X, (41, 2), np.nan)}, "row 41, column 2"),
        ({"X": X[:, :2]}, "needs 3 features"),
        ({"X": X[:0], "y": CLASSES[:0]}, "a row for each example"),
        ({"y": spoilt(CLASSES, 66, 3)}, "class 3 in row 66"),
        ({"y": CLASSES[1:]}, r"70 rows, but y has shape \(69,\)"),
        ({"y": ["a"] * 70}, "MultiTaskNet"),
        ({"y": [None] * 70}, "no label"),
        ({"validation": (X, spoilt(CLASSES, 50, -1))}, "class -1 in row 50"),
        ({"validation": 1.5}, "validation is a share"),
        ({"weight": spoilt(np.ones(70), 9, -1)}, "row 9 of the row weights"),
        ({"patience": 3}, "validation="),
        ({"batch_size": 0}, "batch_size"),
        ({"loss": None}, "needs loss="),
        ({"loss": lambda scores, y: scores}, "one number"),
        ({"optimizer": optim.SGD(nn.Linear(1, 1).parameters())}, "none of the parameters"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(options, message, compile):
    model = nn.Sequential(nn.Standardize(), nn.Linear(3, 3))
    opt, before = optim.Adam(model.parameters()), model.state_dict()
    good = {"X": X, "y": CLASSES, "loss": losses.cross_entropy, "optimizer": opt, "batch_size": 7}
    with pytest.raises((ValueError, TypeError), match=message):
        tn.fit(model, **good | options, shuffle=False, compile=compile)
    assert_equal(model.state_dict(), before)
    assert opt.steps.item() == 0


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize(("lr", "epochs"), [(5.0, 100), (1e38, 1)])
def test_a_run_that_diverges_stops_with_finite_weights(lr, epochs, compile):
    model = nn.Linear(3, 1)
    opt = optim.SGD(model.parameters(), lr=lr)
    with pytest.raises(FloatingPointError, match="learning rate"):
        tn.fit(model, X, X[:, 0] * 100, losses.mse, opt, epochs, 70, compile=compile)
    assert all(np.isfinite(value).all() for value in model.state_dict().values())


@pytest.mark.parametrize("compile", [False, True])
def test_ctrl_c_leaves_a_usable_model(penguin_net, penguins, compile, ctrl_c):
    net = penguin_net(dropout=0.1)
    with pytest.raises(KeyboardInterrupt):
        tn.fit(
            net,
            *penguins,
            epochs=10**6,
            compile=compile,
            callback=lambda history: history.epochs == 20 and ctrl_c(after=0.02),
        )
    assert net.score(*penguins)["species"] > 0.7 and not net.training
    assert tn.fit(net, *penguins, epochs=1)["loss"][0] < 0.7


def test_a_tensor_that_would_silently_stay_untrained_is_named():
    model = nn.Linear(3, 1)
    model.gain = tn.Tensor(1.0, requires_grad=True)
    with pytest.raises(TypeError, match=r"gain .* nn\.Parameter"):
        tn.fit(model, X, X[:, 0], losses.mse)


def test_a_loss_that_gaps_keep_from_compiling_is_told_the_way_out():
    y = spoilt(X[:, :1], slice(0, None, 3), np.nan)
    with pytest.raises(tn.CompileError, match=r"(?s)Cannot compile.*losses\.elementwise"):
        tn.fit(nn.Linear(3, 1), X, y, lambda s, t: abs(s - t).mean(), compile=True)


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize(
    "loss",
    [
        lambda s, t: ((s - t) ** 2).mean(),
        lambda s, t: -(t * np.log(tn.sigmoid(s))).mean(),
        lambda s, t: np.where(t > 0, s, -s).mean(),
    ],
)
def test_a_loss_that_broadcasts_a_column_against_a_row_is_refused(loss, compile):
    model = nn.Linear(3, 1)
    before = model.state_dict()
    with pytest.raises(ValueError, match="every score with every target"):
        tn.fit(model, X, X[:, 0], loss, compile=compile)
    np.testing.assert_equal(model.state_dict(), before)


def test_a_ranking_loss_may_compare_all_pairs_of_rows():
    def ranking(s, t):
        return tn.softplus(-np.sign(t[:, None] - t) * (s - s[:, 0])).mean()

    model = nn.Linear(3, 1)
    tn.fit(model, X, X[:, 0], ranking, optim.Adam(model.parameters(), 0.1), epochs=30)
    assert np.corrcoef(model.predict(X)[:, 0], X[:, 0])[0, 1] > 0.99


def test_tensors_train_as_arrays_do():
    histories = []
    for form in (np.asarray, tn.Tensor):
        tn.seed(0)
        net = nn.MultiTaskNet(nn.Linear(3, 2), {"a": nn.Regression(), "b": nn.Multiclass(3)})
        histories.append(tn.fit(net, form(X), {"a": form(X[:, 0]), "b": form(CLASSES)}, epochs=2))
    assert histories[0]["loss"] == pytest.approx(histories[1]["loss"])


def test_a_callback_stops_the_run():
    def enough(history):
        return history.epochs == 3

    assert tn.fit(nn.Linear(3, 1), X, X[:, 0], losses.mse, callback=enough).epochs == 3


def test_a_new_head_trains_alone_on_a_frozen_trunk(penguins):
    X, targets = penguins
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    layers = nn.Standardize(), nn.Linear(3, 16), nn.BatchNorm(16), "relu", nn.Dropout(0.1)
    net = nn.MultiTaskNet(nn.Sequential(*layers), {"mass": nn.Regression()}, width=16)
    tn.fit(net, frame, {"mass": targets["body_mass_g"]}, epochs=3)
    features, mass = net.features(frame), net.predict(frame)["mass"]
    net.freeze().add_head("species", nn.Multiclass(3))
    new = {"species": targets["species"]}
    tn.fit(net, frame, new, optimizer=optim.Adam(net.parameters(), lr=0.03), epochs=5)
    assert net.score(frame, new)["species"] > 0.9
    assert_equal(net.predict(frame)["mass"], mass)
    moved = nn.MultiTaskNet(net.trunk, {"sex": nn.Binary()}, width=16)
    assert_equal(moved.features(frame[["c", "a", "b"]]), features)


def test_batch_norm_never_gets_a_last_batch_of_one():
    model = nn.Sequential(nn.BatchNorm(3), nn.Linear(3, 1))
    assert tn.fit(model, X[:65], X[:65, 0], losses.mse, epochs=1).steps == 2


@pytest.mark.parametrize(("batch_size", "steps"), [(32, 2), (35, 2), (100, 1)])
def test_drop_last_leaves_out_a_short_batch_unless_it_is_the_only_one(batch_size, steps):
    options = {"epochs": 1, "batch_size": batch_size, "drop_last": True}
    assert tn.fit(nn.Linear(3, 1), X, X[:, 0], losses.mse, **options).steps == steps


def test_the_progress_bar_shows_only_when_asked(capsys):
    for progress, shown in ("auto", False), (True, True):
        tn.fit(nn.Linear(3, 1), X, X[:, 0], losses.mse, epochs=3, validation=0.2, progress=progress)
        text = capsys.readouterr().err
        assert ("3/3" in text and "val_loss" in text) if shown else not text


@pytest.mark.parametrize(("dtype", "copies"), [(np.float32, 0.25), (np.float64, 0.75)])
def test_fit_holds_at_most_one_float32_copy_of_the_data(dtype, copies):
    x = np.random.default_rng(0).random((100_000, 128), dtype)
    model = nn.Sequential(nn.Standardize(), nn.Linear(128, 1))
    tracemalloc.start()
    tn.fit(model, x, x[:, 0], losses.mse, epochs=1, batch_size=512, validation=0.1, compile=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < copies * x.nbytes


def test_a_short_fit_loads_no_heavy_package():
    code = """
import sys, tinygrad_nn as tn
tn.fit(tn.nn.Linear(1, 1), [[1.0]], [1.0], tn.losses.mse, epochs=2)
print(sorted({"pandas", "matplotlib", "tqdm", "llvmlite", "safetensors"} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
