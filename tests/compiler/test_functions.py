"""Every function in the catalogue, and its gradient, compiled and then given other numbers."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.engine.catalogue import DIFFERENTIABLE, function_of, inputs_for
from tinygrad_nn.engine.trees import leaves


@pytest.mark.filterwarnings("ignore:tn.jit runs")
@pytest.mark.parametrize("formula", DIFFERENTIABLE)
def test_compiled_values_and_gradients_equal_eager_ones(formula):
    function, letters = function_of(formula)

    def total(*inputs):
        return sum((y * y).sum() for y in leaves(function(*inputs)))

    def everything(*inputs):
        return leaves([function(*inputs), tn.grad(total, range(len(letters)))(*inputs)])

    compiled = tn.jit(everything)
    for seed in (0, 0, 0, 1, 2):
        inputs = [tn.Tensor(x) for x in inputs_for(formula, seed)]
        for got, want in zip(compiled(*inputs), everything(*inputs), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-11, strict=True)
    assert compiled.native_calls or "extract" in formula  # whose length is read from the data
