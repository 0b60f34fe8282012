"""What the picture of a graph says."""

import re

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses, nn
from tinygrad_nn.pictures.markup import number

ROWS = np.random.default_rng(0).normal(size=(12, 3))


def boxes(picture):
    return len(re.findall(r"id=box\d+", picture.source))


def test_edges_carry_the_chain_rule_and_contributions_add_up(neuron, words):
    text = words(tn.draw(neuron[0]))
    assert "a = tanh(z) value 0.664 gradient 0.828" in text
    assert "∂a/∂z = 1 − a² = 0.559 0.828 × 0.559 = 0.463" in text
    assert "∂s/∂w = 2w = 1.2" in text
    assert "via m 1.389 + via s 0.12 = gradient 1.509" in text


def test_drawing_neither_reads_nor_changes_grad(neuron):
    loss, w = neuron
    before = tn.draw(loss).source
    assert w.grad is None and loss.grad is None
    loss.backward()
    loss.backward()
    w.data -= 1
    with tn.no_grad():
        assert tn.draw(loss).source == before
    assert w.grad.item() == pytest.approx(2 * 1.509, abs=2e-3)


def test_rules_can_be_left_out(neuron, words):
    text = words(tn.draw(neuron[0], rules=False))
    assert "∂a/∂z" not in text and "gradient 1.509" in text


def test_rounded_arithmetic_that_misses_says_so(words):
    y = Tensor(1.0, True, "x") * -2 * 0.7966
    assert "0.797 × (−2) ≈ −1.593" in words(tn.draw(y))


@pytest.mark.parametrize(
    ("value", "written"),
    [(-0.0, "0"), (-1e-9, "−1e−9"), (0.99999, "1"), (1234.5678, "1234.57"), (-np.inf, "−∞")],
)
def test_numbers(value, written):
    assert number(value) == written


def test_an_operand_used_twice_in_one_step_has_one_derivative(words):
    x = Tensor(3.0, True, "x")
    assert "∂y/∂x = 2x = 6 1 × 6 = 6" in words(tn.draw(x * x))


def test_users_primitives_get_formulas(words):
    @tn.primitive(lambda g, y, x: g * 3 * x**2)
    def cube(x):
        return x**3

    @tn.primitive(lambda g, y, x: g * scipy.special.digamma(x))
    def log_gamma(x):
        return scipy.special.gammaln(x)

    text = words(tn.draw(log_gamma(cube(Tensor(1.0, True, "x")).named("c"))))
    assert "∂c/∂x = 3x² = 3" in text
    assert "∂y/∂c = log_gamma′(c) = −0.577" in text


def test_small_arrays_are_grids_and_large_ones_strips(words):
    X, W = Tensor(ROWS, name="X"), Tensor([[1.0], [2.0], [3.0]], True, "W")
    text = words(tn.draw((X @ W).named("A").sum().named("L")))
    assert "∂L/∂W = Xᵀ(∂L/∂A)" in text
    assert "3 × 1 value 1 2 3 gradient " + " ".join(
        f"{s:.3f}" for s in ROWS.sum(0)
    ) in text.replace("−", "-")
    assert "12 × 1" in text and f"norm {number(12**0.5)}" in text


def test_networks_fold_by_module_and_expand_opens_them(words):
    model = nn.MLP([3, 8, 2])
    loss = losses.mse(model(ROWS), ROWS[:, :2])
    assert "Linear 3 → 8 A₁ = XW₁ + b₁" in words(tn.draw(loss))
    for name in ("layers.0", ["layers.0"], model.layers[0], "W1"):
        text = words(tn.draw(loss, expand=name))
        assert "W₁ parameter" in text and "W₂ parameter" not in text
    for name in ("Linear", True):
        assert "W₂ parameter" in words(tn.draw(loss, expand=name))
    with pytest.raises(ValueError, match=r"'layer\.0'.*'layers\.0'"):
        tn.draw(loss, expand=["layer.0"])


def test_an_activation_of_several_operations_is_one_box(words):
    model = nn.MLP([3, 8, 2], "gelu", output="mish")
    assert "= gelu(A₁)" in words(tn.draw(model(ROWS))) and "Y = mish(A₂)" in words(
        tn.draw(model(ROWS))
    )
    assert "8 units, gelu" in words(tn.draw(model))


STEPS = [np.add, np.subtract, np.multiply, lambda a, b: np.tanh(a) / (2 + np.sin(b))]


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9)), min_size=1, max_size=6))
def test_the_printed_arithmetic_is_right_on_random_graphs(steps):
    pool = [Tensor(-0.7, True, "x"), Tensor(1.3, True, "w")]
    for step, pick in steps:
        pool.append(step(pool[-1], pool[pick % len(pool)]))
    line = tn.draw(pool[-1], limit=200).steps[-1].lines[-1].replace("−", "-")
    pool[-1].backward()
    leaf = pool[0] if line.startswith("∂y/∂x") else pool[1]
    assert float(line.split()[-1]) == pytest.approx(leaf.grad.item(), rel=5e-3)
    if "×" in line:
        pairs = re.findall(r"\(?([-\d.e]+)\)? × \(?([-\d.e]+)", line)
        products = [float(a) * float(b) for a, b in pairs]
        assert abs(sum(products) - leaf.grad.item()) <= 0.011 * sum(map(abs, products))


def test_image_and_token_layers_fold_to_one_box_each(words):
    layers = [nn.Conv2d(1, 2, 3), nn.BatchNorm(2), nn.MaxPool2d(2), nn.Flatten(), nn.LayerNorm(8)]
    images = np.random.default_rng(0).normal(size=(4, 1, 6, 6))
    y = nn.Sequential(*layers)(images) * nn.Embedding(5, 8)([0, 1, 4, 1])
    text = words(tn.draw(y))
    assert all(f"{type(layer).__name__} " in text for layer in layers) and "Embedding" in text
    assert "X input 4 × 1 × 6 × 6" in text
    assert boxes(tn.draw(y)) == 9 < boxes(tn.draw(y, expand=True))


def test_a_layers_own_constants_are_neither_inputs_nor_targets(words):
    model = nn.Sequential(nn.Standardize(), nn.Linear(3, 1)).prepare(ROWS)
    text = words(tn.draw(model(Tensor(ROWS, name="X"))))
    assert "H = (X − c₁) / c₂" in text and text.count(" input ") == 1


def test_a_huge_graph_folds_and_says_so(words):
    y = Tensor(0.0, True, "x")
    for step in range(1, 100_001):
        y = (y + 1).named("here") if step == 500 else y + 1
    picture = tn.draw(y, expand="here")
    assert "99,992 of 100,000 operations are folded" in words(picture)
    assert re.search(r"here = v\S+ \+ 1 value 500 gradient 1", words(picture))
    assert boxes(picture) == 11 and "<svg" in picture.svg


def test_a_wide_graph_folds_and_contributions_still_add_up(words):
    w = Tensor(1.0, True, "w")
    picture = tn.draw(np.stack([w * 2 for _ in range(1000)]).sum())
    assert boxes(picture) < 12
    assert re.search(r"(via \S+ 2 \+ ){3}via folded steps 1994 = gradient 2000", words(picture))


def test_limit_decides_when_to_fold():
    y = Tensor(0.0, True)
    for _ in range(30):
        y = y + 1
    assert boxes(tn.draw(y)) == 9 and boxes(tn.draw(y, limit=100)) == 31


def test_a_worksheet_holds_no_answers(neuron, words, tmp_path):
    picture = tn.draw(neuron[0], worksheet=True)
    assert "value 0.664 gradient ______" in words(picture)
    page = picture.save(tmp_path / "sheet.html").read_text("utf-8")
    for answer in ("1.509", "1.389", "0.463", "0.559", "0.828", "2w", "1 − a²"):
        assert answer in words(tn.draw(neuron[0]))
        assert answer not in picture.source
        assert answer not in re.sub(r"<(svg|g|path|polygon|text) [^>]*>", "", page)


def test_a_worksheet_of_a_small_network_gives_its_weights(words):
    model = nn.MLP([1, 2, 1], "relu")
    model.load_state_dict(
        dict(zip(model.state_dict(), [[[2, 3]], [1, -9], [[4], [5]], [6]], strict=True))
    )
    y = model([[2.0]]).sum()
    assert "W₁ value 2 3 gradient 8 0 b₁ value 1 −9 gradient 4 0" in words(tn.draw(y))
    assert "W₂ value 4 5 gradient _____ _____ b₂" in words(tn.draw(y, worksheet=True))


def test_a_worksheet_runs_no_rule():
    @tn.primitive(lambda g, y, x: pytest.fail("the answer was computed"))
    def secret(x):
        return x

    assert "norm ______" in tn.draw(secret(nn.MLP([3, 9, 2])(ROWS)), worksheet=True).source


def test_bad_arguments_are_named(neuron):
    with pytest.raises(TypeError, match="got ndarray"):
        tn.draw(ROWS)
    with pytest.raises(ValueError, match="limit"):
        tn.draw(neuron[0], limit=10**6)
    with pytest.raises(TypeError, match="for drawing a model"):
        tn.draw(neuron[0], example=[1])
    with pytest.raises(TypeError, match="output or loss"):
        tn.draw(nn.MLP([1, 1]), expand=True)
