"""`gradcheck` and `detect_anomaly`."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses, nn
from tinygrad_nn.engine import random


@tn.primitive(lambda g, y, x: g * x)
def bad_square(x):
    return x * x


def test_float32_passes_and_a_wrong_rule_fails():
    x = Tensor(np.float32(3), requires_grad=True, name="x")
    assert "match" in str(tn.gradcheck(lambda x: x * x, x))
    with pytest.raises(tn.GradientError, match=r"x: backpropagation gives 3, .* give 6"):
        tn.gradcheck(bad_square, x)
    assert x.dtype == np.float32 and x.item() == 3 and x.grad is None


def test_the_first_wrong_rule_is_named():
    with pytest.raises(tn.GradientError, match="bad_square for input 0, which made z"):
        tn.gradcheck(lambda x: np.sin(bad_square(np.tanh(x)).named("z")), [1, 2])


def test_one_slightly_wrong_entry_among_many_is_found():
    error = np.ones((100, 100))
    error[61, 7] = 1.01
    wrong = tn.primitive(lambda g, y, x: g * np.cos(x) * error)(np.sin)
    with pytest.raises(tn.GradientError, match=r"input 1\['w'\] at index \[61, 7\]"):
        tn.gradcheck(lambda k, p: k * wrong(p["w"]).sum(), 2.0, {"w": np.full((100, 100), 0.5)})


@pytest.mark.parametrize(
    "rule", [lambda g, y, x: g, lambda g, y, x: np.ones(3), lambda g, y, x: g * np.nan]
)
def test_a_rule_that_misplaces_or_ignores_the_gradient_fails(rule):
    with pytest.raises(tn.GradientError):
        tn.gradcheck(tn.primitive(rule)(lambda x: x[::-1]), [1.0, 2.0, 3.0])


@pytest.mark.parametrize("scale", [1e-12, 1e-4, 1e9])
def test_the_verdict_does_not_depend_on_scale(scale):
    tn.gradcheck(np.log, [scale, 2 * scale])
    tn.gradcheck(lambda x: scale * np.exp(x), [1.0, 2.0], atol=0)
    with pytest.raises(tn.GradientError):
        tn.gradcheck(lambda x: scale * bad_square(x), [1.0, 2.0], atol=0)


def test_a_kink_is_no_mistake():
    assert tn.gradcheck(tn.relu, [0.0, 1.0, 1e-7]).kinks >= 1


def test_the_edge_of_a_domain_and_a_vertical_slope_are_no_mistakes():
    assert tn.gradcheck(np.sqrt, [0.0, 1.0]).kinks == tn.gradcheck(np.cbrt, [0.0, 1.0]).kinks == 1
    with pytest.raises(tn.GradientError, match="bad_square"):
        tn.gradcheck(lambda x: bad_square(np.sqrt(x)[1]), [0.0, 1.0])


def test_a_quick_wave_is_no_kink():
    assert tn.gradcheck(lambda x: np.sin(1e4 * x), [1.0, 2.0]).kinks == 0


@pytest.mark.parametrize("x", [1.0, [0.5, 1.0], [0.5, 1.0, 2.0, 3.0]])
def test_a_gradient_that_is_wrongly_infinite_fails(x):
    wrong = tn.primitive(lambda g, y, x: g * np.cos(x) / (x != 1))(np.sin)
    with pytest.raises(tn.GradientError, match=r"(?s)gives inf.*rule is that of sin"):
        tn.gradcheck(wrong, x)


def test_a_rule_that_changes_the_upstream_gradient_is_named():
    @tn.primitive(lambda g, y, x: np.multiply(g, 2 * x, out=g))
    def square(x):
        return x * x

    with pytest.raises(tn.GradientError, match="rule of square changes g in place"):
        tn.gradcheck(lambda x: square(x) + x, [1.0, 3.0])


def test_a_function_that_closes_over_its_inputs_never_passes_unchecked():
    x = Tensor([1.0, 2.0], requires_grad=True)
    inner = 2 * x
    with pytest.raises(tn.GradientError, match="bad_square"):
        tn.gradcheck(lambda: bad_square(inner), inner)
    with pytest.raises(tn.GradientError, match="does not depend on the inputs"):
        tn.gradcheck(lambda x=3.0: bad_square(x), x)
    tn.gradcheck(np.multiply, x, inner)
    inner.sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_a_cut_graph_and_other_causes_are_named():
    with pytest.raises(tn.GradientError, match="left the graph"):
        tn.gradcheck(lambda x: x * x.detach(), 2.0)
    with pytest.raises(tn.GradientError, match="different results"):
        tn.gradcheck(lambda x: x * np.random.rand(), 2.0)
    with pytest.raises(tn.GradientError, match="not finite"):
        tn.gradcheck(np.log, -1.0)


def test_a_module_is_checked_with_dropout_still_and_left_as_it_was():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm(4), nn.MLP([4, 5, 2], dropout=0.5))
    model.layers[0].freeze()
    X, labels = np.random.default_rng(0).normal(size=(6, 3)), np.arange(6) % 2
    before, luck = model.state_dict(), random.get_state()
    report = tn.gradcheck(lambda: losses.cross_entropy(model(X), labels), model)
    assert [row[0] for row in report.rows] == [name for name, _ in model.named_parameters()]
    tn.gradcheck(lambda x, y: losses.cross_entropy(model(x), y), X, labels)
    with pytest.raises(tn.GradientError, match=r"layers\.0\.weight"):
        tn.gradcheck(lambda model: bad_square(model(X)), model)
    np.testing.assert_equal(model.state_dict(), before)
    assert random.get_state() == luck and not model.layers[0].weight.requires_grad
    assert all(p.grad is None and p.dtype == np.float32 for p in model.parameters())


def test_an_anomaly_in_the_forward_pass_names_the_line():
    x = Tensor([1.0, -2.0], requires_grad=True)
    expected = r"(?s)log made nan at index \[1\]\. Input 0 was -2\.0.*np\.log\(x\) \* 2"
    with pytest.raises(FloatingPointError, match=expected), tn.detect_anomaly():
        np.log(x) * 2
    with pytest.raises(FloatingPointError, match="exp made inf"), tn.detect_anomaly():
        np.exp(x * 1000)


def test_a_gap_in_one_entry_hides_no_anomaly_in_another():
    with (
        pytest.raises(FloatingPointError, match=r"log made nan at index \[1\]"),
        tn.detect_anomaly(),
    ):
        np.log(Tensor([np.nan, -1.0]))
    with (
        pytest.raises(FloatingPointError, match=r"exp made inf at index \[1\]"),
        tn.detect_anomaly(),
    ):
        np.exp(Tensor([np.inf, 1000.0]))


def test_a_zero_gradient_is_no_anomaly_in_higher_derivatives():
    with tn.detect_anomaly():
        second = tn.hessian(lambda x: np.sqrt(x)[1])(np.array([0.0, 4.0]))
        assert second.tolist() == [[0, 0], [0, -1 / 32]]
        with pytest.raises(FloatingPointError, match="rule of sqrt"):
            tn.hessian(np.sqrt)(0.0)


def test_an_anomaly_in_the_backward_pass_names_the_forward_line():
    x = Tensor([0.0, 1.0], requires_grad=True)
    with tn.detect_anomaly():
        root = np.sqrt(x)
        with pytest.raises(FloatingPointError, match=r"(?s)rule of sqrt.*inf.*root = np\.sqrt"):
            root.sum().backward()
    assert x.grad is None


def test_gaps_masks_and_branches_not_taken_are_no_anomaly():
    x = Tensor([0.0, 1.0, 2.0], requires_grad=True)
    with tn.detect_anomaly():
        masked = tn.softmax(np.where([True, True, False], x, -np.inf))
        total = losses.mse(x, [1, np.nan, 1]) + np.sqrt(x)[1] + masked[0]
        (total + np.linalg.norm(x * 0) + np.std(x * 0)).backward()
    assert np.isfinite(x.grad).all()
