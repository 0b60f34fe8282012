import _thread
import signal
import threading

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


@pytest.fixture
def ctrl_c():
    """Presses Ctrl-C after so many seconds, even in a background job, which would ignore it."""
    before, over = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Event()

    def press(delay):
        while not over.wait(delay):
            _thread.interrupt_main()
            delay = 10  # Python drops an interrupt that lands in a finaliser

    yield lambda after: threading.Thread(target=press, args=[after]).start()
    over.set()
    signal.signal(signal.SIGINT, before)
