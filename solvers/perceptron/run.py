"""What the perceptron rule returns. Every iterate follows from the start and the updates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.errors import InputError
from formulations.program.model import Model
from formulations.program.printing.display import Table, Tabular
from formulations.types import Array
from solvers.linalg import matrices
from solvers.linalg.embedding import features_of
from solvers.linalg.threads import parallel_map, stop_if_abandoned, using_threads
from solvers.results.predictor import Predictor

MOST_PATH_ENTRIES = 50_000_000
ENTRIES_AT_ONCE = 2**21
STEPS_PER_PIECE = 2048


@dataclass(frozen=True, repr=False, eq=False)
class PerceptronRun(Tabular):
    """The rule's last iterate, and how it got there.

    `updates` lists the rows that were updated on, in order, and `counts` how often each was.
    `converged` says that every row has y·f > 0; where it does not, see `best`.
    """

    model: Model  # holds the data and the kernel
    rate: float
    start: tuple[Array, float]  # w as the model's features hold it, and b
    updates: Array
    converged: bool
    is_last: bool = True  # False for an earlier iterate, from `at`
    task = "two classes"

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.updates, minlength=self.model.data.n)

    @property
    def alpha(self) -> Array:
        """The dual form's variables: w = w₀ + Σ αᵢ yᵢ φ(xᵢ)."""
        return self.rate * self.counts

    @property
    def w(self) -> Array | None:
        """None unless the features are explicit."""
        return self._weights.copy() if self.model.has_explicit_features else None

    @property
    def b(self) -> float:
        return self.start[1] + self.rate * float(self.counts @ self.model.data.y)

    @property
    def w_norm(self) -> float:
        """‖w‖, in feature space."""
        return float(features_of(self.model).squared_norm(self._weights) ** 0.5)

    @property
    def f(self) -> Array:
        """f on the training rows."""
        return features_of(self.model).values(self._weights) + self.b

    @property
    def classes(self) -> Array:
        """The labels in sort order. The second is +1."""
        return np.asarray(self.model.classes)

    @cached_property
    def _weights(self) -> Array:
        moved = features_of(self.model).combine(self.alpha * self.model.data.y)
        return np.asarray(self.start[0] + moved)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor.of(self.model, self._weights, self.b)

    def decision_function(self, X: Any) -> Array:
        """f on each row of X."""
        return self.predictor(X)

    def predict(self, X: Any) -> Array:
        """The user's own labels. f = 0 gives the larger."""
        return np.asarray(self.classes[(self.decision_function(X) >= 0).astype(int)])

    def at(self, step: int) -> PerceptronRun:
        """The run as it stood after `step` updates. Step 0 is the start."""
        if (step := checks.whole("step", step, 0)) > len(self.updates):
            raise InputError(f"step is {step}, but the run made {len(self.updates)} updates.")
        if step == len(self.updates):
            return self
        return replace(self, updates=self.updates[:step], converged=False, is_last=False)

    def path(self) -> tuple[Array, Array]:
        """w and b at the start and after each update, a row and a number for each step.

        Under a kernel with no explicit features, w is given as coefficients over the rows.
        """
        features, (w, b) = features_of(self.model), self.start
        if (entries := (len(self.updates) + 1) * len(w)) > MOST_PATH_ENTRIES:
            raise InputError(
                f"This path has {entries:,} entries, and the limit is {MOST_PATH_ENTRIES:,}. "
                "Use run.at(step) for one iterate, or run.at(step).path() for the first ones."
            )
        steps = self.rate * self.model.data.y[self.updates]
        moves = np.zeros((len(steps) + 1, len(w)))
        moves[0] = w
        if features.is_explicit:
            moves[1:] = steps[:, None] * matrices.dense(features.matrix[self.updates])
        else:
            moves[np.arange(1, len(moves)), self.updates] = steps
        return np.cumsum(moves, axis=0, out=moves), np.cumsum(np.r_[b, steps])

    @cached_property
    def errors(self) -> Array:
        """How many training rows are misclassified, at the start and after each update.

        That is a pass over the data for each update, so it is computed on first use.
        """
        with using_threads():
            parts = parallel_map(self._errors_from, range(0, len(self.updates), STEPS_PER_PIECE))
            return np.concatenate([self._count_errors(self.at(0).f[None]), *parts])

    @cached_property
    def best(self) -> PerceptronRun:
        """The iterate with the fewest `errors`, the latest of equals: the pocket algorithm's."""
        if self.converged:
            return self
        return self.at(len(self.updates) - int(self.errors[::-1].argmin()))

    def _errors_from(self, first: int) -> Array:
        rows, y = self.updates[first : first + STEPS_PER_PIECE], self.model.data.y
        f, size, errors = self.at(first).f, max(ENTRIES_AT_ONCE // len(y), 1), []
        for start in range(0, len(rows), size):
            stop_if_abandoned()
            some = rows[start : start + size]
            values = features_of(self.model).lines(some)
            values += 1
            values *= self.rate * y[some, None]
            for line in values:
                line += f
                f = line
            errors.append(self._count_errors(values))
        return np.concatenate(errors)

    def _count_errors(self, values: Array) -> Array:
        return np.asarray(np.count_nonzero((values >= 0) != (self.model.data.y > 0), axis=1))

    def table(self) -> Table:
        negative, positive = self.classes.tolist()
        rows = [
            ("updates", f"{len(self.updates):,}, on {np.count_nonzero(self.counts):,} rows"),
            ("‖w‖", self.w_norm) if self.w is None else ("w", self.w),
            ("b", self.b),
            ("labels", f"+1 is {positive!r}, −1 is {negative!r}"),
        ]
        if self.converged:
            return Table("The perceptron rule converged", rows)
        if not self.is_last:
            return Table("The perceptron rule, part of the way through its run", rows)
        note = "The classes may overlap. `.best` is the iterate with the fewest errors."
        return Table("The perceptron rule did NOT converge", rows, notes=(note,))
