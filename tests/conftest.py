import pytest
from hypothesis import HealthCheck, settings

import tinygrad_nn as tn

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    tn.seed(0)
