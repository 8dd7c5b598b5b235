"""An estimator gives the model that was asked for, or says why not."""

import datetime
import warnings
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import marginkit as mk
from marginkit.estimators import SVC, SVR, KernelLDA, NuSVC, NuSVR, OneClassSVM, base

LINE, SIDES = [[0], [1], [3], [5]], [0, 0, 1, 1]
IRIS, SPECIES = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    ("reason", "certificate", "kept"),
    [
        ("rounding", {"gap": 9e-3}, True),
        ("rounding", {"gap": 1.1e-2}, False),
        ("rounding", {"gap": 6e-3, "rounding": 6e-3}, False),
        ("rounding", {"gap": np.nan}, False),
        ("rounding", {"gap": 9e-3, "matrix_rounding": 2e-3}, False),
        ("limit", {"gap": 0.9}, True),
        ("limit", {"gap": 1e-3, "matrix_rounding": 0.5}, False),
        ("failed", {"gap": 1e-3}, False),
    ],
)
def test_which_uncertified_fits_are_kept(reason, certificate, kept, monkeypatch):
    def fall_short(model, **options):
        best = mk.solve(model)
        best = replace(best, certificate=replace(best.certificate, **certificate))
        raise mk.NotCertifiedError("It fell short.", best, reason)

    monkeypatch.setattr(base, "solve", fall_short)
    outcome = pytest.warns(ConvergenceWarning) if kept else pytest.raises(mk.NotCertifiedError)
    with outcome:
        SVC().fit(LINE, SIDES)


def test_a_huge_kernel_gives_the_true_optimum():
    fitted = SVC(kernel="poly", degree=8, gamma=1).fit(IRIS[50:], SPECIES[50:])
    assert fitted.certificate_.objective == pytest.approx(4.7754e-9, rel=1e-4)
    assert fitted.score(IRIS[50:], SPECIES[50:]) == 1


def test_a_matrix_with_too_few_digits_is_not_kept():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.raises(mk.MarginKitError, match="digits"):
        SVC(kernel="precomputed", C=100).fit(np.float32(X[:250] @ X[:250].T), y[:250])


@pytest.mark.parametrize("nu", [0.5, 0.4])
def test_an_infeasible_nu_is_refused(nu):
    with pytest.raises(ValueError, match=r"infeasible.* 0\.2\b"):
        NuSVC(nu=nu).fit(IRIS[:100], np.arange(100) < 10)
    assert NuSVC(nu=nu, class_weight="balanced").fit(IRIS[:100], np.arange(100) < 10).certificate_


@pytest.mark.filterwarnings("error")
def test_a_small_nu_is_not_taken_for_a_constant():
    assert NuSVC(kernel="linear", nu=1e-5).fit(LINE, SIDES).coef_[0, 0] == pytest.approx(1)


def test_rare_positives_give_exactly_the_constant_and_its_cure():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 2))
    y = X[:, 0] + 3 * random.normal(size=3000) > 6
    with pytest.warns(UserWarning, match='w = 0.*class_weight="balanced", or kernel="rbf"') as seen:
        fitted = SVC(kernel="linear").fit(X, y)
    assert (fitted.coef_.tolist(), fitted.intercept_.tolist()) == ([[0, 0]], [-1])
    assert seen[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert fitted.set_params(class_weight="balanced").fit(X, y).coef_[0, 0] > 0.5


@pytest.mark.parametrize("minority", [False, True])
def test_a_constant_nu_svc_predicts_the_heavier_class(minority):
    y = (SPECIES == 1) == minority
    with pytest.warns(UserWarning, match="w = 0.*a larger nu"):
        fitted = NuSVC(kernel="linear").fit(IRIS, y)
    assert not fitted.coef_.any()
    assert fitted.solutions_[0].rho == 0
    assert set(fitted.predict(IRIS)) == {not minority}
    assert set(fitted.decision_function(IRIS)) == {-1 if minority else 1}


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_a_constant_pair_among_many(kind, kernel):
    same = np.array([0.1, 0.7, 1.3])
    X, y = np.r_[same, same, same, same + 9][:, None], list("aaaaaabbbccc")
    with pytest.warns(UserWarning, match=r"1 of 3 pairs of classes \(\('a', 'b'\)\)"):
        fitted = kind(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    assert set(fitted.decision_function(X + 0.2)[:, 0]) == {1}
    assert "".join(fitted.predict(X)) == "aaaaaaaaaccc"


@pytest.mark.parametrize(
    ("estimator", "y", "cure"),
    [
        (SVR(kernel="linear", epsilon=9), SIDES, "a smaller epsilon"),
        (SVC(kernel="linear", penalty="l1", C=1e-3), SIDES, "a larger C"),
        (SVC(kernel="linear", constraints=mk.WeightBounds(upper=0)), SIDES, "looser constraints"),
        (NuSVR(kernel="linear"), [2, 2, 2, 2], 'kernel="rbf"'),
        (OneClassSVM(kernel="linear", nu=0.1), None, "a larger nu"),
    ],
)
def test_every_estimator_says_when_it_is_constant(estimator, y, cure):
    with pytest.warns(UserWarning, match=f"w = 0.*{cure}"):
        assert not estimator.fit(LINE, y).coef_.any()


def test_rows_on_the_boundary_are_inliers():
    assert OneClassSVM(nu=1e-3, gamma=1).fit_predict([[0], [1], [3]]).tolist() == [1, 1, 1]
    for seed in range(10):
        X = np.random.default_rng(seed).normal(size=(40, 2))
        fitted = OneClassSVM(nu=0.1).fit(X)
        assert (fitted.predict(X) == -1).sum() <= 4
        assert np.array_equal(fitted.predict(X), fitted.solutions_[0].predict(X))


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (SVC(kernel=mk.LowRank("rbf"), gamma=100), "gamma"),
        (SVC(kernel=rbf_kernel, gamma="auto"), "gamma"),
        (NuSVC(kernel=mk.Polynomial(), degree=2), "degree"),
        (OneClassSVM(kernel=mk.Polynomial(), coef0=1), "coef0"),
        (KernelLDA(kernel=mk.RBF(), gamma=2), "gamma"),
        (SVR(loss=mk.EpsilonInsensitive(), epsilon=0.5), "epsilon"),
        (SVR(loss=cp.square, epsilon=0), "epsilon"),
        (SVR(loss="huber", epsilon=1.35), "epsilon"),
        (SVC(solver=mk.Native(max_iter=9), max_iter=99), "max_iter"),
        (SVC(solver=mk.Clarabel(max_iter=9), max_iter=99), "max_iter"),
        (SVC(solver=mk.Native(memory=1e8), cache_size=2000), "cache_size"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(estimator, name):
    with pytest.raises(ValueError, match=f"{name}=.* would have no effect"):
        estimator.fit(LINE, SIDES)


def test_one_grid_covers_several_kernel_names_as_in_scikit_learn():
    grid = {"kernel": ["linear", "rbf", "poly"], "gamma": [0.1, 1], "degree": [2]}
    search = GridSearchCV(SVC(), grid, cv=2, error_score="raise").fit(IRIS[:100], SPECIES[:100])
    assert search.best_score_ == 1


def test_dates_do_not_become_day_numbers():
    polars = pytest.importorskip("polars")
    dates = polars.DataFrame({"day": [datetime.date(2020, 1, day) for day in (1, 2, 4, 6)]})
    with pytest.raises(mk.InputError, match="'day' holds Date"):
        SVC().fit(dates, SIDES)
    with pytest.raises(mk.InputError, match="'day' holds Date"):
        SVC().fit(dates.cast(polars.Int64), SIDES).predict(dates)
