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
from solvers.report import Answer, folded
from solvers.solution import MarginSolution


def variable_values(program: ModelProgram) -> dict[str, Array]:
    values = {name: variable.value for name, variable in program.variables.items()}
    if any(value is None for value in values.values()):
        raise InputError(
            f"This Program has no values (its status is {program.problem.status}). "
            "Solve it first, with mk.solve(program) or program.problem.solve()."
        )
    return {name: np.array(value, dtype=float) for name, value in values.items()}


def dual_values(program: ModelProgram) -> dict[str, Array]:
    duals = {name: constraint.dual_value for name, constraint in program.constraints.items()}
    return {name: np.array(dual, dtype=float) for name, dual in duals.items() if dual is not None}


def read(program: ModelProgram, model: MarginModel) -> Answer:
    """What a solved Program holds."""
    values, duals = variable_values(program), dual_values(program)
    if program.form == "dual":
        w = duals.get("stationarity")
        parts = {"alpha": values.get("alpha"), "alpha_hat": values.get("alpha_hat")}
        intercepts = {}
        if "nu" in duals:  # otherwise b is left to take its best value
            intercepts = {"b": duals["balance"], "rho": -duals["nu"], "epsilon": duals["nu"]}
        return _answer(program, model, w, intercepts, values.get("beta"), parts, values)
    if program.form == "geometric":
        gamma = float(values.pop("gamma"))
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
    design, halves = program.design, None
    assert design is not None
    if parts["alpha_hat"] is not None:
        halves = parts["alpha"], parts["alpha_hat"]
        beta = halves[1] - halves[0]
    elif parts["alpha"] is not None:
        beta = model.sign * parts["alpha"]
    multipliers = signed_prices(model, prices)
    if w is not None:
        if design.centre is not None and "b" in intercepts:
            intercepts = intercepts | {"b": intercepts["b"] - design.centre @ w}
        near = None
        if beta is not None and model.penalty.ridge:
            extra = [multipliers[name][limits.entries] for name, limits in model.limits.items()]
            near = np.concatenate([beta, *extra])
        w = (
            design.coefficients(w, near)
            if np.isfinite(w).all()
            else np.full(design.features.size, np.nan)
        )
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
    model, design = solution.model, program.design
    assert design is not None
    w, _, beta = checked.point
    if isinstance(model, NuRegression):
        alpha, hat = model.topped_up(folded(model, problem, beta)[: model.data.n])
        cost = model.C * model.data.weight
        solution = replace(solution, alpha=alpha, alpha_hat=hat, mu=cost - alpha, mu_hat=cost - hat)
    w = design.weights(folded(model, problem, w) if problem.has_kernel else w)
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
    primal = {x.id: values.get(name, x.value) for name, x in unknowns.items()}
    dual = {c.id: duals.get(name, c.dual_value) for name, c in program.constraints.items()}
    primal = {key: np.array(value, dtype=float) for key, value in primal.items()}
    dual = {key: np.array(value) for key, value in dual.items() if value is not None}
    program.problem.unpack(Solution("optimal", objective, primal, dual, {}))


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
