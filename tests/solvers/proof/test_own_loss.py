"""A user's dual term is held against the loss's own expression, where the answer lies."""

import cvxpy as cp
import numpy as np
import pytest

import marginkit as mk

X = np.arange(6.0)
y = np.array([0, 300, -200, 40, 10, -500.0])


class OwnHuber(mk.RegressionLoss):
    def __init__(self, in_expression, in_dual, factor=1.0):
        self.in_expression, self.in_dual, self.factor = in_expression, in_dual, factor

    def expression(self, z):
        return self.factor * cp.huber(z, self.in_expression) / 2

    def dual(self):
        return mk.DualTerm(lower=-self.in_dual, upper=self.in_dual, quadratic=1)


def judged(loss, solved, tol=1e-6):
    return mk.check_kkt(
        solved.model.replace(loss=loss), w=solved.w, beta=solved.beta, b=solved.b, tol=tol
    )


def test_a_dual_term_that_is_wrong_only_far_from_zero():
    solved = mk.solve(mk.Regression(X, y, 1, mk.Huber(80)))
    assert judged(OwnHuber(80, 80), solved).ok
    with pytest.raises(mk.InputError, match="dual term does not match"):
        judged(OwnHuber(40, 80), solved)
    slipped = solved.model.replace(loss=OwnHuber(40, 80))
    for route in (slipped, slipped.primal(), slipped.dual()):
        with pytest.raises(mk.InputError, match="dual term does not match"):
            mk.solve(route)


def test_a_dual_term_with_the_right_value_and_the_wrong_slope():
    class Steeper(mk.RegressionLoss):
        def expression(self, z):
            return cp.abs(z) + cp.pos(z - 50)

        def dual(self):
            return mk.DualTerm(lower=-1, upper=1)

    solved = mk.solve(mk.Regression([0, 0, 0], [0, 50, 50], 2, "quantile"))
    assert solved.margins[0] == 50
    with pytest.raises(mk.InputError, match="dual term does not match"):
        judged(Steeper(), solved)


def test_the_objective_is_the_expressions():
    solved = mk.solve(mk.Regression(X, y, 1, mk.Huber(80)))
    loss = OwnHuber(80, 80, factor=1 + 5e-10)
    expected = solved.w @ solved.w / 2 + loss(solved.margins).sum()
    assert judged(loss, solved).objective == pytest.approx(expected, rel=1e-13)
    assert judged(OwnHuber(80, 80), solved, tol=1e-10).ok
    assert not judged(loss, solved, tol=1e-10).ok
