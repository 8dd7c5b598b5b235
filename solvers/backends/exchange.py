"""Reading an answer out of a Program's variables, and writing a solution into them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from formulations.errors import InputError
from formulations.family import L1_ROWS, Problem
from formulations.models.margin import MarginModel
from formulations.models.nu import NuRegression
from formulations.programs.model_program import ModelProgram
from formulations.programs.primal import resting_place
from formulations.programs.program import Program
from formulations.types import Array, cp
from solvers.proof.duality import Checked
from solvers.proof.evaluation import dense
from solvers.report import Answer, folded
from solvers.solution import MarginSolution


def variable_values(program: Program) -> dict[str, Array]:
    values = {name: variable.value for name, variable in program.variables.items()}
    if any(value is None for value in values.values()):
        raise InputError(
            f"This Program has no values (its status is {program.problem.status}). "
            "Solve it first, with mk.solve(program) or program.problem.solve()."
        )
    return {name: dense(value) for name, value in values.items()}


def dual_values(program: ModelProgram) -> dict[str, Array]:
    duals = {name: constraint.dual_value for name, constraint in program.constraints.items()}
    return {name: np.array(dual, dtype=float) for name, dual in duals.items() if dual is not None}


def read(program: ModelProgram, model: MarginModel) -> Answer:
    """What a solved Program holds."""
    return answer_of(program, model, variable_values(program), dual_values(program))


def row_multipliers(model: MarginModel, duals: Mapping[str, Any]) -> Array | None:
    """β from the multipliers of a primal's own margin or tube, if it has one."""
    if "tube" in duals:
        return np.asarray(duals["tube_hat"] - duals["tube"])
    return np.asarray(model.sign * duals["margin"]) if "margin" in duals else None


def answer_of(
    program: ModelProgram, model: MarginModel, values: dict[str, Any], duals: dict[str, Any]
) -> Answer:
    """The answer that these values and multipliers of the Program's parts give."""
    if program.form == "dual":
        w = duals.get("stationarity")
        parts = {"alpha": values.get("alpha"), "alpha_hat": values.get("alpha_hat")}
        intercepts = {}
        if "nu" in duals:  # otherwise b is left to take its best value
            intercepts = {"b": duals["balance"], "rho": -duals["nu"], "epsilon": duals["nu"]}
        return _answer(program, model, w, intercepts, values.get("beta"), parts, values)
    if program.form == "geometric":
        gamma = float(values["gamma"])
        gamma = gamma if gamma > 0 else np.nan
        values = {name: value / gamma for name, value in values.items()}
        duals = {name: dual / gamma**2 for name, dual in duals.items()}
    parts = {"alpha": duals.get("margin", duals.get("tube")), "alpha_hat": duals.get("tube_hat")}
    beta = duals["link"] * model.sign if "link" in duals else None
    return _answer(program, model, values["w"], values, beta, parts, duals)


def _answer(
    program: ModelProgram,
    model: MarginModel,
    w: Array | None,
    intercepts: dict[str, Any],
    beta: Array | None,
    parts: dict[str, Any],
    prices: dict[str, Array],
) -> Answer:
    K, halves = program.kernel_matrix, None
    if parts["alpha_hat"] is not None:
        halves = parts["alpha"], parts["alpha_hat"]
        beta = halves[1] - halves[0]
    elif parts["alpha"] is not None:
        beta = model.sign * parts["alpha"]
    multipliers = signed_prices(model, prices)
    if w is not None:
        near = None
        if beta is not None and model.penalty.ridge:
            extra = [multipliers[name][limits.entries] for name, limits in model.limits.items()]
            near = np.concatenate([beta, *extra])
        w = K.coefficients(w, near) if np.isfinite(w).all() else np.full(K.features.size, np.nan)
    return Answer(w, beta, halves, intercepts, multipliers)


def signed_prices(model: MarginModel, prices: Mapping[str, Any]) -> dict[str, Array]:
    """Each constraint's shadow prices, from those of its two sides."""
    multipliers = {}
    for name, limits in model.limits.items():
        signed = np.zeros(len(limits.entries))
        for side, sign, rows, _ in limits.sides():
            if np.shape(price := prices.get(f"{name}_{side}", 0.0)) == rows.shape:
                signed[rows] += sign * price
        multipliers[name] = limits.spread(signed)
    return multipliers


def write(
    program: ModelProgram, problem: Problem, checked: Checked, solution: MarginSolution
) -> None:
    """Fill the Program's variables and multipliers. Any that are not ours are filled already."""
    model, K = solution.model, program.kernel_matrix
    w, _, beta = checked.point
    if isinstance(model, NuRegression):
        alpha, hat = model.topped_up(folded(model, problem, beta)[: model.data.n])
        cost = model.C * model.data.weight
        solution = replace(solution, alpha=alpha, alpha_hat=hat, mu=cost - alpha, mu_hat=cost - hat)
    w = K.weights(folded(model, problem, w) if problem.has_kernel else w)
    prices, surplus = {}, {}
    for name, limits in model.limits.items():
        for side, sign, rows, bound in limits.sides():
            at = problem.sections[name].start + rows
            prices[f"{name}_{side}"] = np.maximum(sign * beta[at], 0)
            surplus[f"{name}_{side}"] = np.maximum(sign * (checked.u[at] - bound), 0)

    if program.form == "dual":
        values, duals = _dual_parts(program, problem, checked, solution, w)
        values, duals = values | prices, duals | surplus
    else:
        values, duals = _primal_parts(solution, w)
        duals |= prices
    if program.form == "geometric":
        gamma = 1 / solution.w_norm
        values = {"w": gamma * w, "b": gamma * solution.b, "gamma": gamma}
        duals = {"margin": gamma**2 * solution.alpha, "norm": gamma}
    fill(program, values, duals, solution.objective)


def fill(
    program: Program, values: Mapping[str, Any], duals: Mapping[str, Any], objective: float
) -> None:
    """Leave the Program as CVXPY's own solve would, with these values and multipliers."""
    from cvxpy.reductions.solution import Solution

    unknowns = {name: x for name, x in program.variables.items() if isinstance(x, cp.Variable)}
    primal = {
        x.id: dense(values.get(name, x.value)) + np.zeros(x.shape) for name, x in unknowns.items()
    }
    program.problem.unpack(Solution("optimal", objective, primal, {}, {}))
    for name, constraint in program.constraints.items():
        if (dual := duals.get(name)) is not None:
            sides = dual if isinstance(dual, tuple) else [dual]
            for variable, side in zip(constraint.dual_variables, sides, strict=False):
                variable.save_value(np.array(side) if np.ndim(side) else float(side))


def _primal_parts(s: MarginSolution, w: Array) -> tuple[dict[str, Any], dict[str, Any]]:
    z = np.where(s.model.data.weight > 0, s.margins, resting_place(s.model))
    values = {"w": w, "b": s.b, "xi": s.slack, "xi_hat": s.slack_hat, "z": z, **s.values}
    duals = {
        "margin": s.alpha,
        "tube": s.alpha,
        "tube_hat": s.alpha_hat,
        # With no bound on α the cost is (ξ + ξ̂)², whose slope in either slack is α + α̂.
        "slack": s.alpha_hat if s.mu is None else s.mu,
        "slack_hat": s.alpha if s.mu_hat is None else s.mu_hat,
        "link": s.alpha if s.alpha_hat is None else s.alpha_hat - s.alpha,
    }
    return values, duals


def _dual_parts(
    program: ModelProgram, problem: Problem, checked: Checked, s: MarginSolution, w: Array
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The dual's variables, and its constraints' multipliers, which are the primal's variables."""
    model, n, terms = s.model, len(s.f), problem.rows.terms
    beta, u = checked.point.beta, checked.u
    values: dict[str, Any] = {"alpha": s.alpha, "alpha_hat": s.alpha_hat, "beta": beta[:n]}
    duals = {"balance": s.b, "stationarity": w}
    duals["nu"] = s.values.get("epsilon", -s.values.get("rho", 0.0))
    if L1_ROWS in problem.sections:
        values["l1"] = beta[problem.sections[L1_ROWS]]
        duals |= {"l1_lower": np.maximum(w, 0), "l1_upper": np.maximum(-w, 0)}

    pull = ((terms.target - terms.quadratic * beta - u) * (terms.entropy == 0))[:n]
    slopes = {"": model.sign * pull}  # of the dual objective, along each variable
    if "alpha_hat" in program.variables:
        epsilon = s.values.get("epsilon", 0.0)
        slopes = {"": -pull - terms.absolute[:n], "_hat": pull - terms.absolute[:n] - 2 * epsilon}
    for suffix, slope in slopes.items():
        duals[f"lower{suffix}"] = np.maximum(-slope, 0)
        duals[f"upper{suffix}"] = np.maximum(slope, 0)
        duals[f"absent{suffix}"] = np.maximum(slope, 0)[model.data.weight == 0]
    return values, duals
