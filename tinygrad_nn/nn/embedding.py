"""A learned vector for each word or category."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine import Array, Tensor, as_tensor, random
from ..engine.tensor import plain
from .layers import positive_size
from .module import Module, Parameter


class Embedding(Module):
    """Look up rows of `weight`, of shape `(num_embeddings, embedding_dim)`, by their numbers.

    It equals one-hot rows times `weight`, without making them. The row `padding_idx`, for filling
    out short sequences, starts at zero and gets no gradient.

    >>> Embedding(10, 4)([[1, 2, 3], [7, 7, 0]]).shape
    (2, 3, 4)
    """

    takes_integers = True

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        dtype: Any = np.float32,
    ) -> None:
        positive_size("num_embeddings", num_embeddings)
        positive_size("embedding_dim", embedding_dim)
        rows = random.generator().standard_normal((num_embeddings, embedding_dim))
        if padding_idx is not None:
            if padding_idx not in range(-num_embeddings, num_embeddings):
                raise ValueError(
                    f"padding_idx must be one of the {num_embeddings} rows, but got {padding_idx}."
                )
            padding_idx = int(padding_idx) % num_embeddings
            rows[padding_idx] = 0
        self.padding_idx = padding_idx
        self.weight = Parameter(rows, "E", dtype)

    def output_width(self, n_in: int | None) -> int | None:
        return self.weight.shape[1]

    def forward(self, x: Array) -> Tensor:
        x = as_tensor(x)
        numbers, count = plain(x), len(self.weight)
        bad = (numbers < 0) | (numbers >= count)
        if x.dtype.kind == "f":  # as the columns of a table often are
            bad = bad | (numbers != np.floor(numbers))
        if bad.any():
            raise ValueError(
                f"Embedding got {np.asarray(numbers)[np.asarray(bad)][0]}, but its rows are "
                f"numbered 0 to {count - 1}. Number the categories from 0, as "
                "np.unique(x, return_inverse=True) does, and give gaps a number of their own."
            )
        x = as_tensor(x, np.int64)
        rows = self.weight[x]
        if self.padding_idx is None:
            return rows
        return np.where((x == self.padding_idx)[..., None], rows.detach(), rows)  # type: ignore
