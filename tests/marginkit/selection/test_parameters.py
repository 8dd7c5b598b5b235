"""Paths and grids over the parameters other than C."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs, make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

import marginkit as mk
from marginkit.estimators import KernelLDA

X, y = make_moons(60, noise=0.3, random_state=0)
target, RBF = X[:, 0] * X[:, 1] + y, mk.RBF(1.0)
CUBIC = mk.Polynomial(3, 1.0, 1.0)


@pytest.mark.parametrize(
    ("name", "values", "model_at"),
    [
        ("nu", [0.9, 0.3, 0.5], lambda nu: mk.NuMargin(X, y, nu, kernel=RBF)),
        ("nu", [0.9, 0.1, 0.5], lambda nu: mk.OneClass(X, nu, kernel=RBF)),
        ("nu", [0.9, 0.1, 0.5], lambda nu: mk.NuRegression(X, target, 2, nu)),
        ("epsilon", [0.5, 0, 0.1], lambda e: mk.EpsilonSVR(X, target, 2, e, kernel=RBF)),
        ("epsilon", [0.5, 0], lambda e: mk.Regression(X, y, 2, mk.SquaredEpsilonInsensitive(e))),
        ("ridge", [1, 1e-3], lambda ridge: mk.KLDA(X, y, ridge, kernel=RBF)),
        ("degree", [3, 1, 2], lambda d: mk.SoftMargin(X, y, kernel=2 * mk.Polynomial(d, 1, 1))),
        ("gamma", [30, 10], lambda gamma: mk.HardMargin(X, y, kernel=mk.RBF(gamma))),
    ],
)
def test_a_path_equals_independent_fits(name, values, model_at):
    path = mk.path(model_at(values[0]), **{name: values})
    assert (path.parameter, path.values.tolist()) == (name, values)
    assert path.to_frame()[name].tolist() == values
    assert f"along {name}" in str(path)
    alone = [mk.solve(model_at(value)).objective for value in values]
    assert_allclose([solution.objective for solution in path], alone, rtol=2e-6)


@pytest.mark.parametrize(
    ("model", "reference", "grid"),
    [
        (mk.NuMargin(X, y, kernel=RBF), NuSVC(tol=1e-9), {"nu": [0.9, 0.4], "gamma": [3, 0.5]}),
        (mk.EpsilonSVR(X, target, kernel=RBF), SVR(gamma=1, tol=1e-9), {"epsilon": [0.5, 0, 0.5]}),
        (mk.NuRegression(X, target, kernel=RBF), NuSVR(gamma=1, tol=1e-9), {"nu": [0.7, 0.2]}),
        (
            mk.SoftMargin(X, y, kernel=CUBIC),
            SVC(kernel="poly", coef0=1, tol=1e-9),
            {"C": [2, 0.1], "degree": [3, 1], "gamma": [1, 0.3]},
        ),
    ],
)
def test_scores_match_libsvm(model, reference, grid):
    tuning = mk.tune(model, **grid, cv=2, tol=1e-9)
    search = GridSearchCV(reference, grid, cv=2).fit(X, model.y)
    assert_allclose(tuning.scores["mean_score"], search.cv_results_["mean_test_score"], atol=1e-4)
    assert tuning.best_params.items() >= search.best_params_.items()
    assert_allclose(tuning.solution.predict(X), search.predict(X), atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_klda_scores_match_fits_on_the_training_rows_alone(classes):
    X, y = make_blobs(60, centers=classes, cluster_std=2.5, random_state=0)
    grid = {"ridge": [10, 1e-6]}
    tuning = mk.tune(mk.KLDA(X, y, kernel=RBF), **grid, cv=3)
    search = GridSearchCV(KernelLDA(kernel=RBF), grid, cv=3).fit(X, y)
    assert_allclose(tuning.scores["mean_score"], search.cv_results_["mean_test_score"])
    assert tuning.solution.model.ridge == search.best_params_["ridge"]


@pytest.mark.parametrize(
    ("run", "model", "grid", "message"),
    [
        (mk.path, mk.SoftMargin(X, y), {}, "0 were given"),
        (mk.path, mk.EpsilonSVR(X, y), {"C": [1], "epsilon": [1]}, "2 were given"),
        (mk.path, mk.SoftMargin(X, y), {"nu": [0.5]}, "^nu.*SoftMargin has none"),
        (mk.path, mk.Regression(X, y, loss="huber"), {"epsilon": [1]}, "^epsilon.*has none"),
        (mk.path, mk.SoftMargin(X, y, kernel=CUBIC), {"degree": [1.5]}, "^degree.*whole"),
        (mk.path, mk.ZeroOneMargin(X[:9], y[:9]), {"C": [1]}, "not ZeroOneMargin"),
        (mk.tune, mk.SoftMargin(X, y, kernel=RBF), {"degree": [2]}, "0 degrees"),
        (mk.tune, mk.KLDA(X, y), {}, "nothing to tune"),
        (mk.tune, mk.OneClass(X), {"nu": [0.5]}, "OneClass has none"),
        (mk.tune, mk.NuMargin(X, np.arange(60) < 20), {"nu": [0.1, 0.9]}, "0.9 is infeasible"),
    ],
)
def test_bad_grids(run, model, grid, message):
    with pytest.raises(mk.InputError, match=message):
        run(model, **grid)
