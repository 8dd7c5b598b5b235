"""Programs and plain CVXPY problems that a user wrote."""

import dataclasses

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import marginkit as mk
from formulations.program import size
from marginkit.testing import assert_kkt, assert_representer, assert_strong_duality

random = np.random.default_rng(0)
X, NEW = random.normal(size=(30, 3)), random.normal(size=(7, 3))
y = np.where(X[:, 0] + 0.7 * random.normal(size=30) > 0, 1.0, -1.0)


def primal(X=X, kernel="linear", C=2.0):
    f, xi = mk.Function(X, kernel), cp.Variable(30, name="xi")
    return mk.Program(
        cp.Minimize(f.squared_norm / 2 + C * cp.sum(xi)),
        {"margin": cp.multiply(y, f.values) >= 1 - xi, "slack": xi >= 0},
    )


def dual(kernel="linear", sign=1, without=None):
    K, alpha = mk.KernelMatrix(X, kernel), cp.Variable(30, name="alpha")
    constraints = {"lower": alpha >= 0, "upper": alpha <= 2, "balance": y @ alpha == 0}
    constraints.pop(without, None)
    gain = sign * cp.sum(alpha) - K.squared_norm(cp.multiply(y, alpha)) / 2
    return mk.Program(cp.Maximize(gain), constraints)


def plain():
    w, b = cp.Variable(3, name="w"), cp.Variable(name="b")
    xi = cp.Variable(30, name="xi")
    margin = (cp.multiply(y, X @ w + b) >= 1 - xi).set_label("margin")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 2 * cp.sum(xi)), [margin, xi >= 0])


KERNELS = {
    "linear": "linear",
    "rbf": "rbf",
    "poly": mk.Polynomial(2, 1, 1),
    "sum": mk.RBF(1) + mk.Linear(),
    "function": lambda A, B: (1 + A @ B.T) ** 2,
    "low rank": mk.LowRank("rbf", 8),
}


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_a_written_primal_is_the_model(kernel):
    expected, solution = (
        mk.solve(mk.SoftMargin(X, y, 2, kernel=kernel)),
        mk.solve(primal(X, kernel)),
    )
    f = solution.functions["f"]
    assert solution.objective == pytest.approx(expected.objective, rel=1e-6)
    assert_allclose(solution.multipliers["margin"], expected.alpha, atol=1e-6)
    assert_allclose(solution.values["xi"], expected.slack, atol=1e-6)
    assert_allclose(f(NEW), expected.decision_function(NEW), atol=1e-6)
    assert_allclose(f.beta, expected.beta, atol=1e-6)
    assert_allclose(f.values, f(X), atol=1e-9)
    assert f.norm == pytest.approx(expected.w_norm)
    assert solution.certificate.notes == expected.certificate.notes
    assert mk.compare(solution, dual(kernel)).ok


@pytest.mark.parametrize("form", ["sparse", "precomputed"])
def test_other_forms_of_x(form):
    given, new = (sp.csr_array(X), NEW) if form == "sparse" else (X @ X.T, NEW @ X.T)
    f = mk.solve(primal(given, "linear" if form == "sparse" else form)).functions["f"]
    assert_allclose(f(new), mk.solve(primal()).functions["f"](NEW), atol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "osqp", "ecos", "clarabel"])
def test_a_plain_problem_is_solved_and_filled_in(solver):
    problem, twin = plain(), plain()
    objective, constraints = problem.objective, problem.constraints
    solution = mk.solve(problem, solver)
    twin.solve("CLARABEL")
    assert solver in ("auto", solution.solver)
    assert list(solution.values) == ["w", "b", "xi"]
    assert list(solution.multipliers) == ["margin", "constraint 1"]
    assert (problem.objective, problem.status) == (objective, "optimal")
    assert all(ours is own for ours, own in zip(problem.constraints, constraints, strict=True))
    assert problem.value == pytest.approx(twin.value)
    for ours, theirs in zip(problem.constraints, twin.constraints, strict=True):
        assert_allclose(ours.dual_value, theirs.dual_value, atol=1e-4)
    assert_kkt(problem)
    assert_kkt(twin)
    assert_kkt(solution)
    with pytest.raises(mk.InputError, match="no Function"):
        solution.predict(NEW)
    with pytest.raises(mk.InputError, match="no Function"):
        mk.check_representer(problem)


def test_a_report_names_the_users_own_parts():
    problem = plain()
    problem.solve("CLARABEL")
    problem.var_dict["b"].value += 0.05
    where = mk.check_kkt(problem).conditions["primal_feasibility"].entries
    assert where
    assert all(entry.startswith("margin[") for entry in where)


@pytest.mark.parametrize(
    "spoil", [lambda mu: 0 * mu - 7, lambda mu: 2 * mu, lambda mu: np.nan * mu]
)
def test_wrong_multipliers_are_not_certified(spoil):
    problem = plain()
    mk.solve(problem)
    problem.constraints[1].save_dual_value(spoil(problem.constraints[1].dual_value))
    assert mk.check_kkt(problem).broken == ("multipliers",)


def test_other_optimal_multipliers_pass():
    x = cp.Variable(name="x")
    problem = cp.Problem(cp.Minimize(x), [x >= 1, 2 * x >= 2])
    mk.solve(problem)
    for prices, ok in (((1.0, 0.0), True), ((0.0, 0.5), True), ((3.0, -1.0), False)):
        for constraint, price in zip(problem.constraints, prices, strict=True):
            constraint.save_dual_value(np.array(price))
        assert mk.check_kkt(problem).ok == ok


def test_several_functions_and_outputs(tmp_path):
    """Least squares on two targets, and on a third beside them, each known in closed form."""
    Y, t = np.c_[y, X[:, 1] ** 2], np.sin(X[:, 2])
    F = mk.Function(X, mk.RBF(0.5), intercept=False, outputs=2)
    g = mk.Function(X[:, :2], name="g")
    misfit = cp.sum_squares(F.values - Y) + cp.sum_squares(g.values - t)
    solution = mk.solve(mk.Program(cp.Minimize(F.squared_norm + misfit)))

    def K(A):
        return np.exp(-0.5 * ((A[:, None] - X) ** 2).sum(axis=2))

    line = np.linalg.lstsq(np.c_[X[:, :2], np.ones(30)], t)[0]
    solution.save(tmp_path / "both.mk")
    for found in (solution, mk.load(tmp_path / "both.mk")):
        expected = K(NEW) @ np.linalg.solve(K(X) + np.eye(30), Y)
        assert_allclose(found.functions["f"](NEW), expected, atol=1e-7)
        assert_allclose(found.functions["g"](NEW[:, :2]), NEW[:, :2] @ line[:2] + line[2])
        assert_array_equal(found.values["w_g"], solution.functions["g"].w)
        with pytest.raises(mk.InputError, match=r"functions\['g'\]"):
            found.decision_function(NEW)
    with pytest.raises(mk.InputError, match="loaded solution"):
        mk.check_kkt(mk.load(tmp_path / "both.mk"))


@pytest.mark.parametrize(("penalty", "holds"), [(cp.norm, True), (cp.norm1, False)])
def test_beta_is_the_functions_or_absent(penalty, holds):
    wide = np.random.default_rng(1).normal(size=(6, 15))
    f = mk.Function(wide)
    losses = cp.pos(1 - cp.multiply([1, -1] * 3, f.values))
    solution = mk.solve(mk.Program(cp.Minimize(penalty(f.w) + 5 * cp.sum(losses))))
    fitted = solution.functions["f"]
    assert mk.check_representer(solution).ok == holds
    if holds:
        assert_representer(solution)
        assert_allclose(fitted.beta @ wide, fitted.w, atol=1e-8)
    else:
        assert fitted.beta is None


def test_parameters_are_read_at_each_solve():
    C = cp.Parameter(nonneg=True, name="C")
    program = primal(C=C)
    with pytest.raises(mk.InputError, match="C has no value"):
        mk.solve(program)
    for C.value in (0.5, 4.0):
        expected = mk.solve(mk.SoftMargin(X, y, C.value)).objective
        assert mk.solve(program).objective == pytest.approx(expected)


def test_a_variant_of_your_own_program_has_its_own_function():
    program = primal()
    f = program.functions["f"]
    variant = program.modified(constraints={"small": f.norm <= 0.3})
    assert mk.solve(variant).functions["f"].norm == pytest.approx(0.3, rel=1e-5)
    assert f.w.value is None


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"without": "upper"}, "unbounded"),
        ({"without": "balance"}, "above the primal's. Weak duality forbids"),
        ({"sign": -1}, "below the primal's. It is not tight"),
    ],
)
def test_a_wrong_dual_is_caught(change, note):
    found = mk.compare(primal(), dual(**change))
    assert not found.ok
    assert note in str(found)
    assert found.gap > 1e-4


def test_a_dual_written_as_a_minimum_is_told_so():
    right = dual()
    negated = right.modified(cp.Minimize(-right.problem.objective.expr))
    assert "only in sign" in str(mk.compare(primal(), negated))


def test_strong_duality_needs_one_of_each():
    model = mk.SoftMargin(X, y, 2)
    assert_strong_duality(primal(), dual())
    assert_strong_duality(plain())
    assert_strong_duality(mk.solve(model.primal()), mk.solve(model.dual()))
    for pair in ((primal(), plain()), (mk.solve(model.primal()), mk.solve(model.primal()))):
        with pytest.raises(AssertionError, match="two primals"):
            assert_strong_duality(*pair)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: cp.Problem(cp.Maximize(cp.norm(x))), "objective is not convex"),
        (lambda x: cp.Problem(cp.Minimize(0), [cp.norm(x) == 1]), "'constraint 0' is not convex"),
        (lambda x: cp.Problem(cp.Minimize(cp.Variable(integer=True, name="k"))), "'k' is an int"),
        (lambda x: cp.Problem(cp.Minimize(cp.norm(x - 1j))), "must be real"),
        (lambda x: cp.Problem(cp.Minimize(cp.sum(cp.Variable(10**7)))), "the limit is 25,000,000"),
        (lambda x: mk.Program(cp.sum(x)), r"cp\.Minimize"),
        (lambda x: mk.Program(cp.Minimize(0), {"c": x >= 0}, {"d": "alpha"}), "'d' is not among"),
        (lambda x: mk.Program(cp.Minimize(mk.Function(X).norm + mk.Function(X).norm)), "two func"),
        (lambda x: mk.Function(np.zeros((5001, 1)), "rbf"), "5,001 rows"),
        (lambda x: mk.Function(X, outputs=0), "outputs must be"),
        (lambda x: mk.KernelMatrix(X).squared_norm(x), "X has 30 rows"),
        (lambda x: cp.Problem(cp.Minimize(mk.KernelMatrix(X, "rbf").Phi[0, :2] @ x)), "a factor"),
    ],
)
def test_bad_problems(build, message):
    with pytest.raises(mk.InputError, match=message):
        mk.solve(build(cp.Variable(2)))


def test_the_limit_counts_a_problems_matrices(monkeypatch):
    problem = cp.Problem(cp.Minimize(cp.norm(X @ cp.Variable(3) - y)))
    monkeypatch.setattr(size, "MOST_ENTRIES", X.size)
    assert mk.solve(problem).certificate.ok
    monkeypatch.setattr(size, "MOST_ENTRIES", X.size - 1)
    with pytest.raises(mk.InputError, match="90 entries in its matrices"):
        mk.solve(problem)


def test_a_solution_that_was_tampered_with():
    solution = mk.solve(primal())
    values = {**solution.values, "w": 1.01 * solution.values["w"]}
    assert not mk.check_kkt(dataclasses.replace(solution, values=values)).ok
