"""Lesson 2. Ridge, lasso and the linear SVM are one model, Xw + b, under three objectives.

Write the objective down, descend its gradient, and you reach the solution of scikit-learn's special
solvers. Only the lasso needs one idea more, because gradient steps never land exactly on zero.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso, Ridge
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim


def minimise(objective, X, lr, steps, shrink=0.0):
    """The weights and bias of a linear model, after descent on objective(scores, weights)."""
    model = nn.Linear(X.shape[1], 1, dtype=np.float64)
    optimizer = optim.SGD(model.parameters(), lr=lr)
    for _ in range(steps):
        optimizer.zero_grad()
        objective(model(X), model.weight).backward()
        optimizer.step()
        if shrink:  # the step for the penalty shrink × Σ|w|: towards zero, but never past it
            w = model.weight.numpy()
            model.weight.assign(w - np.clip(w, -lr * shrink, lr * shrink))
    return np.append(model.weight.numpy(), model.bias.numpy())


def report(name, ours, theirs):
    gap = abs(ours - np.append(theirs.coef_, theirs.intercept_)).max()
    zeros = (ours[:-1] == 0).sum()
    print(f"{name:26} differs from scikit-learn by {gap:.0e}, with {zeros} weights exactly 0")
    return gap, zeros


def main(steps=5000):
    tn.seed(0)
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
    diabetes = load_diabetes()
    X, y = scale(diabetes.data), scale(diabetes.target)

    # scikit-learn sums the squared errors for ridge, and takes half their mean for the lasso.
    ridge = minimise(lambda s, w: losses.mse(s, y) + 0.2 * losses.l2(w), X, 0.1, steps)
    lasso = minimise(lambda s, w: losses.mse(s, y), X, 0.1, steps, shrink=0.15)
    plain = minimise(lambda s, w: losses.mse(s, y) + 0.15 * losses.l1(w), X, 0.01, steps)
    their_ridge, their_lasso = Ridge(0.2 * len(X)).fit(X, y), Lasso(0.15 / 2, tol=1e-12).fit(X, y)
    results = {
        "ridge": report("ridge", ridge, their_ridge),
        "lasso": report("lasso", lasso, their_lasso),
        "plain": report("lasso, gradient steps only", plain, their_lasso),
    }
    for ax, ours, theirs in (axes[0], ridge, their_ridge), (axes[1], lasso, their_lasso):
        ax.bar(diabetes.feature_names, ours[:-1], label="gradient descent")
        ax.plot(theirs.coef_, "ko", markersize=4, label="scikit-learn")
        ax.set(title=f"{type(theirs).__name__} weights, diabetes data", ylim=(-0.17, 0.42))
        ax.legend(ncols=2, fontsize="small")

    X, targets = tn.datasets.penguins()
    X, y = scale(X[:, :2]), np.where(targets["species"] == "Adelie", 1, -1)
    svm = minimise(
        lambda s, w: losses.hinge(s, y) + 0.02 * losses.l2(w),
        X,
        lambda step: 20 / (20 + step),  # the hinge has a corner, so the rate must decay
        steps,
    )
    their_svm = SVC(kernel="linear", C=1 / (2 * 0.02 * len(X)), tol=1e-9).fit(X, y)
    results["svm"] = report("SVM", svm, their_svm)
    grid = np.stack(np.meshgrid([-2.4, 3.1], [-2.3, 2.4]), axis=-1)
    margins = {"levels": [-1, 0, 1], "colors": "k", "linestyles": [":", "-", ":"]}
    axes[2].scatter(*X.T, c=np.where(y > 0, "C1", "C0"), s=8)
    axes[2].contour(grid[..., 0], grid[..., 1], grid @ svm[:2] + svm[2], **margins)
    axes[2].set(title="SVM: Adélie penguin or not", xlabel="bill length", ylabel="bill depth")
    figure.savefig("02_linear_predictors.png")
    return results


if __name__ == "__main__":
    main()
