"""A pickle names only what is public, so that it outlives any move of the source."""

import copy
import io
import pickle
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import marginkit as mk
from formulations.constraints import Constraint
from formulations.losses import Loss
from formulations.program.model import Model
from marginkit import estimators, pickles
from marginkit.estimators import SVC, SVR, KernelLDA, NuSVC, NuSVR, OneClassSVM
from solvers.results.storage.pickles import MODELS, TYPES

ROOT = Path(__file__).parents[3]
X = np.random.default_rng(0).normal(size=(18, 2))
TWO, THREE = X[:, 0] > np.median(X[:, 0]), X[:, 0].argsort().argsort() // 6
PUBLIC = {("marginkit.pickles", "restore")} | {
    ("marginkit.estimators", name) for name in estimators.__all__
}


def round_trip(value):
    """The value after a pickle, which must name nothing of ours that is not public."""
    named = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    loaded = Listing(io.BytesIO(pickle.dumps(value))).load()
    ours = {name for name in named if name[0].startswith(("marginkit", "solvers", "formulations"))}
    assert set() < ours <= PUBLIC
    assert not any(module.startswith("cvxpy.problems") for module, _ in named)
    return loaded


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (SVC(), THREE),
        (SVC(kernel=mk.LowRank("rbf", 5), loss=mk.Logistic()), THREE),
        (SVC(kernel=mk.RBF() + 2 * mk.Linear(), solver=mk.Native(n_jobs=1)), TWO),
        (SVC(kernel="linear", penalty=mk.ElasticNet(), constraints=[mk.WeightBounds(0)]), TWO),
        (NuSVC(), TWO),
        (SVR(loss=cp.square), X[:, 0]),
        (NuSVR(), X[:, 0]),
        (OneClassSVM(), None),
        (KernelLDA(), THREE),
    ],
)
def test_estimators(estimator, y):
    loaded = round_trip(estimator.fit(X, y))
    assert vars(loaded).keys() == vars(estimator).keys()
    assert str(loaded.certificate_) == str(estimator.certificate_)
    for method in {"predict", "decision_function"} & set(dir(estimator)):
        assert np.array_equal(getattr(loaded, method)(X), getattr(estimator, method)(X))
    for solution in loaded.solutions_:  # the training data is left behind
        assert (solution.model, getattr(solution, "program", None)) == (None, None)


@pytest.mark.parametrize(
    "parameter",
    [
        mk.Precomputed(),
        mk.Laplacian(2) * mk.Polynomial(2, 0.5, 1) + np.inner,
        mk.LowRank(mk.RBF(3), 7, seed=4),
        mk.Hinge(2),
        mk.SquaredEpsilonInsensitive(0.4),
        mk.Quantile(0.9),
        mk.DualTerm(lower=0, linear=-1),
        mk.ElasticNet(0.3),
        mk.WeightBounds({"age": 0}, [1, None], name="own"),
        mk.Monotone(["age"], toward="yes"),
        mk.WeightConstraint(pd.DataFrame({"age": [1.0]}), upper=2),
        mk.ValueConstraint(X, lower=1),
        mk.Native(2, 1e8, 50),
        mk.OSQP(max_iter=9),
        mk.ECOS(),
    ],
    ids=lambda parameter: type(parameter).__name__,
)
def test_parameters(parameter):
    for loaded in (round_trip(parameter), copy.deepcopy(parameter)):
        assert (type(loaded), repr(vars(loaded))) == (type(parameter), repr(vars(parameter)))


@pytest.mark.parametrize(
    ("kernel", "rows"),
    [
        ("precomputed", np.float32(X @ X.T)),
        (partial(np.einsum, "ik,jk", dtype="f4", casting="unsafe"), X),
        (mk.Polynomial(), X),
    ],
)
def test_a_fitted_kernel_keeps_what_the_checker_needs(kernel, rows):
    """A model that is sent to another process is checked there."""
    fitted = mk.SoftMargin(rows, TWO, kernel=kernel).fitted_kernel
    assert repr(vars(round_trip(fitted))) == repr(vars(fitted))


@pytest.mark.parametrize(
    "build",
    [
        lambda: mk.SoftMargin(pd.DataFrame(X, columns=["a", "b"]), TWO, 3, penalty="l1"),
        lambda: mk.SoftMargin(np.float32(X @ X.T + np.eye(18)), TWO, kernel="precomputed"),
        lambda: mk.HardMargin(X, TWO, kernel=mk.LowRank("rbf")),
        lambda: mk.Perceptron(X, TWO),
        lambda: mk.NuMargin(X, TWO, 0.7, sample_weight=1 + THREE % 2),
        lambda: mk.OneClass(X, 0.3, kernel="rbf"),
        lambda: mk.EpsilonSVR(X, X[:, 0], 2, 0.3, constraints=mk.WeightBounds(upper=0.1)),
        lambda: mk.Regression(X, X[:, 0], loss=mk.Huber(0.2)),
        lambda: mk.NuRegression(X, THREE),
        lambda: mk.KLDA(X, THREE, kernel="rbf"),
    ],
)
def test_a_solution_keeps_its_model(build):
    solution = mk.solve(build())
    loaded = round_trip(solution)
    assert (str(loaded), str(loaded.model)) == (str(solution), str(solution.model))
    assert loaded.model.data.schema == solution.model.data.schema
    assert mk.check_kkt(loaded).objective == mk.check_kkt(solution).objective


def test_every_public_parameter_and_model_has_a_record():
    public = [getattr(mk, name) for name in mk.__all__]
    classes = {kind for kind in public if isinstance(kind, type)}
    parameters = {kind for kind in classes if issubclass(kind, mk.Kernel | Loss | Constraint)}
    assert parameters - set(TYPES.values()) == {mk.Kernel, mk.MarginLoss, mk.RegressionLoss}
    assert {kind for kind in classes if issubclass(kind, Model)} == set(MODELS.values())
    page = (ROOT / "docs" / "saving.md").read_text(encoding="utf-8")
    assert TYPES.keys() <= set(re.findall(r"`(\w+)`", page))


def test_a_newer_pickle_is_refused():
    with pytest.raises(mk.InputError, match=r"version 99.*newer"):
        pickles.restore(99, "rbf", {})
    fitted = SVC().fit(X, TWO)
    fitted._format_version = 99
    with pytest.raises(mk.InputError, match=r"version 99.*newer"):
        pickle.loads(pickle.dumps(fitted))


def test_a_fresh_process_needs_no_import():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    content = pickle.dumps(mk.RBF(2))
    printed = subprocess.check_output([sys.executable, "-c", script], input=content, cwd=ROOT)
    assert printed.strip() == b"RBF(gamma=2.0)"
