"""Every model, in every form, under every kernel and back end, at one tolerance."""

from functools import cache, partial
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import marginkit as mk

TOL = 1e-6

random = np.random.default_rng(0)
X = random.normal(size=(24, 3))
overlapping = np.where(X[:, 0] + 0.7 * random.normal(size=24) > 0, 1, -1)
separable = np.where(X[:, 0] + X[:, 1] > 0, 1, -1)
targets = X[:, 0] + np.sin(X[:, 1]) + 0.1 * random.normal(size=24)

MODELS = {
    "hard": partial(mk.HardMargin, X, separable),
    "perceptron": partial(mk.Perceptron, X, overlapping),
    "svr": partial(mk.EpsilonSVR, X, targets),
    "nu": partial(mk.NuMargin, X, overlapping, 0.6),
    "nu_regression": partial(mk.NuRegression, X, targets),
    "one_class": partial(mk.OneClass, X + 2, 0.55),
}
for loss in ("hinge", "squared_hinge", "exponential", "logistic"):
    MODELS[loss] = partial(mk.SoftMargin, X, overlapping, 2, loss)
for loss in ("squared", "huber", "quantile", "squared_epsilon_insensitive"):
    MODELS[loss] = partial(mk.Regression, X, targets, 2, loss)

KERNELS = {
    "linear": {},
    "rbf": {"kernel": "rbf"},
    "weighted_poly": {"kernel": mk.Polynomial(2, 1, 1), "sample_weight": np.arange(24) % 3},
}
OPTIONS = {
    "bounds": {"constraints": [mk.WeightBounds(lower={2: 0.1}, upper={1: 300})]},
    "values": {
        "kernel": "laplacian",
        "constraints": [mk.ValueConstraint([[3, 3, 3], [0, 0, 4]], [2, None], [3, -1])],
    },
}
PENALTIES = {
    "origin": {"intercept": False},
    "l1": {"penalty": "l1"},
    "elastic": {"penalty": mk.ElasticNet(0.5)},
}
SETTINGS = KERNELS | OPTIONS | PENALTIES
FORMS = ("primal", "dual")

CASES = [
    (name, kernel, form, solver)
    for name, kernel, form, solver in product(MODELS, KERNELS, FORMS, ("osqp", "ecos", "clarabel"))
    if not (solver == "osqp" and name in ("exponential", "logistic"))
]
CASES += product(MODELS, OPTIONS, FORMS, ["auto"])
CASES += product(("hard", "hinge", "logistic", "svr", "huber"), PENALTIES, FORMS, ["auto"])


@cache
def reference(name, setting):
    return mk.solve(MODELS[name](**SETTINGS[setting]), tol=TOL)


@pytest.mark.parametrize(("name", "setting", "form", "solver"), CASES)
def test_programs_agree_with_the_model(name, setting, form, solver):
    expected = reference(name, setting)
    program = getattr(expected.model, form)()
    solution = mk.solve(program, solver, tol=TOL)

    assert solver in ("auto", solution.solver)
    assert mk.compare(expected, solution, tol=TOL).ok
    assert program.problem.value == pytest.approx(expected.objective, rel=TOL, abs=1e-9)
    assert_allclose(solution.decision_function(expected.model.X), solution.f, atol=TOL)
    assert mk.check_kkt(solution, tol=TOL).ok
    assert mk.check_kkt(program, tol=TOL).ok
    assert name == "perceptron" or mk.check_representer(solution, tol=TOL).ok


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("name", "setting"),
    # With a tube of width 0, the quantile loss fixes only the difference of α̂ and α.
    [
        *((name, "linear") for name in MODELS if name != "quantile"),
        *product(("hinge", "svr", "logistic"), OPTIONS | PENALTIES),
    ],
)
def test_a_program_is_filled_in_as_cvxpy_would(name, setting, form):
    model = reference(name, setting).model
    ours, theirs = getattr(model, form)(), getattr(model, form)()
    mk.solve(ours)
    tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
    theirs.problem.solve("CLARABEL", ignore_dpp=True, **tight)

    assert ours.problem.status == "optimal"
    assert mk.check_kkt(theirs).ok
    for key, variable in theirs.variables.items():
        assert_allclose(ours.variables[key].value, variable.value, atol=2e-3, err_msg=key)
    for key, constraint in theirs.constraints.items():
        found = ours.constraints[key].dual_value
        assert_allclose(found, constraint.dual_value, atol=2e-3, err_msg=key)
