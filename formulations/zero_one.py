"""The 0/1 loss: the problem that the convex losses stand in for."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from formulations.data import checks, matrices
from formulations.errors import InputError
from formulations.hard_margin import HardMargin
from formulations.kernels.embedding import Embedding
from formulations.kernels.standard import Linear
from formulations.program import options
from formulations.program.function import Function, KernelMatrix
from formulations.program.given import WEIGHTS, Unformed, given, meaning_of_y, placeholder
from formulations.program.model import Model
from formulations.program.model_program import ModelProgram
from formulations.program.printing.display import Statement
from formulations.program.program import Program
from formulations.types import Array, Matrix, cp

MOST_ROWS = 100
NO_DUAL = (
    "The 0/1 problem is not convex, so it has no dual, and no KKT conditions that prove a point "
    "optimal. Its proof is the branch-and-bound gap in solution.certificate."
)
_BIG_M = "is so large that a row with z = 1 binds nothing"


def zero_one_primal(f: Function, y: Any, C: Any, M: Any) -> Program:
    """minimise ½‖w‖² + C Σ zᵢ  subject to  yᵢ f(xᵢ) ≥ 1 − Mᵢzᵢ,  with each zᵢ 0 or 1"""
    z = cp.Variable(y.size, name="z", boolean=True)
    return Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(z)),
        {"margin": cp.multiply(y, f.values) >= 1 - cp.multiply(M, z)},
    )


class ZeroOneMargin(Model):
    """A classifier that pays C for each row that fails to clear the margin.

    minimise ½‖w‖² + C Σ weightᵢ·[yᵢ f(xᵢ) < 1]

    This is NP-hard. It is solved exactly, by SCIP (the extra [mip]), on up to 100 rows. The time
    grows exponentially with the number of rows that must be given up, so set a `time_limit`.
    """

    task = "two classes"

    def __init__(
        self, X: Any, y: Any, C: float = 1.0, *, kernel: Any = "linear", sample_weight: Any = None
    ) -> None:
        self.C = checks.positive("C", C)
        super().__init__(X, y, kernel, sample_weight)

    def _check(self) -> None:
        if (n := len(self.rows)) > MOST_ROWS:
            raise InputError(
                f"X has {n:,} rows, and the limit for the 0/1 loss is {MOST_ROWS}, since the time "
                "grows exponentially. Take a sample, or use SoftMargin, its convex stand-in."
            )

    @cached_property
    def rows(self) -> Array:
        """The rows that have weight."""
        return np.flatnonzero(self.data.weight)

    @cached_property
    def points(self) -> Matrix:
        """φ(x) for those rows. Under a kernel they are the rows of L, where K = LLᵀ."""
        return self.embedding.take(self.rows).Phi

    @cached_property
    def coordinates(self) -> Array:
        """The same points about their mean, in no more dimensions than they span."""
        points = self.points
        if not matrices.is_dense(points):
            points = points[:, np.union1d(points.indices, [0])].toarray()
        U, lengths, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
        return np.asarray((U * lengths)[:, lengths >= 1e-14 * lengths[0]])

    @property
    def constant_cost(self) -> float:
        """The objective at w = 0 and b = ±1, which gives up the lighter class."""
        weight, positive = self.data.weight, self.data.y > 0
        return self.C * float(min(weight @ positive, weight @ ~positive))

    def big_m(self, upper: float | None = None) -> Array:
        """For each row with weight, an M with y·f ≥ 1 − M at an optimum of at most `upper`.

        There ‖w‖ ≤ √(2·upper). If some row j of row i's class clears the margin, then
        yᵢfᵢ ≥ 1 − ‖w‖·‖φᵢ − φⱼ‖. If a whole class is given up, w = 0 and b = ±1 do as well, and
        then y·f ≥ −1.
        """
        upper = self.constant_cost if upper is None else checks.positive("upper", upper)
        y = self.data.y[self.rows]
        distances = np.linalg.norm(self.coordinates[:, None] - self.coordinates, axis=2)
        reach = (distances * (y[:, None] == y)).max(axis=1)
        return np.asarray(np.maximum((2 * upper) ** 0.5 * reach, 2.0))

    def primal(self) -> ModelProgram:
        """minimise ½‖w‖² + C Σ weightᵢ·zᵢ subject to yᵢ f(xᵢ) ≥ 1 − Mᵢzᵢ, with each zᵢ 0 or 1.

        z has an entry for each row with weight. M depends on C, so C is no parameter.
        """
        K = KernelMatrix.of(self.data, Embedding.of(Linear(), self.points))
        K.kernel = self.fitted_kernel  # which it is printed as
        return self._primal(K, given("M", self.big_m(), _BIG_M))

    def _primal(self, K: KernelMatrix, M: Any) -> ModelProgram:
        f, y = Function(K), given("y", self.data.y[self.rows], meaning_of_y(self.data))
        program = zero_one_primal(f, y, given("C", self.C), M)
        penalty, risk = options.penalty_and_risk(program, f)
        if self.data.given_weight is not None:
            risk = options.weighted(risk, given("s", self.data.weight[self.rows], WEIGHTS))
            program = Program(cp.Minimize(penalty + risk), program.constraints)
        return ModelProgram(self, "primal", program, f=f.values, penalty=penalty, risk=risk)

    def hard_margin(self) -> HardMargin:
        """The problem with no row given up. Its kernel stays the same under other weights."""
        return HardMargin(replace(self.data, cache={}), None, kernel=self.fitted_kernel)

    def dual(self) -> ModelProgram:
        raise InputError(NO_DUAL)

    def statement(self) -> Statement:
        n = len(self.rows)
        K, M = Unformed(self.data, self.fitted_kernel, n), placeholder("M", (n,), _BIG_M)
        return self._primal(K, M).statement()
