"""The dual under a kernel, as the working-set methods read it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formulations.types import Array
from solvers.clock import Clock
from solvers.family.problem import Problem
from solvers.family.terms import Terms
from solvers.linalg.features import Implicit
from solvers.native.blocks import violations
from solvers.native.progress import TooSlow
from solvers.proof.feasible import balanced


@dataclass(frozen=True)
class Dual:
    """max −½βᵀKβ − Σ hᵢ(βᵢ) with Aβ = totals, and the limits of one run on it."""

    problem: Problem
    features: Implicit
    terms: Terms
    group: Array  # the equality that each row is in, or −1
    tol: float
    clock: Clock
    memory: float
    too_slow: TooSlow

    @classmethod
    def of(
        cls, problem: Problem, tol: float, clock: Clock, memory: float, too_slow: TooSlow
    ) -> Dual:
        features, terms, A = problem.rows
        group = np.full(features.n, -1)
        for k, line in enumerate(A):
            group[line != 0] = k
        return cls(problem, features.implicit(), terms, group, tol, clock, memory, too_slow)

    @property
    def is_bounded(self) -> bool:
        return self.problem.capacity < np.inf

    def feasible_start(self, guess: Array | None) -> Array:
        """A feasible β near the guess, or with few non-zeros if there is none."""
        problem, terms = self.problem, self.terms
        if guess is not None:
            return balanced(problem, terms.clip(guess))
        beta = np.zeros(self.features.n)
        for k in np.flatnonzero(problem.totals):
            wanted = problem.totals[k]
            rows = np.random.default_rng(0).permutation(np.flatnonzero(self.group == k))
            room = np.abs(terms.upper if wanted > 0 else terms.lower)[rows]
            rows, room = rows[room < np.inf], room[room < np.inf]
            beta[rows] = np.sign(wanted) * np.clip(abs(wanted) - (room.cumsum() - room), 0, room)
        return balanced(problem, beta) if beta.any() else beta

    def objective(self, beta: Array, u: Array) -> float:
        """The dual's value, where u = Kβ."""
        terms = self.terms
        penalties = terms.absolute @ np.abs(beta) + (terms.quadratic * beta) @ beta / 2
        return float((terms.target - u / 2) @ beta - penalties)

    def intercepts(self, beta: Array, u: Array) -> Array:
        b = np.empty(len(self.problem.totals))
        violations(self.terms.table, self.group, u, beta, b, self.is_bounded)
        return b
