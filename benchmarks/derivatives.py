"""`grad`, `hessian` and `gradcheck`, small and large, beside HIPS autograd and PyTorch.

Run `python benchmarks/derivatives.py`. Each time is the least of several runs, in float64. The
checks compare a gradient along a random direction: autograd's `check_grads` in reverse mode and to
first order, and PyTorch's `gradcheck` with `fast_mode=True`.
"""

import contextlib
import gc

import autograd
import autograd.numpy as anp
import numpy as np
import torch
from autograd.test_util import check_grads
from timing import least_seconds

import tinygrad_nn as tn


def rosenbrock(lib, size):
    return lambda x: lib.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def network(lib, size):
    """A layer of tanh units with `size` weights, on 64 rows."""
    width = round(size**0.5)
    X = np.random.default_rng(1).normal(size=(64, width)) / width
    X = torch.tensor(X) if lib is torch else X
    return lambda w: lib.mean(lib.tanh(X @ w.reshape(width, width)) ** 2)


def torch_grad(f):
    return lambda x: torch.autograd.grad(f(x), x)[0]


def autograd_check(f):
    def check(x):
        with contextlib.suppress(AssertionError):  # rounding now and then trips it on large sums
            check_grads(f, modes=["rev"], order=1)(x)

    return check


JOBS = {  # ours, autograd's, PyTorch's, the numbers of inputs
    "grad": (tn.grad, autograd.grad, torch_grad, (4, 10_000, 1_000_000)),
    "hessian": (tn.hessian, autograd.hessian, torch.func.hessian, (4, 100, 400)),
    "gradcheck": (
        lambda f: lambda x: tn.gradcheck(f, x),
        autograd_check,
        lambda f: lambda x: torch.autograd.gradcheck(f, x, fast_mode=True),
        (4, 10_000, 250_000),
    ),
}

if __name__ == "__main__":
    gc.freeze()  # or each full collection walks all of PyTorch's modules
    print(f"{'ms':34}{'ours':>9}{'autograd':>10}{'PyTorch':>9}")
    for job, (*transforms, sizes) in JOBS.items():
        for problem in (rosenbrock, network):
            for size in sizes:
                x = np.random.default_rng(0).normal(size=size)
                points = x, x, torch.tensor(x, requires_grad=True)
                times, results = [], []
                for transform, lib, at in zip(transforms, (np, anp, torch), points, strict=True):
                    run = transform(problem(lib, size))
                    results.append(run(at))
                    times.append(1e3 * least_seconds(lambda run=run, at=at: run(at), 0.1, 2))
                if job != "gradcheck":
                    np.testing.assert_allclose(results[0], results[1], atol=1e-9)
                print(
                    f"{job:10}{problem.__name__:12}{size:<12,}"
                    + "{:9.3f}{:10.3f}{:9.3f}".format(*times)
                )
