"""The NumPy function that `explain` writes gives what `backward()` gives."""

import inspect

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.engine.catalogue import DIFFERENTIABLE, function_of, inputs_for
from tinygrad_nn import Tensor, losses, nn
from tinygrad_nn.engine import as_tensor, trees
from tinygrad_nn.engine.ops.activations import ACTIVATIONS


def compiled(explanation):
    namespace = {}
    exec(explanation.python, namespace)
    return namespace["gradients"]


def assert_matches_backward(y, explanation=None, rtol=1e-8):
    """Compare the gradients of `y` with those from the function of `explanation`, or its own."""
    own = tn.explain(y)
    found = compiled(explanation or own)(**own.leaves)
    y.sum().backward()
    assert found
    for name, gradient in found.items():
        expected = own.tensors[name].grad.numpy()
        assert np.shape(gradient) == expected.shape
        np.testing.assert_allclose(gradient, expected, rtol=rtol, atol=rtol, err_msg=own.python)


def leaf(name, *shape, seed=0):
    values = np.random.default_rng([seed, *name.encode()]).uniform(0.2, 0.9, shape)
    return Tensor(values, requires_grad=True, name=name)


UNARY = [
    np.tanh,
    np.sin,
    tn.sigmoid,
    tn.softplus,
    lambda a: tn.relu(a - 0.5),
    lambda a: -a,
    lambda a: 1 - a,
    lambda a: 2 * a / 3,
    lambda a: a**2,
    lambda a: abs(a - 0.4),
    lambda a: (a * a + 1) ** -1.5,
    lambda a: 1 / (a * a + 1),
    lambda a: np.log(tn.sigmoid(a)),
    lambda a: np.log(1 - tn.sigmoid(np.tanh(a))),
    lambda a: a.T,
    lambda a: a.sum(),
    lambda a: a.mean(),
    lambda a: np.where(a > 0.6, np.sqrt(a - 0.6), a),
    lambda a: (a > 0.5) * a - (a > 0.3),
    lambda a: np.broadcast_to(a, (3, 3)),
    lambda a: a.sum(axis=-1, keepdims=True) if a.ndim else a,
    lambda a: a.max(axis=0) if a.ndim else a,
    lambda a: a[[0, 0, -1]] if a.ndim else a[None],
    lambda a: a[::-1] if a.ndim else a,
    lambda a: np.log(tn.softmax(a)) if a.ndim else a,
    lambda a: tn.log_softmax(a) if a.ndim else a,
]
BINARY = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / (b * b + 1),
    lambda a, b: tn.sigmoid(a) ** np.tanh(b),
    lambda a, b: np.maximum(a, b + 0.01),
    lambda a, b: np.where(a > 0.55, a, b),
    lambda a, b: a @ b if a.shape[-1:] == b.shape[:1] != () else b * a,
    lambda a, b: np.concatenate([a.ravel(), b.ravel()])[-1:],
]
picks = st.integers(0, 30)
programs = st.lists(
    st.tuples(st.sampled_from(UNARY), picks) | st.tuples(st.sampled_from(BINARY), picks, picks),
    min_size=2,
    max_size=12,
)


def run(program, seed):
    pool = [leaf("s", seed=seed), leaf("v", 3, seed=seed), leaf("c", 3, 1, seed=seed)]
    pool += [leaf("M", 3, 3, seed=seed)]
    for function, *places in program:
        pool.append(function(*(pool[-1 - place % len(pool)] for place in places)))
    return sum(x.sum() for x in pool[-3:]) * 1.5


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=300)
@given(programs)
def test_random_graphs_on_the_values_seen_and_on_new_ones(program):
    explanation = tn.explain(run(program, seed=0))
    assert str(explanation) and explanation.latex
    assert_matches_backward(run(program, seed=0), explanation)
    assert_matches_backward(run(program, seed=1), explanation)


def catalogued(formula, seed):
    function, letters = function_of(formula)
    inputs = [
        Tensor(x, True, name) for name, x in zip(letters, inputs_for(formula, seed), strict=True)
    ]
    return sum(np.sin(as_tensor(y) * 1.0).sum() for y in trees.leaves(function(*inputs))) * leaf(
        "K"
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("formula", DIFFERENTIABLE)
def test_every_function_is_explained_and_drawn(formula):
    y = catalogued(formula, seed=0)
    explanation = tn.explain(y)
    assert "dy/dK" in str(explanation).replace("dloss", "dy") and "aligned" in explanation.latex
    assert "digraph" in tn.draw(y).source
    if "extract" not in formula:  # its result's size depends on the data
        y = catalogued(formula, seed=1)
    assert_matches_backward(y, explanation)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_need_only_numpy(name):
    assert "tinygrad_nn" not in tn.explain(ACTIVATIONS[name](leaf("x", 3)) ** 2).python


@pytest.mark.parametrize("loss", ["mse", "mae", "huber", "hinge", "binary_cross_entropy"])
def test_losses_with_a_missing_label(loss):
    targets = Tensor([1.0, np.nan, 0.0], name="t")
    assert_matches_backward(getattr(losses, loss)(leaf("s", 3), targets))


def test_a_convolutional_network():
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm(2), tn.relu, nn.MaxPool2d(2), nn.Flatten()
    model = nn.Sequential(*layers, nn.Dropout(), nn.Linear(8, 3), nn.LayerNorm(3))
    images = np.random.default_rng(0).normal(size=(4, 1, 6, 6))
    assert_matches_backward(losses.cross_entropy(model(images), [0, 1, 2, 0]), rtol=1e-4)


def test_unnamed_arrays_are_arguments():
    w = leaf("w", 2)
    explanation = tn.explain((np.array([123.0, 456.0]) * w * Tensor(789.0)).sum())
    assert not any(digits in explanation.python for digits in ("123", "456", "789"))
    assert list(inspect.signature(compiled(explanation)).parameters) == ["c1", "w", "c2"]


def test_named_labels_can_be_replaced():
    scores, labels = leaf("scores", 2, 3), Tensor([0, 2], name="labels")
    gradients = compiled(tn.explain(losses.cross_entropy(scores, labels, reduction="sum")))
    found = gradients(scores=np.zeros((2, 3)), labels=[1, 1])["scores"]
    np.testing.assert_allclose(found, [[1 / 3, -2 / 3, 1 / 3]] * 2)


def test_the_function_assumes_nothing_about_the_targets():
    def loss(targets):
        return -(Tensor(targets, name="T") * np.log(tn.softmax(leaf("S", 1, 2)))).sum()

    assert_matches_backward(loss([[2.0, 3.0]]), tn.explain(loss([[0.0, 1.0]])))


def test_a_mean_refuses_another_batch_size_but_a_sum_takes_it():
    x = leaf("x", 4)
    assert compiled(tn.explain((x**2).sum()))(x=[1.0, 2.0])["x"].tolist() == [2, 4]
    with pytest.raises(ValueError, match="new shapes"):
        compiled(tn.explain((x**2).mean()))(x=np.ones(2))


def test_a_gradient_that_counts_the_rows_refuses_another_batch_size():
    gradients = compiled(tn.explain((Tensor(np.ones(4), name="x") + leaf("b")).sum()))
    assert gradients(x=np.zeros(4), b=1.0) == {"b": 4}
    with pytest.raises(ValueError, match="new shapes"):
        gradients(x=np.ones(5), b=1.0)


@pytest.mark.parametrize("seen", [[1.0, -2, -3, -4], [1.0, 2, -3, -4]])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x > 0].mean(),
        lambda x: (x[x > 0] ** 2).mean(),
        lambda x: x[x > 0].var() + x.sum(),
        lambda x: np.piecewise(x, [x > 0], [lambda p: p * p.mean(keepdims=True)]),
        lambda x: (x * x)[None, x > 0].sum() * len(x[x > 0]),
    ],
)
def test_a_mask_may_pick_other_entries_but_not_another_number_of_them(function, seen):
    explanation = tn.explain(function(Tensor(seen, True, "x")))
    assert_matches_backward(function(Tensor(seen[::-1], True, "x")), explanation)
    with pytest.raises(ValueError, match="mask picks"):
        compiled(explanation)(**explanation.leaves | {"x": [1.0, 2, 3, -4]})


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.mean(x**2, where=x > 0),
        lambda x: tn.primitive(lambda g, y, x: g * (x > 0) / (x > 0).sum())(positive_mean)(x) ** 2,
    ],
)
def test_a_mean_that_counts_for_itself_follows_any_mask(function):
    explanation = tn.explain(function(Tensor([1.0, -2, -3], True, "x")))
    assert_matches_backward(function(Tensor([1.0, 2, 4], True, "x")), explanation)


def positive_mean(x):
    return x[x > 0].mean()


def test_positions_that_left_the_graph_must_be_passed():
    x = Tensor([1.0, 2, -3], True, "x")
    with pytest.raises(TypeError, match="missing 1 required"):
        compiled(tn.explain((x**2)[np.nonzero(x > 0)].sum()))(x=[-1.0, 2, 3])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_zero_gradient_contributes_zero():
    x, targets = Tensor([-1.0, 0, 4], True, "x"), np.array([0, np.nan, 1])
    assert_matches_backward(np.where(x > 1, np.sqrt(x), 3 * x))
    x.grad = None
    assert_matches_backward(((x - targets) ** 2)[~np.isnan(targets)].mean())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.log(x)[2:].sum(),
        lambda x: (np.sqrt(x) * x)[[2, 2]].sum(),
        lambda x: (lambda r: r[2] * r[3])(np.sqrt(x)),
        lambda x: np.sqrt(tn.relu(x)).sum(),
    ],
)
def test_so_it_does_where_the_recorded_values_were_harmless(function):
    explanation = tn.explain(function(leaf("x", 4)))
    assert_matches_backward(function(Tensor([-1.0, 0, 4, 9], True, "x")), explanation)


@pytest.mark.parametrize(
    "name",
    [
        'i->j {k} "q" <b> & \\N',
        "lambda",
        "np",
        "sigmoid",
        "θ",
        "a\nraise SystemExit",
        "leaves",
        "2",
    ],
)
def test_any_name_stays_a_name(name):
    y = (tn.sigmoid(leaf(name, 2)).named(name + "!") * leaf("x", 2)).sum()
    assert set(compiled(tn.explain(y))(**{name: np.ones(2), "x": np.ones(2)})) == {name, "x"}
    assert_matches_backward(y)


def test_a_leaf_that_changed_between_two_uses():
    w = Tensor(3.0, requires_grad=True, name="w")
    before = w * w
    w.assign(5.0)
    explanation = tn.explain(before + w * w)
    assert compiled(explanation)(**explanation.leaves) == {"w": 16}


def test_a_users_primitive_is_written_out():
    @tn.primitive(lambda g, y, x, k: g * k * np.cos(k * x))
    def wave(x, *, k):
        return np.sin(k * x)

    y = wave(leaf("x", 2), k=3) * wave(leaf("z", 2), k=2)
    assert "np.sin(3 * x)" in tn.explain(y).python
    assert_matches_backward(y)


def test_a_users_primitive_may_share_a_builtin_name():
    @tn.primitive(lambda g, y, a, b: 2 * g, lambda g, y, a, b: g)
    def add(a, b):
        return 2 * a + b

    assert_matches_backward(add(leaf("a"), leaf("b")) ** 2)


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, y, x: g * np.asarray(scipy.special.polygamma(0, x)),
        lambda g, y, x: g * scipy.special.digamma(x),
    ],
)
def test_a_rule_that_runs_on_arrays_only(rule):
    @tn.primitive(rule)
    def log_gamma(x):
        return scipy.special.gammaln(x)

    def y(seed):
        return (log_gamma(leaf("x", 3, seed=seed)) ** 2).sum()

    assert "log_gamma′(x)" in str(tn.explain(y(0)))
    assert_matches_backward(y(1), tn.explain(y(0)))


def test_a_rule_that_branches_is_not_frozen_on_one_side():
    @tn.primitive(lambda g, y, x: g if x > 0 else 0.1 * g)
    def leaky(x):
        return x if x > 0 else 0.1 * x

    explanation = tn.explain(leaky(Tensor(1.0, True, "x")))
    assert_matches_backward(leaky(Tensor(-1.0, True, "x")), explanation)


def test_a_long_chain_needs_no_recursion():
    y = x = leaf("x")
    for _ in range(1500):
        y = np.sin(y) + x
    assert_matches_backward(y)
