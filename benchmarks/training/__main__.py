"""Microseconds for one training step, beside JAX, PyTorch and scikit-learn.

    python benchmarks/training [standard | varied | random] [--seed N] [--only NAME ...]

Each contender has a process of its own. It first trains for three epochs from the shared weights,
which compiles it and gives the loss to compare. Its time is then the least of five runs of one or
two seconds, each from fresh weights, divided by the number of steps. Our runs include checking the
data, tracing and planning, which the peers that compile do only once, before the clock starts.
"""

import argparse
import functools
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


@functools.lru_cache(maxsize=1)
def prepared(path, case, seconds):
    """A contender's `train`, its loss after three epochs, and the epochs that fill `seconds`."""
    module, name = path.split(".")
    train = getattr(importlib.import_module(module), name)(case)
    if train is None:
        return None
    loss, epochs = float(train(3)), 1
    while (took := seconds_of(train, epochs)) < seconds / 2:
        epochs = round(epochs * max(2, seconds / took / 2))
    return train, loss, epochs


def seconds_of(train, epochs):
    start = time.perf_counter()
    train(epochs)
    return time.perf_counter() - start


def measure(path, case, seconds):
    if (found := prepared(path, case, seconds)) is None:
        return None
    train, loss, epochs = found
    return 1e6 * seconds_of(train, epochs) / (epochs * case.steps), loss


def take_turns(processes, case, seconds, repeats):
    """Each contender's best run. They take turns, so that a slow spell hits them all."""
    runs = {name: [] for name in processes}
    for name in [*processes] * repeats:
        runs[name].append(processes[name].submit(measure, CONTENDERS[name], case, seconds).result())
    return {name: each[0] and min(each) for name, each in runs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suite", nargs="?", default="standard", choices=["standard", "varied", "random"]
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=10, help="of random shapes")
    parser.add_argument("--only", nargs="+", default=list(CONTENDERS), choices=CONTENDERS)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    suites = {"standard": cases.STANDARD, "varied": cases.VARIED}
    suite = suites.get(args.suite) or cases.drawn(args.seed, args.count)

    fork = multiprocessing.get_context("fork")
    processes = {name: ProcessPoolExecutor(1, fork) for name in args.only}

    print("| layers, batch |", " | ".join(processes), "| best peer ÷ tn.fit | loss: ours, peers |")
    print("| --- " * (len(processes) + 3) + "|")
    ratios = []
    for case in suite:
        row = take_turns(processes, case, args.seconds, args.repeats)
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
        print(f"| {case} |", " | ".join(cells), "|", flush=True)
    if ratios:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
