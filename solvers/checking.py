"""The public checks, which take an answer from anywhere and hand it to the checker."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from formulations.data import checks
from formulations.errors import InputError
from formulations.program.model import Model
from solvers.linalg.threads import using_threads
from solvers.proof.certificate import Certificate
from solvers.proof.representer import RepresenterCheck
from solvers.solve import Route, route_of
from solvers.subject import given_parts, named


def check_kkt(
    subject: Any,
    *,
    alpha: Any = None,
    alpha_hat: Any = None,
    beta: Any = None,
    w: Any = None,
    b: Any = None,
    multipliers: Mapping[str, Any] | None = None,
    tol: float = 1e-6,
) -> Certificate:
    """Check a solution, a Program that was solved, or a model with anybody's answer.

    An answer is `alpha` (with `alpha_hat` for a regression) or `beta`, or `w`, or both; and
    `multipliers` for the model's constraints. Multipliers that are left out are solved for, and
    trusted no more than the rest. A `b` that is left out takes its best value.
    """
    subject = named(subject)
    given = given_parts(
        alpha=alpha, alpha_hat=alpha_hat, beta=beta, w=w, b=b, multipliers=multipliers
    )
    with using_threads():
        return _route(subject, given, tol).check_kkt(subject, given, tol)


def check_representer(
    subject: Any,
    *,
    alpha: Any = None,
    alpha_hat: Any = None,
    beta: Any = None,
    w: Any = None,
    b: Any = None,
    multipliers: Mapping[str, Any] | None = None,
    tol: float = 1e-6,
) -> RepresenterCheck:
    """Check that w = Σ βᵢφ(xᵢ), the constraints' rows included. Takes what `check_kkt` takes.

    Given w alone, or under an L1 penalty, it checks that w is in the span of those rows.
    """
    subject = named(subject)
    given = given_parts(
        alpha=alpha, alpha_hat=alpha_hat, beta=beta, w=w, b=b, multipliers=multipliers
    )
    with using_threads():
        return _route(subject, given, tol).check_representer(subject, given, tol)


def _route(subject: Any, given: Mapping[str, Any], tol: float) -> Route:
    checks.fraction("tol", tol, one_allowed=False)
    if given and not isinstance(subject, Model):
        raise InputError("An answer such as alpha= or w= goes with a model: pass the model.")
    return route_of(subject)
