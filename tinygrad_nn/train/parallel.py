"""Data-parallel training on MPI: each rank has its own rows, and all take the same steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from ..engine import Array, Tensor, as_tensor, primitive, random
from ..engine.backward import topological_order
from ..engine.mode import switched
from ..engine.tensor import plain
from ..nn import Module
from ..nn.gradients import flat_gradient, trainable, unflatten, with_gradient
from ..optim import Optimizer
from .means import check_means
from .state import capture, restore
from .steps import Step, finite
from .tasks import Data, Tasks
from .trainer import Trainer


class Team:
    """The ranks of a communicator, which stop together if one fails.

    Every exchange begins with a sum of vectors of one `form`, whose last entry counts failures.
    So a rank that has failed can always join the others, wherever they wait, and tell them.
    """

    def __init__(self, comm: Any) -> None:
        self.comm = comm
        self.form: tuple[int, Any] = 1, np.float64
        self.failure: BaseException | None = None

    def sum(self, vector: np.ndarray, fault: tuple[type, str] | None = None) -> np.ndarray:
        if self.failure is None:
            total = np.empty(*self.form)
            self.comm.Allreduce(np.ascontiguousarray(vector), total)
            if not total[-1]:
                return total
            kind, message = next(filter(None, self.comm.allgather(fault)))
            self.failure = kind(message)
        raise self.failure

    def gather(self, mine: Any) -> list[Any]:
        self.sum(np.zeros(*self.form))
        return self.comm.allgather(mine)

    def fail(self, error: BaseException) -> None:
        kinds = ValueError, TypeError, FloatingPointError, KeyboardInterrupt, RuntimeError
        kind = next((kind for kind in kinds if isinstance(error, kind)), RuntimeError)
        message = f"Rank {self.comm.rank} stopped with {type(error).__name__}: {error}"
        with suppress(*kinds):
            self.sum(np.ones(*self.form), (kind, message))


@contextmanager
def team_of(comm: Any) -> Iterator[Team | None]:
    """A team, or None for a process that is alone. An exception inside reaches every rank."""
    team = None if comm is None or comm.size == 1 else Team(comm)
    try:
        yield team
    except BaseException as error:
        if team is not None:
            team.fail(error)
        raise
    if team is not None:
        team.gather(None)


@primitive(kind="opaque")
def all_reduce(vector: Array, *, team: Team) -> Array:
    """The sum of this vector over all ranks."""
    return team.sum(vector)


class ParallelStep(Step):
    """Each rank finds the gradient of its part of a batch, and one all-reduce adds them up.

    A task's loss is a mean over the labels present, so each rank's mean is scaled by its share of
    the batch's labels. The shares arrive as the batch's last array.
    """

    def __init__(self, tasks: Tasks, data: Data, optimizer: Optimizer, team: Team) -> None:
        super().__init__(tasks, data, optimizer)
        self.team, self.rank, self.learning = team, team.comm.rank, trainable(optimizer.params)
        self.dtype = np.result_type(*(parameter.dtype for parameter in self.learning))
        # A weighted sum can be taken before the all-reduce. Other methods need each task's total.
        self.sums = 1 if tasks.weighting.linear else len(data.labels)
        weights = sum(parameter.size for parameter in self.learning)
        self.size = self.sums * (weights + 1) + len(data.labels) + 1

    def losses(self, batch: Sequence[Tensor]) -> tuple[dict[str, Tensor], dict[str, Array]]:
        # Each rank draws its own dropout masks. Later draws, such as PCGrad's, must be the same.
        with switched(stream=self.rank):
            return super().losses(batch)

    def backward(self, losses: dict[str, Tensor], counts: dict[str, Array], batch: Any) -> None:
        weighting, learning = self.tasks.weighting, self.learning
        shares = {name: batch[-1][0, i] for i, name in enumerate(self.weighted) if name in losses}
        parts = {name: loss * shares[name] for name, loss in losses.items()}
        sums = list(parts.values())
        if weighting.linear:
            sums = [weighting.forward(parts, shares, self.tasks.trunk)]
        gradients, values, labelled = self._summed(
            [flat_gradient(total, learning) for total in sums],
            [total.detach() for total in sums],
            list(shares.values()),
        )
        if weighting.linear:
            finite(values[0])
            for parameter, grad in zip(learning, unflatten(gradients[0], learning), strict=True):
                parameter.grad = grad
        else:
            whole = {
                k: with_gradient(values[i], learning, gradients[i]) for i, k in enumerate(losses)
            }
            super().backward(whole, dict(zip(losses, labelled, strict=True)), batch)
        self._mark_idle(losses, labelled)

    def _mark_idle(self, losses: dict[str, Tensor], labelled: list[Tensor]) -> None:
        """As in one process, momentum must not move a head for which no rank had a label."""
        everywhere = self.tasks.weighting.parameters()
        behind = [{*topological_order(loss), *everywhere} for loss in losses.values()]
        for parameter in self.learning:
            its = [plain(n) == 0 for n, t in zip(labelled, behind, strict=True) if parameter in t]
            parameter.unlabelled = reduce(or_, its) if its else np.True_

    def _summed(self, *groups: list[Any]) -> list[list[Tensor]]:
        """Each piece of each group summed over the ranks, in one all-reduce."""
        pieces = [as_tensor(piece, self.dtype) for group in groups for piece in group]
        rest = np.zeros(self.size - sum(piece.size for piece in pieces), self.dtype)
        vector = np.concatenate([*(piece.ravel() for piece in pieces), rest])
        totals = iter(unflatten(all_reduce(vector, team=self.team), pieces))
        return [[next(totals) for _ in group] for group in groups]


class ParallelTrainer(Trainer):
    """Gives each rank its part of each batch, and works out the shares before each epoch."""

    def __init__(self, model: Module, tasks: Tasks, optimizer: Optimizer, team: Team) -> None:
        super().__init__(model, tasks, optimizer)
        self.team, self.leads = team, team.comm.rank == 0
        if self.mixes_rows:
            raise ValueError("BatchNorm would see one rank's rows only. With MPI, use LayerNorm.")

    def gather(self, mine: Any) -> list[Any]:
        return self.team.gather(mine)

    def synchronize(self) -> None:
        state = self.gather(capture(self.model, self.optimizer) if self.leads else None)[0]
        restore(state, self.model, self.optimizer)

    def start(self, data: Data, held: Data | None, batch_size: int, **compiling: Any) -> None:
        rank, ranks = self.team.comm.rank, self.team.comm.size
        if batch_size < ranks:
            raise ValueError(f"batch_size={batch_size} is too small to share among {ranks} ranks.")
        super().start(data, held, batch_size // ranks + (rank < batch_size % ranks), **compiling)
        check_means(self.tasks, data)

    def step_and_arrays(self) -> tuple[Step, list[np.ndarray]]:
        step = ParallelStep(self.tasks, self.data, self.optimizer, self.team)
        if len(set(self.gather((step.size, step.dtype)))) > 1:
            raise ValueError("The ranks train different parameters. Build the same model on each.")
        self.team.form = step.size, step.dtype
        each = [task.counts(np.float64) for task in self.data.labels.values()]
        self.counts = np.stack([np.ones(len(self.data.x)) if c is None else c for c in each], 1)
        self.shares = np.zeros(self.counts.shape, step.dtype)
        return step, [*self.data.arrays, self.shares]

    def generator(self) -> np.random.Generator:
        # All ranks draw the same seed, so that rank 0's random state can resume them all.
        return np.random.default_rng([random.generator().integers(2**63), self.team.comm.rank])

    def epoch(self) -> np.ndarray:
        rows, size = self.order(), self.batch_size
        mine = np.add.reduceat(self.counts[rows], np.arange(0, len(rows), size), dtype=np.float64)
        everyone = self.gather(mine)
        totals = np.zeros((max(map(len, everyone)), mine.shape[1]))
        for theirs in everyone:
            totals[: len(theirs)] += theirs
        shares = mine / np.where(totals == 0, 1, totals)[: len(mine)]
        self.shares[rows] = shares.repeat(size, axis=0)[: len(rows)]
        tally = self.run(rows, size)
        # A rank that runs out of rows keeps step with the others, on a row with a share of 0.
        self.shares[rows[0]] = 0
        self.run(np.full((len(totals) - len(mine)) * size, rows[0]), size)
        return tally
