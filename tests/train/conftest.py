import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn


@pytest.fixture(scope="session")
def penguins():
    return tn.datasets.penguins()


@pytest.fixture
def penguin_net():
    def make(weights=None, dropout=0.0, dtype=np.float32, seed=0, **heads):
        tn.seed(seed)
        layers = nn.MLP([3, 16, 16], output="relu", dropout=dropout, dtype=dtype)
        usual = {"species": nn.Multiclass(3), "sex": nn.Binary(), "body_mass_g": nn.Regression()}
        return nn.MultiTaskNet(nn.Sequential(nn.Standardize(), layers), usual | heads, weights)

    return make
