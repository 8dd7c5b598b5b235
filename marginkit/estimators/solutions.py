"""`solutions_` for many classes: a sequence that builds a pair's solution when it is read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.data.dataset import Dataset
from formulations.data.pairs import pair_at
from formulations.soft_margin import SoftMargin
from solvers.batch.solve import solution_from
from solvers.proof.batch import Figures
from solvers.results.pairs import PairAnswers
from solvers.results.solution import MarginSolution


class PairSolutions(Sequence[MarginSolution]):
    """`alone` has, by number, the pairs that were not solved in a batch.

    Without the training `data`, as after a pickle, the solutions have no model.
    """

    def __init__(
        self, answers: PairAnswers, alone: Mapping[int, MarginSolution], data: Dataset | None = None
    ) -> None:
        self.answers, self.alone, self._data, self._read = answers, alone, data, dict(alone)

    def __len__(self) -> int:
        return len(self.answers.b)

    def __repr__(self) -> str:
        return f"<the solutions of {len(self):,} pairs of classes>"

    def __getitem__(self, index: Any) -> Any:
        if isinstance(k := range(len(self))[index], range):
            return tuple(self[each] for each in k)
        if k not in self._read:
            self._read[k] = self._build(k)
        return self._read[k]

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)

    def _build(self, k: int) -> MarginSolution:
        answers, data = self.answers, self._data or self._without_rows()
        pair = pair_at(data, k)
        opponent, place = pair.opponents(data, pair.rows), np.full(data.n, -1)
        place[answers.support] = np.arange(len(answers.support))
        beta, place = np.zeros(len(pair.rows)), place[pair.rows]
        used = place >= 0
        beta[used] -= np.asarray(answers.dual_coef[opponent[used], place[used]]).ravel()
        if self._data:
            part = pair.data(data, answers.kernel)
        else:  # nothing reads the rows that are not support vectors, so any will stand in for them
            X = answers.support_vectors[place]
            part = pair.data(data, answers.kernel, sp.csr_array(X) if sp.issparse(X) else X)
        model = SoftMargin(part, None, answers.C, answers.loss, kernel=answers.kernel)
        f, figures = answers.f[opponent, pair.rows], Figures(*answers.figures[:, k].tolist())
        b, steps = answers.b[k : k + 1], int(answers.steps[k])
        solution = solution_from(model, beta, b, f, figures, steps, answers.tol)
        return solution if self._data else replace(solution, model=None)

    def _without_rows(self) -> Dataset:
        y, classes = self.answers.y, self.answers.classes
        X, labels = np.empty((len(y), 0)), classes.take(y.astype(int), mode="clip")
        return Dataset(X, y, self.answers.weight, self.answers.schema, labels, classes)
