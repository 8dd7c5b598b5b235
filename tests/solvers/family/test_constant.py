"""Where w = 0 is the optimum it comes back exactly, and nowhere else."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog
from sklearn.datasets import load_iris

import marginkit as mk

LINE, SIDES = [[0], [1], [3], [5]], [0, 0, 1, 1]
IRIS, SPECIES = load_iris(return_X_y=True)
QUADRATIC = mk.Polynomial(2, 1.0, 1.0)


def rare_positives(n):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 2))
    return X, X[:, 0] + 3 * random.normal(size=n) > 6


def mostly_zero_targets(n):
    X, rare = rare_positives(n)
    return X, 7.0 * rare + 0.3


X, RARE = rare_positives(3000)
CONSTANT = {
    "rare positives": (lambda: mk.SoftMargin(X, RARE), -1, "weights"),
    "few rows": (lambda: mk.SoftMargin(X[:300], RARE[:300]), -1, "weights"),
    "many rows": (lambda: mk.SoftMargin(*rare_positives(30_000)), -1, "a kernel"),
    "sparse": (lambda: mk.SoftMargin(sp.csr_array(X), RARE), -1, "weights"),
    "unscaled": (lambda: mk.SoftMargin(X * [1e-4, 1e3] + [0, 1e6], RARE), -1, "weights"),
    "small C": (lambda: mk.SoftMargin(X, RARE, 1e-8), -1, "weights"),
    "bounded": (
        lambda: mk.SoftMargin(X, RARE, constraints=mk.WeightBounds(-1, 1)),
        -1,
        "constraints",
    ),
    "kernel": (lambda: mk.SoftMargin(X, RARE, kernel=QUADRATIC), -1, "another kernel"),
    "nu": (lambda: mk.NuMargin(IRIS, SPECIES == 1), 0, "a larger nu"),
    "nu, kernel": (
        lambda: mk.NuMargin(X[:500], X[500:1000, 0] > 0, 0.3, kernel=QUADRATIC),
        0,
        "nu",
    ),
    "one class": (lambda: mk.OneClass(X), 0, "a larger nu"),
    "l1": (lambda: mk.SoftMargin(IRIS, SPECIES == 0, 1e-3, penalty="l1"), -1, "a larger C"),
    "l1, logistic": (
        lambda: mk.SoftMargin(IRIS, SPECIES == 0, 1e-3, "logistic", penalty="l1"),
        pytest.approx(np.log(1 / 2), abs=1e-12),
        "a larger C",
    ),
    "wide tube": (lambda: mk.EpsilonSVR(LINE, [1, 2, 3, 5], epsilon=3), 3, "a smaller epsilon"),
    "median": (lambda: mk.EpsilonSVR(*mostly_zero_targets(1000), epsilon=0), 0.3, "a kernel"),
    "nu, median": (lambda: mk.NuRegression(*mostly_zero_targets(1000)), 0.3, "a kernel"),
}


@pytest.mark.parametrize("name", CONSTANT)
def test_a_constant_optimum_is_exact_and_explained(name):
    build, b, cure = CONSTANT[name]
    model = build()
    solution = mk.solve(model)
    assert solution.is_constant
    assert solution.w_norm == 0
    assert solution.w is None or not solution.w.any()
    assert solution.b == b
    assert (solution.f == solution.b).all()
    assert (solution.decision_function(3 * model.X) == solution.b).all()
    assert cure in solution.notes[0]
    assert "model is constant" in repr(solution)
    assert mk.check_kkt(solution)


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_a_program_finds_the_constant_too(form):
    program = getattr(mk.NuMargin(IRIS, SPECIES == 1), form)()
    assert mk.solve(program).is_constant
    assert mk.check_kkt(program)


def test_a_saved_constant_is_still_one(tmp_path):
    solution = mk.solve(mk.SoftMargin(X[:300], RARE[:300], kernel=mk.Polynomial(1, 1.0)))
    solution.save(tmp_path / "constant.mk")
    loaded = mk.load(tmp_path / "constant.mk")
    assert loaded.is_constant
    assert loaded.notes == solution.notes


@pytest.mark.parametrize("nu", [1e-5, 1e-12])
def test_a_small_nu_on_separable_rows_gives_the_hard_margin(nu):
    solution = mk.solve(mk.NuMargin(LINE, SIDES, nu))
    assert solution.w / solution.rho == pytest.approx([1], rel=1e-9)
    assert (solution.is_constant, solution.notes) == (False, ())


@pytest.mark.parametrize("kernel", ["linear", mk.Polynomial(1, 1.0, 0.0)], ids=repr)
@pytest.mark.parametrize(("C", "scale"), [(1e-10, 1), (1, 1e-6)])
def test_a_small_w_is_not_zeroed(C, scale, kernel):
    """Every α is at C, so w = C·Σ yᵢxᵢ, though w = 0 is far within the gap."""
    solution = mk.solve(mk.SoftMargin(scale * np.array(LINE), SIDES, C, kernel=kernel))
    assert solution.w_norm == pytest.approx(7 * C * scale, rel=1e-6, abs=0)
    assert (solution.is_constant, solution.notes) == (False, ())


def test_a_small_column_that_separates_is_not_zeroed():
    solution = mk.solve(mk.SoftMargin(np.c_[X[:300], 1e-6 * RARE[:300]], RARE[:300]))
    assert solution.w[2] == pytest.approx(1e-6 * RARE[:300].sum(), rel=1e-6)


def hulls_meet(X, y, nu):
    """Whether some α gives w = 0, by a linear programme. With no ν, every positive α is 1."""
    sums = np.c_[X * np.where(y, 1, -1)[:, None], y, ~y].T
    each = y.sum() if nu is None else nu * len(y) / 2
    wanted = np.r_[np.zeros(X.shape[1]), each, each]
    return linprog(np.zeros(len(y)), A_eq=sums, b_eq=wanted, bounds=(0, 1)).success


def test_the_answer_is_constant_exactly_where_a_linear_programme_says_so():
    found = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        n, d = random.choice([60, 300, 1500]), random.choice([1, 3, 8])
        X = random.normal(size=(n, d))
        score = X[:, 0] + random.choice([0.5, 1, 3]) * random.normal(size=n)
        y, nu = score > np.quantile(score, 0.85), random.choice([None, 0.1, 0.25])
        given = X * 10 ** random.uniform(-2, 2, d) + random.choice([0, 1e3])
        C = 10 ** random.uniform(-4, 2)
        model = mk.SoftMargin(given, y, C) if nu is None else mk.NuMargin(given, y, nu)
        found.append(mk.solve(model).is_constant)
        assert found[-1] == hulls_meet(X, y, nu), seed
    assert 10 < sum(found) < 30


def test_a_real_margin_below_the_kernels_rounding_is_refused_and_not_zeroed():
    """Under RBF no two sets of distinct points have hulls that meet."""
    with pytest.raises(mk.NotCertifiedError, match="Use a larger nu") as raised:
        mk.solve(mk.NuMargin(X[:100, 0], X[:100, 1] > 0, kernel="rbf"))
    assert raised.value.reason == "rounding"
    assert {attempt.solver for attempt in raised.value.attempts} == {"native"}
