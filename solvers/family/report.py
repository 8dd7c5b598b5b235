"""From a point of the engine's problem to its certificate, and to a solution."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from formulations.losses import Logistic
from formulations.program.margin_model import MarginModel
from formulations.types import Array
from solvers.family.adapters import Adapter
from solvers.family.answer import Answer
from solvers.family.constant import constant_note
from solvers.family.intercept import b_interval
from solvers.family.problem import Point, Rows
from solvers.family.rows import margin_columns, tube_columns
from solvers.linalg.blocks import view
from solvers.linalg.embedding import features_of
from solvers.proof.caveats import qualified
from solvers.proof.certificate import Certificate
from solvers.proof.duality import Checked, certify
from solvers.proof.own_loss import with_own_loss
from solvers.results.predictor import Predictor
from solvers.results.solution import MarginSolution


def check(adapter: Adapter, point: Point, tol: float) -> Checked:
    """`certify`, with rows numbered as in the user's X."""
    checked = certify(adapter.problem, point, tol, adapter.name_of)
    certificate = with_own_loss(adapter.model, adapter.settings.unit, checked).certificate
    if isinstance(gaps := certificate.row_gaps, np.ndarray) and len(gaps) != adapter.n:
        certificate = replace(certificate, row_gaps=adapter.by_row(gaps))
    return checked._replace(certificate=qualified(adapter.model, certificate))


def solution_of(adapter: Adapter, checked: Checked) -> MarginSolution:
    model, problem, (certificate, point, u) = adapter.model, adapter.problem, checked
    answer, f = adapter.answer(point), adapter.f(u, point.b)
    norm = problem.rows.features.norm if problem.has_kernel else np.linalg.norm
    w_norm = float(norm(point.w))
    on_kink = adapter.by_row(view(_on_kink, problem.featureless, point.beta))
    tolerance = 0.0
    if model.task == "unlabelled":
        noise = adapter.by_row(problem.rows.noise(point.w, point.b))
        tolerance = boundary_tolerance(model, certificate, answer, f, w_norm, noise, on_kink)
    interval = b_interval(problem.featureless, u, point.beta, answer.intercepts["b"])
    solution = assemble(adapter, certificate, answer, f, w_norm, on_kink, tolerance, interval)
    if not (solution.is_constant and certificate.ok):
        return solution
    if problem.has_kernel and problem.ridge:  # f needs no points, but Σβᵢφᵢ = 0 is its proof
        extra_beta = answer.with_prices(model)[adapter.n :]
        solution = replace(solution, beta=adapter.by_row(point.beta), extra_beta=extra_beta)
    return replace(solution, notes=(constant_note(model),))


def _on_kink(rows: Rows, beta: Array) -> Array:
    """The rows that their multipliers pin to the margin or the tube."""
    return np.asarray(rows.terms.kinked & rows.terms.is_free(beta))


def assemble(
    adapter: Adapter,
    certificate: Certificate,
    answer: Answer,
    f: Array,
    w_norm: float,
    on_kink: Any = False,
    boundary_tolerance: float = 0.0,
    b_interval: tuple[float, float] | None = None,
) -> MarginSolution:
    """The solution of a whole answer, whose values on the rows of X are f."""
    model, w, values = adapter.model, answer.w, dict(answer.intercepts)
    assert w is not None
    b, term, explicit = values.pop("b"), adapter.settings.term, model.has_explicit_features
    rows = adapter.settings, model.data.y, model.row_weight, f, answer.beta, on_kink
    columns = adapter.columns(
        view(tube_columns, *rows, edge_of(model, values))
        if model.is_regression
        else view(margin_columns, *rows, edge_of(model, values), boundary_tolerance)
    )
    support = np.flatnonzero(model.sample_weight if term and term.entropy else columns["beta"])
    if not explicit:
        columns["beta"] = w[: adapter.n]
    return MarginSolution(
        title=model.title(),
        task=model.task,
        classes=model.classes,
        is_logistic=isinstance(model.loss, Logistic),
        model=model,
        predictor=Predictor.of(model, w, b),
        certificate=certificate,
        objective=certificate.objective,
        w=w if explicit else None,
        w_norm=w_norm,
        b=b,
        b_interval=b_interval or (b, b),
        extra_beta=np.zeros(0) if explicit else w[adapter.n :],
        boundary_tolerance=boundary_tolerance,
        support=support,
        values=values,
        multipliers=dict(answer.multipliers),
        **columns,
    )


def edge_of(model: MarginModel, values: Mapping[str, Any]) -> float:
    """The y·f at which the margin lies, or the tube's half-width."""
    term = model.loss.dual()
    if model.is_regression:
        return float(values.get("epsilon", term.absolute if term else 0.0))
    level = 1.0 if term is None or term.entropy else -term.linear
    return float(values.get("rho", level) if model.task == "two classes" else level)


def boundary_tolerance(
    model: MarginModel,
    certificate: Certificate,
    answer: Answer,
    f: Array,
    w_norm: float,
    noise: Array,
    on_kink: Any = False,
) -> float:
    """How near 0 a one-class f is on the boundary. `noise` is its rounding on each row.

    At the optimum f is 0 on the free rows, and negative only where α is at its bound, which is on
    at most a share ν of the weight. So this is the most by which the answer misses that.
    """
    weight, alpha = model.data.weight, np.asarray(answer.beta)
    missed = np.where(on_kink, np.abs(f), -f * (alpha < weight)).max()
    # A light row can miss by much at little cost, but the gap bounds the error in f itself.
    radius = (weight @ features_of(model).diagonal / weight.sum()) ** 0.5
    tolerance = max(min(missed, 2 * certificate.tol**0.5 * w_norm * radius), 0.0)
    if certificate.ok:
        order = np.argsort(f)
        last = np.searchsorted(weight[order].cumsum(), alpha.sum() * (1 + 1e-12), side="right")
        tolerance = max(tolerance, -f[order[last]] if last < len(f) else 0.0)
    nearest = np.abs(f) <= max(tolerance, np.abs(f).min())
    return float(tolerance + 64 * noise[nearest].max())
