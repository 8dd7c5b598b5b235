import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import marginkit as mk
from marginkit.estimators import SVC, SVR, KernelLDA, LinearSVC, NuSVC, NuSVR, OneClassSVM

X = np.random.default_rng(0).normal(size=(18, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"])
TWO, THREE = X[:, 0] > np.median(X[:, 0]), X[:, 0].argsort().argsort() // 6
BY_NAME = [
    mk.WeightConstraint(pd.DataFrame({"a": [0.0], "b": [1.0]}), upper=-0.2),
    mk.WeightBounds(upper=pd.Series({"b": 5.0, "a": 0.3})),
]


@pytest.mark.parametrize(
    ("estimator", "rows", "y"),
    [
        (SVC(class_weight={"p": 2}), FRAME, np.array(["p", "q", "r"], dtype=object)[THREE]),
        (SVC(kernel=mk.LowRank("rbf", 5), loss=mk.Logistic()), X, THREE),
        (SVC(C=np.inf, kernel=mk.RBF() + 2 * mk.Linear(), solver=mk.Native(n_jobs=1)), X, TWO),
        (SVC(kernel="linear", penalty=mk.ElasticNet(), constraints=BY_NAME), FRAME, TWO),
        (SVC(kernel="precomputed"), X @ X.T, THREE),
        (NuSVC(), sp.csr_matrix(X), THREE),
        (SVR(loss=mk.Huber(0.3), solver=mk.Clarabel(max_iter=99)), X, X[:, 0]),
        (NuSVR(), X, X[:, 0]),
        (OneClassSVM(), X, None),
        (KernelLDA(), X, THREE),
        (LinearSVC(), FRAME, THREE),
    ],
)
def test_an_estimator_comes_back_and_can_be_fitted_again(estimator, rows, y, tmp_path):
    estimator.fit(rows, y).save(tmp_path / "model.mk")
    loaded = mk.load(tmp_path / "model.mk")
    assert type(loaded) is type(estimator)
    assert str(loaded.certificate_) == str(estimator.certificate_)
    for name in {"support_vectors_", "dual_coef_", "classes_"} & vars(estimator).keys():
        assert repr(getattr(loaded, name)) == repr(getattr(estimator, name))
    for method in {"predict", "decision_function"} & set(dir(estimator)):
        assert np.array_equal(getattr(loaded, method)(rows), getattr(estimator, method)(rows))
    objective = clone(loaded).fit(rows, y).certificate_.objective
    assert objective == pytest.approx(estimator.certificate_.objective)


class Own(SVC):
    pass


@pytest.mark.parametrize("estimator", [SVC(kernel=np.inner), Own()])
def test_code_is_not_saved(estimator, tmp_path):
    with pytest.raises(NotFittedError):
        estimator.save(tmp_path / "model.mk")
    with pytest.raises(mk.InputError, match="holds no code"):
        estimator.fit(X, TWO).save(tmp_path / "model.mk")
    assert not list(tmp_path.iterdir())
