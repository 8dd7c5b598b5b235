"""Each model's primal and dual, with every option, hold what their names say."""

import inspect

import cvxpy as cp
import numpy as np
import pytest

import formulations
import marginkit as mk
from formulations import hard_margin, soft_margin, svr

rng = np.random.default_rng(3)
X = rng.normal(size=(14, 3))
target = X @ [1, -2, 0.5] + 0.8 + 0.7 * rng.normal(size=14)
y, separable = np.sign(target), np.sign(X @ [1, -2, 0.5] + 0.8)
WEIGHTS = rng.uniform(0.5, 2, size=14)


class RoundedHinge(mk.MarginLoss):
    def expression(self, z):
        return cp.huber(cp.pos(1 - z)) / 2

    def dual(self):
        return mk.DualTerm(lower=0, upper=1, linear=-1, quadratic=1)


class Absolute(mk.RegressionLoss):
    def expression(self, z):
        return cp.abs(z)

    def dual(self):
        return mk.DualTerm(lower=-1, upper=1)


BOX, TUBE = {"lower", "upper"}, {"lower", "upper", "lower_hat", "upper_hat"}
ONE, TWO = {"alpha"}, {"alpha", "alpha_hat"}
MODELS = {
    "hard": (mk.HardMargin(X, separable), ONE, {"lower"}),
    "hinge": (mk.SoftMargin(X, y, 0.7), ONE, BOX),
    "wide hinge": (mk.SoftMargin(X, y, 0.7, mk.Hinge(3)), ONE, BOX),
    "squared hinge": (mk.SoftMargin(X, y, 0.7, "squared_hinge"), ONE, {"lower"}),
    "exponential": (mk.SoftMargin(X, y, 0.7, "exponential"), ONE, {"lower"}),
    "logistic": (mk.SoftMargin(X, y, 0.7, "logistic"), ONE, BOX),
    "rounded": (mk.SoftMargin(X, y, 0.7, RoundedHinge()), ONE, BOX),
    "svr": (mk.EpsilonSVR(X, target, 0.7, 0.3), TWO, TUBE),
    "squared svr": (
        mk.Regression(X, target, 0.7, "squared_epsilon_insensitive"),
        TWO,
        {"lower", "lower_hat"},
    ),
    "squared": (mk.Regression(X, target, 0.7, "squared"), {"beta"}, set()),
    "huber": (mk.Regression(X, target, 0.7, mk.Huber(0.4)), {"beta"}, BOX),
    "quantile": (mk.Regression(X, target, 0.7, mk.Quantile(0.3)), TWO, TUBE),
    "absolute": (mk.Regression(X, target, 0.7, Absolute()), {"beta"}, BOX),
    "perceptron": (mk.Perceptron(X[:, 1:], y), ONE, BOX | {"stationarity"}),
    "nu": (mk.NuMargin(X, y, 0.45), ONE, BOX | {"nu"}),
    "one class": (mk.OneClass(X + 2, 0.45), ONE, BOX),
    "nu svr": (mk.NuRegression(X, target, 0.7, 0.45), TWO, TUBE | {"nu"}),
}
# The changes to the model, and the variables and constraints that its dual gains.
OPTIONS = {
    "none": ({}, set(), set()),
    "weights": ({"sample_weight": WEIGHTS}, set(), set()),
    "absent rows": ({"sample_weight": WEIGHTS * (np.arange(14) % 6 > 0)}, set(), {"absent"}),
    "no intercept": ({"intercept": False}, set(), set()),
    "l1": ({"penalty": "l1"}, {"lambda"}, {"l1_lower", "l1_upper", "stationarity"}),
    "elastic net": ({"penalty": mk.ElasticNet(0.4)}, {"lambda"}, {"l1_lower", "l1_upper"}),
    "bounds": (
        {"constraints": [mk.WeightBounds(upper={0: 0.3})]},
        {"bounds_upper"},
        {"bounds_upper"},
    ),
    "values": (
        {"constraints": []},
        {"values_lower"},
        {"values_lower"},
    ),
}


def cases():
    for name, (model, _, _) in MODELS.items():
        for option, (changes, _, _) in OPTIONS.items():
            takes = changes.keys() <= inspect.signature(type(model)).parameters.keys()
            if takes and not (name == "hard" and option in ("no intercept", "bounds", "values")):
                yield name, option


# Each model with no option, and every fifth of the other pairs.
CASES = [case for k, case in enumerate(cases()) if case[1] == "none" or k % 5 == 0]


def changed(name, option):
    model, changes = MODELS[name][0], OPTIONS[option][0]
    if option == "values":
        rule = mk.ValueConstraint(np.full((1, model.X.shape[1]), 3.0), lower=0.5)
        changes = {"constraints": [rule]}
    return model.replace(**changes)


def assert_same(ours, theirs, model):
    """On a row of weight 0, a slack or the price of a bound may be anything."""
    for part, value in ours.items():
        rows = model.sample_weight > 0 if value.shape == (14,) else ...
        if "absent" not in part:
            np.testing.assert_allclose(value[rows], theirs[part][rows], atol=2e-3, err_msg=part)


def held(program):
    values = {name: np.array(x.value) for name, x in program.variables.items()}
    return values | {f'"{k}"': np.array(c.dual_value) for k, c in program.constraints.items()}


@pytest.mark.parametrize(("name", "option"), CASES)
def test_a_duals_parts_have_their_names_and_their_signs(name, option):
    model, (_, variables, constraints) = changed(name, option), MODELS[name]
    dual, native = model.dual(), mk.solve(model, tol=1e-9)
    constraints = constraints | OPTIONS[option][2] | ({"balance"} if model.intercept else set())
    assert dual.variables.keys() == variables | OPTIONS[option][1]
    assert dual.constraints.keys() - {"absent_hat"} == constraints

    dual.problem.solve("CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9)
    assert dual.problem.value == pytest.approx(native.objective, rel=1e-6)
    assert mk.check_kkt(dual, tol=1e-5)
    by_cvxpy = held(dual)
    if model.intercept:
        low, high = native.b_interval
        assert low - 1e-3 <= by_cvxpy['"balance"'] <= high + 1e-3

    assert "duality gap" in mk.solve(dual).certificate.basis
    assert mk.check_kkt(dual)
    assert dual.problem.objective.value == pytest.approx(native.objective, rel=1e-5)
    assert all(np.max(c.violation()) < 1e-6 for c in dual.constraints.values())
    if name != "quantile":  # with no tube, only α̂ − α is unique
        assert_same(held(dual), by_cvxpy, model)


@pytest.mark.parametrize(("name", "option"), CASES[::2])
def test_a_primal_is_filled_as_cvxpy_would_fill_it(name, option):
    model = changed(name, option)
    primal = model.primal()
    assert primal.problem.is_dpp()
    primal.problem.solve("CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9)
    assert primal.penalty.value + primal.risk.value == pytest.approx(primal.problem.value)
    by_cvxpy, optimum = held(primal), primal.problem.value

    solution = mk.solve(primal)
    assert "duality gap" in solution.certificate.basis
    assert primal.problem.objective.value == pytest.approx(optimum, rel=1e-5)
    np.testing.assert_allclose(primal.f.value, solution.f, atol=1e-9)
    assert all(np.max(c.violation()) < 1e-6 for c in primal.constraints.values())
    if name != "quantile":
        assert_same(held(primal), by_cvxpy, model)


@pytest.mark.parametrize(
    "name",
    ["hard", "hinge", "exponential", "logistic", "svr", "perceptron", "nu", "one class", "nu svr"],
)
def test_a_written_dual_is_the_derived_one(name):
    model = MODELS[name][0].replace(kernel="linear" if name == "perceptron" else "rbf")
    written, derived = model.dual(), model.primal().dual()
    for program in written, derived:
        program.problem.solve("CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9)
    assert written.problem.value == pytest.approx(derived.problem.value, rel=1e-6)
    for symbol, variable in written.variables.items():
        np.testing.assert_allclose(variable.value, derived.variables[symbol].value, atol=1e-3)


def test_a_builder_works_alone_on_plain_arrays():
    f, K = mk.Function(X, "rbf"), mk.KernelMatrix(X, "rbf")
    for model, primal, dual in (
        (
            mk.HardMargin(X, y),
            hard_margin.hard_margin_primal(f, y),
            hard_margin.hard_margin_dual(K, y),
        ),
        (
            mk.SoftMargin(X, y, 2),
            soft_margin.hinge_primal(f, y, 2),
            soft_margin.hinge_dual(K, y, 2),
        ),
        (mk.EpsilonSVR(X, y, 2), svr.svr_primal(f, y, 2, 0.1), svr.svr_dual(K, y, 2, 0.1)),
    ):
        optimum = mk.solve(model.replace(kernel="rbf")).objective
        for program in primal, dual:
            assert program.problem.solve("CLARABEL") == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("name", ["hard", "exponential", "squared", "nu"])
def test_a_wild_row_of_weight_zero_changes_nothing(name):
    model = MODELS[name][0]
    wild = model.replace(
        X=np.r_[X, [[1e3, -1e3, 1e3]]], y=np.r_[model.y, -1], sample_weight=np.r_[np.ones(14), 0]
    )
    for form in ["primal", "dual", *["geometric"] * (name == "hard")]:
        expected = mk.solve(getattr(model, form)()).objective
        assert getattr(wild, form)().problem.solve("CLARABEL") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "sides", [{"lower": [2, 1]}, {"upper": [-1, 0]}, {"lower": [2, None], "upper": [3, -1]}]
)
def test_the_multipliers_of_a_derived_dual_are_w_and_b(sides):
    rule = mk.ValueConstraint([[3, 3], [0, 4]], **sides)
    model = mk.Perceptron(X[:, 1:], y, constraints=[rule])
    dual, solution = model.dual(), mk.solve(model)
    dual.problem.solve("CLARABEL")
    np.testing.assert_allclose(dual.constraints["stationarity"].dual_value, solution.w, atol=1e-4)
    assert dual.constraints["balance"].dual_value == pytest.approx(solution.b, abs=1e-4)


def test_an_expression_loss_has_a_dual():
    model = mk.SoftMargin(X, y, loss=lambda z: cp.pos(1 - z) ** 3)
    assert mk.solve(model.dual()).objective == pytest.approx(mk.solve(model).objective, rel=1e-5)


def test_the_layer_exports_its_public_names():
    ours = {name for name in mk.__all__ if getattr(mk, name).__module__.startswith("formulations")}
    assert set(formulations.__all__) == ours
    assert formulations.SoftMargin is mk.SoftMargin
