"""The search for a proof that hard constraints cannot all hold.

By Farkas's lemma they cannot exactly when some multipliers of the allowed signs give Φᵀβ = 0 and
Aβ = 0 with a positive dual gain. For a hard margin, that is a point in both classes' hulls.
Non-negative least squares finds such multipliers, and they are checked before anything is raised.
"""

from __future__ import annotations

import numpy as np

from formulations.errors import InputError, NotSeparableError
from formulations.program.margin_model import MarginModel
from formulations.types import EPS, Array
from solvers.family.problem import Problem
from solvers.linalg import matrices

MOST_ENTRIES = 2e7
MOST_KERNEL_ROWS = 2_000
MEETING = 1e3 * EPS  # how near is "to rounding", against each feature's size


def refute(model: MarginModel, problem: Problem, suspects: Array | None = None) -> None:
    """Raise if the hard rows contradict each other. `suspects` ranks them, for large problems."""
    hard = np.flatnonzero(problem.rows.terms.hard)
    if suspects is not None:
        hard = hard[np.argsort(-np.abs(suspects[hard]), kind="stable")]
    beta = _farkas(model, problem, hard) if len(hard) else None
    if beta is None:
        return
    n, names = model.data.n, [k for k, rows in problem.sections.items() if beta[rows].any()]
    in_data = beta[problem.data_rows].any()
    if not in_data:
        raise InputError(_naming(model, problem, beta, names))
    weights = np.abs(beta[:n]) * (1 + model.intercept) / np.abs(beta[:n]).sum()
    rows = np.flatnonzero(weights)
    shown = ", ".join(map(str, rows[:8])) + (", …" if len(rows) > 8 else "")
    if model.is_regression:
        obeying = f" that obeys {names}" if names else ""
        raise NotSeparableError(
            f"There is no hard tube: no function{obeying} is within epsilon of the targets of "
            f"rows {shown}. Use a finite C, a larger epsilon, or a richer kernel."
        )
    cause = "the two classes' convex hulls meet"
    if names or not model.intercept:
        cause = f"no separator {f'obeys {names}' if names else 'passes through the origin'}"
    raise NotSeparableError(
        f"There is no hard margin: {cause}, as rows {shown} prove (see this error's .weights). "
        "Use SoftMargin, or a richer kernel.",
        weights,
    )


def refute_constraints(model: MarginModel, problem: Problem) -> None:
    """Raise if the user's constraints contradict each other, whatever the data."""
    if problem.bounds is None or (problem.bounds[0] <= problem.bounds[1]).all():
        sizes = [len(limits.entries) for limits in model.limits.values()]
        if sum(sizes) > MOST_KERNEL_ROWS:
            return  # a solver's failure will show it, and say where to look
    suspects = np.zeros(problem.rows.features.n)
    suspects[problem.data_rows.stop :] = 1
    rows = np.flatnonzero(problem.rows.terms.hard & (suspects > 0))
    if (beta := _farkas(model, problem, rows)) is not None:
        names = [name for name, part in problem.sections.items() if beta[part].any()]
        raise InputError(_naming(model, problem, beta, names))


def _naming(model: MarginModel, problem: Problem, beta: Array, names: list[str]) -> str:
    parts = []
    for name in names:
        entries = model.limits[name].entries[beta[problem.sections[name]] != 0]
        kind = type(model.constraints[list(model.limits).index(name)]).__name__
        parts.append(f"{kind} {name!r} (entries {entries[:8].tolist()})")
    return f"constraints: no model satisfies {' together with '.join(parts)}. Loosen or drop one."


def _farkas(model: MarginModel, problem: Problem, rows: Array) -> Array | None:
    from scipy.optimize import nnls

    rows, Phi = _features(model, problem, rows)
    terms, A = problem.rows.terms.take(rows), problem.rows.A[:, rows]
    A = A.sum(axis=0, keepdims=True)[: len(A)]  # ρ and ε cannot help a constraint
    if len(A) and A.any():
        Phi = Phi - np.outer(A[0], Phi[A[0] > 0].mean(axis=0))
    rising, falling = np.flatnonzero(terms.upper == np.inf), np.flatnonzero(terms.lower == -np.inf)
    used, sign = np.r_[rising, falling], np.r_[np.ones(len(rising)), -np.ones(len(falling))]
    gain = sign * terms.target[used] - terms.absolute[used]
    if not (gain > 0).any():
        return None  # w = 0 and b = 0 satisfy them all
    Z = np.vstack([Phi.T, A])[:, used] * sign
    Z = Z[Z.any(axis=1)]
    Z /= np.abs(Z).max(axis=1, keepdims=True)
    system = np.vstack([Z, gain / np.abs(gain).max()])
    try:
        amounts = nnls(system, np.r_[np.zeros(len(Z)), 1.0], maxiter=30 * len(used))[0]
    except RuntimeError:
        return None
    amounts[amounts < MEETING * amounts.max() / len(amounts)] = 0
    meets = np.abs(Z @ amounts).max(initial=0) <= MEETING * amounts.sum()
    if not (meets and gain @ amounts > 1e-9 * np.abs(gain) @ amounts):
        return None
    return np.bincount(rows[used], sign * amounts, problem.rows.features.n)


def _features(model: MarginModel, problem: Problem, rows: Array) -> tuple[Array, Array]:
    """As many of the rows as fit, with dense features in which the same hulls meet."""
    features, kernel = problem.rows.features, model.fitted_kernel
    if features.is_explicit:
        rows = rows[: int(max(MOST_ENTRIES / features.size, MOST_ENTRIES**0.5))]
        return rows, features.take(rows).span()
    features = features.implicit()
    if kernel.separates_all:
        # Only equal points can meet, so a feature for each repeated point is enough.
        assert features.source is not None
        labels = matrices.equal_rows(features.source.X)[features.points[rows]]
        repeated = np.bincount(labels)[labels] > 1
        order = np.argsort(labels[repeated], kind="stable")
        rows, labels = rows[repeated][order], labels[repeated][order]
        low = np.full(len(features.points), np.inf)
        high = -low
        terms = problem.rows.terms.take(rows)
        np.minimum.at(low, labels, np.where(terms.lower < 0, terms.target + terms.absolute, np.inf))
        np.maximum.at(
            high, labels, np.where(terms.upper > 0, terms.target - terms.absolute, -np.inf)
        )
        clash = np.flatnonzero(labels == np.argmax(high - low))[:MOST_KERNEL_ROWS]
        return rows[clash], np.ones((len(clash), 1))
    rows = rows[:MOST_KERNEL_ROWS]
    return rows, features.take(rows).span()
