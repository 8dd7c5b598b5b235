"""Judging another tool's answer.

Its function is the primal point, and multipliers from a solve of our own are the dual point. So the
gap is the model's true excess, however poor its own multipliers are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from formulations.program.margin_model import MarginModel
from formulations.program.printing.display import Table
from formulations.types import Array
from solvers.family.adapters import adapt
from solvers.family.answer import Answer
from solvers.family.report import check
from solvers.proof.certificate import Certificate
from solvers.proof.joint import Part, joint
from solvers.search import best_found, reference_tol
from solvers.solve import solve

DEFAULT_TOL = 1e-2  # which a well-converged fit of LIBSVM or LIBLINEAR meets


class Audit(Certificate):
    """A certificate that prints its first note, the distance from the optimum, as its title."""

    def table(self) -> Table:
        table = super().table()
        summary, verdict, *notes = table.notes
        return replace(table, title=verdict, notes=(f"{table.title}: {summary}", *notes))


def judge(model: MarginModel, w: Array, tol: float, **intercepts: float) -> Certificate:
    """The certificate of this answer. Under a kernel, w holds β."""
    best, _ = best_found(lambda: solve(model, tol=reference_tol(tol)))
    adapter, answer = adapt(model), replace(Answer.of(best, model), w=w, intercepts=intercepts)
    answer = replace(answer, alphas=adapter.alphas(answer))
    certificate = check(adapter, adapter.point(answer), tol).certificate
    if best.certificate.gap + best.certificate.rounding <= tol:
        return certificate
    note = "The optimum itself could not be found to tol, so the gap may overstate the excess."
    return replace(certificate, notes=(*certificate.notes, note))


def audit_of(name: str, parts: Sequence[Part], n: int) -> Audit:
    """One certificate for all of a model's problems, on n rows."""
    whole = joint(parts, n)
    verdict = f"This {name}'s objective is {_excess(whole)}"
    if len(parts) > 1:
        worst = max(parts, key=lambda part: part.shortfall)
        verdict += f"; at worst, for {worst.name}, {_excess(worst.certificate)}"
    return replace(Audit(**vars(whole)), notes=(f"{verdict}.", *whole.notes))


def _excess(certificate: Certificate) -> str:
    objective, bound = certificate.objective, certificate.bound
    if bound > 0 and objective >= 2 * bound:
        return f"{objective / bound:.3g} times the optimum"
    if bound == 0 or certificate.is_zero:
        return f"{objective:.6g} above the optimum of 0"
    percent = float(f"{100 * max(objective - bound, 0) / abs(bound):.2g}")
    return f"{percent:g}% above the optimum"
