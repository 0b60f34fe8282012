"""Time `fit` on one MPI rank against two, with one thread each, from small networks to large.

Run `python benchmarks/mpi.py`, which starts `mpiexec` itself. The batch is the same size in both
runs. Each time is a step's, in the quickest epoch after the first: float32, ReLU, Adam, compiled.
"""

import json
import os
import subprocess
import sys
import time

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import losses, nn

CASES = [  # layers, batch size, steps an epoch
    ([4, 16, 3], 32, 500),
    ([64, 64, 10], 256, 200),
    ([32, 128, 128, 8], 128, 100),
    ([32, 128, 128, 8], 512, 50),
    ([784, 256, 128, 10], 128, 30),
    ([784, 256, 128, 10], 512, 20),
    ([784, 256, 128, 10], 2048, 10),
    ([256, 512, 512, 10], 4096, 5),
]


def step_seconds(sizes, batch_size, steps, comm):
    X = np.random.default_rng(0).standard_normal((batch_size * steps, sizes[0]), np.float32)
    X = np.ascontiguousarray(X[comm.rank :: comm.size])
    y, ends = X[:, : sizes[-1]].argmax(axis=1), []
    tn.seed(0)
    history = tn.fit(
        nn.MLP(sizes),
        X,
        y,
        losses.cross_entropy,
        epochs=7,
        batch_size=batch_size,
        shuffle=False,
        compile=True,
        progress=False,
        callback=lambda history: ends.append(time.perf_counter()),
        comm=comm,
    )
    return np.diff(ends).min() / steps, history["loss"][-1]


def main():
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    commands = (["mpiexec", "-n", n, sys.executable, __file__, "rank"] for n in "12")
    one, two = (json.loads(subprocess.check_output(command, env=env)) for command in commands)
    print(f"{'layers':18}{'batch':>6}{'1 rank, µs':>12}{'2 ranks, µs':>13}{'gain':>7}  last losses")
    for (sizes, batch, _), (a, loss_a), (b, loss_b) in zip(CASES, one, two, strict=True):
        name = "-".join(map(str, sizes))
        print(f"{name:18}{batch:6}{a * 1e6:12.0f}{b * 1e6:13.0f}{a / b:6.2f}x", end="  ")
        print(f"{loss_a:.4f} {loss_b:.4f}")


if __name__ == "__main__" and sys.argv[1:] == ["rank"]:
    from mpi4py import MPI

    results = [step_seconds(*case, MPI.COMM_WORLD) for case in CASES]
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps(results))
elif __name__ == "__main__":
    main()
