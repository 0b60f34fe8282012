"""Write functions.md from the engine's own registry: `python docs/functions.py`."""

from pathlib import Path

import numpy as np

from tinygrad_nn.engine import Primitive
from tinygrad_nn.engine.operators import FUNCTIONS, QUERIES, Operators
from tinygrad_nn.engine.ops.activations import ACTIVATIONS

TOPICS = {
    "elementwise": "Entry by entry",
    "activations": "Sums of exponentials",
    "reductions": "Reductions",
    "statistics": "Sorting and statistics",
    "scans": "Scans and differences",
    "shapes": "Shapes",
    "rearranging": "Rearranging, joining and splitting",
    "logic": "Masks, choices and positions",
    "products": "Products",
    "einsum": "Products",
    "linalg": "Linear algebra",
    "curves": "Ranges, polynomials and interpolation",
}
PAGE = """\
# Functions

<!-- Written by docs/functions.py. -->

These {count} functions of NumPy take Tensors, in any mix with arrays, lists and numbers, as
`np.f(tensor)` and as `tn.f(tensor)`. NumPy does not look inside a list, so for a list of Tensors
write `tn.sum([a, b])`. Each has derivatives of any order. Masks, positions and shapes have none.

| topic | functions |
| --- | --- |
{table}

NumPy's other names for them work too (`np.abs`, `np.concat`, `np.acos`), and so do indexing, the
operators, `outer` of any of these ufuncs, and {ufunc_methods}.

**Methods and attributes:** {methods}.

**Queries** look at any tensor and return NumPy's own types: {queries}.

## Activations

Each is a function, such as `tn.gelu(x)`, and a name that layers take, as in
`nn.MLP([4, 16, 3], activation="gelu")`. `"identity"` and `"linear"` are names only.

| name | what it computes |
| --- | --- |
{activations}

`tn.softmax` and `tn.log_softmax` work along the last axis by default.
`tn.logsumexp(x, axis=None, keepdims=False)` takes all entries by default, as `sum` does.
`tn.erfc` is the complementary error function.

## Limits

Any other function or option runs in plain NumPy on an untracked tensor, and raises a TypeError on a
tracked one. [Your own primitive](autodiff.md#your-own-primitives) can fill the gap.

| function | limit |
| --- | --- |
| `np.fft`, `np.linalg.eig`, complex numbers | refused: tensors hold real numbers |
| `out=`, `array += tensor`, `np.copyto` | refused, since the gradient would be lost |
| `full` | NumPy never hands it a Tensor, so write `tn.full` |
| `array.dot(tensor)`, `np.r_`, `np.c_` | for arrays only: write `array @ tensor`, `np.hstack` |
| `gradient` | the spacings must be untracked |
| `pad` | the modes constant, edge, wrap, reflect and symmetric |
| `polyfit` | the option `w` |
| `quantile`, `percentile` | the method "linear" |
| `linalg.svd` | `full_matrices=False`, unless the matrix is square |
| `linalg.qr` | the modes "reduced" and "r" |
| `linalg.cholesky`, `linalg.eigh` | NumPy reads one triangle, so the whole gradient lands on it |
| `linalg.eigh`, `linalg.svd` | at equal values, only first derivatives of the values hold |
| `linalg.det` | above 4 × 4, the second derivative at a singular matrix is NaN |
| `atleast_1d`, `atleast_2d` | NumPy's give an array for a tensor in no graph, as SciPy expects |
"""
SHORT = {"tanh": "The hyperbolic tangent.", "sin": "The sine."}


def listed(names):
    return ", ".join(f"`{name}`" for name in sorted(set(names)))


def name_of(function):
    in_linalg = getattr(np.linalg, function.__name__, None) is function
    return "linalg." * in_linalg + function.__name__


def topic_of(ours):
    module = ours.__module__ or ""
    if isinstance(ours, Primitive) and not module.startswith("tinygrad_nn"):  # NumPy's, as it is
        return TOPICS["elementwise" if ours.rules else "logic"]
    return TOPICS.get(module.rpartition(".")[2])


def page():
    topics, ufunc_methods = {topic: [] for topic in TOPICS.values()}, []
    for theirs, ours in FUNCTIONS.items():
        if isinstance(getattr(theirs, "__self__", None), np.ufunc):
            ufunc_methods.append(f"np.{theirs.__self__.__name__}.{theirs.__name__}")
        elif topic_of(ours):
            topics[topic_of(ours)].append(name_of(theirs))
    names = {f: [n for n in ACTIVATIONS if ACTIVATIONS[n] is f] for f in ACTIVATIONS.values()}
    meanings = {f: (f.__doc__ or SHORT.get(f.__name__, "x.")).replace("|", r"\|") for f in names}
    return PAGE.format(
        count=sum(map(len, topics.values())),
        table="\n".join(f"| {topic} | {listed(found)} |" for topic, found in topics.items()),
        ufunc_methods=listed(ufunc_methods),
        methods=listed(name for name in vars(Operators) if not name.startswith("_")),
        queries=listed(map(name_of, QUERIES)),
        activations="\n".join(f"| {listed(names[f])} | {meanings[f]} |" for f in names),
    )


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
