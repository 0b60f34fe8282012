"""Time `predict`, `save` and `load` beside PyTorch, on float32 ReLU networks, small and large.

Run `python benchmarks/models.py`. Each time is the least of several runs. Both sides go from an
array to an array. `tn.save` waits until the file is on the disk, which `torch.save` does not, so
PyTorch is also timed with that wait.
"""

import os
import tempfile
import time
import timeit
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

import tinygrad_nn as tn
from tinygrad_nn import nn

NETWORKS = [([4, 16, 3], [1, 1000, 1_000_000]), ([64, 128, 128, 10], [1, 100_000])]
NETWORKS += [([1024, 2048, 2048, 10], [1, 2000])]


def compare(what, ours, theirs):
    def least(function):
        time.sleep(0.15)  # until the other library's threads stop spinning
        runs = max(3, min(2000, int(0.15 / timeit.timeit(function, number=1))))
        return 1e3 * min(timeit.repeat(function, number=1, repeat=runs))

    mine, other = least(ours), least(theirs)
    print(f"  {what:26}{mine:10.3f} ms{other:10.3f} ms{other / mine:7.2f}x")


def measure(sizes, row_counts, folder):
    model, layers = nn.MLP(sizes), []
    for n_in, n_out in pairwise(sizes):
        layers += [torch.nn.Linear(n_in, n_out), torch.nn.ReLU()]
    peer, mine, theirs = torch.nn.Sequential(*layers[:-1]), folder / "ours", folder / "theirs"

    @torch.inference_mode()
    def peer_predicts(x):
        return peer(torch.from_numpy(x)).numpy()

    def peer_saves(wait):
        with theirs.open("wb") as file:
            torch.save(peer.state_dict(), file)
            file.flush()
            if wait:
                os.fsync(file.fileno())

    print(f"{'-'.join(map(str, sizes)):28}{'tinygrad_nn':>13}{'PyTorch':>13}")
    for rows in row_counts:
        x = np.random.default_rng(0).random((rows, sizes[0]), np.float32)
        compare(
            f"predict {rows:,} rows", lambda x=x: model.predict(x), lambda x=x: peer_predicts(x)
        )
    compare("save", lambda: tn.save(mine, model), lambda: peer_saves(False))
    compare("save, both waiting", lambda: tn.save(mine, model), lambda: peer_saves(True))
    compare("load", lambda: tn.load(mine, model), lambda: peer.load_state_dict(torch.load(theirs)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for network in NETWORKS:
            measure(*network, Path(folder))
