"""Derived duals against written ones, against CVXPY's multipliers, and against other solvers."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import marginkit as mk

rng = np.random.default_rng(0)
X = rng.normal(size=(20, 3))
target = X[:, 0] - X[:, 1] ** 2 + 0.8
y = np.sign(target)
A, c = rng.normal(size=(3, 3)), rng.normal(size=3)
P = A.T @ A + np.eye(3)
RBF = mk.RBF(gamma=0.5)


def optimum(program):
    """By CVXPY alone, which leaves its values in the variables."""
    problem = mk.Program.of(program).problem
    problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return problem.solution.opt_val


def hinge(C=2.0, form="slack"):
    f, xi = mk.Function(X, RBF), cp.Variable(20, name="xi", nonneg=form == "nonneg")
    z = cp.multiply(y, f.values)
    if form == "pos":
        return mk.Program(cp.Minimize(f.squared_norm / 2 + C * cp.sum(cp.pos(1 - z))))
    constraints = {"margin": z >= 1 - xi} | ({"slack": xi >= 0} if form == "slack" else {})
    objective = cp.Minimize(f.squared_norm / 2 + C * cp.sum(xi))
    return mk.Program(objective, constraints, {"margin": "alpha"})


@pytest.mark.parametrize("form", ["slack", "nonneg", "pos"])
def test_the_hinge_dual_is_the_textbooks(form):
    dual = hinge(form=form).dual()
    assert list(dual.variables) == ["alpha"]
    assert list(dual.constraints) == ["alpha_lower", "alpha_upper", "b"]
    assert [line.math.text for line in dual.statement().lines[:3]] == [
        "Σᵢ αᵢ − ½ Σᵢ Σⱼ αᵢ αⱼ yᵢ yⱼ k(xᵢ, xⱼ)",
        "0 ≤ αᵢ ≤ 2",
        "Σᵢ αᵢ yᵢ = 0",
    ]


MODELS = {
    "hard": lambda: mk.HardMargin(X, y, kernel=RBF),
    "hinge": lambda: mk.SoftMargin(X, y, C=2, kernel=RBF, sample_weight=np.arange(1, 21) / 10),
    "squared hinge": lambda: mk.SoftMargin(X, y, kernel=RBF, loss=mk.SquaredHinge()),
    "logistic": lambda: mk.SoftMargin(X, y, kernel=RBF, loss=mk.Logistic()),
    "exponential": lambda: mk.SoftMargin(X, y, kernel=RBF, loss=mk.Exponential()),
    "perceptron": lambda: mk.Perceptron(X, y, kernel=RBF),
    "svr": lambda: mk.EpsilonSVR(X, target, kernel=RBF),
    "huber": lambda: mk.Regression(X, target, kernel=RBF, loss=mk.Huber(0.3)),
    "quantile": lambda: mk.Regression(X, target, kernel=RBF, loss=mk.Quantile(0.3)),
    "squared": lambda: mk.Regression(X, target, kernel=RBF, loss=mk.Squared()),
    "nu": lambda: mk.NuMargin(X, y, nu=0.3, kernel=RBF),
    "nu regression": lambda: mk.NuRegression(X, target, kernel=RBF),
    "one class": lambda: mk.OneClass(X, kernel=RBF),
    "elastic net": lambda: mk.SoftMargin(X, y, penalty=mk.ElasticNet(0.5)),
    "bounds": lambda: mk.SoftMargin(X, y, constraints=[mk.WeightBounds(-0.3, 0.3)]),
}


@pytest.mark.filterwarnings("ignore:.*DPP", "ignore:Solution may be inaccurate")
@pytest.mark.parametrize("name", MODELS)
def test_a_models_derived_dual_is_its_written_one(name):
    model = MODELS[name]()
    steps, written = mk.derive(model), model.dual()
    best = pytest.approx(optimum(written), rel=1e-7, abs=1e-8)
    assert optimum(steps.dual) == best
    if name == "perceptron":  # every α of 0 is optimal
        return
    # The written dual has α, or α and α̂. A derived one may have only their difference.
    found = [v.value for v in steps.dual.variables.values() if v.shape == (20,)]
    stated = [v.value for v in written.variables.values() if v.shape == (20,)]
    assert_allclose(np.subtract.reduce(found), np.subtract.reduce(stated), atol=2e-4)


@pytest.mark.parametrize("goal", [cp.Minimize, lambda cost: cp.Maximize(-cost)])
def test_the_duals_variables_are_cvxpys_multipliers(goal):
    x, S = cp.Variable(3, name="x"), cp.Variable((2, 2), symmetric=True)
    t, z = cp.Variable(), cp.Variable(2)
    constraints = {
        "equal": cp.sum(x) == 1,
        "above": x[0] - x[1] >= 3,
        "below": cp.exp(x[2]) <= 0.1,
        "matrix": S + t * np.eye(2) >> np.array([[1.0, 2], [2, 0]]),
        "cone": cp.SOC(t, z - 3),
    }
    cost = cp.sum_squares(x) + cp.sum_squares(S - 0.1) + cp.sum_squares(z) + cp.square(t)
    primal = mk.Program(goal(cost), constraints, {"above": "lambda"})
    dual = primal.dual()
    assert dual.sense != primal.sense
    assert optimum(dual) == pytest.approx(optimum(primal), rel=1e-7)
    expected = {name: constraints[name].dual_value for name in ("equal", "below", "matrix")}
    expected["lambda"] = constraints["above"].dual_value
    expected["cone"], expected["cone_2"] = constraints["cone"].dual_value
    for symbol, value in expected.items():
        assert np.abs(value).max() > 0.1
        assert_allclose(np.ravel(dual.variables[symbol].value), np.ravel(value), rtol=1e-3)


def test_the_duals_multipliers_are_the_primals_variables():
    primal = hinge()
    both = mk.compare(primal)
    assert both.ok
    assert_allclose(both.dual.values["alpha"], both.primal.multipliers["margin"], atol=1e-4)
    assert_allclose(both.dual.multipliers["b"], both.primal.values["b"], atol=1e-4)
    assert_allclose(both.dual.multipliers["alpha_upper"], both.primal.values["xi"], atol=1e-4)
    again = primal.dual().dual()
    assert {"b", "xi"} <= again.variables.keys()
    assert mk.solve(again).objective == pytest.approx(both.primal.objective, rel=2e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_multiplier_of_stationarity_is_its_variable_with_either_sign(sign):
    f, b = mk.Function(X, intercept=False), cp.Variable(name="b")
    loss = cp.logistic(-cp.multiply(y, f.values + sign * b))
    primal = mk.Program(cp.Minimize(f.squared_norm + cp.sum(loss)))
    dual = primal.dual()
    assert optimum(dual) == pytest.approx(optimum(primal))
    assert dual.constraints["b"].dual_value == pytest.approx(b.value, rel=1e-3)


LOSSES = {
    "squared hinge": lambda z: cp.square(cp.pos(1 - z)),
    "tube": lambda z: cp.pos(cp.abs(z - 1) - 0.1),
    "logistic": lambda z: cp.logistic(-z),
    "exponential": lambda z: cp.exp(-z),
    "huber": lambda z: cp.huber(z - 1, 0.4),
    "reciprocal": lambda z: cp.inv_pos(z + 2),
    "log": lambda z: -cp.log(z + 2),
    "entropy": lambda z: -cp.entr(z + 2),
    "softmax": lambda z: cp.log_sum_exp(cp.vstack([z, -2 * z]), axis=0),
    "worst": lambda z: cp.max(-z),
}


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize(("loss", "sign"), list(zip(LOSSES, [1, -1] * 5, strict=True)))
def test_every_step_holds_at_the_optimum_and_not_beside_it(loss, sign):
    f = mk.Function(X)
    cost = f.squared_norm / 2 + 2 * cp.sum(LOSSES[loss](cp.multiply(y, f.values)))
    goal = cp.Minimize(cost) if sign > 0 else cp.Maximize(-cost)
    steps = mk.derive(cp.Problem(goal, [f.w[0] + f.w[1] >= 0.9, f.w <= 0.5]))
    assert len(steps.dual.variables) == 3  # one for the loss, and one for each constraint
    best = optimum(steps.primal)
    assert optimum(steps.dual) == pytest.approx(best, rel=1e-7)
    for equation in steps.substitutions.values():
        equation.args[0].value = equation.args[1].value
    assert steps.lagrangian.value == pytest.approx(best, rel=1e-6)

    def worst(group):
        return max(np.max(condition.violation()) for condition in steps.kkt[group].values())

    assert max(map(worst, steps.kkt)) < 1e-3
    f.w.value = f.w.value - 0.1
    assert worst("stationarity") > 0.05
    assert worst("complementary slackness") > 0.01


def test_a_wrong_dual_is_caught():
    primal, K, alpha = hinge(), mk.KernelMatrix(X, RBF), cp.Variable(20, name="alpha")
    energy = K.squared_norm(cp.multiply(y, alpha)) / 2
    box = {"lower": alpha >= 0, "upper": alpha <= 2, "balance": y @ alpha == 0}
    right = mk.Program(cp.Maximize(cp.sum(alpha) - energy), box)
    assert mk.compare(primal, right).ok
    dropped = [right.modified(constraints={name: None}) for name in box]
    for wrong in (*dropped, right.modified(-cp.sum(alpha) - energy)):
        verdict = mk.compare(primal, wrong)
        assert not verdict.ok
        assert verdict.gap > 1e-4


@pytest.mark.filterwarnings("ignore:.*DPP")
@pytest.mark.parametrize(("loss", "first"), [("tube", 1), ("squared hinge", 0), ("exponential", 0)])
def test_the_dual_follows_its_parameters_down_to_zero(loss, first):
    f, C = mk.Function(X), cp.Parameter(nonneg=True, value=first, name="C")
    risk = cp.sum(LOSSES[loss](cp.multiply(y, f.values)))
    primal = mk.Program(cp.Minimize(cp.sum_squares(f.w - 1) + C * risk))
    dual = primal.dual()
    assert dual.parameters["C"] is C
    for C.value in (3.0, 0.0, 0.2):
        assert optimum(dual) == pytest.approx(optimum(primal), abs=1e-6)


@pytest.mark.filterwarnings("ignore:.*DPP")
@pytest.mark.parametrize("kernel", ["linear", RBF])
def test_kldas_primal_has_a_dual(kernel):
    steps = mk.derive(mk.KLDA(X, y, kernel=kernel))
    assert "4. The dual" in repr(steps)
    assert optimum(steps.dual) == pytest.approx(optimum(steps.primal), rel=1e-6)


def test_a_variant_has_a_dual():
    primal = mk.SoftMargin(X, y).primal()
    variant = primal.modified(constraints={"short": cp.norm1(primal.variables["w"]) <= 0.5})
    assert optimum(variant.dual()) == pytest.approx(optimum(variant), rel=1e-7)
    assert optimum(variant) > optimum(primal) + 0.1


def test_each_group_of_a_group_lasso_is_substituted_out():
    W = cp.Variable((3, 2), name="W")
    fit = cp.sum_squares(X @ W - np.c_[y, target])
    primal = mk.Program(cp.Minimize(fit + cp.norm(W[0]) + 3 * cp.norm1(W[1:, 0])))
    dual = primal.dual()
    assert list(dual.variables) == ["alpha"]
    assert optimum(dual) == pytest.approx(optimum(primal), rel=1e-7)


def test_the_square_of_a_symmetric_matrix_is_substituted_out():
    S = cp.Variable((3, 3), symmetric=True)
    dual = mk.Program(cp.Minimize(cp.sum_squares(S)), {"Z": S >> A + A.T}).dual()
    assert list(dual.variables) == ["Z"]
    assert optimum(dual) == pytest.approx(np.sum(np.linalg.eigvalsh(A + A.T).clip(0) ** 2))


def test_a_loop_of_constraints_gives_a_bound_on_each_multiplier():
    w, xi = cp.Variable(3), cp.Variable(20)
    margins = [y[i] * (X[i] @ w) >= 1 - xi[i] for i in range(20)]
    cost = cp.Minimize(cp.sum_squares(w) + cp.sum(xi) + xi[:5] @ np.arange(5))
    primal = mk.Program(cost, [*margins, *(slack >= 0 for slack in xi)])
    dual = primal.dual()
    assert list(dual.variables) == [f"lambda_{i}" for i in range(20)]
    assert [len(constraint.variables()) for constraint in dual.constraints.values()] == [1] * 40
    assert optimum(dual) == pytest.approx(optimum(primal), rel=1e-7)


x, t = cp.Variable(3, name="x"), cp.Variable(name="t")
M, T = cp.Variable((3, 3), name="M"), cp.Variable((2, 3, 2), name="T")
psd, pair = cp.Parameter((3, 3), PSD=True, value=P), cp.Parameter(2, value=c[:2])
signless = cp.Parameter(value=-1.3)
UNUSUAL = {
    "a parameter in a quadratic form": lambda: (
        cp.quad_form(x, psd),
        [cp.quad_form(x, psd) <= 0.1],
    ),
    "a sparse quadratic form": lambda: (0, [cp.quad_form(x, sparse.csc_array(P)) <= 0.1]),
    "a parameter in a convolution": lambda: (cp.norm1(cp.convolve(pair, x)), []),
    "a parameter of either sign": lambda: (
        cp.sum_largest(x * cp.exp(signless), 2) + t / signless,
        [],
    ),
    "a parameter as a bound": lambda: (cp.sum(cp.Variable(2, bounds=[signless, 0])), []),
    "infinite bounds": lambda: (0, [x <= np.array([np.inf, -1, 0]), x >= -np.inf]),
    "a pattern of zeros": lambda: (
        cp.sum_squares(cp.Variable((3, 3), sparsity=([0], [1])) - A),
        [],
    ),
    "a matrix that need not be symmetric": lambda: (0, [M >> 0, cp.trace(M) == 1]),
    "three axes": lambda: (cp.sum(cp.max(T + c[:2], axis=(0, 2))) + cp.norm1(A @ T), []),
    "a mask": lambda: (cp.norm1(M[A > 0]) + cp.norm1(cp.diag(M, 1)), [M[0, 0] >= 3]),
    "a support function": lambda: (cp.suppfunc(s := cp.Variable(3), [cp.norm(s) <= 0.2])(x), []),
    "a power cone": lambda: (-t, [cp.PowConeND(x, t, np.array([0.2, 0.3, 0.5]))]),
    "a quadrature": lambda: (0, [cp.RelEntrConeQuad(x[:1], x[1:2], x[2:], 3, 3)]),
    "a partial minimum": lambda: (
        0,
        [partial_optimize(cp.Problem(cp.Minimize(cp.norm1(x - (s := cp.Variable())))), [s]) <= 0.1],
    ),
}


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:Reading from a sparse")
@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_problems_have_duals(name):
    cost, constraints = UNUSUAL[name]()
    pulls = (cp.sum_squares(v - far) for v, far in [(x, c), (t, 1), (M, A), (T, 1)])
    steps = mk.derive(cp.Problem(cp.Minimize(cost + sum(pulls)), constraints))
    assert "5. The KKT system" in repr(steps)
    assert optimum(steps.dual) == pytest.approx(optimum(steps.primal), rel=1e-6)


def test_the_dual_of_an_unbounded_problem_is_infeasible():
    dual = mk.derive(cp.Problem(cp.Minimize(cp.sum(x) + t), [x >= 0])).dual
    dual.problem.solve()
    assert dual.problem.status == cp.INFEASIBLE


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (cp.Problem(cp.Minimize(cp.sqrt(t))), "not convex"),
        (cp.Problem(cp.Minimize(cp.Variable(integer=True))), "integer"),
        (mk.ZeroOneMargin(X, y), "integer or boolean"),
        (cp.norm(x), "Give a Program"),
    ],
    ids=["concave", "integer", "zero-one", "expression"],
)
def test_what_has_no_dual_is_refused(problem, cause):
    with pytest.raises(mk.InputError, match=cause):
        mk.derive(problem)


def test_names_stay_text_in_latex():
    steps = mk.derive(mk.Program(cp.Minimize(cp.norm(x)), {r"\input{a} $": cp.sum(x) == 1}))
    assert r"\input" not in steps._repr_latex_()
    assert r"\input{a} $" in steps.dual.variables


def test_a_slice_prints_as_a_shift_and_a_list_as_a_condition():
    def stationarity(constraint):
        program = mk.Program(cp.Minimize(cp.sum_squares(x) / 2), {"mu": constraint})
        return mk.derive(program).statements()[2].lines[0].math.text

    assert stationarity(x[1:] >= x[:-1]) == "xⱼ = μ[j − 1] − μⱼ"
    assert stationarity(x[[2, 0, 1, 1]] == 1) == "xⱼ = −Σᵢ μᵢ [pᵢ = j]"
    assert stationarity(cp.multiply(c[:2], x[1:]) == 1).endswith("μ[j − 1] [1 ≤ j ≤ 2]")


def test_sparse_data_stay_sparse():
    rows = sparse.eye_array(20_000, format="csr")
    w = cp.Variable(20_000)
    problem = cp.Problem(cp.Minimize(cp.norm1(w[::2]) + cp.sum(cp.pos(1 - rows @ w))), [w[1:] >= 0])
    tracemalloc.start()
    dual = mk.derive(problem).dual
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # one dense matrix would take 3,200e6
    assert any(constant.ndim == 2 for constant in dual.problem.constants())


def test_a_shared_expression_is_visited_once():
    e = cp.abs(t)
    for _ in range(8):
        e = cp.maximum(e, e / 2)
    assert len(mk.derive(cp.Problem(cp.Minimize(e))).dual.variables) <= 9


flowers, species = scale(load_iris().data)[::3], load_iris().target[::3]
Y = np.eye(3)[species]


def several_classes(loss, intercept):
    f = mk.Function(flowers, outputs=3, intercept=intercept)
    risk = cp.sum(loss(f.values)) - cp.sum(cp.multiply(Y, f.values))
    both = mk.compare(mk.Program(cp.Minimize(f.squared_norm / 2 + risk)), tol=1e-8)
    assert both.ok
    return both.primal.functions["f"], both.dual.values["alpha"]


def test_crammer_singer_is_liblinears():
    f, alpha = several_classes(lambda values: cp.max(values + 1 - Y, axis=1), intercept=False)
    theirs = LinearSVC(
        multi_class="crammer_singer", fit_intercept=False, tol=1e-7, max_iter=10**6, random_state=0
    ).fit(flowers, species)
    assert_allclose(f(flowers), theirs.decision_function(flowers), atol=1e-3)
    assert_allclose(flowers.T @ (Y - alpha), theirs.coef_.T, atol=1e-3)


def test_multinomial_logistic_is_scikit_learns():
    f, alpha = several_classes(lambda values: cp.log_sum_exp(values, axis=1), intercept=True)
    theirs = LogisticRegression(tol=1e-10).fit(flowers, species)
    assert_allclose(f.w, theirs.coef_.T, atol=1e-3)
    assert_allclose(alpha, theirs.predict_proba(flowers), atol=1e-3)


def test_svdd_under_rbf_is_the_one_class_model():
    nu, K = 0.3, mk.KernelMatrix(X, RBF)
    f, r = mk.Function(K, intercept=False), cp.Variable(name="r")
    outside = cp.pos(K.diagonal - 2 * f.values - r)
    ball = mk.Program(cp.Minimize(r + f.squared_norm + cp.sum(outside) / (nu * 20)))
    both, model = mk.compare(ball, tol=1e-8), mk.solve(mk.OneClass(X, nu, kernel=RBF), tol=1e-9)
    assert_allclose(both.dual.values["alpha"] * nu * 20, model.alpha, atol=1e-4)
    inside = both.primal.values["r"] - 1 + 2 * both.primal.functions["f"](X / 2)
    assert_allclose(inside * nu * 10, model.decision_function(X / 2), atol=1e-4)
