"""Lesson 9. A task that you do not care about can help the one that you do.

Suppose that few penguins were weighed, but that we know the species and sex of nearly all. Heads
that predict those teach the trunk features which the few masses alone could not.

With no other labels, make a task: zero one standardised input in some training rows, and predict
it from the rest. The network then copes when that input fails. A third network, which has the input
zeroed but is not asked to predict it, shows that here the zeroing does the work.
"""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

X, targets = tn.datasets.penguins()
FLIPPER = 2  # the column of X that says most about body mass


def train(seed, labels, extra_heads, weights=None):
    """A network for body mass, trained with so many labels, and 100 rows that it has not seen."""
    tn.seed(seed)
    test, rows = np.split(np.random.default_rng(seed).permutation(len(X)), [100])
    heads = {"body_mass_g": nn.Regression(), **extra_heads}
    known = {name: targets[name][rows] for name in heads if name in targets}
    known["body_mass_g"] = np.where(np.arange(len(rows)) < labels, known["body_mass_g"], np.nan)
    trunk = nn.Sequential(nn.Standardize(), nn.MLP([3, 32, 32], output="relu"))
    net = nn.MultiTaskNet(trunk, heads, weights)
    optimizer = optim.Adam(net.parameters(), lr=0.01, weight_decay=0.01)
    tn.fit(net, X[rows], known, optimizer=optimizer, batch_size=121, progress=False)
    return net, test


def r_squared(net, test, failed=False):
    inputs = X[test].copy()
    if failed:
        inputs[:, FLIPPER] = np.delete(X, test, axis=0)[:, FLIPPER].mean()
    return net.score(inputs, {"body_mass_g": targets["body_mass_g"][test]})["body_mass_g"]


def few_labels(seed, labels):
    related = {"species": nn.Multiclass(3, extra=True), "sex": nn.Binary(extra=True)}
    return {
        "mass alone": r_squared(*train(seed, labels, {})),
        "with species and sex": r_squared(*train(seed, labels, related)),
    }


def failing_input(seed):
    nets = {
        "plain": train(seed, len(X), {}),
        "zeroed": train(seed, len(X), {"flipper": nn.MaskedFeature(FLIPPER)}, {"flipper": 0}),
        "zeroed, predicted": train(seed, len(X), {"flipper": nn.MaskedFeature(FLIPPER)}),
    }
    return [{name: r_squared(*nets[name], failed) for name in nets} for failed in (False, True)]


def summarise(ax, title, runs):
    """Print and plot R² for each design. Each grey line is one seed, with its own test rows."""
    scores = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    print(f"{title}: test R², mean ± standard deviation over {len(runs)} seeds")
    for name, each in scores.items():
        print(f"  {name:22}{each.mean():.2f} ± {each.std():.2f}")
    ax.plot(list(scores), list(scores.values()), color="silver", linewidth=1)
    ax.plot(list(scores), [each.mean() for each in scores.values()], "ko-")
    ax.set(title=title, xmargin=0.25)
    return scores


def main(seeds=10, labels=30):
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
    axes[0].set_ylabel("R² for body mass")
    axes[2].sharey(axes[1])
    working, failed = zip(*map(failing_input, range(seeds)), strict=True)
    results = (
        summarise(axes[0], f"{labels} labels", [few_labels(seed, labels) for seed in range(seeds)]),
        summarise(axes[1], "All labels, all inputs", working),
        summarise(axes[2], "All labels, flipper length fails", failed),
    )
    figure.savefig("09_extra_tasks.png")
    return results


if __name__ == "__main__":
    main()
