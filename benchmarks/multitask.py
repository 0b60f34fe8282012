"""One `MultiTaskMLP` against one scikit-learn MLP for each task, both with default settings.

Run `python benchmarks/multitask.py FOLDER`, where FOLDER holds two tables of the UCI Machine
Learning Repository, each with a header line: abalone.csv (Nash et al. 1994, with the targets `sex`
and `rings`) and energy.csv (Tsanas and Xifara 2012, with `heating_load` and `cooling_load`).
Without it only the penguins are run. Each of five seeds holds out a random fifth of the rows.
scikit-learn gets standardised features and targets. Times are for all five fits, with compiling.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.sklearn import MultiTaskMLP

SEEDS = range(5)
TARGETS = {"abalone": ["sex", "rings"], "energy": ["heating_load", "cooling_load"]}


def tables(folder):
    X, targets = tn.datasets.penguins()
    yield "penguins", X, pd.DataFrame(targets)
    for name, columns in TARGETS.items() if folder else ():
        table = pd.read_csv(Path(folder, f"{name}.csv"))
        yield name, table.drop(columns=columns).to_numpy(), table[columns]


def ours(X, X_test, y, y_test, seed):
    start = time.perf_counter()
    model = MultiTaskMLP(random_state=seed).fit(X, y)
    return {"seconds": time.perf_counter() - start} | model.net_.score(X_test, y_test)


def scikit_learn(X, X_test, y, y_test, seed):
    result = {"seconds": 0}
    for task in y:
        model = MLPClassifier(random_state=seed)
        if y[task].dtype.kind in "fi":
            regressor = MLPRegressor(random_state=seed)
            model = TransformedTargetRegressor(regressor, transformer=StandardScaler())
        known, known_test = y[task].notna(), y_test[task].notna()
        start = time.perf_counter()
        model = make_pipeline(StandardScaler(), model).fit(X[known], y[task][known])
        result["seconds"] += time.perf_counter() - start
        result[task] = model.score(X_test[known_test], y_test[task][known_test])
    return result


def few_labels(name, X, y, task, dropout):
    """`task` is known for 30 training rows only. Do the other tasks help to learn it?"""
    kinds = {"species": nn.Multiclass(3), "sex": nn.Binary()}
    layers = nn.MLP([X.shape[1], 32, 32], output="relu")
    trunk = nn.Sequential(nn.Standardize(), layers, nn.Dropout(dropout))
    net = nn.MultiTaskNet(trunk, {column: kinds.get(column, nn.Regression()) for column in y})
    pairs = []
    for seed in range(10):
        x, x_test, known, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
        known = known.assign(**{task: known[task].where(np.arange(len(x)) < 30)})
        result = tn.compare_sharing(net, x, known, [seed], (x_test, y_test), epochs=200)
        pairs.append((result.shared[task][0], result.alone[task][0]))
    shared, alone = np.array(pairs).T
    print(
        f"{name:10}{task:14}dropout {dropout}: shared {shared.mean():.3f} ± "
        f"{shared.std(ddof=1):.3f}, alone {alone.mean():.3f} ± {alone.std(ddof=1):.3f}, "
        f"shared better for {(shared > alone).sum()} of {len(pairs)} seeds"
    )


def step_times():
    """A step of the penguin network in `fit`, eager and compiled, in the quickest epoch."""
    X, targets = tn.datasets.penguins()
    times = []
    for compile in (False, True):
        trunk = nn.Sequential(nn.Standardize(), nn.MLP([3, 32, 32], output="relu"))
        heads = {"species": nn.Multiclass(3), "sex": nn.Binary(), "body_mass_g": nn.Regression()}
        ends = []
        history = tn.fit(
            nn.MultiTaskNet(trunk, heads),
            X,
            targets,
            epochs=30,
            compile=compile,
            callback=lambda history, ends=ends: ends.append(time.perf_counter()),
        )
        times.append(1e6 * np.diff(ends).min() * history.epochs / history.steps)
    eager, compiled = times
    print(
        f"\nPenguin step: eager {eager:.0f} µs, compiled {compiled:.1f} ({eager / compiled:.0f}x)"
    )


def main(folder=None):
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(f"{'table':10}{'':14}{'tinygrad_nn':>12}{'scikit-learn':>14}")
    for name, X, y in tables(folder):
        splits = [(*train_test_split(X, y, test_size=0.2, random_state=s), s) for s in SEEDS]
        a, b = (pd.DataFrame([run(*split) for split in splits]) for run in (ours, scikit_learn))
        for task in y:
            mine, theirs = a[task].mean(), b[task].mean()
            print(f"{name:10}{task:14}{mine:12.3f}{theirs:14.3f}{mine - theirs:+9.3f}")
        mine, theirs = a.seconds.sum(), b.seconds.sum()
        print(f"{name:10}{'seconds':14}{mine:12.2f}{theirs:14.2f}{theirs / mine:8.1f}x", end="")
        print(f"   (first fit {a.seconds[0]:.2f}, later ones {a.seconds[1:].mean():.3f})")
    step_times()
    print("\nR² from 30 labels")
    for name, X, y in tables(folder):
        for dropout in {"penguins": (0.0, 0.3), "energy": (0.0,)}.get(name, ()):
            few_labels(name, X, y, y.columns[-1], dropout)


if __name__ == "__main__":
    main(*sys.argv[1:])
