"""What compiling costs and saves, and how a compiled `fit` behaves on a real machine.

python benchmarks/compiling.py [auto] [memory] [sharing] [interrupt]
"""

import _thread
import multiprocessing
import resource
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import losses, nn


def in_new_processes(function, *arguments, count=1):
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        return [job.result() for job in [pool.submit(function, *arguments) for _ in range(count)]]


def penguins(epochs, compile):
    """Seconds for a first fit in this process, and for a second."""
    X, targets = tn.datasets.penguins()
    fit, times = tn.fit, []
    for _ in range(2):
        trunk = nn.Sequential(nn.Standardize(), nn.MLP([3, 32, 32], output="relu"))
        heads = {"species": nn.Multiclass(3), "sex": nn.Binary(), "body_mass_g": nn.Regression()}
        start = time.perf_counter()
        fit(
            nn.MultiTaskNet(trunk, heads),
            X,
            targets,
            epochs=epochs,
            compile=compile,
            progress=False,
        )
        times.append(time.perf_counter() - start)
    return times


def auto():
    print("Penguin network, 11 steps an epoch. Milliseconds for a first fit / a second:\n")
    print("| epochs | compile=False | compile=True | compile='auto' |\n| --- | --- | --- | --- |")
    for epochs in (1, 3, 10, 30, 100, 300):
        runs = [in_new_processes(penguins, epochs, mode)[0] for mode in (False, True, "auto")]
        print(f"| {epochs} |", " | ".join(f"{1e3 * a:.0f} / {1e3 * b:.0f}" for a, b in runs), "|")
    eager, native = penguins(100, False)[1] / 1100, penguins(3000, True)[1] / 33000
    print(f"\nA step: {1e6 * eager:.0f} µs eager, {1e6 * native:.1f} µs compiled")


def classify(sizes, rows, epochs, batch_size=128, **options):
    rng = np.random.default_rng(0)
    X, y = rng.random((rows, sizes[0]), np.float32), rng.integers(sizes[-1], size=rows)
    model, options = nn.MLP(sizes), {"batch_size": batch_size, "progress": False, **options}
    return lambda: tn.fit(model, X, y, losses.cross_entropy, epochs=epochs, **options)


def memory():
    peaks = []
    usage = lambda _: peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)  # noqa: E731
    classify([64, 64, 10], 32_000, 100, 32, callback=usage)()
    print(f"Peak memory grows by {peaks[-1] - peaks[0]} kB from step 1,000 to step 100,000")
    train = classify([50, 64, 10], 10**6, 2, validation=0.1)
    tracemalloc.start()
    train()
    print(f"A million rows (200 MB) take {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB more")
    tracemalloc.stop()


def wide_step():
    train = classify([784, 256, 128, 10], 12_800, 30)
    start = time.perf_counter()
    train()
    return (time.perf_counter() - start) / 3000


def sharing():
    alone, together = (max(in_new_processes(wide_step, count=count)) for count in (1, 2))
    print(f"784-256-128-10: {1e6 * alone:.0f} µs a step alone, {1e6 * together:.0f} beside another")


def interrupt():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    for sizes in ([4, 16, 3], [1024, 1024, 1024, 10]):
        train, pressed = classify(sizes, 50_000, 10**6), []

        def press(pressed=pressed):
            pressed.append(time.perf_counter())
            _thread.interrupt_main()

        threading.Timer(1.5, press).start()
        try:
            train()
        except KeyboardInterrupt:
            print(
                f"{sizes}: Ctrl-C is answered in {1e3 * (time.perf_counter() - pressed[0]):.0f} ms"
            )


if __name__ == "__main__":
    for part in (memory, auto, sharing, interrupt):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
