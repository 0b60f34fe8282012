import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses

inf, nan = np.inf, np.nan
rng = np.random.default_rng(0)
SCORES, WEIGHT = 2 * rng.normal(size=(6, 3)), rng.uniform(size=6)
CASES = {  # the loss, its targets, its options, PyTorch's version
    "mse": (losses.mse, rng.normal(size=(6, 3)), {}, "mse_loss"),
    "mae": (losses.mae, rng.normal(size=(6, 3)), {}, "l1_loss"),
    "huber": (losses.huber, rng.normal(size=(6, 3)), {"delta": 1.5}, "huber_loss"),
    "hinge": (losses.hinge, rng.choice([-1.0, 1.0], (6, 3)), {}, None),
    "binary": (
        losses.binary_cross_entropy,
        rng.uniform(size=(6, 3)),
        {},
        "binary_cross_entropy_with_logits",
    ),
    "classes": (losses.cross_entropy, np.array([0, 2, 1, 1, 0, 2]), {}, "cross_entropy"),
    "probabilities": (losses.cross_entropy, rng.dirichlet([1, 1, 1], 6), {}, "cross_entropy"),
}


def value_and_grad(loss, scores, *args, **options):
    value, grad = tn.value_and_grad(lambda s: loss(s, *args, **options).sum())(np.asarray(scores))
    return value.item(), grad.numpy()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_those_of_pytorch(name, reduction, weighted):
    torch = pytest.importorskip("torch")
    loss, targets, options, theirs = CASES[name]
    s, t, F = torch.tensor(SCORES, requires_grad=True), torch.tensor(targets), torch.nn.functional
    if theirs is None:
        expected = F.margin_ranking_loss(s, 0 * s, t, margin=1, reduction="none")
    else:
        expected = getattr(F, theirs)(s, t, reduction="none", **options)
    weight = torch.tensor(WEIGHT if weighted else np.ones(6)).reshape(6, *[1] * (expected.ndim - 1))
    expected = expected * weight
    if reduction != "none":
        expected = expected.sum() / (weight.expand_as(expected).sum() if reduction == "mean" else 1)
    expected.sum().backward()
    scores = Tensor(SCORES, requires_grad=True)
    found = loss(scores, targets, reduction, WEIGHT if weighted else None, **options)
    found.sum().backward()
    assert_allclose(found.numpy(), expected.detach().numpy(), rtol=1e-12, strict=True)
    assert_allclose(scores.grad.numpy(), s.grad.numpy(), atol=1e-14)


@pytest.mark.parametrize("name", CASES)
def test_a_missing_label_is_as_if_its_row_were_not_there(name):
    loss, targets, *_ = CASES[name]
    gappy, scores = targets.astype(float), SCORES.copy()
    gappy[:2], scores[0] = nan, inf
    with np.errstate(invalid="ignore"):
        value, grad = value_and_grad(loss, scores, gappy, weight=WEIGHT)
    expected, rest = value_and_grad(loss, SCORES[2:], targets[2:], weight=WEIGHT[2:])
    assert value == pytest.approx(expected)
    assert_allclose(grad, np.vstack([np.zeros((2, 3)), rest]))
    value, grad = value_and_grad(loss, SCORES, gappy * nan)
    assert value == 0 and not grad.any()


@pytest.mark.parametrize("name", CASES)
def test_float32_stays_float32_and_second_derivatives_are_right(name):
    loss, targets, *_ = CASES[name]
    assert loss(SCORES.astype(np.float32), targets.tolist(), weight=WEIGHT).dtype == np.float32
    tn.gradcheck(tn.grad(lambda s: loss(s, targets) ** 2), SCORES)


def test_a_column_pairs_with_a_row():
    assert (
        losses.mse([[1], [2], [3]], [1, 2, 3]).item() == losses.mse([1, 2], [[1], [2]]).item() == 0
    )
    assert losses.cross_entropy([[1, 2]], [[1]]).item() == losses.cross_entropy([1, 2], 1).item()


@pytest.mark.parametrize("targets", [[[0, 1, 0]], [1]])
def test_a_masked_class_gets_no_gradient(targets):
    value, grad = value_and_grad(losses.cross_entropy, [[-inf, 0, 0]], targets)
    assert value == pytest.approx(np.log(2)) and grad.tolist() == [[0, -0.5, 0.5]]


@pytest.mark.filterwarnings("error")
def test_extreme_scores_give_finite_losses():
    value, grad = value_and_grad(losses.binary_cross_entropy, [1e4, -1e4, inf, -inf], [0, 0, 1, 0])
    assert value == 2500 and grad.tolist() == [0.25, 0, 0, 0]
    assert losses.binary_cross_entropy([40.0], [1]).item() == pytest.approx(np.exp(-40), abs=0)
    value, grad = value_and_grad(losses.cross_entropy, [[1e4, -1e4]], [1])
    assert value == 2e4 and grad.tolist() == [[1, -1]]


@pytest.mark.parametrize(
    ("loss", "arguments", "message"),
    [
        (losses.mse, (np.ones((3, 2)), np.ones(2)), "never broadcast"),
        (losses.mse, ([1], [1], "avg"), "'mean', 'sum' or 'none'"),
        (losses.mse, ([1, 2], [1, 2], "mean", [1]), "one number for each row"),
        (losses.mse, ([1, 2], [1, 2], "mean", [1, -1]), "weight -1 in row 1"),
        (losses.huber, ([1], [1], "mean", None, 0), "delta above 0"),
        (losses.hinge, ([1, 1], [1, 2]), "target 2 in row 1"),
        (losses.binary_cross_entropy, ([-3], [-1]), "target -1 in row 0"),
        (losses.cross_entropy, ([[1, 2, 3]], [3]), "class 3 in row 0.*subtract 1"),
        (losses.cross_entropy, ([[1, 2, 3]], [-1]), "class -1 in row 0"),
        (losses.cross_entropy, ([[1, 2, 3]], [0.5]), "class 0.5 in row 0"),
        (losses.cross_entropy, ([[1, 2, 3]], [0, 1]), "class number for each row"),
        (losses.cross_entropy, ([[2], [-1]], [0, 0]), "binary_cross_entropy"),
        (losses.cross_entropy, ([[1, 2]], [[1, 1]]), "the sum 2 in row 0"),
        (losses.cross_entropy, ([[1, 2]], [[2, -1]]), "target -1 in row 0"),
        (losses.cross_entropy, ([[1, 2]], [[1, nan]]), "all NaN"),
        (losses.l2, ([],), "no parameters"),
    ],
)
def test_bad_input_is_named(loss, arguments, message):
    with pytest.raises(ValueError, match=message):
        loss(*arguments)


def test_penalties_add_up_all_entries():
    params = [Tensor([1.0, -2.0], True), Tensor(3.0, True)]
    assert (losses.l1(params).item(), losses.l2(iter(params)).item()) == (6, 14)
    losses.l1(params[0]).backward()
    assert params[0].grad.tolist() == [1, -1]
