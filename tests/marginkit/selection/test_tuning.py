import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.svm import SVC, SVR

import marginkit as mk
from marginkit import estimators

X, y = make_moons(700, noise=0.3, random_state=0)
labels, target = np.array(["no", "yes"])[y], X[:, 0] * X[:, 1] + y
GRID = {"C": [3.0, 0.1, 1.0], "gamma": [0.3, 2.0]}


def assert_matches(tuning, search, atol):
    results = search.cv_results_
    assert_allclose(tuning.scores["mean_score"], results["mean_test_score"], atol=atol)
    assert_allclose(tuning.scores["fold_1"], results["split1_test_score"], atol=atol)
    assert tuning.best_params == search.best_params_
    assert tuning.best_score == tuning.scores["mean_score"].max()


@pytest.mark.parametrize("scoring", [None, "roc_auc", "balanced_accuracy"])
def test_scores_match_independent_fits(scoring):
    tuning = mk.tune(mk.SoftMargin(X, labels, kernel="rbf"), **GRID, cv=3, scoring=scoring)
    search = GridSearchCV(SVC(tol=1e-9), GRID, cv=3, scoring=scoring).fit(X, labels)
    assert_matches(tuning, search, 1e-3 if scoring == "roc_auc" else 1e-12)
    assert tuning.solution.certificate.ok
    assert (tuning.solution.predict(X) == search.predict(X)).all()


def test_regression_with_groups_and_a_gamma_scaled_in_each_fold():
    groups, grid = np.digitize(X[:, 0], [0, 1]), {"C": GRID["C"]}
    tuning = mk.tune(
        mk.EpsilonSVR(X, target, kernel="rbf"), **grid, cv=GroupKFold(3), groups=groups
    )
    search = GridSearchCV(SVR(tol=1e-9), grid, cv=GroupKFold(3)).fit(X, target, groups=groups)
    assert_matches(tuning, search, 1e-3)


def test_weights_probabilities_and_any_splitter():
    weight, cv = 1 + np.arange(len(y)) % 3, ShuffleSplit(2, train_size=0.5, random_state=0)
    model = mk.SoftMargin(X, y, loss="logistic", kernel="rbf", sample_weight=weight)
    tuning = mk.tune(model, **GRID, cv=cv, scoring="neg_log_loss")
    search = GridSearchCV(estimators.SVC(loss="logistic"), GRID, cv=cv, scoring="neg_log_loss")
    assert_matches(tuning, search.fit(X, y, sample_weight=weight), 1e-4)


def test_sharing_changes_no_score():
    wide = np.hstack([X, np.random.default_rng(0).normal(size=(len(y), 220)) / 50])
    model, grid = mk.SoftMargin(wide, y, kernel="rbf"), {"C": [1, 10], "gamma": [0.1, 0.5, 1]}
    shared = mk.tune(model, **grid, cv=2).scores
    assert_allclose(mk.tune(model, **grid, cv=2, solver=mk.Native(memory=2**20)).scores, shared)
    given = mk.SoftMargin(rbf_kernel(wide, gamma=0.5), y, kernel="precomputed")
    assert_allclose(mk.tune(given, [1, 10], cv=2).scores["fold_0"], shared["fold_0"][[1, 4]])


def test_gamma_reaches_inside_a_kernel():
    model = mk.SoftMargin(X, y, kernel=mk.LowRank(2 * mk.RBF(), rank=20))
    tuning = mk.tune(model, gamma=[1e-4, 1.0], cv=2)
    assert tuning.best_params == {"C": 1.0, "gamma": 1.0}
    assert tuning.solution.model.kernel == mk.LowRank(2 * mk.RBF(1.0), rank=20)


def test_a_cell_that_cannot_be_certified_has_no_score():
    model = mk.SoftMargin(X[:100] + 30, y[:100], kernel="poly")
    with pytest.warns(UserWarning, match="1 of 2 cells have no score"):
        tuning = mk.tune(model, [10], [1e-3, 10], cv=2)
    assert tuning.scores["mean_score"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": [1]}, "0 gammas"),
        ({"cv": 1}, "^cv"),
        ({"scoring": "luck"}, "^scoring"),
        ({"cv": [(np.flatnonzero(y), np.flatnonzero(1 - y))]}, "training folds.*one class"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(mk.InputError, match=message):
        mk.tune(mk.SoftMargin(X, y), [1], **options)


def largest_error(estimator, X, y):
    return -np.abs(estimator.predict(X) - y).max()


@pytest.mark.parametrize(
    ("scoring", "weights"), [("neg_max_error", [0, 1, 3]), (largest_error, [0, 2, 2])]
)
def test_a_metric_without_weights_is_used_where_they_only_leave_rows_out(scoring, weights):
    weight, train, test = np.resize(weights, 90), np.arange(60), np.arange(60, 90)
    wild = np.where(weight, target[:90], 1e3)
    model = mk.EpsilonSVR(X[:90], wild, sample_weight=weight)
    repeated = np.repeat(test, weight[test])
    fit = mk.solve(mk.EpsilonSVR(X[train], wild[train], sample_weight=weight[train]))
    tuning = mk.tune(model, cv=[(train, test)], scoring=scoring)
    assert tuning.best_score == pytest.approx(largest_error(fit, X[repeated], wild[repeated]), 1e-3)


def test_a_metric_that_would_ignore_the_weights_is_refused():
    model = mk.EpsilonSVR(X[:90], target[:90], sample_weight=np.resize([1, 3], 90))
    with pytest.raises(mk.InputError, match="unequal weights"):
        mk.tune(model, cv=2, scoring=largest_error)
