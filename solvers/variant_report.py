"""From the values of a general Program's variables to a solution that predicts with them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from formulations.programs.model_program import ModelProgram
from formulations.types import Array, cp
from solvers.backends.exchange import signed_prices
from solvers.proof.certificate import Certificate
from solvers.report import Fit, assemble
from solvers.solution import MarginSolution

F_LINK = "f = Φw + b"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class VariantSolution(MarginSolution):
    """`values` holds every variable, and `multipliers` every constraint's, with CVXPY's signs.

    `program` is the problem as it was solved. `curvature` is the objective's least along w, and
    `floor` stands in for the objective's size where the optimum may be 0.
    """

    program: ModelProgram | None = None
    curvature: float = 0.0
    floor: float = 0.0

    def summary(self) -> list[tuple[str, Any]]:
        lines: dict[str, Any] = {}
        for name, value in super().summary():
            lines.setdefault(name, value)  # `values` has w and b too
        return list(lines.items())


def reports_alpha(program: ModelProgram) -> bool:
    """Whether the textbook's constraints, which carry α, are still there with one entry a row."""
    names = ("tube", "tube_hat") if program.model.is_regression else ("margin",)
    found = (program.constraints.get(name) for name in names)
    return all(
        isinstance(c, cp.constraints.Inequality) and c.shape == program.f.shape for c in found
    )


def variant_solution(
    program: ModelProgram,
    certificate: Certificate,
    values: Mapping[str, Any],
    duals: Mapping[str, Any],
    curvature: Mapping[int, Array],
    floor: float,
) -> VariantSolution:
    model, design = program.model, program.design
    assert design is not None
    values = {name: _plain(value) for name, value in values.items()}
    duals = {name: _plain(dual) for name, dual in duals.items() if dual is not None}
    is_dual = program.form == "dual"
    beta = _beta(program, values, duals)
    prices = signed_prices(model, values if is_dual else duals)
    by_row = np.concatenate([beta, *(prices[k][part.entries] for k, part in model.limits.items())])
    combination = design.matrix.T @ by_row
    if not is_dual:
        w, b = values["w"], values.get("b", 0.0)
    elif model.penalty.ridge:
        w, b = (
            (combination + values.get("l1", 0.0)) / model.penalty.ridge,
            duals.get("balance", 0.0),
        )
    else:
        w, b = duals.get("stationarity", 0 * combination), duals.get("balance", 0.0)
    # Under most penalties w is a multiple of Φᵀβ, and then its coefficients are that multiple of β.
    # With no penalty Φᵀβ is 0 to rounding, and says nothing.
    squared, uncancelled = combination @ combination, by_row**2 @ design.features.diagonal
    multiple = w @ combination / squared if squared > 1e-12 * uncancelled else 0.0
    coefficients = design.coefficients(w, multiple * by_row)

    levels = {k: v for k in ("rho", "epsilon") if isinstance(v := values.get(k), float)}
    f, norm = design.data @ w + b, float(np.linalg.norm(w))
    fit = Fit(coefficients, b, norm, f, beta, np.zeros(len(f), dtype=bool), levels)
    plain = assemble(model, certificate, fit, b_interval=(b, b))
    parts = {part.name: getattr(plain, part.name) for part in fields(plain)}
    for name, source in (("mu", "slack"), ("mu_hat", "slack_hat")):
        parts[name] = duals[source] if np.shape(duals.get(source, 0.0)) == f.shape else None
    duals.pop(F_LINK, None)
    parts |= {"values": values, "multipliers": duals | prices}
    if program.is_variant:
        parts["title"] = f"A variant of {plain.title}, {program.form}"
    least = 0.0 if is_dual else float(curvature[program.variables["w"].id].min())
    return VariantSolution(**parts, program=program, curvature=least, floor=floor)


def _beta(program: ModelProgram, values: Mapping[str, Any], duals: Mapping[str, Any]) -> Array:
    """Each row's multiplier, with the sign of the family's β."""
    model = program.model
    if F_LINK in duals:
        return np.asarray(duals[F_LINK][: model.data.n])
    if program.form == "dual":
        alpha, alpha_hat = values.get("alpha"), values.get("alpha_hat", 0.0)
    else:
        alpha, alpha_hat = duals.get("margin", duals.get("tube")), duals.get("tube_hat", 0.0)
    if alpha is None:
        return np.asarray(values["beta"])
    return np.asarray(alpha_hat - alpha if model.is_regression else model.sign * alpha)


def _plain(value: Any) -> Any:
    """A private dense array, or a float."""
    array = np.array(value.toarray() if hasattr(value, "toarray") else value, dtype=float)
    return array if array.ndim else float(array)
