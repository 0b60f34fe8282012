"""The promise: a compiled call equals the eager one, or traces again, or raises."""

import copy
import functools
import pickle
import random
import threading
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses, nn, optim
from tinygrad_nn.compiler import dispatch

ONE = np.ones(1)
SCALE = 2.0


def warmed(function, *args):
    """The function, compiled and seen to run natively."""
    compiled = tn.jit(function)
    for _ in range(4):
        compiled(*args)
    assert compiled.native_calls
    return compiled


def trainer(model, optimizer, loss=losses.cross_entropy):
    def step(x, y):
        value = loss(model(x), y)
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        return value

    return step


def test_a_new_learning_rate_takes_effect_without_a_new_trace():
    w = Tensor(1.0, requires_grad=True)
    optimizer = optim.SGD([w], lr=0.1)
    step = tn.jit(trainer(lambda x: w, optimizer, lambda w, _: w * 1))
    for _ in range(3):
        step(None, None)
    optimizer.lr = 0.01
    step(None, None)
    assert w.item() == pytest.approx(0.69)
    assert step.native_calls == 2


def test_numbers_as_closures_and_arguments():
    k = 2
    f = tn.jit(lambda x: k * x)
    assert [f(3) for _ in range(4)] == [6] * 4
    k = 5
    assert [f(3), f(4), f(4.0), f(x=ONE).item()] == [15, 20, 20, 5]


def scaled(x):
    return x * SCALE


def test_a_global_of_a_helper(monkeypatch):
    f = warmed(lambda x: scaled(x) + 1, ONE)
    monkeypatch.setitem(globals(), "SCALE", 7.0)
    assert f(ONE).item() == 8


def test_a_global_that_only_shares_a_name_with_an_attribute_may_change(monkeypatch):
    f = warmed(lambda x: x.sum(), ONE)
    before = f.native_calls
    for k in range(5):
        monkeypatch.setitem(globals(), "sum", k)
        f(ONE)
    assert f.native_calls == before + 5


class Settings:
    rate = 2.0

    def __init__(self):
        self.nested = {"list": [np.array([1.0]), types.SimpleNamespace(k=1.0)]}
        self.module = types.ModuleType("settings")
        self.module.k = 1.0
        self.function = functools.partial(lambda x, k=1.0: k * x)

    @property
    def product(self):
        array, space = self.nested["list"][:2]
        return self.function(self.rate * array[0] * space.k * self.module.k * len(self.nested))


@pytest.mark.parametrize(
    "change",
    [
        lambda s: setattr(s, "rate", 6.0),
        lambda s: setattr(type(s), "rate", 6.0),
        lambda s: s.nested["list"][0].fill(3),
        lambda s: setattr(s.nested["list"][1], "k", 3),
        lambda s: s.nested.update(a=1, b=2),
        lambda s: setattr(s.module, "k", 3),
        lambda s: setattr(s.function.func, "__defaults__", (3.0,)),
        lambda s: s.function.keywords.update(k=3),
    ],
)
def test_anything_reachable_may_change(change):
    settings = type("Fresh", (Settings,), {"rate": 2.0})()
    f = warmed(lambda x: x * settings.product, ONE)
    change(settings)
    assert [f(ONE).item() for _ in range(4)] == [6] * 4


def test_a_class_may_gain_an_attribute_that_hides_an_inherited_one():
    settings = type("Fresh", (Settings,), {})()
    f = warmed(lambda x: x * settings.product, ONE)
    type(settings).rate = 6.0
    assert f(ONE).item() == 6


class Scaler:
    def __init__(self):
        self.k = SCALE


@functools.wraps(losses.mse)
def disguised(x):
    return x * SCALE


times_scale = tn.primitive()(scaled)


@pytest.mark.parametrize("function", [lambda x: x * Scaler().k, disguised, times_scale])
def test_a_global_is_seen_through_constructors_wrappers_and_primitives(function, monkeypatch):
    f = warmed(function, ONE)
    monkeypatch.setitem(globals(), "SCALE", 7.0)
    assert [f(ONE).item() for _ in range(4)] == [7] * 4


def test_an_object_may_keep_what_its_step_never_reads():
    class Trainer(nn.Module):
        def __init__(self):
            self.layer, self.data, self.history = nn.Linear(1, 1), np.zeros(9), []

        def step(self, x):
            return self.layer(x).detach()

        def train_for(self, count):
            step = tn.jit(self.step)
            for _ in range(count):
                self.history.append(step(ONE))
                self.data += 1
            return step

    assert Trainer().train_for(20).native_calls == 18


def test_a_parameter_may_carry_attributes():
    w = type("Pruned", (nn.Parameter,), {})([1.0])
    w.mask = 1.0
    f = warmed(lambda x: (x * w * w.mask).detach(), ONE)
    w.mask = 0.0
    assert f(ONE).item() == 0


def test_a_tensor_that_was_skipped_may_be_unfrozen():
    tensors = [Tensor(1.0, requires_grad=True), Tensor(2.0)]
    f = warmed(lambda: sum(t.detach() for t in tensors if t.requires_grad))
    tensors[1].requires_grad = True
    assert f().item() == 3


def test_steps_may_switch_modes_and_freeze_weights():
    model = nn.MLP([1, 4, 1], dropout=0.5)

    def switcher(on):
        return tn.jit(lambda x: model.train(on).freeze(not on)(x).detach())

    steps = {on: switcher(on) for on in (True, False)}
    for on in [True, False] * 8:
        steps[on](ONE)
        assert model.training == model.dropout.training == model.layers[0].bias.requires_grad == on
    assert all(step.native_calls >= 4 for step in steps.values())


@pytest.mark.filterwarnings("ignore:tn.jit runs")
def test_an_except_arm_is_not_taken_for_good():
    def root(a):
        try:
            return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return a * 0

    f = tn.jit(root)
    assert [f(np.array([[k]])).item() for k in (-1.0, -1.0, -1.0, 4.0)] == [0, 0, 0, 2]


@pytest.mark.filterwarnings("ignore:tn.jit runs")
def test_an_argument_may_be_a_tensor_that_the_step_updates():
    total = Tensor(0.0)
    f = warmed(lambda x: (total.assign(total + 1), x * 1)[1], Tensor(9.0))
    assert f(total).item() == total.item() == 5


def test_many_shapes_neither_thrash_nor_pile_up(monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_BYTES", 0)
    f = tn.jit(lambda x: x * 2)
    for size in range(1000, 1020):
        for _ in range(4):
            assert f(np.ones(size)).sum() == 2 * size
    assert f.native_calls == 2 * dispatch.FEW
    assert sum(len(variants.native) for variants in f.known.values()) <= 3


@tn.jit
def decorated(x):
    return x + 1


def test_a_decorated_function_pickles_by_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_a_dataframe_may_change():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"a": [2.0]})
    f = warmed(lambda x: x * table["a"].to_numpy(), ONE)
    table.loc[0, "a"] = 3
    assert f(ONE).item() == 3


def test_both_arms_of_a_branch_are_compiled():
    f = tn.jit(lambda x: x * 2 if x.sum() > 0 else x - 1)
    signs = [1, -1, 1, -1, 1, 1, -1, -1]
    assert [f(ONE * s).item() for s in signs] == [2 if s > 0 else -2 for s in signs]
    assert f.native_calls == 4


def test_a_loop_may_depend_on_the_data():
    def halve(x):
        while x.sum() > 1:
            x = x / 2
        return x

    f = warmed(halve, ONE * 3)
    assert [f(ONE * k).item() for k in (3.5, 10, 0.5)] == [0.875, 0.625, 0.5]


def test_a_mask_may_select_another_number_of_entries():
    f = warmed(lambda x: x[x > 0].mean(), np.array([1.0, 2, -1]))
    assert f(np.array([-1.0, 2, 4])).item() == 3
    assert f(np.array([3.0, 6, 9])).item() == 6


def test_an_index_out_of_range_raises_or_is_guarded():
    table = Tensor([1.0, 2.0])
    with pytest.raises(IndexError):
        warmed(lambda i: table[i], np.array([1]))(np.array([2]))
    guarded = warmed(lambda i: table[i] * 2 if i < 2 else i * 0.0, np.array([1]))
    assert guarded(np.array([5])).item() == 0


@pytest.mark.filterwarnings("ignore:tn.jit runs")
@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.rand,
        lambda: random.random,
        lambda: np.random.default_rng(0).random,
        lambda: lambda: np.random.default_rng().random(),
        lambda: functools.partial(next, iter(range(99))),
        lambda: functools.partial(next, (i for i in range(99))),
    ],
)
def test_random_numbers_and_iterators_are_never_frozen(make):
    draw = make()
    f = tn.jit(lambda x: x * draw())
    assert len({f(ONE).item() for _ in range(20)}) == 20


@pytest.mark.filterwarnings("ignore:tn.jit runs")
@pytest.mark.parametrize("make", [lambda: np.random, lambda: np.random.default_rng(0)])
def test_a_rare_random_branch_is_not_frozen(make):
    np.random.seed(0)
    source = make()
    f = tn.jit(lambda x: x * 0 if source.random() < 0.1 else x * 1)
    assert {f(ONE).item() for _ in range(100)} == {0, 1}


def test_dropout_draws_what_the_eager_layer_draws():
    layer, x = nn.Dropout(0.3), np.ones((9, 21), np.float32)
    f = warmed(layer, x)
    tn.seed(1)
    compiled = [f(x).numpy() for _ in range(3)]
    tn.seed(1)
    assert_array_equal(compiled, [layer(x).numpy() for _ in range(3)])
    assert (compiled[0] != compiled[1]).any()


def test_python_side_effects_happen_on_every_call():
    log = []
    f = tn.jit(lambda x: log.append(x * 2))
    with pytest.warns(UserWarning, match="changes a list"):
        for k in range(50):
            f(ONE * k)
    assert [x.item() for x in log] == list(range(0, 100, 2))


def test_leaving_the_graph_runs_as_python_and_says_why():
    w = Tensor(1.0, requires_grad=True)

    @tn.jit
    def step():
        w.grad = None
        (w * w).backward()
        w.data -= 0.25 * w.grad
        return w.item()

    with pytest.warns(UserWarning, match=r"\.item\(\)") as caught:
        assert [step() for _ in range(4)] == [0.5, 0.25, 0.125, 0.0625]
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:tn.jit runs")
def test_an_argument_changed_in_place_changes_for_the_caller():
    def double(x):
        x *= 2

    f, x = tn.jit(double), np.ones(2)
    for _ in range(5):
        f(x)
    assert x.tolist() == [32, 32]


@pytest.mark.filterwarnings("ignore:tn.jit runs")
def test_a_list_or_dict_changed_in_place_changes_for_the_caller():
    def step(state, log):
        state["w"] = state["w"] * state["k"]
        log.append(1)

    f, state, log = tn.jit(step), {"w": ONE, "k": (k := ONE * 2)}, []
    for _ in range(5):
        f(state, log)
    assert (state["w"].item(), len(log)) == (32, 5)
    assert state["k"] is k


def test_results_and_gradients_kept_from_earlier_calls_stay():
    w = Tensor([1.0, 1.0], requires_grad=True)
    step = warmed(trainer(lambda x: w * x, optim.SGD([w], lr=0), lambda s, _: s.sum()), ONE, None)
    kept = []
    for k in range(6):
        loss = step(ONE * k, None)
        kept.append((loss, [w.grad, w.grad.data[1:], w.grad.detach()][k % 3]))
    assert [(loss.item(), float(grad[0])) for loss, grad in kept] == [(2 * k, k) for k in range(6)]


def test_a_graph_recorded_before_a_compiled_step_keeps_its_values():
    w = Tensor(3.0, requires_grad=True)
    step = warmed(trainer(lambda x: w, optim.SGD([w], lr=1), lambda w, _: w * 1), None, None)
    before, y = w.item(), w * w
    step(None, None)
    assert tn.gradients(y, [w])[0].item() == 2 * before != 2 * w.item()


def test_gradients_accumulate():
    w = Tensor(1.0, requires_grad=True)
    f = tn.jit(lambda x: (w * x).sum().backward())
    for k in range(1, 7):
        f(ONE * k)
    assert (w.grad.item(), f.native_calls) == (21, 3)
    w.grad = None
    f(ONE)
    assert w.grad.item() == 1


def test_weights_may_be_replaced_and_put_back():
    w = Tensor([1.0])
    f = warmed(lambda x: w.assign(w + x), ONE)
    saved = w.data
    w.data = [100.0]
    f(ONE)
    assert (w.item(), saved.item()) == (101, 5)
    w.data = saved
    f(ONE)
    assert w.item() == 6


def test_two_tensors_may_swap():
    a, b = Tensor(np.eye(3)[:, ::-1] * [1, 2, 3]), Tensor(np.zeros((3, 3)))

    def swap():
        old = a.detach()
        a.assign(b.T + 0)
        b.assign(old)
        return old

    start = a.numpy()
    f = warmed(swap)
    assert_array_equal(f(), start)
    assert_array_equal([a.numpy(), b.numpy()], [0 * start, start])


@pytest.mark.parametrize(
    ("x", "y", "error", "words"),
    [
        (np.ones((2, 2)), np.array([0, 3]), ValueError, "class 3 in row 1"),
        (np.ones((2, 2)), np.array([-1, 0]), ValueError, "class -1 in row 0"),
        (np.full((2, 2), np.nan), np.array([0, 1]), FloatingPointError, "not finite"),
    ],
)
def test_native_code_makes_the_eager_checks_and_changes_nothing(x, y, error, words):
    model = nn.MLP([2, 4, 3])
    optimizer = optim.Adam(model.parameters())
    step = warmed(trainer(model, optimizer), np.ones((2, 2)), np.array([0, 1]))
    twin = copy.deepcopy((model, optimizer))
    with pytest.raises(error, match=words):
        step(x, y)
    for run in (step, trainer(*twin)):
        run(np.ones((2, 2)), np.array([2, 1]))
    for name, weights in twin[0].state_dict().items():
        assert_allclose(model.state_dict()[name], weights, atol=1e-6)


def test_a_zero_gradient_contributes_zero_in_native_code(natively):
    gradient = tn.grad(lambda x: np.where(x > 1, np.sqrt(x), 3 * x).sum())
    assert natively(gradient, np.array([-1.0, 0, 4])).tolist() == [3, 3, 0.25]
    f = warmed(gradient, np.array([2.0, 3, 4]))
    with np.errstate(invalid="ignore"):
        assert f(np.array([-1.0, 0, 4])).numpy().tolist() == [3, 3, 0.25]


@pytest.mark.parametrize("inside", [True, False])
def test_a_head_with_no_labels_stays_still(inside):
    model = nn.Linear(1, 1)
    optimizer = optim.AdamW(model.parameters())

    def gradient(x, y):
        optimizer.zero_grad()
        losses.mse(model(x), y).backward()

    f = tn.jit(trainer(model, optimizer, losses.mse) if inside else gradient)
    for label in [1, 1, 1, np.nan, 1, np.nan, 1]:
        before = model.weight.item()
        f(ONE[None], ONE * label)
        if not inside:
            optimizer.step()
        assert (model.weight.item() == before) == np.isnan(label)
    assert f.native_calls == 5


def test_a_result_never_loses_its_gradient_quietly():
    model = nn.Linear(1, 1)
    with pytest.raises(RuntimeError, match="keeps no graph"):
        (warmed(model, ONE)(ONE) + model.bias).sum().backward()


@pytest.mark.filterwarnings("ignore:tn.jit runs")
def test_a_compiled_function_can_be_differentiated():
    slope = tn.grad(tn.jit(lambda x: x**3))
    assert [slope(2.0).item() for _ in range(5)] == [12] * 5


class Doubler(nn.Module):
    def __init__(self, k):
        self.k = Tensor(k)

    @tn.jit
    def forward(self, x):
        return {"y": x * self.k, "more": (None, [1])}


def test_methods_nested_results_and_pickling():
    two, three = Doubler(2.0), pickle.loads(pickle.dumps(Doubler(3.0)))
    for _ in range(4):
        assert (two(ONE)["y"].item(), three(ONE)["y"].item()) == (2, 3)
    assert two(ONE)["more"] == (None, [1])


def test_threads_may_share_a_compiled_function():
    f, wrong = warmed(lambda x: (x @ x).sum(), np.ones((40, 40))), []

    def work(k):
        wrong.extend(k for _ in range(200) if f(np.full((40, 40), k)).item() != 64000 * k * k)

    workers = [threading.Thread(target=work, args=(float(k),)) for k in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert not wrong


def test_source_shows_the_fused_program():
    f = tn.jit(lambda x: tn.tanh(x @ x + 1))
    with pytest.raises(tn.CompileError, match="Call the function first"):
        _ = f.source
    f(np.eye(2))
    assert f.source.splitlines() == [
        "input x0: float64[2, 2]",
        "matmul:",
        "    t0: float64[2, 2] = x0 @ x0",
        "loop over [2, 2]:",
        "    t1 = t0 + 1.0",
        "    t2: float64[2, 2] = tanh(t1)",
        "return t2",
    ]
