"""The route of kernel LDA, whose proof is an eigenproblem."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from formulations.data import checks
from formulations.errors import InputError
from formulations.klda import KLDA
from formulations.program.model_program import ModelProgram
from formulations.program.scatter import OverFeatures, Scatter
from formulations.types import Array
from solvers.backends.adapters import Backend
from solvers.clock import Clock
from solvers.discriminant.factorisation import directions, witnesses
from solvers.discriminant.solution import project
from solvers.discriminant.solve import DiscriminantSolve
from solvers.linalg import matrices
from solvers.linalg.embedding import features_of
from solvers.linalg.scatter import scatter_of
from solvers.native.engine import Native
from solvers.proof.caveats import qualified
from solvers.proof.certificate import Certificate, Condition, objectives_apart
from solvers.proof.eigen import certify_directions, spectra_apart
from solvers.proof.representer import RepresenterCheck, measure_representer
from solvers.search import Search
from solvers.subject import given_parts, model_of


def solve(subject: Any, solver: Native | Backend | None, search: Search, warm_start: Any) -> Any:
    """A factorisation has no use for a warm start."""
    if not isinstance(subject, ModelProgram) and not isinstance(solver, Backend):
        return DiscriminantSolve(subject, scatter_of(subject), search).natively()
    assert not isinstance(solver, Native)
    program = subject if isinstance(subject, ModelProgram) else subject.primal()
    model = model_of(subject)
    return DiscriminantSolve(model, model.scatter(), search).through_cvxpy(program, solver)


def check_kkt(subject: Any, given: Mapping[str, Any], tol: float) -> Certificate:
    model = model_of(subject)
    scatter, ridge, root = scatter_of(model), model.ridge, math.sqrt(tol)
    beta, w, b = _answer(subject, model, given)
    if beta is None or (w is not None and isinstance(scatter, OverFeatures)):
        assert w is not None
        z = scatter.from_weights(w)
    else:
        z = scatter.from_beta(beta)
    projections = project(model, scatter.weights(z))
    _, witness = next(witnesses(scatter, ridge, Clock()))
    certificate = certify_directions(scatter, ridge, z, projections, witness, tol)
    if math.isnan(certificate.gap):
        return certificate

    # z stands for the answer only if it gives back all that was handed in.
    extra = {}
    if beta is not None:
        extra["beta_in_span"] = Condition(_stray(scatter, ridge, z, beta), root)
    if w is not None:
        extra["w_in_span"] = Condition(_share(w - scatter.weights(z), w), root)
    if b is not None:
        means = scatter.classes.means(projections)
        origin = scatter.classes.centre @ means
        extra["threshold"] = Condition(_share((b + origin)[None], means - origin), root)
    checked: Certificate = qualified(
        model, replace(certificate, conditions={**certificate.conditions, **extra})
    )
    return checked


def check_representer(subject: Any, given: Mapping[str, Any], tol: float) -> RepresenterCheck:
    model = model_of(subject)
    beta, w, _ = _answer(subject, model, given)
    features, rows = features_of(model), np.flatnonzero(model.data.weight)
    betas = [] if beta is None else list(np.ascontiguousarray(beta.T))
    weights = map(features.combine, betas) if w is None else np.ascontiguousarray(w.T)
    found = [
        measure_representer(features, rows, own, betas[k] if betas else None, 1e-300, tol)
        for k, own in enumerate(weights)
    ]
    return max(found, key=lambda check: (not check.ok, check.residual))


def differences(first: Any, second: Any, tol: float) -> dict[str, Condition]:
    """Directions that share an eigenvalue can turn, but the decision values cannot."""
    if first.f.shape != second.f.shape:
        raise InputError("The solutions have different classes. Compare them on the same data.")
    root = np.sqrt((first.model or second.model).data.weight)[:, None]
    ours, theirs = (root * solution.f.reshape(len(root), -1) for solution in (first, second))
    # f is within √tol in the norm of N, where a unit direction's own spread may be far below 1.
    unit = 1.0 if first.f.ndim == 1 else np.linalg.norm(first.centroids)
    apart = np.linalg.norm(ours - theirs, axis=1)
    change = float(np.linalg.norm(apart) / (np.linalg.norm(ours) + unit))
    return {
        "objective": objectives_apart(first.certificate, second.certificate, tol),
        "eigenvalues": Condition(spectra_apart(first.eigenvalues, second.eigenvalues), 2 * tol),
        "f": Condition(change, 4 * math.sqrt(tol), (int(apart.argmax()),)),
    }


def _share(part: Array, whole: Array) -> float:
    """The largest ratio of the columns' lengths."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return float((np.linalg.norm(part, axis=0) / np.linalg.norm(whole, axis=0)).max())


def _stray(scatter: Scatter, ridge: float, z: Array, beta: Array) -> float:
    """The part of β that z does not give, in the norm of N. A row without weight may have none."""
    weight = scatter.classes.weight
    if beta[weight == 0].any():
        return math.inf
    stray = (beta - scatter.beta(z))[weight > 0] * np.sqrt(ridge / weight[weight > 0, None])
    return _share(stray, np.vstack([scatter.within @ z, math.sqrt(ridge) * z]))


def _answer(
    subject: Any, model: KLDA, given: Mapping[str, Any]
) -> tuple[Array | None, Array | None, Array | None]:
    """β, w and b, with a column or an entry for each direction. Any of them may be missing."""
    if isinstance(subject, ModelProgram):
        (variable,) = subject.problem.variables()
        if variable.value is None:
            raise InputError("This Program has not been solved. Call mk.solve(program) first.")
        scatter = model.scatter()
        z = directions(scatter, model.ridge, _columns("z", variable.value, variable.shape[0]))
        return scatter.beta(z), scatter.weights(z) if model.has_explicit_features else None, None
    if not isinstance(subject, KLDA):
        given = given_parts(beta=subject.beta, w=subject.w, b=subject.b)
    if "alpha_hat" in given or "multipliers" in given:
        raise InputError("KLDA has no multipliers. Give its directions as beta= or w=.")
    if "alpha" in given and "beta" in given:
        raise InputError("Give alpha= or beta=, not both: for KLDA they are the same.")
    if "w" in given and not model.has_explicit_features:
        raise InputError("w: under this kernel w cannot be written down. Give beta=.")
    coefficients = given.get("beta", given.get("alpha"))
    beta = None if coefficients is None else _columns("beta", coefficients, model.data.n)
    w = None if "w" not in given else _columns("w", given["w"], features_of(model).size)
    counts = {part.shape[1] for part in (beta, w) if part is not None}
    if len(counts) != 1:
        raise InputError("Give beta= or w=, or both, with one column for each direction.")
    if "b" not in given:
        return beta, w, None
    return (
        beta,
        w,
        checks.vector("b", np.ravel(given["b"]), counts.pop(), "there are {} directions"),
    )


def _columns(name: str, values: Any, length: int) -> Array:
    columns: Array = matrices.dense(checks.matrix(name, values))
    if columns.shape == (1, length):
        return columns.T
    if len(columns) != length:
        raise InputError(
            f"{name} has shape {columns.shape}. Give {length} values, or a column of that many "
            "for each direction."
        )
    return columns
