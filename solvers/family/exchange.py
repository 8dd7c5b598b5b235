"""Reading an answer out of a Program's variables, and writing a solution into them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from formulations import losses
from formulations.errors import InputError
from formulations.program.margin_model import MarginModel
from formulations.program.model_program import ModelProgram
from formulations.program.program import Program
from formulations.types import Array, cp
from solvers.family.adapters import Adapter
from solvers.family.answer import Answer
from solvers.family.problem import L1_ROWS, Problem
from solvers.family.report import edge_of
from solvers.proof.duality import Checked
from solvers.proof.evaluation import dense
from solvers.results.function import FittedFunction
from solvers.results.solution import MarginSolution, Solution

S = TypeVar("S", bound=Solution)


def variable_values(program: Program) -> dict[str, Array]:
    values = {name: variable.value for name, variable in program.variables.items()}
    if any(value is None for value in values.values()):
        raise InputError(
            f"This Program has no values (its status is {program.problem.status}). "
            "Solve it first, with mk.solve(program) or program.problem.solve()."
        )
    return {name: dense(value) for name, value in values.items()}


def dual_values(program: Program) -> dict[str, Array]:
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
    if program.form == "geometric":
        gamma = float(values["gamma"]) if values["gamma"] > 0 else np.nan
        values = {name: value / gamma for name, value in values.items()}
        duals = {name: dual / gamma**2 for name, dual in duals.items()}
    if program.form == "dual":
        w, intercepts, prices = duals.get("stationarity"), {}, values
        if "nu" in duals:  # otherwise b is left to take its best value
            intercepts = {"b": duals["balance"], "rho": -duals["nu"], "epsilon": duals["nu"]}
    else:
        w, intercepts = values["w"], values
        prices = {program.multipliers.get(name, name): dual for name, dual in duals.items()}

    beta, alphas = prices.get("beta"), None
    if "alpha_hat" in prices:
        alphas = prices["alpha"], prices["alpha_hat"]
        beta = alphas[1] - alphas[0]
    elif "alpha" in prices:
        beta = model.sign * prices["alpha"]
    answer = Answer(None, beta, intercepts, signed_prices(model, prices), alphas)
    if w is None:
        return answer
    K = program.kernel_matrix
    near = answer.with_prices(model) if beta is not None and model.penalty.ridge else None
    w = K.coefficients(w, near) if np.isfinite(w).all() else np.full(K.embedding.size, np.nan)
    return replace(answer, w=w)


def signed_prices(model: MarginModel, prices: Mapping[str, Any]) -> dict[str, Array]:
    """Each constraint's shadow prices, from those of its two sides."""
    multipliers = {}
    for name, limits in model.limits.items():
        signed = np.zeros(len(limits.entries))
        for side, sign, rows, _ in limits.sides():
            if np.shape(price := prices.get(f"{name}_{side}", 0.0)) == rows.shape:
                signed[rows] += sign * price
        multipliers[name] = limits.padded(signed)
    return multipliers


def write(
    program: ModelProgram, adapter: Adapter, checked: Checked, solution: MarginSolution
) -> None:
    """Fill the Program's variables and multipliers. Any that are not ours are filled already."""
    s, model, problem, beta = solution, adapter.model, adapter.problem, checked.point.beta
    answer = adapter.answer(checked.point)
    w = program.kernel_matrix.weights(answer.w)
    z = np.where(model.data.weight > 0, s.margins, model.resting_place)
    primal = {"w": w, "b": s.b, "xi": s.slack, "xi_hat": s.slack_hat, "z": z, **s.values}
    if "rho" in program.variables:  # a row of weight 0 meets a wide margin at no cost
        primal["xi"] = np.where(model.data.weight > 0, s.slack, np.maximum(primal["rho"] - z, 0))

    dual: dict[str, Any] = {"alpha": s.alpha, "alpha_hat": s.alpha_hat}
    dual |= {"mu": s.mu, "mu_hat": s.mu_hat}
    dual["beta"] = answer.beta
    if alphas := adapter.alphas(answer):
        cost, (alpha, hat) = model.C * model.data.weight, alphas
        dual |= {"alpha": alpha, "alpha_hat": hat, "mu": cost - alpha, "mu_hat": cost - hat}
    if L1_ROWS in problem.sections:
        dual["lambda"] = beta[problem.sections[L1_ROWS]]
    surplus = {}
    for name, limits in model.limits.items():
        for side, sign, rows, bound in limits.sides():
            at = problem.sections[name].start + rows
            dual[f"{name}_{side}"] = np.maximum(sign * beta[at], 0)
            surplus[f"{name}_{side}"] = np.maximum(sign * (checked.u[at] - bound), 0)

    if program.form == "dual":
        values = {name: dual[name] for name in dual.keys() & {*program.variables, "beta"}}
        duals = {"balance": s.b, "stationarity": w, **surplus}
        duals |= {"l1_lower": np.maximum(w, 0), "l1_upper": np.maximum(-w, 0)}
        duals["nu"] = s.values.get("epsilon", -s.values.get("rho", 0.0))
        duals |= _bound_multipliers(problem, checked, s, values)
    elif program.form == "geometric":
        gamma = 1 / s.w_norm
        values = {"w": gamma * w, "b": gamma * s.b, "gamma": gamma}
        duals = {"margin": gamma**2 * s.alpha, "norm": gamma}
    else:
        symbols = program.multipliers
        values, duals = primal, {k: dual.get(symbols.get(k, k)) for k in program.constraints}
    fill(program, values, duals, s.objective)


def fill(
    program: Program, values: Mapping[str, Any], duals: Mapping[str, Any], objective: float
) -> None:
    """Leave the Program as CVXPY's own solve would, with these values and multipliers."""
    from cvxpy.reductions import solution

    unknowns = {name: x for name, x in program.variables.items() if isinstance(x, cp.Variable)}
    primal = {
        x.id: dense(values.get(name, x.value)) + np.zeros(x.shape) for name, x in unknowns.items()
    }
    with np.errstate(all="ignore"):
        program.problem.unpack(solution.Solution("optimal", objective, primal, {}, {}))
    if not np.isfinite(program.problem.value):  # CVXPY cannot evaluate 0² / 0, on a domain's edge
        program.problem._value = objective
    for name, constraint in program.constraints.items():
        if (dual := duals.get(name)) is not None:
            sides = dual if isinstance(dual, tuple) else [dual]
            for variable, side in zip(constraint.dual_variables, sides, strict=False):
                variable.save_value(np.array(side) if np.ndim(side) else float(side))


def with_contents(solution: S, program: Program, functions: Mapping[str, FittedFunction]) -> S:
    """A model's solution with what any Program's has, once that Program is filled in."""
    values = {name: plain(value) for name, value in variable_values(program).items()}
    duals = {name: c.dual_value for name, c in program.constraints.items()}
    multipliers = {name: plain_dual(dual) for name, dual in duals.items() if dual is not None}
    added = (values.keys() - solution.values) | (multipliers.keys() - solution.multipliers)
    return replace(
        solution,
        values={**values, **solution.values},
        multipliers={**multipliers, **solution.multipliers},
        functions=dict(functions),
        unprinted=tuple(sorted(added)),
    )


def plain(value: Any) -> Any:
    """A private dense array, or a float."""
    array = dense(value) + 0.0
    return array if array.ndim else float(array)


def plain_dual(value: Any) -> Any:
    """CVXPY's `dual_value`, which has an array for each side of some cones."""
    return tuple(map(plain, value)) if isinstance(value, list) else plain(value)


def _bound_multipliers(
    problem: Problem, checked: Checked, s: MarginSolution, dual: Mapping[str, Any]
) -> dict[str, Array]:
    """A bound that binds holds back the dual objective's slope along its variable."""
    model, n, terms = s.model, len(s.f), problem.rows.terms
    if type(model.loss).__module__ != losses.__name__:
        return {}  # the bounds are whatever the user's expression led to
    pull, curve = ((terms.target - checked.u) * (terms.entropy == 0))[:n], terms.quadratic[:n]
    slopes = {"": model.sign * (pull - curve * dual["beta"])}
    if "alpha_hat" in dual:
        pull, epsilon = terms.target[:n] - s.f, edge_of(model, s.values)
        slopes[""] = -pull - epsilon - curve * dual["alpha"]
        slopes["_hat"] = pull - epsilon - curve * dual["alpha_hat"]
    duals, present = {}, model.data.weight > 0
    for suffix, slope in slopes.items():
        duals[f"lower{suffix}"] = np.maximum(-slope, 0) * present
        duals[f"upper{suffix}"] = np.maximum(slope, 0) * present
        duals[f"absent{suffix}"] = slope[~present]
    return duals
