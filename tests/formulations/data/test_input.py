"""What models accept, what they refuse, and that they keep their own copy."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import marginkit as mk

X = np.array([[0.0, 1], [1, 0], [3, 1], [5, 0]])
y = np.array([-1, -1, 1, 1])
FRAME = pd.DataFrame(X, columns=["age", "debt"])


def spoiled(values, position, value):
    values = np.array(values, dtype=object if isinstance(value, str | None) else float)
    values[position] = value
    return values


BAD = [
    ({"X": spoiled(X, (2, 1), np.nan)}, "X: row 2, column 1 is NaN. Drop"),
    ({"X": spoiled(X, (3, 0), -np.inf)}, "X: row 3, column 0 is -inf"),
    ({"X": spoiled(X, (1, 0), 1e200)}, "X: row 1, column 0 .* Rescale"),
    ({"X": spoiled(X, (1, 1), "tall")}, "X: row 1, column 1 holds 'tall'"),
    ({"X": spoiled(X, (1, 1), None)}, "X: row 1, column 1"),
    ({"X": sp.csr_array(spoiled(X, (2, 1), np.nan))}, "X: row 2, column 1 is NaN"),
    ({"X": FRAME.assign(debt=[1, np.nan, 2, 3])}, "X: row 1, column 'debt' is NaN"),
    ({"X": FRAME.assign(debt=pd.array([1, None, 2, 3], "Int64"))}, "X: row 1, column 'debt'"),
    ({"X": pl.DataFrame({"a": [1, 2, None, 4]})}, "X: row 2, column 'a' is NaN"),
    ({"X": np.ma.masked_equal(X, 3)}, "X: row 2, column 0 is NaN"),
    ({"X": X + 1j}, "X must hold real numbers"),
    ({"X": None}, "X must hold real numbers"),
    ({"X": 3.0}, "X must be a table"),
    ({"X": [[1, 2], [3], [4, 5], [6, 7]]}, "X: its rows differ in length"),
    ({"X": np.zeros((4, 2, 2))}, "X must be a table"),
    ({"X": X[:0], "y": y[:0]}, "X has no rows"),
    ({"X": X[:, :0]}, "X has no columns"),
    ({"y": y[:3]}, "y has 3 values but X has 4 rows"),
    ({"y": None}, "y is missing"),
    ({"y": X}, "y must be one flat list"),
    ({"y": [1, 1, 1, 1]}, "only one class"),
    ({"y": [0, 1, 2, 2]}, "y has 3 classes"),
    ({"y": [0, 1, np.nan, 1]}, "y: row 2 is nan"),
    ({"y": ["a", "b", None, "a"]}, "y: row 2 is None"),
    ({"y": ["a", 1, "a", 1]}, "y mixes text and numbers"),
    ({"sample_weight": [1, -2, 1, 1]}, "sample_weight: row 1 is -2"),
    ({"sample_weight": [1, 1, np.nan, 1]}, "sample_weight: row 2 is NaN"),
    ({"sample_weight": [1, 1]}, "sample_weight has 2 values"),
    ({"sample_weight": [0, 0, 0, 0]}, "every weight is zero"),
    ({"sample_weight": [0, 0, 1, 1]}, "only one class"),
    *(({"C": C}, "C must be a finite number above 0") for C in (0, -1, np.nan, "1", None, True)),
    ({"C": np.inf}, "use HardMargin"),
    ({"C": 10**400}, "C must be a finite number"),
    ({"loss": "hindge"}, 'Choose from "hinge"'),
    ({"loss": mk.Hinge}, "not the class"),
    ({"loss": mk.Huber()}, "needs a MarginLoss"),
    ({"loss": lambda z: np.maximum(0, 1 - z)}, "CVXPY's atoms"),
    ({"loss": lambda z: -(z**2)}, "must be convex"),
    ({"kernel": "gauss"}, "kernel: 'gauss' is not known"),
    ({"kernel": "sigmoid"}, "not positive semidefinite"),
    ({"kernel": mk.RBF}, "not the class"),
    ({"kernel": X @ X.T}, "kernel: "),
    ({"kernel": lambda A, B: -A @ B.T}, "not positive semidefinite"),
    ({"kernel": lambda A, B: (A * B).sum()}, "returned shape"),
    ({"kernel": "precomputed"}, "must be square"),
    ({"kernel": "precomputed", "X": np.triu(np.ones((4, 4)))}, "not symmetric: row 0, column 1"),
    ({"kernel": "precomputed", "X": np.diag([1, 1, 1, -1e-3])}, "eigenvalue -0.001"),
    ({"intercept": "no"}, "intercept must be True or False"),
    ({"penalty": "l0"}, "penalty: 'l0' is not known"),
    ({"penalty": mk.ElasticNet}, "not the class"),
    ({"penalty": "l1", "kernel": "rbf"}, "needs the linear kernel"),
    ({"constraints": ["w >= 0"]}, "constraints must be a list"),
    ({"constraints": X}, "constraints must be a list"),
]


@pytest.mark.parametrize(("arguments", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_arguments(arguments, message):
    with pytest.raises(mk.InputError, match=message):
        mk.SoftMargin(**{"X": X, "y": y, **arguments})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.EpsilonSVR(X, y, epsilon=-1), "epsilon must be"),
        (lambda: mk.EpsilonSVR(X, [1, 2, np.inf, 3]), "y: row 2 is inf"),
        (lambda: mk.EpsilonSVR(X, list("aabb")), "y: row 0 holds 'a'"),
        (lambda: mk.NuMargin(X, y, nu=1.5), "nu must be"),
        (lambda: mk.NuMargin(X, [0, 0, 0, 1], nu=0.6), "at most .* 0.5"),
        (lambda: mk.Hinge(margin=np.nan), "margin must be"),
        (lambda: mk.Huber(0), "delta must be"),
        (lambda: mk.Quantile(1), "tau must be"),
        (lambda: mk.ElasticNet(2), "ratio must be"),
        (lambda: mk.RBF(-1), "gamma must be"),
        (lambda: mk.Polynomial(2.5), "degree must be"),
        (lambda: mk.Polynomial(coef0=-1), "coef0 must be"),
        (lambda: -1 * mk.RBF(), "multiple must be"),
        (lambda: mk.SoftMargin(X, y).replace(gamma=1), "no 'gamma'"),
        (lambda: mk.solve(mk.SoftMargin(X, y), "gurobi"), "solver: 'gurobi' is not known"),
        (lambda: mk.solve(mk.SoftMargin(X, y), mk.OSQP), "not the class"),
        (lambda: mk.solve(mk.SoftMargin(X, y), tol=-1), "tol must be"),
        (lambda: mk.solve(mk.SoftMargin(X, y), time_limit=0), "time_limit must be"),
        (lambda: mk.solve(X), "a model, a Program or a cvxpy.Problem"),
        (lambda: mk.solve(mk.SoftMargin(X, y)).predict([[1, 2, 3]]), "3 columns"),
        (lambda: mk.solve(mk.SoftMargin(X, y)).predict([[1, np.nan]]), "row 0, column 1 is NaN"),
    ],
)
def test_other_bad_arguments(call, message):
    with pytest.raises(mk.InputError, match=message) as raised:
        call()
    assert isinstance(raised.value, ValueError)
    assert isinstance(raised.value, mk.MarginKitError)


CONTAINERS = {
    "list": np.ndarray.tolist,
    "integers": lambda X: X.astype(np.int8),
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(X, columns=["age", "debt"], index=[9, 7, 8, 3]),
    "polars": lambda X: pl.DataFrame(X, schema=["age", "debt"]),
    "csr": sp.csr_matrix,
    "csc": sp.csc_array,
    "coo": sp.coo_array,
    "lil": sp.lil_array,
}


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", CONTAINERS)
def test_any_container(name, kernel):
    expected, given = mk.solve(mk.SoftMargin(X, y, kernel=kernel)), CONTAINERS[name](X)
    model = mk.SoftMargin(given, y, kernel=kernel)
    for solution in map(mk.solve, (model, model.primal(), model.dual())):
        assert_allclose(solution.decision_function(given), expected.f, atol=1e-9)
        assert_allclose(solution.decision_function(X), expected.f, atol=1e-9)
    assert_allclose(expected.decision_function(given), expected.f, atol=1e-9)


@pytest.mark.parametrize("frame", ["pandas", "polars"])
def test_column_names_are_checked_at_prediction(frame):
    given = CONTAINERS[frame](X)
    solution = mk.solve(mk.SoftMargin(given, y))
    with pytest.raises(mk.InputError, match="reordered"):
        solution.predict(given[["debt", "age"]])
    with pytest.raises(mk.InputError, match=r"missing \['debt'\], unexpected \['cash'\]"):
        solution.predict(FRAME.rename(columns={"debt": "cash"}))


@pytest.mark.parametrize(
    "labels",
    [
        ["yes", "yes", "no", "no"],
        [True, True, False, False],
        [7, 7, 2, 2],
        [0.5, 0.5, -2.5, -2.5],
        pd.Series(["b", "b", "a", "a"], dtype="category"),
        pd.Series(["b", "b", "a", "a"], index=[3, 2, 1, 0]),
        pl.Series(["b", "b", "a", "a"]),
    ],
)
def test_any_two_labels(labels):
    solution = mk.solve(mk.SoftMargin(X, labels))
    larger = next(iter(labels))
    assert solution.predict(X).tolist() == list(labels)
    assert solution.f[0] > 0
    assert solution.decide(np.zeros(1))[0] == larger
    assert f"+1 is {larger!r}" in repr(solution)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_the_users_arrays_are_neither_changed_nor_watched(container):
    given = container(X.copy()), y.copy(), np.array([1.0, 2, 1, 1]), np.zeros(2)
    bounds = mk.WeightBounds(lower=given[3])
    model = mk.SoftMargin(given[0], given[1], sample_weight=given[2], constraints=[bounds])
    before = mk.solve(model)
    mk.compare(model)
    assert_array_equal(sp.csr_array(given[0]).toarray(), X)
    assert_array_equal(given[1], y)

    for array in given:
        (array.data if sp.issparse(array) else array)[:] = 9
    assert_allclose(mk.solve(model.replace(C=1.0)).w, before.w)


def test_a_kernel_matrix_is_not_symmetrised_in_place():
    K = X @ X.T + np.triu(np.full((4, 4), 1e-14))
    given = K.copy()
    mk.SoftMargin(given, y, kernel="precomputed")
    assert_array_equal(given, K)


def test_models_and_solutions_are_immutable():
    model = mk.SoftMargin(X, y, constraints=[mk.WeightBounds(lower=0)])
    solution = mk.solve(model)
    for owner, name in ((model, "C"), (solution, "b"), (model.loss, "margin"), (mk.RBF(), "gamma")):
        with pytest.raises(AttributeError):
            setattr(owner, name, 2)
    for array in (
        model.X,
        model.y,
        model.sample_weight,
        solution.w,
        solution.multipliers["bounds"],
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert (model.replace(C=2).C, model.C) == (2, 1)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": mk.ElasticNet(0.2), "constraints": [mk.Monotone(["age"], toward=1)]},
        {"kernel": mk.RBF() + 2 * mk.Polynomial(2), "loss": "logistic"},
        {"kernel": "rbf"},
    ],
)
def test_copies_work_as_the_original(clone, options):
    model = mk.SoftMargin(FRAME, y, **options)
    solution = mk.solve(model)
    assert mk.solve(clone(model)).objective == pytest.approx(solution.objective)
    assert_array_equal(clone(solution).decision_function(FRAME), solution.decision_function(FRAME))
    assert mk.check_kkt(clone(solution)).ok


def test_errors_keep_their_proofs_through_a_pickle():
    with pytest.raises(mk.NotSeparableError) as raised:
        mk.solve(mk.HardMargin([0, 1, 2], [1, -1, 1]))
    assert_array_equal(pickle.loads(pickle.dumps(raised.value)).weights, raised.value.weights)


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_a_problem_too_big_for_cvxpy_is_refused_before_it_is_built(form):
    model = mk.SoftMargin(np.arange(5001.0), np.arange(5001) % 2, kernel="rbf")
    tracemalloc.start()
    try:
        with pytest.raises(mk.InputError, match=r"limit is 25,000,000. Use mk.solve\(model\)"):
            getattr(model, form)()
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()
