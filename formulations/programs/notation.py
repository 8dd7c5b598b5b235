"""The family's problems in words and symbols, for printing."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from formulations.display import Line, Math, Statement

if TYPE_CHECKING:
    from formulations.models.margin import MarginModel


def statement(model: MarginModel, form: str) -> Statement:
    lines = {"primal": _primal, "dual": _dual, "geometric": _geometric}[form](model)
    shown = [Line(word, Math.of(formula)) for word, formula in lines]
    if model.classes is not None and model.classes.tolist() != [-1, 1]:
        negative, positive = model.classes.tolist()
        words = Math.words(f"for {positive!r}, and −1 for {negative!r}")
        shown.append(Line("", Math.of("y = +1  {}", words)))
    return Statement(f"{model.title()}, {form}", shown)


def _plain(text: str) -> str:
    return re.sub("[“”{}]", "'", text)


def _block(keyword: str, formulas: list[str]) -> list[tuple[str, str]]:
    return [("" if k else keyword, formula) for k, formula in enumerate(formulas)]


def _f(model: MarginModel) -> str:
    offset = " − ρ" if model.task == "unlabelled" else " + b" if model.intercept else ""
    return f"f(x) = w·{'x' if model.is_linear else 'φ(x)'}{offset}"


def _primal(model: MarginModel) -> list[tuple[str, str]]:
    risk, *constraints = model.formulas("primal")
    for name, limits in model.limits.items():
        constraints.append(f"l ≤ {'f(p)' if limits.on_values else 'Aw'} ≤ u  “({_plain(name)})”")
    objective = " + ".join(part for part in (model.penalty.formula, risk) if part)
    return [("minimise", objective), *_block("subject to", constraints), ("where", _f(model))]


def _geometric(model: MarginModel) -> list[tuple[str, str]]:
    constraints = _block("subject to", ["yᵢ f(xᵢ) ≥ γ", "‖w‖ ≤ 1"])
    return [("maximise", "γ"), *constraints, ("where", _f(model))]


def _dual(model: MarginModel) -> list[tuple[str, str]]:
    gain, *constraints = model.formulas("dual")
    ridge, l1, labelled = model.penalty.ridge, model.penalty.l1, model.task != "unlabelled"
    beta = "α̂ᵢ − αᵢ" if model.is_regression else "yᵢ αᵢ" if labelled else "αᵢ"
    v = f"Σᵢ βᵢ {'xᵢ' if model.is_linear else 'φ(xᵢ)'}" + " + λ" * bool(l1)
    where = [f"βᵢ = {beta}"]
    if model.limits:
        gain += " + Σₖ min(lₖ βₖ, uₖ βₖ)"
        where.append(
            f"k “runs over the rows of {_plain(', '.join(model.limits))}; sums of β include them”"
        )
    square = f"−‖{v}‖² / {2 * ridge:g}" if l1 else "−½ Σᵢ Σⱼ βᵢ βⱼ k(xᵢ, xⱼ)"
    objective = f"{square} {gain}" if ridge else gain.removeprefix("+ ")
    constraints += ["Σᵢ βᵢ = 0"] * (model.intercept and labelled)
    constraints += [f"{v} = 0"] * (not ridge) + [f"|λⱼ| ≤ {l1:g}"] * bool(l1)
    return [("maximise", objective), *_block("subject to", constraints), *_block("where", where)]


def loss_formulas(model: MarginModel, form: str) -> tuple[str, ...]:
    """A loss's part of the objective, then its constraints."""
    weighted = model.data.given_weight is not None
    if form == "dual":
        return _dual_formulas(model, "Cᵢ" if weighted else "C")
    z = "f(xᵢ) − yᵢ" if model.is_regression else "yᵢ f(xᵢ)"
    stated = model.loss.slack_form or (model.loss.formula,)
    cost, *constraints = (re.sub(r"\bz\b", z, formula) for formula in stated)
    return cost and (f"Σᵢ Cᵢ {cost}" if weighted else f"C Σᵢ {cost}"), *constraints


def _dual_formulas(model: MarginModel, C: str) -> tuple[str, ...]:
    term, a = model.term, "βᵢ" if model.is_regression else "αᵢ"

    def times(number: float, symbol: str) -> str:
        return {1.0: "", -1.0: "−"}.get(number, f"{number:g} ") + symbol if number else "0"

    gain = ["+ Σᵢ yᵢ βᵢ"] * model.is_regression
    if term.linear:
        gain.append(f"{'+' if term.linear < 0 else '−'} {times(abs(term.linear), 'Σᵢ')} {a}")
    if "epsilon" in model.loss.tunable:
        gain.append("− ε Σᵢ (αᵢ + α̂ᵢ)")
    elif term.absolute:
        gain.append(f"− {times(term.absolute, 'Σᵢ')} |{a}|")
    if term.quadratic:
        gain.append(f"− Σᵢ {a}² / ({times(2 / term.quadratic, C)})")
    if term.entropy:
        gain.append(f"− Σᵢ {a} log({a} / {C})")
    if term.entropy and term.upper < np.inf:
        gain.append(f"− Σᵢ ({C} − {a}) log(1 − {a} / {C})")
    if "epsilon" in model.loss.tunable:
        sides = (("αᵢ", -term.lower), ("α̂ᵢ", term.upper))
        ranges = [f"0 ≤ {a} ≤ {times(end, C)}" if end < np.inf else f"{a} ≥ 0" for a, end in sides]
        return " ".join(gain), ",  ".join(ranges)
    low = f"{times(term.lower, C)} ≤ " if term.lower > -np.inf else ""
    high = f" ≤ {times(term.upper, C)}" if term.upper < np.inf else ""
    return " ".join(gain), *([f"{low}{a}{high}"] if low or high else [])
