"""The networks to time, with data and starting weights that every contender shares."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

RATES = {"adam": 1e-3, "sgd": 1e-2, "rmsprop": 1e-3}
MOMENTUM = 0.9


@dataclass(frozen=True)
class Case:
    """A classifier. With `tasks`, two more outputs give a yes or no (with gaps) and a number."""

    sizes: tuple[int, ...]
    batch: int
    activation: str = "relu"
    optimizer: str = "adam"
    dtype: str = "float32"
    dropout: float = 0.0
    tasks: bool = False

    def __str__(self) -> str:
        notes = [v for k, v in vars(self).items() if isinstance(v, str) and v != getattr(Case, k)]
        notes += ["dropout"] * bool(self.dropout) + ["3 heads"] * self.tasks
        return ", ".join(["-".join(map(str, self.sizes)), str(self.batch), *notes])

    @property
    def products(self) -> int:
        return self.batch * sum(a * b for a, b in pairwise(self.sizes))

    @property
    def steps(self) -> int:
        """Batches in an epoch."""
        return int(np.clip(3e9 // self.products, 8, 128))

    def data(self) -> tuple[np.ndarray, list[np.ndarray]]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(self.steps * self.batch, self.sizes[0])).astype(self.dtype)
        scores = X @ rng.normal(size=(self.sizes[0], self.sizes[-1] + 2)) / self.sizes[0] ** 0.5
        scores += 0.5 * rng.normal(size=scores.shape)
        targets = [scores[:, 2:].argmax(axis=1)]
        if self.tasks:
            answers = np.where(rng.random(len(X)) < 0.1, np.nan, scores[:, 0] > 0)
            amounts = (scores[:, 1] - scores[:, 1].mean()) / scores[:, 1].std()
            targets += [answers.astype(self.dtype), amounts.astype(self.dtype)]
        return X, targets

    def batches(self, *arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """One shuffled epoch."""
        order = np.random.permutation(len(arrays[0])).reshape(self.steps, self.batch)
        return zip(*(array[order] for array in arrays), strict=True)

    def weights(self) -> list[np.ndarray]:
        """Weight, bias, weight, bias... With `tasks`, the last two columns are the extra heads."""
        rng, arrays = np.random.default_rng(1), []
        for n_in, n_out in pairwise([*self.sizes[:-1], self.sizes[-1] + 2 * self.tasks]):
            limit = (6 / (n_in + n_out)) ** 0.5
            arrays += [rng.uniform(-limit, limit, (n_in, n_out)), np.zeros(n_out)]
        return [array.astype(self.dtype) for array in arrays]


STANDARD = [
    Case((4, 16, 3), 16),
    Case((64, 64, 10), 32),
    Case((32, 128, 128, 8), 128),
    Case((784, 256, 128, 10), 128),
    Case((1024, 1024, 1024, 10), 512),
]

VARIED = [
    Case((64, 64, 10), 32, "tanh", "sgd"),
    Case((64, 64, 10), 32, "sin"),
    Case((32, 128, 128, 8), 128, "gelu", "rmsprop"),
    Case((32, 128, 128, 8), 128, "sigmoid", dtype="float64"),
    Case((32, 128, 128, 8), 128, dropout=0.2),
    Case((3, 32, 32, 3), 32, tasks=True),
    Case((50, 200, 100, 5), 64, tasks=True),
]


def drawn(seed: int, count: int) -> list[Case]:
    """Shapes that nobody has tuned for."""
    rng = np.random.default_rng(seed)

    def size(low: int, high: int) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    return [
        Case(
            (size(2, 800), *(size(8, 600) for _ in range(rng.integers(1, 4))), size(2, 30)),
            size(8, 400),
            str(rng.choice(["relu", "tanh", "sigmoid", "gelu"])),
            str(rng.choice(list(RATES))),
        )
        for _ in range(count)
    ]
