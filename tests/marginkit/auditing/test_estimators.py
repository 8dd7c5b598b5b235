import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

import marginkit as mk

IRIS = scale(load_iris().data)[::-1], load_iris().target_names[load_iris().target][::-1]
TWO = IRIS[0][:85] + 0.5, IRIS[1][:85]
FEW = IRIS[0][:130:4], IRIS[1][:130:4]
DIABETES = scale(load_diabetes().data[:120]), scale(load_diabetes().target[:120]) + 2
TIGHT = {"tol": 1e-9, "max_iter": 10**6, "random_state": 0}
SETTINGS = LogisticRegression().get_params()

pytestmark = pytest.mark.filterwarnings("ignore:.*was deprecated in version:FutureWarning")


def logistic(C=1.0, l1_ratio=0.0, **options):
    """A LogisticRegression, in the words that the installed scikit-learn prefers."""
    options |= {"alpha": 1 / C} if "alpha" in SETTINGS else {"C": C}
    if SETTINGS.get("penalty") != "l2":
        options["l1_ratio"] = l1_ratio
    elif l1_ratio:
        options |= (
            {"penalty": "elasticnet", "l1_ratio": l1_ratio} if l1_ratio < 1 else {"penalty": "l1"}
        )
    return LogisticRegression(**options, **TIGHT)


CONVERGED = [
    (SVC(tol=1e-9), TWO),
    (SVC(tol=1e-9, kernel="linear", C=3, class_weight="balanced"), TWO),
    (SVC(tol=1e-9, kernel="poly", degree=2, coef0=1, gamma="auto"), TWO),
    (SVC(tol=1e-9, class_weight={"setosa": 3}), IRIS),
    (SVC(tol=1e-9, kernel="linear"), IRIS),
    (SVR(tol=1e-9, C=2, epsilon=0.3), DIABETES),
    (SVR(tol=1e-9, kernel="linear"), DIABETES),
    (NuSVC(tol=1e-9, nu=0.3, class_weight={"virginica": 2}), IRIS),
    (NuSVR(tol=1e-9, nu=0.3, C=2), DIABETES),
    (OneClassSVM(tol=1e-9, nu=0.2), TWO),
    (logistic(2, class_weight="balanced"), FEW),
    (LinearSVC(**TIGHT), TWO),
    (LinearSVC(loss="hinge", intercept_scaling=3, class_weight="balanced", **TIGHT), TWO),
    (LinearSVC(penalty="l1", **TIGHT), TWO),
    (LinearSVC(fit_intercept=False, **TIGHT), TWO),
    (LinearSVC(class_weight={"virginica": 4}, **TIGHT), IRIS),
    (LinearSVR(epsilon=0.2, **TIGHT), DIABETES),
    (LinearSVR(loss="squared_epsilon_insensitive", dual=False, **TIGHT), DIABETES),
    (LogisticRegression(**TIGHT), TWO),
    (LogisticRegression(C=5, **TIGHT), TWO),
    (logistic(5, class_weight="balanced"), TWO),
    (logistic(solver="liblinear", intercept_scaling=0.5), TWO),
    (logistic(solver="liblinear", l1_ratio=1), TWO),
    (logistic(0.5, solver="saga", l1_ratio=0.4), TWO),
    (logistic(np.inf), (TWO[0][:, :2], TWO[1])),
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("estimator", "data"), CONVERGED)
def test_the_problem_is_the_one_that_the_estimator_posed(estimator, data, weighted):
    X, y = data
    weight = np.random.default_rng(0).integers(0, 4, len(y)) if weighted else None
    certificate = mk.audit(estimator.fit(X, y, weight), X, y, weight, tol=1e-4)
    assert certificate.ok, certificate


def test_svc_is_ten_times_the_optimum_on_unscaled_data(raw_cancer):
    X, y = raw_cancer
    fitted = SVC(kernel="linear", C=100).fit(X, y)
    certificate = mk.audit(fitted, X, y, tol=1e-2)
    w, margins = fitted.coef_[0], (2 * y - 1) * fitted.decision_function(X)
    assert certificate.objective == pytest.approx(w @ w / 2 + 100 * (1 - margins).clip(0).sum())
    assert certificate.bound == pytest.approx(2892.0885)
    assert certificate.objective > 5 * certificate.bound
    assert "times the optimum" in str(certificate).splitlines()[0]
    assert not certificate.ok
    assert (
        certificate.conditions["complementary_slackness"].rows[0] == certificate.row_gaps.argmax()
    )


def test_a_default_fit_at_the_end_of_a_pipeline_passes(raw_cancer):
    pipeline = make_pipeline(StandardScaler(), make_pipeline(SVC())).fit(*raw_cancer)
    assert mk.audit(pipeline, *raw_cancer).ok


def test_the_model_inside_a_search_and_one_against_the_rest():
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 3]}, cv=2)
    fitted = OneVsRestClassifier(search).fit(*FEW)
    assert mk.audit(fitted, *FEW).ok
    fitted.estimators_[1].best_estimator_[-1].intercept_ += 1
    certificate = mk.audit(fitted, *FEW)
    assert not certificate.ok
    assert "'versicolor' against the rest" in str(certificate).splitlines()[0]


@pytest.mark.parametrize(
    ("estimator", "data"),
    [(NuSVC(), TWO), (NuSVR(), DIABETES), (OneClassSVM(), (10 * TWO[0], None)), (logistic(), FEW)],
)
def test_a_moved_intercept_fails(estimator, data):
    fitted = estimator.fit(*data)
    assert mk.audit(fitted, *data).ok
    fitted.intercept_[0] += 1
    certificate = mk.audit(fitted, *data)
    assert not certificate.ok
    percent = 100 * (certificate.objective - certificate.bound) / abs(certificate.bound)
    assert f"is {float(f'{percent:.2g}'):g}% above the optimum" in str(certificate).splitlines()[0]


def test_the_multinomial_objective_and_its_size_limit(monkeypatch):
    X, y = FEW
    fitted = logistic(l1_ratio=0.5, solver="saga").fit(X, y)
    chances = fitted.predict_proba(X)[y[:, None] == fitted.classes_]
    penalty = abs(fitted.coef_).sum() / 2 + (fitted.coef_**2).sum() / 4
    certificate = mk.audit(fitted, X, y)
    assert certificate.ok
    assert certificate.objective == pytest.approx(penalty - np.log(chances).sum())
    monkeypatch.setattr("marginkit.auditing.linear.MOST_ENTRIES", 100)
    with pytest.raises(mk.InputError, match="limit is 100"):
        mk.audit(fitted, X, y)


@pytest.mark.filterwarnings("ignore:Solver terminated early")
@pytest.mark.parametrize("data", [TWO, IRIS])
def test_a_fit_that_was_cut_short_fails(data):
    assert mk.audit(SVC(max_iter=3).fit(*data), *data, tol=1e-2).gap > 0.1


def test_one_bad_pair_fails_the_whole_and_names_its_rows_in_x():
    X, y = IRIS[0][::-1], IRIS[1][::-1]
    fitted = SVC(tol=1e-9).fit(X, y)
    fitted.intercept_[2] += 0.5
    certificate = mk.audit(fitted, X, y, tol=1e-2)
    assert not certificate.ok
    assert "2 of 3" in str(certificate)
    assert "'versicolor' against 'virginica'" in str(certificate)
    rows = certificate.conditions["complementary_slackness"].rows
    assert rows[0] == certificate.row_gaps.argmax() >= 50


@pytest.mark.parametrize("estimator", [SVC(tol=1e-9), LinearSVC(**TIGHT)])
def test_sparse_data(estimator):
    X, y = sp.csr_matrix(IRIS[0]), IRIS[1]
    assert mk.audit(estimator.fit(X, y), X, y, tol=1e-4).ok


def test_precomputed_and_callable_kernels():
    X, y = IRIS
    K = rbf_kernel(X)
    assert mk.audit(SVC(kernel="precomputed", tol=1e-9).fit(K, y), K, y, tol=1e-4).ok
    assert mk.audit(SVC(kernel=rbf_kernel, tol=1e-9).fit(X, y), X, y, tol=1e-4).ok


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "data"),
    [
        ("svm.SVC", {"tol": 1e-6, "class_weight": "balanced"}, TWO),
        ("svm.SVC", {"tol": 1e-6}, IRIS),
        ("svm.SVR", {"tol": 1e-6}, DIABETES),
        ("linear_model.LogisticRegression", {"tol": 1e-8}, TWO),
    ],
)
def test_intelex(name, options, data, weighted):
    """`make test-newest` and `make test-lowest` install it."""
    module, kind = name.split(".")
    try:
        estimator = getattr(pytest.importorskip(f"sklearnex.{module}"), kind)(**options)
    except TypeError as error:
        pytest.skip(f"intelex has not caught up with this scikit-learn: {error}")
    weight = np.random.default_rng(0).integers(0, 4, len(data[1])) if weighted else None
    certificate = mk.audit(estimator.fit(*data, weight), *data, weight, tol=1e-3)
    assert certificate.ok, certificate


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("make", "data", "message"),
    [
        (SVC, TWO, "not fitted"),
        (lambda: make_pipeline(StandardScaler(), SVC()), TWO, "not fitted"),
        (lambda: Ridge().fit(*DIABETES), DIABETES, "not Ridge"),
        (lambda: GridSearchCV(SVC(), {}), TWO, "no fitted model"),
        (lambda: OneVsRestClassifier(SVC()), TWO, "not fitted"),
        (LogisticRegressionCV, TWO, "not LogisticRegressionCV"),
        (lambda: SVC(kernel="sigmoid").fit(*TWO), TWO, "not convex"),
        (lambda: SVC().fit(*TWO), IRIS, "shape"),
        (lambda: SVC().fit(*TWO), (TWO[0][::-1], TWO[1][::-1]), "not at their rows"),
        (lambda: LinearSVC().fit(*TWO), (TWO[0], TWO[1] == "virginica"), "classes"),
    ],
)
def test_refusals(make, data, message):
    with pytest.raises(mk.InputError, match=message):
        mk.audit(make(), *data)
