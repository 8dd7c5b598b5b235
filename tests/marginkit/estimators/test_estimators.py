import inspect
import io
import pickle
import sys
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_diabetes, load_iris, make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import marginkit as mk
from marginkit import estimators
from marginkit.estimators import SVC, SVR, KernelLDA, NuSVC
from marginkit.estimators.scores import log_probabilities

FOUR = make_blobs(120, 3, centers=4, cluster_std=4, random_state=1)
FOUR = scale(FOUR[0]), np.array(list("dacb"))[FOUR[1]]
TWO = FOUR[0], FOUR[1] < "c"
NUMBERS = scale(load_diabetes().data[:90, :3]), scale(load_diabetes().target[:90])
NEW = np.random.default_rng(0).normal(size=(40, 3))
TWINS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def dense(X):
    return X.toarray() if sp.issparse(X) else X


def scores(estimator, X):
    return getattr(estimator, "decision_function", estimator.predict)(X)


@pytest.mark.parametrize("name", TWINS)
def test_parameters_and_defaults_are_scikit_learns(name):
    ours = inspect.signature(getattr(estimators, name)).parameters
    for parameter in inspect.signature(getattr(svm, name)).parameters.values():
        assert ours[parameter.name].default == parameter.default or parameter.name == "tol"


@pytest.mark.parametrize(
    ("kernel", "stored"),
    [("rbf", np.asarray), ("linear", np.asarray), ("poly", np.asarray), ("linear", sp.csr_matrix)],
)
@pytest.mark.parametrize(
    ("name", "data"),
    [(name, data) for name in ("SVC", "NuSVC") for data in (TWO, FOUR)]
    + [("SVR", NUMBERS), ("NuSVR", NUMBERS), ("OneClassSVM", (TWO[0] + 2, None))],
)
def test_fitted_attributes_are_scikit_learns(name, data, kernel, stored):
    X, y = stored(data[0]), data[1]
    settings = {"kernel": kernel, "coef0": 1.0, "degree": 2}
    settings |= {"nu": 0.87} if name in ("NuSVC", "OneClassSVM") else {}
    ours = getattr(estimators, name)(**settings).fit(X, y)
    theirs = getattr(svm, name)(tol=1e-9, **settings).fit(X, y)
    assert ours.certificate_.ok
    names = [key for key in vars(theirs) if key.endswith("_") and not key.startswith("_")]
    for key in [*names, "n_support_"] + ["coef_"] * (kernel == "linear"):
        mine, expected = getattr(ours, key), getattr(theirs, key)
        assert (np.shape(mine), sp.issparse(mine)) == (np.shape(expected), sp.issparse(expected))
        if key == "classes_":
            assert mine.tolist() == expected.tolist()
        elif key != "n_iter_":  # LIBSVM keeps its kernel in float32
            assert dense(mine) == pytest.approx(dense(expected), rel=1e-3, abs=1e-3), key
    assert hasattr(ours, "coef_") == (kernel == "linear")
    assert scores(ours, NEW) == pytest.approx(scores(theirs, NEW), rel=1e-3, abs=1e-3)
    if y is FOUR[1]:
        pairwise = [e.set_params(decision_function_shape="ovo") for e in (ours, theirs)]
        assert scores(pairwise[0], NEW) == pytest.approx(scores(pairwise[1], NEW), abs=1e-3)


@pytest.mark.parametrize("data", [TWO, FOUR])
def test_every_way_to_give_a_kernel_agrees(data):
    X, y = data
    expected = pytest.approx(SVC(gamma=1 / 3).fit(X, y).decision_function(NEW), abs=1e-8)
    for kernel in (mk.RBF(1 / 3), rbf_kernel):
        assert SVC(kernel=kernel).fit(X, y).decision_function(NEW) == expected
    precomputed = SVC(kernel="precomputed").fit(rbf_kernel(X), y)
    assert precomputed.decision_function(rbf_kernel(NEW, X)) == expected
    folds = cross_val_score(precomputed, rbf_kernel(X), y, cv=2)
    assert folds == pytest.approx(cross_val_score(SVC(gamma=1 / 3), X, y, cv=2))
    low_rank = SVC(kernel=mk.LowRank(mk.RBF(1 / 3), rank=120)).fit(X, y)
    assert low_rank.decision_function(NEW) == pytest.approx(expected.expected, abs=1e-3)


def test_each_pair_is_a_solution_that_can_be_checked_again():
    fitted = SVC(decision_function_shape="ovo").fit(*FOUR)
    assert [s.classes.tolist() for s in fitted.solutions_][:2] == [["a", "b"], ["a", "c"]]
    assert all(mk.check_kkt(solution) for solution in fitted.solutions_)
    each = np.column_stack([solution.decision_function(NEW) for solution in fitted.solutions_])
    assert fitted.decision_function(NEW) == pytest.approx(-each)
    assert fitted.certificate_.objective == pytest.approx(
        sum(s.objective for s in fitted.solutions_)
    )


def test_many_classes_do_not_each_keep_a_copy_of_x():
    rng = np.random.default_rng(0)
    y = np.arange(2400) % 12
    X = np.column_stack([10.0 * y + rng.random(2400), np.ones((2400, 199))])
    SVC(C=1e3).fit(X[:240], y[:240])  # compiling allocates too
    tracemalloc.start()
    fitted = SVC(C=1e3).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.nbytes  # the pairs' own rows add up to 11 times X, and their kernels' too
    assert np.array_equal(fitted.solutions_[0].model.X, X[y < 2])


@pytest.mark.parametrize("solver", ["clarabel", mk.Native(n_jobs=1)])
def test_named_solvers(solver):
    fitted = SVC(solver=solver).fit(*FOUR)
    assert {s.solver for s in fitted.solutions_} == {getattr(solver, "name", solver)}
    assert scores(fitted, NEW) == pytest.approx(scores(SVC().fit(*FOUR), NEW), abs=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_predict_is_the_argmax_even_on_ties(loss):
    angles = np.arange(3) * 2 * np.pi / 3
    corners = np.column_stack([np.cos(angles), np.sin(angles)])
    fitted = SVC(kernel="linear", loss=loss).fit(corners, [0, 1, 2])
    X = np.vstack([np.outer(np.linspace(-2, 0, 50), corner) for corner in corners])
    assert (fitted.predict(X) == fitted.decision_function(X).argmax(axis=1)).all()
    if loss == "logistic":
        assert (fitted.predict(X) == fitted.predict_proba(X).argmax(axis=1)).all()


def test_probabilities_are_logistic_regressions():
    ours = SVC(kernel="linear", loss="logistic").fit(*TWO)
    theirs = LogisticRegression(tol=1e-10).fit(*TWO)
    assert ours.predict_proba(NEW) == pytest.approx(theirs.predict_proba(NEW), abs=1e-6)
    assert np.isfinite(ours.predict_log_proba(1e6 * NEW)).all()


@given(st.lists(st.floats(-50, 50), min_size=3, max_size=6))
def test_coupling_recovers_probabilities_that_agree(logits):
    logits = np.array(logits)
    first, second = np.triu_indices(len(logits), 1)
    found = log_probabilities((logits[first] - logits[second])[None], len(logits))
    assert found[0] == pytest.approx(logits - np.logaddexp.reduce(logits), abs=1e-9)


def test_other_losses_are_sent_to_calibration():
    assert not hasattr(SVC(), "predict_proba")
    with pytest.raises(mk.InputError, match="CalibratedClassifierCV"):
        SVC(probability=True).fit(*TWO)
    calibrated = CalibratedClassifierCV(SVC(), ensemble=False, cv=2).fit(*FOUR)
    assert calibrated.predict_proba(NEW).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    "estimator", [SVC(), SVC(class_weight="balanced"), SVC(loss="logistic"), NuSVC(), KernelLDA()]
)
@pytest.mark.parametrize("absent", ["", "b", "ad"])
def test_weights_repeat_and_drop_rows(estimator, absent):
    X, y = FOUR
    weight = np.random.default_rng(0).integers(0, 4, len(y)) * ~np.isin(y, list(absent))
    weighted = clone(estimator).fit(X, y, weight)
    repeated = clone(estimator).fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert weighted.classes_.tolist() == repeated.classes_.tolist()
    assert scores(weighted, NEW) == pytest.approx(scores(repeated, NEW), rel=1e-6, abs=1e-6)
    assert weight[getattr(weighted, "support_", weight > 0)].all()


def test_class_weight_repeats_and_drops_rows():
    X, y = FOUR
    copies = np.select([y == "a", y == "c"], [3, 0], 1)
    weighted = SVC(class_weight={"a": 3, "c": 0}).fit(X, y)
    repeated = SVC().fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert weighted.class_weight_.tolist() == [3, 1, 1]
    assert scores(weighted, NEW) == pytest.approx(scores(repeated, NEW))


def test_infinite_c_is_the_hard_margin():
    fitted = SVC(kernel="linear", C=np.inf).fit([[0], [1e-3], [3e-3], [5e-3]], [0, 0, 1, 1])
    assert (fitted.coef_[0, 0], fitted.intercept_[0]) == pytest.approx((1000, -2))
    with pytest.raises(mk.NotSeparableError, match="Classes 'b' and 'c'") as caught:
        fitted.fit([[-9], [0], [1], [2]], list("abcb"))
    assert caught.value.weights == pytest.approx([0, 0.5, 1, 0.5])


def test_constraints_by_name_in_a_pipeline():
    X, y = pd.DataFrame(NUMBERS[0] * 7, columns=["age", "sex", "bmi"]), NUMBERS[1]
    bounded = SVR(kernel="linear", constraints=[mk.WeightBounds(upper={"bmi": 0.1})])
    pipeline = make_pipeline(StandardScaler(), bounded)
    with pytest.raises(mk.InputError, match="set_output"):
        pipeline.fit(X, y)
    pipeline.set_output(transform="pandas").fit(X, y)
    assert bounded.coef_[0, 2] == pytest.approx(0.1)
    with pytest.raises(mk.InputError, match=r"\['age', 'sex', 'bmi'\].*set_output"):
        bounded.set_params(constraints=mk.WeightBounds({"BMI": 0})).fit(X, y)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_a_constraint_on_values_holds_in_predictions(kind):
    fitted = kind(constraints=mk.ValueConstraint(NEW[:1], lower=4)).fit(*TWO)
    assert fitted.decision_function(NEW[:1]) == pytest.approx(4)


def test_penalty_and_loss_reach_the_model():
    fitted = SVC(kernel="linear", penalty="l1").fit([[0], [1], [3], [5]], [0, 0, 1, 1])
    assert fitted.certificate_.objective == pytest.approx(1)
    fitted = SVR(loss="squared_epsilon_insensitive", epsilon=0.3).fit(*NUMBERS)
    assert fitted.solutions_[0].model.loss == mk.SquaredEpsilonInsensitive(0.3)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVC(kernel="sigmoid"), "not convex"),
        (SVC(kernel="linear", constraints=mk.WeightBounds(0)), "two classes"),
        (SVC(C=np.inf, loss="logistic"), "finite C"),
        (SVC(C=0), "C must"),
        (SVC(max_iter=0), "max_iter"),
        (SVC(decision_function_shape="all"), "decision_function_shape"),
        (SVC(class_weight={"a": -1}), "class_weight"),
        (KernelLDA(n_components=4), "only 3 directions"),
    ],
)
def test_a_refused_fit_changes_nothing(estimator, message):
    with pytest.raises(mk.InputError, match=message):
        estimator.fit(*FOUR)
    with pytest.raises(NotFittedError):
        estimator.predict(NEW)


def test_a_failed_refit_keeps_the_old_model():
    fitted = SVC().fit(*FOUR)
    before = fitted.predict(NEW)
    with pytest.raises(mk.InputError, match="one class"):
        fitted.fit([[0], [1]], [1, 1])
    assert (fitted.predict(NEW) == before).all()


@pytest.mark.parametrize("data", [TWO, FOUR])
def test_the_users_limit_keeps_the_best_answer(data):
    with pytest.warns(ConvergenceWarning, match="limit"):
        fitted = SVC(max_iter=2).fit(*data)
    assert (fitted.certificate_.ok, fitted.fit_status_) == (False, 1)
    assert np.isin(fitted.predict(NEW), data[1]).all()


def test_grid_search_in_two_processes_and_pickle():
    pipeline = make_pipeline(StandardScaler(), SVC())
    search = GridSearchCV(pipeline, {"svc__C": [0.1, 10]}, cv=2, n_jobs=2).fit(*FOUR)
    serial = clone(search).set_params(n_jobs=1).fit(*FOUR)
    assert search.best_score_ == serial.best_score_
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert (copy.decision_function(NEW) == search.decision_function(NEW)).all()
    assert copy[-1].certificate_.ok
    assert copy[-1].solutions_[0].model is None
    assert search.best_estimator_[-1].solutions_[0].model is not None


def test_pairs_go_through_an_active_joblib_back_end():
    import joblib

    distributed = pytest.importorskip("distributed")
    settings = {"processes": False, "n_workers": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(**settings) as client, joblib.parallel_config(backend="dask"):
        with distributed.get_task_stream(client) as stream:
            spread = SVC().fit(*FOUR)
        assert stream.data
    assert scores(spread, NEW) == pytest.approx(scores(SVC().fit(*FOUR), NEW))


def test_linear_kernel_lda_is_fishers():
    X, y = load_iris(return_X_y=True, as_frame=True)
    ours = KernelLDA(kernel="linear", ridge=1e-6).set_output(transform="pandas").fit(X, y)
    theirs = LinearDiscriminantAnalysis().fit(X, y)
    assert (ours.predict(X) == theirs.predict(X)).all()
    assert ours.explained_variance_ratio_ == pytest.approx(theirs.explained_variance_ratio_, 1e-4)
    assert list(ours.transform(X).columns) == ["kernellda0", "kernellda1"]
    first = KernelLDA(kernel="linear", n_components=1).fit_transform(X, y)
    assert abs(np.corrcoef(first.T, theirs.transform(X)[:, 0])[0, 1]) == pytest.approx(1)


def test_pairs_that_reach_cvxpy_leave_stdout_alone(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stdout := io.StringIO())
    fitted = SVC(kernel="linear", loss=lambda z: cp.square(cp.pos(1 - z))).fit(*FOUR)
    assert sys.stdout is stdout
    expected = SVC(kernel="linear", loss="squared_hinge").fit(*FOUR)
    assert fitted.coef_ == pytest.approx(expected.coef_, abs=1e-3)
