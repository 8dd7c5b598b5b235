"""From a point of the family to a solution in the model's own terms, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from formulations.family import L1_ROWS, Point, Problem
from formulations.losses import Logistic
from formulations.program.margin_model import MarginModel
from formulations.types import Array
from solvers.family.constant import cancels, constant_note
from solvers.family.intercept import best_intercepts, shift_intervals
from solvers.linalg.embedding import features_of
from solvers.proof.caveats import qualified
from solvers.proof.certificate import Certificate
from solvers.proof.duality import Checked, certify
from solvers.proof.own_loss import with_own_loss
from solvers.results.predictor import Predictor
from solvers.results.solution import MarginSolution, snap_to_zero

ROUNDING = 1e-13  # a slack this small, against a typical f, is reported as 0


def data_count(problem: Problem) -> int:
    """The problem's rows that come from the data: n, or 2n if α and α̂ have a row each."""
    stop = problem.data_rows.stop
    return int(problem.rows.features.n if stop is None else stop)


def folded(model: MarginModel, problem: Problem, values: Array) -> Array:
    """A vector over the problem's rows, with any twin rows added together."""
    n = model.data.n
    if data_count(problem) == n:
        return values
    return np.concatenate([values[:n] + values[n : 2 * n], values[2 * n :]])


def check(model: MarginModel, problem: Problem, point: Point, tol: float) -> Checked:
    """`certify`, with rows numbered as in the user's X."""

    def naming(row: int) -> int | str:
        for name, rows in problem.sections.items():
            if rows.start <= row < rows.stop:
                k = row - rows.start
                return f"w[{k}]" if name == L1_ROWS else f"{name}[{model.limits[name].entries[k]}]"
        return row % model.data.n

    checked = with_own_loss(model, certify(problem, point, tol, naming))
    certificate, gaps = checked.certificate, checked.certificate.row_gaps
    if isinstance(gaps, np.ndarray) and len(gaps) != model.data.n:
        certificate = replace(certificate, row_gaps=folded(model, problem, gaps)[: model.data.n])
    return checked._replace(certificate=qualified(model, certificate))


def solution_of(model: MarginModel, problem: Problem, checked: Checked) -> MarginSolution:
    certificate, (w, b, beta), u = checked
    n, named = model.data.n, model.intercepts(checked.point.b)
    intercept = named.pop("b")
    f = u[:n] if len(b) < 2 else u[:n] - b @ problem.rows.A[:, :n] + intercept
    by_row = folded(model, problem, beta)[:n]
    w_norm = problem.squared_norm(w) ** 0.5
    if w_norm == 0 and problem.has_kernel and w.any():  # lost in K's rounding: |wᵀφ| ≤ ‖w‖‖φ‖
        features = problem.rows.features
        w_norm = float(np.abs(features.values(w)).max() / features.diagonal.max() ** 0.5)
    w = folded(model, problem, w) if problem.has_kernel else w
    on_kink = problem.rows.terms.kinked & problem.rows.terms.is_free(beta)
    on_kink = folded(model, problem, on_kink)[:n]
    fit = Fit(w, intercept, w_norm, f, by_row, on_kink, named)
    if model.task == "unlabelled":
        noise = problem.rows.noise(checked.point.w, b)[:n]
        fit = replace(fit, boundary_tolerance=boundary_tolerance(model, fit, noise, certificate))
    solution = assemble(
        model,
        certificate,
        fit,
        b_interval=b_interval(shift_intervals(problem.rows, u, beta), intercept),
        multipliers={
            name: limits.spread(beta[problem.sections[name]])
            for name, limits in model.limits.items()
        },
    )
    if not (solution.is_constant and certificate.ok):
        return solution
    if problem.has_kernel and problem.ridge:  # f needs no points, but Σβᵢφᵢ = 0 is its proof
        solution = replace(solution, beta=by_row, extra_beta=folded(model, problem, beta)[n:])
    return replace(solution, notes=(constant_note(model),))


def boundary_tolerance(
    model: MarginModel, fit: Fit, noise: Array, certificate: Certificate
) -> float:
    """How near 0 a one-class f is on the boundary. `noise` is its rounding on each row.

    At the optimum f is 0 on the free rows, and negative only where α is at its bound, which is on
    at most a share ν of the weight. So this is the most by which the answer misses that.
    """
    weight, f = model.data.weight, fit.f
    missed = np.where(fit.on_kink, np.abs(f), -f * (fit.beta < weight)).max()
    # A light row can miss by much at little cost, but the gap bounds the error in f itself.
    radius = (weight @ features_of(model).diagonal / weight.sum()) ** 0.5
    tolerance = max(min(missed, 2 * certificate.tol**0.5 * fit.w_norm * radius), 0.0)
    if certificate.ok:
        order = np.argsort(f)
        last = np.searchsorted(weight[order].cumsum(), fit.beta.sum() * (1 + 1e-12), side="right")
        tolerance = max(tolerance, -f[order[last]] if last < len(f) else 0.0)
    nearest = np.abs(f) <= max(tolerance, np.abs(f).min())
    return float(tolerance + 64 * noise[nearest].max())


@dataclass(frozen=True)
class Fit:
    """An answer by row. `w` is as the model's `design()` holds it."""

    w: Array
    b: float
    w_norm: float
    f: Array
    beta: Array
    on_kink: Array  # the rows that their multipliers pin to the margin or the tube
    values: Mapping[str, Any] = field(default_factory=dict)
    boundary_tolerance: float = 0.0


def assemble(model: MarginModel, certificate: Certificate, fit: Fit, **rest: Any) -> MarginSolution:
    predictor = Predictor.of(model, fit.w, fit.b)
    explicit = model.has_explicit_features
    term = model.loss.dual()
    everywhere = term is not None and term.entropy
    return MarginSolution(
        title=model.title(),
        task=model.task,
        classes=model.classes,
        is_logistic=isinstance(model.loss, Logistic),
        model=model,
        predictor=predictor,
        certificate=certificate,
        objective=certificate.objective,
        w=fit.w if explicit else None,
        w_norm=fit.w_norm,
        b=fit.b,
        beta=fit.beta if explicit else fit.w[: model.data.n],
        extra_beta=np.zeros(0) if explicit else fit.w[model.data.n :],
        f=snap_to_zero(fit.f, fit.boundary_tolerance),
        boundary_tolerance=fit.boundary_tolerance,
        support=np.flatnonzero(model.data.weight if everywhere else fit.beta),
        values=fit.values,
        **describe_rows(model, fit),
        **rest,
    )


def edge_of(model: MarginModel, values: Mapping[str, Any]) -> float:
    """The y·f at which the margin lies, or the tube's half-width."""
    term = model.loss.dual()
    if model.is_regression:
        return float(values.get("epsilon", term.absolute if term else 0.0))
    level = 1.0 if term is None or term.entropy else -term.linear
    return float(values.get("rho", level) if model.task == "two classes" else level)


def _unspent(model: MarginModel, limit: float, alpha: Array) -> Array | None:
    return None if limit == np.inf else np.asarray(limit * model.C * model.row_weight - alpha)


def describe_rows(model: MarginModel, fit: Fit) -> dict[str, Any]:
    """A solution's per-row fields."""
    return (_tube_rows if model.is_regression else _margin_rows)(model, fit)


def _margin_rows(model: MarginModel, fit: Fit) -> dict[str, Any]:
    term, y = model.loss.dual(), model.sign
    margins, alpha = y * fit.f, y * fit.beta + 0.0
    level = edge_of(model, fit.values)
    distance = np.abs(margins - level) / (abs(level) or model.unit)
    on = fit.on_kink | (distance <= 1e-9)
    if model.task == "unlabelled":  # the roles are the predictions, so they share one rule
        on = np.abs(fit.f) <= fit.boundary_tolerance
        margins = snap_to_zero(margins, fit.boundary_tolerance)
    wrong = ((fit.f >= 0) != (y > 0)) & (model.task == "two classes")
    roles = np.where(on, 1, np.where(wrong, 3, 2 * (margins < level))).astype(np.int8)
    return {
        "margins": margins,
        "alpha": alpha,
        "slack": np.maximum(level - margins, 0) * ((model.data.weight > 0) & (distance > ROUNDING)),
        "mu": _unspent(model, term.upper if term else np.inf, alpha),
        "role_numbers": roles,
    }


def _tube_rows(model: MarginModel, fit: Fit) -> dict[str, Any]:
    term, present = model.loss.dual(), model.data.weight > 0
    epsilon = edge_of(model, fit.values)
    residuals = fit.f - model.data.y
    beyond = np.abs(residuals) - epsilon
    on = fit.on_kink | (np.abs(beyond) <= 1e-9 * model.unit)
    present &= np.abs(beyond) > ROUNDING * model.unit
    alpha, alpha_hat = np.maximum(-fit.beta, 0), np.maximum(fit.beta, 0)
    return {
        "margins": residuals,
        "alpha": alpha,
        "alpha_hat": alpha_hat,
        "slack": np.maximum(residuals - epsilon, 0) * present,
        "slack_hat": np.maximum(-residuals - epsilon, 0) * present,
        "mu": _unspent(model, -term.lower if term else np.inf, alpha),
        "mu_hat": _unspent(model, term.upper if term else np.inf, alpha_hat),
        "role_numbers": np.where(on, 1, 2 * (beyond > 0)).astype(np.int8),
    }


def b_interval(shifts: Array, b: float) -> tuple[float, float]:
    """The values of b that are as good, from `shift_intervals`."""
    if len(shifts) == 0:
        return b, b
    low, high = np.where(shifts[:, :1] < shifts[:, 1:], shifts, 0).mean(axis=0)
    return b + min(float(low), 0.0), b + max(float(high), 0.0)


@dataclass(frozen=True)
class Answer:
    """Anybody's answer, in the model's own terms. Any part may be missing.

    `w` is as the model's `design()` holds it. `multipliers` are as on a solution.
    """

    w: Array | None = None
    beta: Array | None = None
    halves: tuple[Array, Array] | None = None  # a regression's α and α̂, if they were given apart
    intercepts: Mapping[str, Any] = field(default_factory=dict)
    multipliers: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, solution: Any, model: MarginModel) -> Answer:
        """A solution, as a start for `model` or to be checked against it."""
        prices = {
            name: prices
            for name, limits in model.limits.items()
            if len(prices := solution.multipliers.get(name, ())) == limits.size
        }
        if model.is_regression:
            beta = solution.alpha_hat - solution.alpha
        else:
            beta = solution.alpha * model.sign
        w = solution.w if model.has_explicit_features else None
        if not model.has_explicit_features and not model.penalty.ridge:
            w = np.concatenate([solution.beta, solution.extra_beta])
        elif not model.has_explicit_features:
            beta = solution.beta
            if solution.is_constant:
                w = np.zeros(len(beta) + len(solution.extra_beta))
        return cls(w, beta, None, {"b": solution.b, **solution.values}, prices)

    def dual_vector(self, model: MarginModel, problem: Problem) -> Array:
        """β over the problem's rows."""
        assert self.beta is not None
        n, beta = model.data.n, np.zeros(problem.rows.features.n)
        if data_count(problem) == n:
            beta[:n] = self.beta
        elif self.halves:
            beta[: 2 * n] = np.concatenate([-self.halves[0], self.halves[1]])
        else:
            beta[: 2 * n] = np.concatenate([np.minimum(self.beta, 0), np.maximum(self.beta, 0)])
        for name, prices in self.multipliers.items():
            beta[problem.sections[name]] = prices[model.limits[name].entries]
        if (rows := problem.sections.get(L1_ROWS)) is not None:
            l1 = model.penalty.l1
            beta[rows] = np.clip(-problem.rows.features.combine(beta), -l1, l1)
        return beta

    def point(self, model: MarginModel, problem: Problem, beta: Array | None = None) -> Point:
        """The answer as a point. A missing w is Φᵀβ, and a missing b the best there is."""
        beta = self.dual_vector(model, problem) if beta is None else beta
        if self.w is None and problem.totals.any() and cancels(problem, beta):
            w = np.zeros(problem.size)  # a ν form has no scale of its own, so noise would be judged
        elif self.w is None:
            w = problem.rows.features.combine(beta) / problem.ridge
        elif problem.has_kernel and data_count(problem) > model.data.n:
            w = np.insert(self.w, model.data.n, np.zeros(model.data.n))
        else:
            w = np.array(self.w)
        b = model.family_intercepts(self.intercepts)
        return Point(w, best_intercepts(problem, w) if b is None else b, beta)
