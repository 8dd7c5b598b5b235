"""Modified Programs and expression-only losses, which the general checker certifies."""

import dataclasses
import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marginkit as mk
from solvers.proof.cones import Cones, SecondOrder
from solvers.proof.reduction import Reduction

random = np.random.default_rng(0)
X = random.normal(size=(40, 3))
y = np.where(X[:, 0] + 0.7 * random.normal(size=40) > 0, 1, -1)
targets = X[:, 0] + np.sin(X[:, 1])
NEW = random.normal(size=(9, 3))
WIDE = random.normal(size=(8, 20)), np.arange(8) % 2


def robust(model, radius=0.2):
    primal = model.primal()
    w, xi = primal.variables["w"], primal.variables["xi"]
    worst_case = cp.multiply(y, primal.f) - radius * cp.norm(w)
    return primal.modified(constraints={"margin": worst_case >= 1 - xi})


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_one_slack_for_each_group(kernel):
    group, shared = np.arange(40) // 2, cp.Variable(20)
    primal = mk.SoftMargin(X, y, kernel=kernel).primal()
    variant = primal.modified(
        objective=primal.penalty + cp.sum(shared),
        variables={"shared": shared},
        constraints={"margin": cp.multiply(y, primal.f) >= 1 - shared[group], "slack": shared >= 0},
    )
    solution = mk.solve(variant)

    assert "KKT residuals" in solution.certificate.basis
    worst = np.maximum(1 - y * solution.decision_function(X), 0).reshape(20, 2).max(axis=1)
    assert_allclose(solution.values["shared"], worst, atol=1e-8)
    spent = solution.multipliers["margin"].reshape(20, 2).sum(axis=1)
    assert_allclose(spent + solution.multipliers["slack"], 1)
    assert solution.objective == pytest.approx(solution.w_norm**2 / 2 + worst.sum())
    assert "xi" not in solution.values


@pytest.mark.parametrize("solver", ["auto", "ecos", "clarabel"])
def test_robust_svm(solver):
    solution = mk.solve(robust(mk.SoftMargin(X, y)), solver)
    w, b = cp.Variable(3), cp.Variable()
    losses = cp.pos(1 - cp.multiply(y, X @ w + b) + 0.2 * cp.norm(w))
    expected = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(losses))).solve("CLARABEL")
    assert solution.objective == pytest.approx(expected, rel=1e-6)
    assert_allclose(solution.decision_function(NEW), NEW @ w.value + b.value, atol=2e-3)
    assert_array_equal(solution.support, np.flatnonzero(solution.multipliers["margin"]))
    assert len(solution.support) < 40


@pytest.mark.parametrize(
    ("penalty", "holds"),
    [(cp.norm, True), (lambda w: cp.exp(cp.norm(w)), True), (cp.norm1, False)],
    ids=["norm", "exp of norm", "l1"],
)
def test_representer_theorem_needs_a_function_of_the_norm(penalty, holds):
    primal = mk.SoftMargin(*WIDE).primal()
    variant = primal.modified(objective=penalty(primal.variables["w"]) + primal.risk)
    solution = mk.solve(variant)
    assert solution.w_norm > 0.1
    assert mk.check_representer(solution).ok == mk.check_representer(variant).ok == holds


PINNED = [mk.ValueConstraint([[3, 3, 3]], upper=-1)]
MODELS = {
    "hinge": lambda: mk.SoftMargin(X, y, sample_weight=np.arange(40) % 3),
    "rbf": lambda: mk.SoftMargin(X, y, kernel="rbf", constraints=PINNED),
    "logistic": lambda: mk.SoftMargin(X, y, loss="logistic", kernel="poly", intercept=False),
    "svr": lambda: mk.EpsilonSVR(X, targets, kernel="rbf"),
    "huber": lambda: mk.Regression(X, targets, loss="huber", penalty=mk.ElasticNet()),
    "l1": lambda: mk.SoftMargin(X, y, penalty="l1"),
    "nu": lambda: mk.NuMargin(X, y, 0.72),
    "one class": lambda: mk.OneClass(X, kernel="rbf"),
}


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("name", MODELS)
def test_an_empty_change_keeps_the_answer(name, form):
    model = MODELS[name]()
    expected, solution = mk.solve(model), mk.solve(getattr(model, form)().modified())
    assert solution.objective == pytest.approx(expected.objective, rel=1e-6)
    assert_allclose(solution.decision_function(NEW), expected.decision_function(NEW), atol=2e-3)
    assert_allclose(solution.alpha, expected.alpha, atol=1e-3)
    assert_array_equal(solution.support, expected.support)
    for key, prices in expected.multipliers.items():
        assert_allclose(solution.multipliers[key], prices, rtol=1e-6)
    assert mk.compare(expected, solution).ok
    assert mk.check_kkt(solution).ok


def with_cone(kind):
    primal = mk.SoftMargin(X, y).primal()
    w, u, one = primal.variables["w"], cp.Variable(nonneg=True), cp.Constant(1.0)
    S = cp.Variable((3, 3), PSD=True)
    cost, constraint = {
        "semidefinite": (cp.matrix_frac(w, S), cp.trace(S) <= 1),
        "power": (u, cp.PowCone3D(u, one, w[0], 0.3)),
        "exponential": (u, cp.ExpCone(w[0], one, u)),
        "second order": (u, cp.SOC(u, w)),
        "quadratic form": (cp.quad_form(w, np.eye(3) + 1), w <= np.array([np.inf, 0.1, 1])),
    }[kind]
    return primal.modified(cp.Minimize(cost + primal.risk), constraints={"cone": constraint})


@pytest.mark.parametrize(
    "kind", ["semidefinite", "power", "exponential", "second order", "quadratic form"]
)
def test_every_cone(kind):
    variant = with_cone(kind)
    expected = variant.problem.solve("CLARABEL")
    assert mk.check_kkt(variant).ok
    assert mk.solve(variant).objective == pytest.approx(expected, rel=1e-6)
    assert variant.problem.value == pytest.approx(expected, rel=1e-6)
    variant.variables["w"].value = 1.05 * variant.variables["w"].value
    assert not mk.check_kkt(variant).ok


@pytest.mark.parametrize("kind", ["semidefinite", "power", "exponential", "second order"])
def test_any_multipliers_give_a_bound_that_weak_duality_allows(kind):
    """Moved into the dual cone, they make a non-negative product with any feasible slack."""
    problem = with_cone(kind).problem
    data, chain, _ = problem.get_problem_data("CLARABEL", solver_opts={})
    slack = np.array(chain.solve_via_data(problem, data).s)
    cones = Reduction(problem).form.cones
    for z in np.random.default_rng(1).normal(size=(50, len(slack))):
        moved = cones.into_dual(z)
        assert_allclose(cones.into_dual(moved), moved, atol=1e-12)
        for run in cones.curved:
            assert (moved[run.rows] * slack[run.rows]).sum(axis=1).min() >= -1e-9


def test_a_multiplier_outside_its_cone_is_moved():
    cones = Cones(1, 1, (SecondOrder(np.array([[2, 3, 4]])),))
    assert_array_equal(cones.into_dual(np.array([-1.0, -1, 1, 3, 4])), [-1, 0, 5, 3, 4])


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_the_verdict_does_not_depend_on_units(scale):
    variant = robust(mk.SoftMargin(X * scale, y, C=scale**-2), radius=0.2 * scale)
    solution = mk.solve(variant)
    assert solution.objective * scale**2 == pytest.approx(
        mk.solve(robust(mk.SoftMargin(X, y))).objective, rel=1e-6
    )
    assert mk.check_kkt(solution).ok
    shifted = mk.check_kkt(dataclasses.replace(solution, b=solution.b + 0.01))
    assert "primal_feasibility" in shifted.broken
    assert set(shifted.conditions["primal_feasibility"].rows) <= set(solution.support)
    assert not mk.check_kkt(dataclasses.replace(solution, w=solution.w * 1.01)).ok
    assert not mk.check_kkt(dataclasses.replace(solution, w=solution.w * np.nan)).ok

    xi = variant.variables["xi"]
    xi.value = xi.value + 0.01  # feasible, and not optimal
    assert mk.check_kkt(variant).broken == ("complementary_slackness",)


def test_the_status_of_ecos_is_not_trusted():
    variant = robust(mk.SoftMargin(X, y))
    sloppy = mk.ECOS(abstol=0.1, reltol=0.1, feastol=0.1)
    with pytest.raises(mk.NotCertifiedError) as raised:
        mk.solve(variant, sloppy)
    assert {attempt.status for attempt in raised.value.attempts} == {"optimal"}
    assert not raised.value.solution.certificate.ok
    assert variant.variables["w"].value is None

    variant.problem.solve("ECOS", **sloppy.options)
    assert variant.problem.status == "optimal"
    assert not mk.check_kkt(variant).ok


def test_the_original_is_left_alone():
    primal = mk.SoftMargin(X, y).primal()
    before, w = mk.solve(primal), primal.variables["w"]
    variant = primal.modified(constraints={"small": cp.norm(w) <= 0.5})
    variant.parameters["C"].value = 3.0
    assert mk.solve(variant).w_norm == pytest.approx(0.5, rel=1e-5)
    assert list(primal.constraints) == ["margin", "slack"]
    assert primal.parameters["C"].value == 1
    assert_array_equal(w.value, before.w)
    assert mk.check_kkt(primal).ok


def test_a_variant_of_a_variant_takes_either_ones_parts():
    primal = mk.SoftMargin(X, y).primal()
    first = primal.modified(constraints={"cap": primal.variables["w"][0] <= 0.5})
    second = first.modified(
        objective=2 * primal.penalty + 2 * first.risk, constraints={"cap": None}
    )
    assert mk.solve(second).objective == pytest.approx(2 * mk.solve(primal).objective)
    assert mk.solve(first).w[0] == pytest.approx(0.5)
    assert list(second.constraints) == ["margin", "slack"]


def test_a_solution_outlives_a_sweep_and_a_pickle():
    primal, cap = mk.SoftMargin(X, y).primal(), cp.Parameter(value=0.5)
    variant = primal.modified(constraints={"cap": primal.variables["w"][0] <= cap})
    first = mk.solve(variant)
    cap.value = 0.5001
    second = mk.solve(variant)
    slope = (first.objective - second.objective) / 1e-4
    assert slope == pytest.approx(first.multipliers["cap"], rel=1e-2)
    assert mk.check_kkt(pickle.loads(pickle.dumps(first))).ok
    assert not mk.compare(first, mk.solve(primal)).ok


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: {"objective": -cp.norm(w)}, "objective is not convex"),
        (lambda w: {"objective": w}, "single value"),
        (lambda w: {"objective": cp.transforms.indicator([w >= 0])}, "holds an indicator"),
        (lambda w: {"constraints": {"big": cp.norm(w) >= 1}}, "'big' is not convex"),
        (lambda w: {"constraints": [w >= 0]}, "must map names"),
        (lambda w: {"constraints": {"c": True}}, "'c' must be one CVXPY constraint"),
        (lambda w: {"constraints": {"margins": None}}, "no 'margins' to remove"),
        (lambda w: {"constraints": {"c": w == cp.Variable(3, integer=True)}}, "integer"),
        (lambda w: {"constraints": {"c": w == cp.Variable(3, name="w")}}, "two variables"),
        (lambda w: {"variables": {"t": cp.Variable()}}, "'t' is in neither"),
        (lambda w: {"variables": {"b": w}}, "'b' is taken"),
        (lambda w: {"constraints": {"c": w <= cp.Parameter(name="cap")}}, "cap has no value"),
        (lambda w: {"constraints": {"c": w[0] <= np.nan}}, "NaN"),
        (lambda w: {"objective": cp.sum(w)}, "unbounded"),
        (
            lambda w: {"constraints": {"up": w[0] >= 1, "idle": w[1] <= 4, "down": w[0] <= 0}},
            "infeasible: nothing satisfies 'up' together with 'down'",
        ),
    ],
)
def test_bad_variants(change, message):
    primal = mk.SoftMargin(X, y).primal()
    with pytest.raises(mk.InputError, match=message):
        mk.solve(primal.modified(**change(primal.variables["w"])))


@pytest.mark.parametrize("C", [1, 1e3, 1e6])
def test_an_optimum_of_zero_is_not_called_unbounded(C):
    variant = mk.EpsilonSVR(X * [0.01, 1, 100], targets / 100, C).primal().modified()
    assert mk.solve(variant).objective == pytest.approx(0, abs=1e-9)
    assert mk.check_kkt(variant).ok


def test_a_kernel_variant_with_no_penalty_predicts_what_was_certified():
    solution = mk.solve(mk.Perceptron(X[:, :1], y, kernel="poly").primal().modified())
    assert_allclose(solution.decision_function(X[:, :1]), solution.f, atol=1e-9)


@pytest.mark.parametrize("gamma", [0.5, 5])
def test_a_kernel_factor_full_of_tiny_entries(gamma):
    options = {"kernel": mk.RBF(gamma), "sample_weight": np.arange(40) % 3, "intercept": False}
    model = mk.EpsilonSVR(np.round(2 * X[:, 0]), targets, C=0.01, **options)
    assert mk.compare(mk.solve(model.primal().modified()), mk.solve(model)).ok


def test_a_problem_with_no_constant_to_give_it_a_scale():
    model = mk.OneClass(X[:21, 0], 0.52, kernel=mk.RBF(0.5))
    assert mk.compare(mk.solve(model.primal().modified()), mk.solve(model)).ok


def test_a_curved_variable_is_bounded_however_far_its_optimum():
    x = cp.Variable()
    form = Reduction(cp.Problem(cp.Minimize(x**2 - 2e6 * x), [x >= -1e-6])).form
    assert form.bound(np.zeros(1), np.zeros(1)).value == pytest.approx(-1e12)


def test_only_margin_models_have_variants():
    with pytest.raises(mk.InputError, match="KLDA has no variants"):
        mk.KLDA(X, y).primal().modified()


@pytest.mark.parametrize(("solver", "kind"), [("osqp", "second order"), ("ecos", "semidefinite")])
def test_a_back_end_says_who_takes_its_cone(solver, kind):
    with pytest.raises(mk.InputError, match='"clarabel"'):
        mk.solve(with_cone(kind), solver)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("solver", ["auto", "osqp"])
def test_a_loss_given_as_an_expression(kernel, solver):
    named = mk.SoftMargin(X, y, C=2, kernel=kernel)
    model = named.replace(loss=lambda z: cp.pos(1 - z))
    expected, solution = mk.solve(named), mk.solve(model, solver)
    assert "KKT residuals" in solution.certificate.basis
    assert_allclose(solution.alpha, expected.alpha, atol=1e-7)
    assert_array_equal(solution.support, expected.support)
    assert_allclose(solution.decision_function(NEW), expected.decision_function(NEW), atol=1e-7)
    assert mk.check_representer(solution).ok
    assert mk.check_kkt(model, alpha=expected.alpha).ok
    assert not mk.check_kkt(model, alpha=expected.alpha, b=expected.b + 0.1).ok
    assert not mk.check_kkt(model, alpha=expected.alpha / 2).ok


def test_an_expression_has_a_derived_dual_on_ecos_too():
    model = mk.Regression(X, targets, loss=lambda z: cp.power(cp.abs(z), 1.5))
    assert mk.compare(mk.solve(model, "ecos"), mk.solve(model.primal(), "clarabel")).ok
    assert mk.compare(model).ok
    with pytest.raises(mk.InputError, match=r"dual\(\) method"):
        mk.solve(model, "native")
