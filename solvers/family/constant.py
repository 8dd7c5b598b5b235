"""The constant model, w = 0, where that is the optimum.

A gap cannot tell it from a small w, so the test is the optimality condition itself: some β that
answers the constant f must have Φᵀβ = 0, to rounding in every feature. No scale enters, so neither
a small C nor a small column passes for w = 0.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from formulations.nu import NuMargin, OneClass
from formulations.program.margin_model import MarginModel
from formulations.types import EPS, Array, Matrix
from solvers.family.intercept import best_intercepts
from solvers.family.problem import L1_ROWS, Point, Problem
from solvers.family.terms import Terms
from solvers.linalg import matrices
from solvers.proof.feasible import SUM_NOISE, balanced

MOST_PROJECTIONS = 8
MOST_UNKNOWNS = 1_000  # in one projection: features, or rows of a kernel


class Constant:
    """The best constant f for one problem, and the search for multipliers that prove it optimal."""

    def __init__(self, problem: Problem) -> None:
        self.given = problem

    @cached_property
    def b(self) -> Array:
        """The best intercepts, put exactly on the kink where bisection left them beside one."""
        problem = self.given
        b, (_, terms, _) = best_intercepts(problem, np.zeros(problem.size)), problem.rows
        for k, group in enumerate(problem.rows.groups()):
            target, width = terms.target[group & terms.kinked], terms.absolute[group & terms.kinked]
            kinks = np.concatenate([target - width, target + width])
            if len(kinks) and (apart := np.abs(kinks - b[k])).min() <= 1e-12 * problem.unit:
                b[k] = kinks[apart.argmin()]
        return b

    @cached_property
    def problem(self) -> Problem | None:
        """The centred problem, with each β confined to the values that answer the constant f."""
        problem = self.given.centred()[0]
        terms = _responses(problem.rows.terms, self.b @ problem.rows.A)
        if np.isposinf(terms.lower).any() or np.isneginf(terms.upper).any():
            return None  # the constant breaks a constraint
        return problem.with_terms(terms)

    def proven_near(self, beta: Array) -> Point | None:
        """The constant model as a point, if multipliers near these show that it is optimal."""
        if (problem := self.problem) is None or not np.isfinite(beta).all():
            return None
        beta, previous = problem.rows.terms.clip(beta), np.inf
        for _ in range(MOST_PROJECTIONS):
            beta = _with_l1_rows(problem, balanced(problem, beta))
            excess = _excess(problem, beta)
            if excess <= 1:
                return Point(np.zeros(problem.size), self.b, beta)
            if not excess < 0.9 * previous:
                break
            beta, previous = _projected(problem, beta), excess
        return None


def _responses(terms: Terms, u: Array) -> Terms:
    """The same rows, whose ranges are the subdifferentials of their losses at u."""
    pull, width = terms.target - u, terms.absolute
    near = 2 * EPS * (np.abs(u) + width)
    upper = np.select([pull >= width - near, pull >= -width - near], [terms.upper, 0], terms.lower)
    lower = np.select([pull <= near - width, pull <= width + near], [terms.lower, 0], terms.upper)
    smooth = terms.respond(u, np.zeros(len(u)), 1e100)[0]
    ends = (np.where(terms.kinked, end, smooth) for end in (lower, upper))
    return Terms.of(len(u), *ends)


def _with_l1_rows(problem: Problem, beta: Array) -> Array:
    """β with as much of Φᵀβ as they can bear taken up by the rows of the L1 penalty."""
    if (rows := problem.sections.get(L1_ROWS)) is None:
        return beta
    beta = beta.copy()
    beta[rows] -= problem.rows.features.combine(beta)
    return problem.rows.terms.clip(beta)


def cancels(problem: Problem, beta: Array) -> bool:
    """Whether β is balanced and Φᵀβ is 0, to rounding."""
    return _excess(problem, beta) <= 1


def _excess(problem: Problem, beta: Array) -> float:
    """The largest entry of Φᵀβ, of Kβ under a kernel, or of Aβ − totals, over its rounding."""
    features, _, A = problem.rows
    size = np.abs(beta).sum()
    if features.is_explicit:
        left = features.combine(beta)
        noise = SUM_NOISE * np.sqrt(size * matrices.combine_squares(features.matrix, np.abs(beta)))
    else:
        left, noise = features.product(beta), 4 * features.rounding(beta)
    left = np.concatenate([left, A @ beta - problem.totals])
    noise = np.concatenate([noise, np.full(len(A), 4 * SUM_NOISE * size)])
    return float((np.abs(left) / (noise + np.finfo(float).tiny)).max())


def _projected(problem: Problem, beta: Array) -> Array:
    """β after the least change that gives Φᵀβ = 0 and keeps Aβ. Rows with more room move more."""
    features, terms, A = problem.rows
    room = np.minimum(np.minimum(beta - terms.lower, terms.upper - beta), np.abs(beta).max())
    free = np.flatnonzero(room > 0)
    if len(free) == 0 or (not problem.has_kernel and features.size > MOST_UNKNOWNS):
        return beta
    Phi: Matrix
    if not features.is_explicit:
        free = free[np.argsort(-room[free], kind="stable")[:MOST_UNKNOWNS]]
        Phi, pivots = features.implicit().take(free).factor()
        if len(pivots) == 0:
            return beta
        w = solve_triangular(Phi[pivots], features.product(beta)[free[pivots]], lower=True)
    else:
        Phi, w = matrices.take(features.matrix, free), features.combine(beta)
    Z, room = matrices.stack([Phi.T, A[:, free]]), room[free] / room.max()
    gram = matrices.dense((Z * room) @ Z.T)
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    left = np.concatenate([w, A @ beta - problem.totals])
    step = np.linalg.lstsq(gram / scale / scale[:, None], left / scale)[0] / scale
    return terms.clip(beta - np.bincount(free, room * (Z.T @ step), len(beta)))


def constant_note(model: MarginModel) -> str:
    """That the optimal f is constant, and what would change it."""
    cures = []
    if model.penalty.l1:
        cures.append("a larger C")
    if isinstance(model, NuMargin | OneClass):
        cures.append("a larger nu")
    if model.task == "two classes":
        cures.append("class or sample weights that balance the classes")
    elif model.is_regression and model.term.absolute:
        cures.append("a smaller epsilon")
    if model.limits:
        cures.append("looser constraints")
    cures.append("a kernel" if model.is_linear else "another kernel, on standardised X")
    exactly = "" if model.has_explicit_features else " to the kernel's rounding"
    return (
        f"The optimum is w = 0{exactly}, so the model is constant: it predicts the same for every "
        f"row. Try {', or '.join(cures)}."
    )
