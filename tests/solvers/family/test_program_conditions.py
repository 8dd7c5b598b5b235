"""Every multiplier that a solved Program holds is part of what is checked."""

import numpy as np
import pytest

import marginkit as mk

random = np.random.default_rng(3)
X = random.normal(size=(14, 2))
targets = X[:, 0] + 0.8 * random.normal(size=14)
y, weight = targets > 0, np.r_[0, 2, np.ones(12)]
bounds = [mk.WeightBounds(-0.2, 0.2)]
MODELS = {
    "hinge": mk.SoftMargin(X, y, sample_weight=weight, constraints=bounds),
    "l1": mk.SoftMargin(X, y, penalty="l1"),
    "logistic": mk.SoftMargin(X, y, loss="logistic", kernel="rbf"),
    "hard": mk.HardMargin(X, y, kernel="rbf"),
    "tube": mk.EpsilonSVR(X, targets),
    "quantile": mk.Regression(X, targets, loss="quantile"),
    "squared tube": mk.Regression(X, targets, loss="squared_epsilon_insensitive"),
    "nu": mk.NuMargin(X, y, nu=0.7),
    "closed tube": mk.NuRegression(X, targets, nu=1),
}
FORMS = [(name, form) for name in MODELS for form in ("primal", "dual")] + [("hard", "geometric")]


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_an_overwritten_multiplier_is_not_certified(name, form):
    program = getattr(MODELS[name], form)()
    program.problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    assert mk.check_kkt(program, tol=1e-5).ok
    mk.solve(program)
    assert mk.check_kkt(program).ok
    for key, constraint in program.constraints.items():
        right = np.array(constraint.dual_value)
        for change in (-7, 3):
            wrong = right.copy()
            wrong.flat[-1] += change
            constraint.save_dual_value(wrong)
            assert not mk.check_kkt(program).ok, (key, change)
        constraint.save_dual_value(right)


def test_the_failure_names_the_constraint():
    primal = mk.SoftMargin(X, y).primal()
    mk.solve(primal)
    primal.constraints["slack"].save_dual_value(np.full(14, -7.0))
    certificate = mk.check_kkt(primal)
    assert certificate.broken == ("multipliers",)
    assert certificate.conditions["multipliers"].where == "slack"
