"""The picture of a multi-task loss."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.pictures.markup import number

X, TARGETS = tn.datasets.penguins()


def penguin_net(weights=None, **options):
    heads = {
        "species": nn.Multiclass(3),
        "sex": nn.Binary(**options),
        "body_mass_g": nn.Regression(),
    }
    trunk = nn.Sequential(nn.Standardize(), nn.MLP([3, 8], output="tanh"))
    return nn.MultiTaskNet(trunk, heads, weights).prepare(X, TARGETS)


def test_shares_and_cosines_match_separate_backward_passes(words):
    weights = {"species": 0.25, "sex": 0.25, "body_mass_g": 0.5}
    net, pulls = penguin_net(weights), {}
    text = words(tn.draw(net.loss(X, TARGETS)))
    for name, loss in net.losses(X, TARGETS).items():
        parts = tn.gradients(weights[name] * loss, net.trunk.parameters())
        pulls[name] = np.concatenate([part.numpy().ravel() for part in parts])
    norms = {name: np.linalg.norm(pull) for name, pull in pulls.items()}
    for name, size in norms.items():
        assert f"{name} {number(size)} {size / sum(norms.values()):.0%}" in text
    cosine = pulls["species"] @ pulls["sex"] / norms["species"] / norms["sex"]
    assert f"species and sex {cosine:+.2f}".replace("-", "−") in text


@pytest.mark.parametrize("weights", [None, "uncertainty", "pcgrad"])
def test_labels_present_are_counted(weights, words):
    text = words(tn.draw(penguin_net(weights).loss(X, TARGETS)))
    assert "333 of 342 labelled" in text and text.count("342 of 342 labelled") == 2


def test_weights_do_not_change_the_count_of_labels(words):
    loss = penguin_net(class_weight="balanced").loss(X, TARGETS, weight=np.full(342, 2.0))
    assert "333 of 342 labelled" in words(tn.draw(loss))


def test_a_head_with_no_label_pulls_nothing(words):
    text = words(tn.draw(penguin_net().loss(X, {**TARGETS, "sex": [None] * 342})))
    assert "0 of 342 labelled" in text and "sex 0 0%" in text and "and sex" not in text


def test_a_tiny_share_is_not_called_zero(words):
    net = penguin_net({"species": 1, "sex": 1e-6, "body_mass_g": 1})
    assert "<1%" in words(tn.draw(net.loss(X, TARGETS)))


def test_a_frozen_trunk_and_a_worksheet_show_no_shares(words):
    net = penguin_net()
    assert "%" not in words(tn.draw(net.loss(X, TARGETS), worksheet=True))
    net.trunk.freeze()
    assert "the trunk is frozen" in words(tn.draw(net.loss(X, TARGETS)))


def test_a_head_expands_by_its_name(words):
    text = words(tn.draw(penguin_net().loss(X, TARGETS), expand="sex"))
    assert "heads.sex Binary" in text and "species head" in text and "sex head" not in text


def test_steps_through_a_network_give_its_rules():
    lines = [line for step in tn.draw(penguin_net().loss(X, TARGETS)).steps for line in step.lines]
    assert "∂loss/∂W₁ = Xᵀ(∂loss/∂A₁),   ∂loss/∂b₁ = Σ_rows(∂loss/∂A₁)" in lines
    assert any(line.startswith("∂loss/∂A₂ = ") and "softmax(A₂) − T₁" in line for line in lines)


def test_a_deep_trunk_folds_but_the_tasks_stay(words):
    heads = {"species": nn.Multiclass(3), "sex": nn.Binary(), "body_mass_g": nn.Regression()}
    net = nn.MultiTaskNet(nn.MLP([3] + [8] * 30), heads).prepare(X, TARGETS)
    text = words(tn.draw(net.loss(X, TARGETS)))
    assert "layers folded" in text and all(f"{name} head" in text for name in heads)


def test_many_heads_fold(words):
    targets = {f"task {i}": X[:, 0] * i for i in range(1, 31)}
    net = nn.MultiTaskNet(nn.MLP([3, 4]), {name: nn.Regression() for name in targets})
    text = words(tn.draw(net.prepare(X, targets).loss(X, targets)))
    assert "the other heads folded" in text and "the 8 largest of 30" in text
