"""An eager and a compiled twin go through the same random changes, and must never differ."""

import copy

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim

OPTIMIZERS = [
    lambda params: optim.AdamW(params, lr=0.01, eps=1e-3),
    lambda params: optim.SGD(params, lr=0.05, momentum=0.9),
]


class Trainer:
    def __init__(self, make_optimizer):
        self.model = nn.MLP([3, 5, 4], "tanh", dropout=0.2, dtype=np.float64)
        self.optimizer = make_optimizer(self.model.parameters())
        self.shift, self.penalty = np.zeros(3), 0.0
        self.kept = []

    def step(self, x, y, scale):
        loss = losses.cross_entropy(self.model(x + self.shift), y) * scale
        if x.sum() > 0:
            loss = loss + self.penalty * losses.l2(self.model.parameters())
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss


class Twins(RuleBasedStateMachine):
    @initialize(make_optimizer=st.sampled_from(OPTIMIZERS))
    def start(self, make_optimizer):
        tn.seed(0)
        eager = Trainer(make_optimizer)
        self.twins = eager, copy.deepcopy(eager)
        self.steps = eager.step, tn.jit(self.twins[1].step)
        self.initial = eager.model.state_dict()
        self.rng, self.kept = np.random.default_rng(0), ([], [])

    def call(self, x, y, scale=1.0):
        seed, outcomes = int(self.rng.integers(1000)), []
        for step, twin, kept in zip(self.steps, self.twins, self.kept, strict=True):
            tn.seed(seed)
            try:
                kept += [step(x, y, scale), twin.model.layers[1].weight.grad]
                outcomes.append(None)
            except (ValueError, FloatingPointError) as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1]

    def batch(self, rows=6):
        return self.rng.normal(size=(rows, 3)), self.rng.integers(4, size=rows).astype(float)

    def change(self, function):
        """Make a change while native code is in use, and go on until it is in use again."""
        for twin in self.twins:
            function(twin)
        before = self.steps[1].native_calls
        for _ in range(6):
            self.call(*self.batch())
        assert self.steps[1].native_calls > before

    @rule(rows=st.sampled_from([6, 2]), scale=st.sampled_from([1.0, 0.5]), gaps=st.integers(0, 6))
    def train(self, rows, scale, gaps):
        for _ in range(3):
            x, y = self.batch(rows)
            y[:gaps] = np.nan
            self.call(x, y, scale)

    @rule(label=st.sampled_from([0, 4, 0.5]), feature=st.sampled_from([0, np.nan]))
    def bad_batch(self, label, feature):
        x, y = self.batch()
        x[1, 1], y[2] = feature, label
        self.call(x, y)

    @rule(lr=st.sampled_from([0.0, 0.02, lambda step: 0.1 / (1 + step)]))
    def set_rate(self, lr):
        self.change(lambda twin: setattr(twin.optimizer, "lr", lr))

    @rule(number=st.sampled_from([0.0, 0.01, 0.3]), where=st.integers(0, 3))
    def set_number(self, number, where):
        changes = [
            lambda twin: setattr(twin, "penalty", number),
            lambda twin: setattr(twin.model.dropout, "p", number),
            lambda twin: setattr(twin.optimizer, "weight_decay", number),
            lambda twin: twin.shift.fill(number),
        ]
        self.change(changes[where])

    @rule(on=st.booleans())
    def set_training(self, on):
        self.change(lambda twin: twin.model.train(on))

    @rule(on=st.booleans())
    def freeze(self, on):
        self.change(lambda twin: twin.model.layers[0].freeze(on))

    @rule(activation=st.sampled_from([tn.tanh, tn.sigmoid]))
    def set_activation(self, activation):
        self.change(lambda twin: setattr(twin.model, "activation", activation))

    @rule(how=st.integers(0, 3))
    def set_weights(self, how):
        changes = [
            lambda twin: twin.model.load_state_dict(self.initial),
            lambda twin: twin.model.layers[0].bias.data.fill(0.1),
            lambda twin: setattr(twin.model.layers[1].bias, "data", np.arange(4.0)),
            lambda twin: twin.step(np.ones((1, 3)), np.zeros(1), tn.seed(1) or 1),
        ]
        self.change(changes[how])

    @invariant()
    def twins_agree(self):
        tensors = [
            [*t.model.parameters(), *kept] for t, kept in zip(self.twins, self.kept, strict=True)
        ]
        for eager, compiled in zip(*tensors, strict=True):
            assert_allclose(compiled.numpy(), eager.numpy(), rtol=1e-8, atol=1e-10)


TestTwins = pytest.mark.filterwarnings("ignore:tn.jit runs")(Twins.TestCase)
TestTwins.settings = settings(max_examples=10, stateful_step_count=12)
