import copy
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from tinygrad_nn import Tensor, losses, nn, optim

OPTIONS = {
    "SGD": {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1, "nesterov": True},
    "RMSprop": {"alpha": 0.8, "eps": 0.1, "weight_decay": 0.1, "momentum": 0.5, "centered": True},
    "Adam": {"betas": (0.7, 0.9), "eps": 0.1, "weight_decay": 0.1, "amsgrad": True},
    "AdamW": {"betas": (0.7, 0.9), "eps": 0.1, "weight_decay": 0.3, "amsgrad": True},
}
SETTINGS = [
    (name, {key: options[key] for key in keys} | ({"lr": 0.05} if keys else {}))
    for name, options in OPTIONS.items()
    for count in range(len(options) + 1)
    for keys in itertools.combinations(options, count)
    if "nesterov" not in keys or ("momentum" in keys and "dampening" not in keys)
]


def T(value):
    return Tensor(value, requires_grad=True)


def everything_in(opt):
    tensors = [*opt.params, opt.steps, *(t for state in opt.state for t in state.values())]
    return [tensor.numpy() for tensor in tensors]


def descend(opt, loss):
    value = loss()
    opt.zero_grad()
    value.backward()
    opt.step()


@pytest.mark.parametrize(("name", "options"), SETTINGS, ids=str)
def test_steps_are_those_of_pytorch(name, options):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    starts = [rng.normal(size=shape) for shape in [(2, 3), (), (4,), (90, 90)]]
    starts.append(rng.normal(size=3).astype(np.float32))
    ours, theirs = list(map(T, starts)), [torch.tensor(x, requires_grad=True) for x in starts]
    opts = getattr(optim, name)(ours, **options), getattr(torch.optim, name)(theirs, **options)
    for step in range(8):
        for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            absent = i == 2 and step in (0, 5)
            a.grad = None if absent else rng.normal(size=a.shape) / (1 + step)
            b.grad = None if absent else torch.tensor(a.grad.numpy())
        for opt in opts:
            opt.step()
    for a, b in zip(ours, theirs, strict=True):
        tolerance = 1e-12 if a.dtype == float else 1e-5
        assert_allclose(a.numpy(), b.detach().numpy(), rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("limit", [0.5, 100])
def test_clipping_is_that_of_pytorch(limit):
    torch = pytest.importorskip("torch")
    ours, theirs = [T([0, 0]), T(0), T(0)], [torch.zeros(2), torch.zeros(())]
    for a, b, grad in zip(ours, theirs, ([3.0, 4.0], 12.0), strict=False):
        a.grad, b.grad = grad, torch.tensor(grad)
    assert optim.clip_grad_norm(ours, limit).item() == torch.nn.utils.clip_grad_norm_(theirs, limit)
    for a, b in zip(ours, theirs, strict=False):
        assert_allclose(a.grad.numpy(), b.grad.numpy(), rtol=1e-6)


def test_tied_weights_take_one_step():
    w = T(1)
    descend(optim.SGD([w, w], lr=0.1), lambda: 2 * w)
    assert w.item() == pytest.approx(0.8)


def test_the_rate_may_be_reassigned_or_scheduled():
    w = T(1)
    opt = optim.SGD([w], lr=0.1)
    for lr in (0.1, 0.1, 0.1, 0.01, lambda step: step / 100):
        opt.lr = lr
        descend(opt, lambda: w * 1)
    assert w.item() == pytest.approx(0.69 - 0.04)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_resumes_on_its_own(clone):
    w = T(1)
    opt = optim.SGD([w], lr=0.1, momentum=0.9)
    for step in range(4):
        if step == 2:
            original, (w, opt) = w, clone((w, opt))
        descend(opt, lambda w=w: w**2 / 2)
    assert (w.item(), original.item()) == pytest.approx((0.2268, 0.72))


@pytest.mark.parametrize("fault", ["nan", "inf", "schedule", "update"])
@pytest.mark.parametrize("name", OPTIONS)
def test_a_failed_step_changes_nothing(name, fault):
    a, b = T([1, 2]), T(np.float32([3, 4, 5]))
    opt = getattr(optim, name)([a, b])
    descend(opt, lambda: a.sum() * b.sum())
    before, update = everything_in(opt), opt.update
    if fault == "schedule":
        opt.lr = lambda step: -1.0
    elif fault == "update":
        opt.update = lambda w, *rest: update(w, *rest) if w.dtype == float else 1 / 0
    else:
        b.grad = [float(fault), 1, 1]
    with pytest.raises((ArithmeticError, ValueError), match=r"not finite|scheduled|by zero"):
        opt.step()
    assert_equal(everything_in(opt), before)


def test_huge_finite_gradients_are_not_taken_for_infinite():
    w = T(np.float32([0, 0]))
    w.grad = [3e38, 3e38]
    optim.SGD([w], lr=1e-30).step()
    assert_allclose(w.numpy(), -3e8, rtol=1e-6)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_head_with_no_labels_is_left_alone(name):
    trunk, seen, unseen = nn.Linear(2, 2), nn.Linear(2, 1), nn.Linear(2, 1)
    opt = getattr(optim, name)(nn.Sequential(trunk, seen, unseen).parameters(), weight_decay=0.1)

    def loss(label):
        hidden = trunk([[1.0, 2.0]])
        return losses.mse(seen(hidden), [1]) + losses.mse(unseen(hidden), [label])

    descend(opt, lambda: loss(1))
    before = [layer.weight.tolist() for layer in (trunk, seen, unseen)]
    descend(opt, lambda: loss(np.nan))
    moved = [a.weight.tolist() != b for a, b in zip((trunk, seen, unseen), before, strict=True)]
    assert moved == [True, True, False]


@pytest.mark.parametrize("backward", [False, True])
def test_a_loss_that_is_never_stepped_leaves_no_trace(backward):
    w = T([1.0])
    unused = losses.mse(w, [np.nan])
    if backward:
        unused.backward()
    descend(optim.SGD([w], lr=0.1, weight_decay=1), lambda: losses.mse(w, [1]))
    assert w.item() == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optim.SGD([]), "no parameters"),
        (lambda: optim.SGD([T(1) * 2]), "leaf"),
        (lambda: optim.SGD([np.ones(2)]), "leaf"),
        (lambda: optim.SGD([T(1)], lr=-1), "lr must be"),
        (lambda: optim.SGD([T(1)], nesterov=True), "momentum"),
        (lambda: optim.Adam([T(1)], betas=(0.9, 1)), "betas"),
        (lambda: optim.clip_grad_norm([T(1)], np.nan), "limit"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
