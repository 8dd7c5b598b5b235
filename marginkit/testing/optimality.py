"""Assertions that an answer is optimal."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from formulations.program.model import Model
from marginkit.testing.slacks import PARTS, slack_conditions
from solvers.checking import check_kkt, check_representer
from solvers.comparison import Comparison, compare
from solvers.proof.certificate import DUALITY_GAP, Certificate, Condition
from solvers.proof.representer import RepresenterCheck
from solvers.results.solution import Solution

ROUNDING = 1e-8  # a share of ‖w‖ that least squares may leave outside a span that holds w
KERNEL_CURE = "Under a kernel, pass a solution of model.primal(explicit=True)"
MEANINGS = {
    "primal_feasibility": "a constraint of the primal is broken",
    "dual_feasibility": "a multiplier is outside its range",
    "stationarity": "the multipliers do not combine the rows as the Lagrangian's gradient asks",
    "complementary_slackness": "a multiplier does not fit where its row lies",
    "primal_feasibility of slack": "ξ is negative, or too small to meet its row's constraint",
    "complementary_slackness of slack": "ξ is larger than its row needs",
    "dual_feasibility of mu": "μ is negative",
    "stationarity of mu": "α + μ is not the price of the slack",
}
UNBALANCED = "an equality of the dual is broken, such as Σ αᵢyᵢ = 0 or a regression's Σ βᵢ = 0"


def assert_kkt(subject: Any, **answer: Any) -> Certificate:
    """Fail unless `check_kkt`, given the same arguments, certifies the answer.

    With a model, the answer may also hold its slacks ξ and their multipliers μ, under a solution's
    names: `slack` and `mu`, and for a regression `slack_hat` and `mu_hat`.
    """
    __tracebackhide__ = True
    _require_given(subject=subject, **answer)
    parts = {name: answer.pop(name) for name in PARTS if name in answer}
    certificate = check_kkt(subject, **answer)
    if parts and np.isfinite(certificate.objective):
        conditions = {**certificate.conditions, **slack_conditions(subject, parts, **answer)}
        certificate = replace(certificate, conditions=conditions)
    if not certificate:
        broken = ", ".join(certificate.broken) or "the gap is too large"
        lines = [f"The KKT conditions do not hold: {broken}."]
        if certificate.basis == DUALITY_GAP and np.isfinite(certificate.objective):
            lines += filter(
                None, (_meaning(n, certificate.conditions[n]) for n in certificate.broken)
            )
        raise AssertionError("\n".join([*lines, str(certificate)]))
    return certificate


def _meaning(name: str, condition: Condition) -> str:
    if name == "dual_feasibility" and not condition.where:
        return f"  {name}: {UNBALANCED}."
    meaning = MEANINGS.get(name.removesuffix("_hat"))
    return f"  {name}: {meaning}." if meaning else ""


def assert_representer(subject: Any, **answer: Any) -> RepresenterCheck:
    """Fail unless `check_representer`, given the same arguments, passes and could have failed."""
    __tracebackhide__ = True
    _require_given(subject=subject, **answer)
    if not (found := check_representer(subject, **answer)):
        raise AssertionError(str(found))
    if isinstance(subject, Model) and (why := _why_it_cannot_fail(subject, answer)):
        raise AssertionError(f"This check could not have failed: {why}")
    return found


def assert_strong_duality(first: Any, second: Any = None, **options: Any) -> Comparison[Solution]:
    """Fail unless `compare`, given the same arguments, finds agreement."""
    __tracebackhide__ = True
    _require_given(first=first)
    if isinstance(first, Solution):
        _require_given(second=second)
    if not (comparison := compare(first, second, **options)):
        raise AssertionError(str(comparison))
    if second is not None and not comparison.opposed:
        raise AssertionError(
            "These are two primals, or two duals, so their agreeing says nothing about duality. "
            "Pass one of each, or use mk.compare."
        )
    return comparison


def _require_given(**arguments: Any) -> None:
    """The checks fill in what is None, so an unfinished answer would pass."""
    __tracebackhide__ = True
    if missing := [name for name, value in arguments.items() if value is None]:
        raise AssertionError(
            f"None was given for {' and '.join(missing)}, as by a solver that has not finished. "
            "Give a value, or leave out a part of the answer that the check should work out."
        )


def _why_it_cannot_fail(model: Model, answer: dict[str, Any]) -> str:
    if "w" not in answer:
        cure = "Pass your own w= too" if model.has_explicit_features else KERNEL_CURE
        return f"w was built from your multipliers. {cure}, or use assert_kkt."
    # A check that has any power refuses a random w, if that is too large to pass for 0.
    arbitrary: Any = 1e30 * np.random.default_rng(0).normal(size=np.shape(answer["w"]))
    if check_representer(model, **answer | {"w": arbitrary}).residual > ROUNDING:
        return ""
    if answer.keys() & {"alpha", "beta"}:
        return "the rows span every w, and under L1 the multipliers do not fix it. Use assert_kkt."
    return "the rows span every w. Pass alpha= or beta= too, or use assert_kkt."
