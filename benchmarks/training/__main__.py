"""Microseconds for one training step, beside JAX, PyTorch and scikit-learn.

    python benchmarks/training [standard | varied | random] [--seed N] [--only NAME ...]

Each contender has a process of its own. It first trains for three epochs from the shared weights,
which compiles it and gives the loss to compare. Its time is then the least of three runs of about
half a second, each from fresh weights, divided by the number of steps.
"""

import argparse
import importlib
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import cases

CONTENDERS = {
    "tn.fit": "ours.fit",
    "tn.jit": "ours.jit",
    "JAX scan": "with_jax.scan",
    "jax.jit": "with_jax.jit",
    "PyTorch": "with_torch.eager",
    "torch.compile": "with_torch.compiled",
    "scikit-learn": "with_sklearn.fit",
}


def measure(path, case, seconds, repeats):
    module, name = path.split(".")
    train = (
        None
        if path == "ours.jit" and case.tasks
        else getattr(importlib.import_module(module), name)(case)
    )
    if train is None:
        return None

    def timed(epochs):
        start = time.perf_counter()
        train(epochs)
        return time.perf_counter() - start

    loss, epochs = float(train(3)), 1
    while (first := timed(epochs)) < seconds / 2:
        epochs = round(epochs * max(2, seconds / first / 2))
    best = min([first, *(timed(epochs) for _ in range(repeats - 1))])
    return 1e6 * best / (epochs * case.steps), loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suite", nargs="?", default="standard", choices=["standard", "varied", "random"]
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=10, help="of random shapes")
    parser.add_argument("--only", nargs="+", default=list(CONTENDERS), choices=CONTENDERS)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    suites = {"standard": cases.STANDARD, "varied": cases.VARIED}
    suite = suites.get(args.suite) or cases.drawn(args.seed, args.count)

    results = {}
    for name in args.only:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            job = (CONTENDERS[name], args.seconds, args.repeats)
            results[name] = [
                process.submit(measure, job[0], case, *job[1:]).result() for case in suite
            ]

    print("| layers, batch |", " | ".join(results), "| best peer ÷ tn.fit | loss: ours, peers |")
    print("| --- " * (len(results) + 3) + "|")
    ratios = []
    for i, case in enumerate(suite):
        row = {name: column[i] for name, column in results.items()}
        cells = [
            f"{entry[0]:,.{1 if entry[0] < 100 else 0}f}" if entry else "" for entry in row.values()
        ]
        peers = [entry for name, entry in row.items() if entry and not name.startswith("tn.")]
        if peers and "tn.fit" in row:
            ratios.append(min(peers)[0] / row["tn.fit"][0])
            ends = sorted(loss for _, loss in peers)
            cells += [
                f"**{ratios[-1]:.2f}**",
                f"{row['tn.fit'][1]:.3f}, {ends[0]:.3f} to {ends[-1]:.3f}",
            ]
        print(f"| {case} |", " | ".join(cells), "|")
    if ratios:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
