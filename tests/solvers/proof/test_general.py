"""The general checker, against optima that are known by hand."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.preprocessing import scale

import marginkit as mk
from solvers.proof.reduction import Reduction

X = np.random.default_rng(0).normal(size=(40, 3))
y = np.where(X[:, 0] + 0.7 * np.random.default_rng(1).normal(size=40) > 0, 1, -1)
STEPS, SIDES = np.arange(20.0), np.where(np.arange(20) >= 10, 1, -1)


def hinge(z):
    return cp.pos(1 - z)


def at(problem, **values):
    for name, value in values.items():
        problem.var_dict[name].save_value(np.array(value, dtype=float))
    return mk.check_kkt(problem)


def on_a_line(offset, unit):
    """The optimum is 2, at w = 2 / unit."""
    w, b = cp.Variable(name="w"), cp.Variable(name="b")
    losses = hinge(cp.multiply(SIDES, (offset + STEPS) * unit * w + b))
    return cp.Problem(cp.Minimize(unit * cp.abs(w) + cp.sum(losses)))


@pytest.mark.parametrize("unit", [2.0**-20, 1, 2.0**20])
@pytest.mark.parametrize("offset", [0, 1e3, 1e7])
def test_the_verdict_ignores_a_columns_origin_and_unit(offset, unit):
    problem = on_a_line(offset, unit)
    assert mk.solve(problem).objective == pytest.approx(2, rel=1e-6)
    assert at(problem, w=2 / unit, b=-2 * offset - 19).ok
    wrong = at(problem, w=0, b=0)
    assert (wrong.ok, wrong.objective, wrong.bound) == (False, 20, pytest.approx(2))


@pytest.mark.parametrize("offset", [1.7e9, 1e12, 1e15])
def test_a_timestamp_gets_no_false_bound(offset):
    found = at(on_a_line(offset, 1), w=0, b=0)
    assert not found.ok
    assert found.bound <= 2 + 1e-6


def test_rounding_counts_against_the_gap():
    with pytest.raises(mk.NotCertifiedError) as raised:
        mk.solve(on_a_line(1e12, 1))
    assert raised.value.reason == "rounding"


@pytest.mark.parametrize("offset", [0, 1e7])
def test_a_violation_is_as_large_at_any_offset(offset):
    """The second row costs nothing, so only its own size can show that it is broken."""
    w, b = cp.Variable(name="w"), cp.Variable(name="b")
    rows = (offset + np.arange(6)) * w + b
    problem = cp.Problem(cp.Minimize(w), [w >= 1, rows >= 1])
    assert at(problem, w=1, b=1 - offset).ok
    assert at(problem, w=1, b=0.99 - offset).broken == ("primal_feasibility",)


def test_a_far_dual_is_centred_too():
    far = X + np.array([1e7, 0, 0])
    expected = mk.solve(mk.SoftMargin(far - far.mean(axis=0), y)).objective
    assert mk.solve(mk.SoftMargin(far, y).dual().modified()).objective == pytest.approx(expected)


def cones():
    x, S = cp.Variable(3), cp.Variable((2, 2), symmetric=True)
    return {
        "linear": (cp.Problem(cp.Minimize(x[0] ** 2 + x[1] + x[2]), [x >= 1]), 3),
        "coupled": (cp.Problem(cp.Minimize(cp.quad_form(x, np.eye(3) + 1) - 8 * cp.sum(x))), -12),
        "second order": (cp.Problem(cp.Minimize(x @ [1, 2, 2]), [cp.norm(x) <= 1]), -3),
        "exponential": (cp.Problem(cp.Minimize(cp.sum(cp.exp(x) - x))), 3),
        "power": (cp.Problem(cp.Minimize(x[0] + x[1]), [cp.PowCone3D(*x, 0.5), x[2] == 1]), 2),
        "semidefinite": (cp.Problem(cp.Minimize(cp.trace(S)), [S >> 0, S[0, 1] == 1]), 2),
    }


@pytest.mark.parametrize("kind", cones())
def test_no_point_and_no_multipliers_prove_more_than_is_true(kind):
    problem, optimum = cones()[kind]
    form, random = Reduction(problem).form, np.random.default_rng(2)
    found = mk.Clarabel().run(form, {}, np.inf)
    bounds = [
        form.bound(*(part + size * random.normal(size=len(part)) for part in found[1:])).value
        for size in np.logspace(-7, 1, 17)
    ]
    assert max(bounds) <= optimum + 1e-13
    assert bounds[0] == pytest.approx(optimum, rel=1e-5)


def test_a_violation_is_paid_for():
    """Each is within tol of its own size, and together they buy the cost of an error elsewhere."""
    u, v = cp.Variable(name="u"), cp.Variable(name="v")
    problem = cp.Problem(cp.Minimize(1e3 * (u - 1) + cp.square(v) + 1), [u >= 1])
    assert at(problem, u=1, v=0).ok
    found = at(problem, u=1 - 1e-7, v=1e-2)
    assert found.objective == pytest.approx(1, abs=1e-9)
    assert found.gap == pytest.approx(1e-4, rel=1e-2)


def test_a_violation_costs_what_its_slack_would():
    w, xi = cp.Variable(name="w"), cp.Variable(name="xi")
    problem = cp.Problem(cp.Minimize(cp.square(w) + 1e6 * xi), [w >= 1 - xi, xi >= 0])
    assert at(problem, w=1 + 1e-9, xi=0).ok
    assert at(problem, w=1 - 1e-9, xi=0).gap == pytest.approx(1e-3, rel=1e-2)


def test_a_steep_kink_is_cleared():
    separable = np.where(X[:, 0] > 0, 1, -1)
    found = mk.solve(mk.SoftMargin(X, separable, 1e12, hinge))
    losses = np.maximum(1 - separable * (X.astype(np.longdouble) @ found.w + found.b), 0)
    assert not losses.any()
    assert found.objective == pytest.approx(mk.solve(mk.HardMargin(X, separable)).objective)


def test_domains_are_constraints():
    u, v = cp.Variable(name="u"), cp.Variable(name="v", nonneg=True)
    problem = cp.Problem(cp.Minimize(cp.power(u, 1.5) + 1 + 0 * v))
    assert at(problem, u=0, v=1).ok
    for values, name in (({"u": -1, "v": 1}, "an atom"), ({"u": 0, "v": -1}, "v")):
        found = at(problem, **values).conditions["primal_feasibility"]
        assert (found.ok, found.entries) == (False, (f"the domain of {name}",))


def test_a_rotated_cone():
    if not hasattr(cp, "RSOC"):
        pytest.skip("CVXPY 1.9 has none")
    u, w = cp.Variable(), cp.Variable(3)
    problem = cp.Problem(cp.Minimize(u + cp.sum(w)), [cp.RSOC(u, cp.Constant(1.0), w)])
    assert mk.solve(problem).objective == pytest.approx(-1.5)


@pytest.mark.parametrize("misfit", [cp.norm, cp.sum_squares, cp.norm1])
def test_an_optimum_of_zero_says_so(misfit):
    problem = cp.Problem(cp.Minimize(misfit(X @ cp.Variable(3, name="w") - X @ [1, 2, 3])))
    assert "0 to rounding" in str(mk.solve(problem))
    assert not at(problem, w=[1, 2, 3 + 1e-5]).ok


def test_no_weight_or_idle_row_widens_zero():
    u, v = cp.Variable(name="u"), cp.Variable(name="v")
    heavy = cp.Problem(cp.Minimize(1e20 * hinge(u) + cp.abs(v - 1)))
    assert not at(heavy, u=1, v=26).ok
    idle = cp.Problem(cp.Minimize(cp.square(v)), [v <= 1e12])
    assert not at(idle, v=1e-3).ok


def test_a_tiny_optimum_is_no_zero():
    problem = cp.Problem(cp.Minimize(cp.square(u := cp.Variable(name="u"))), [u >= 1e-9])
    assert mk.solve(problem).objective == pytest.approx(1e-18, rel=1e-6, abs=0)
    assert not at(problem, u=2e-9).ok


def test_a_wild_target_hides_no_wrong_w():
    rows, targets = load_diabetes(return_X_y=True)
    fits = []
    for targets[0] in (1e4, 999_999_999):
        model = mk.Regression(scale(rows), targets, 10, lambda z: cp.pos(cp.abs(z) - 0.1))
        fits.append(mk.solve(model).f)
    assert np.abs(fits[0] - fits[1]).max() < 0.1


def lost_column():
    """The second column gives the classes away, and is below the rounding of K."""
    random, labels = np.random.default_rng(0), np.arange(40) % 2
    return np.c_[
        1.7e9 + 1e6 * random.normal(size=40), labels + 0.1 * random.normal(size=40)
    ], labels


def perceptron_dual(rows, labels):
    alpha = cp.Variable(40, bounds=[0, 1])
    beta = cp.multiply(2 * labels - 1, alpha)
    cancelled = mk.KernelMatrix(rows, "poly").combination(beta) == 0
    return mk.Program(cp.Maximize(cp.sum(alpha)), [cancelled, cp.sum(beta) == 0])


@pytest.mark.parametrize(
    "build",
    [
        lambda *data: mk.SoftMargin(*data, loss=hinge, kernel=mk.Polynomial(1, 1.0)),
        lambda *data: mk.SoftMargin(*data, kernel=mk.Polynomial(1, 1.0)).dual().modified(),
        lambda *data: mk.Perceptron(*data, kernel="poly").primal().modified(),
        perceptron_dual,
    ],
    ids=["hinge", "its dual", "perceptron", "the perceptron's dual"],
)
def test_what_a_factor_drops_counts_against_the_proof(build):
    with pytest.raises(mk.NotCertifiedError):
        mk.solve(build(*lost_column()))


def test_a_given_matrixs_digits():
    rows, labels = load_wine(return_X_y=True)
    K = (rows[::3] @ rows[::3].T).astype("f4")
    with pytest.raises(mk.NotCertifiedError, match="too few digits"):
        mk.solve(mk.SoftMargin(K, labels[::3] == 1, 100, hinge, kernel="precomputed"))

    v = np.array([1, 2, 4, 5]) / 3
    K = np.outer(v, v).round(6)
    found = mk.solve(mk.SoftMargin(K, [0, 0, 1, 1], loss=hinge, kernel="precomputed"))
    assert abs(found.objective / 2.125 - 1) < found.certificate.matrix_rounding < 1e-4
