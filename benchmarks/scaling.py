"""The backward pass takes time and memory in proportion to the graph.

Run `python benchmarks/scaling.py`. Each case runs in a process of its own. Memory is how far its
peak resident size grows over the forward and backward passes (Linux or macOS).
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import tinygrad_nn as tn


def chain(nodes):
    """Scalar operations, each on the result of the last."""
    y = w = tn.Tensor(0.5, requires_grad=True)
    for _ in range(nodes // 2):
        y = tn.tanh(y + w)
    return y


def rows(count):
    """A loop over the rows of one tensor of 64 columns."""
    table = tn.Tensor(np.ones((count, 64)), requires_grad=True)
    return sum(table[i].sum() for i in range(count))


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def measure(build, size):
    before, start = peak_bytes(), time.perf_counter()
    y = build(size)
    middle = time.perf_counter()
    y.backward()
    return middle - start, time.perf_counter() - middle, peak_bytes() - before


if __name__ == "__main__":
    print(f"{'for each node or row':24}{'forward µs':>12}{'backward µs':>13}{'bytes':>8}")
    for build, sizes in ((chain, (10**4, 10**5, 10**6)), (rows, (10**3, 10**4, 10**5))):
        for size in sizes:
            with ProcessPoolExecutor(1) as process:
                forward, backward, memory = np.divide(
                    process.submit(measure, build, size).result(), size
                )
            times = f"{forward * 1e6:12.2f}{backward * 1e6:13.2f}"
            print(f"{build.__name__:8}{size:<16,}{times}{memory:8.0f}")
