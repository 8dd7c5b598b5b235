"""What an editor infers for the public calls. mypy checks this file, and nothing runs it."""

from typing import Any, assert_type

import marginkit as mk


def public_calls(X: Any) -> None:
    margin, klda = mk.SoftMargin(X, X), mk.KLDA(X, X)
    assert_type(mk.solve(margin), mk.MarginSolution)
    assert_type(mk.solve(mk.NuRegression(X, X), "osqp", tol=1e-3).b, float)
    assert_type(mk.solve(klda), mk.DiscriminantSolution)
    assert_type(mk.solve(margin.dual()).functions["f"], mk.FittedFunction)
    assert_type(mk.check_kkt(margin, w=X), mk.Certificate)
    assert_type(mk.compare(margin).primal, mk.MarginSolution)
    assert_type(mk.path(margin, C=[1, 2])[0], mk.MarginSolution)
    assert_type(mk.path(klda, ridge=[1, 2])[0], mk.DiscriminantSolution)
    assert_type(mk.load("model.mk", mk.MarginSolution), mk.MarginSolution)
    print(mk.solve(mk.ZeroOneMargin(X, X)).violations)
    print(mk.solve(klda).alpha)  # type: ignore[attr-defined]
