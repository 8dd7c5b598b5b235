import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

import marginkit as mk
from marginkit.estimators import LinearSVC, LinearSVR

X, Y = scale(load_iris().data)[::2] + 0.5, load_iris().target[::2]
WEIGHT = np.random.default_rng(0).integers(1, 4, len(Y))


@pytest.mark.parametrize(
    ("name", "options", "y"),
    [
        ("LinearSVC", {}, Y),
        ("LinearSVC", {"class_weight": {2: 4}, "fit_intercept": False}, Y),
        ("LinearSVC", {"loss": "hinge", "intercept_scaling": 3, "class_weight": "balanced"}, Y > 1),
        ("LinearSVC", {"penalty": "l1", "C": 0.05}, Y > 1),
        ("LinearSVR", {"epsilon": 0.2}, Y + 3.0),
        ("LinearSVR", {"loss": "squared_epsilon_insensitive", "intercept_scaling": 0.1}, Y + 3.0),
    ],
)
def test_the_answer_is_liblinears(name, options, y):
    tight = {"tol": 1e-9, "max_iter": 10**6, "random_state": 0}
    theirs = getattr(svm, name)(**options, **tight).fit(X, y, WEIGHT)
    kind = LinearSVC if name == "LinearSVC" else LinearSVR
    for rows in (X, sp.csr_matrix(X)):
        ours = kind(**options, tol=1e-9).fit(rows, y, WEIGHT)
        assert ours.certificate_.ok
        assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-4)
        assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-4)
        assert ours.predict(rows) == pytest.approx(theirs.predict(X), abs=1e-3)


@pytest.mark.parametrize("kind", [LinearSVC, LinearSVR])
def test_it_is_stored_in_kilobytes_however_many_the_rows(kind, tmp_path):
    fitted = kind().fit(np.tile(X, (20, 1)), np.tile(Y, 20))
    fitted.save(tmp_path / "linear.mk")
    assert max((tmp_path / "linear.mk").stat().st_size, len(pickle.dumps(fitted))) < 6_000
    for loaded in (mk.load(tmp_path / "linear.mk"), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(loaded.predict(X), fitted.predict(X))
        assert loaded.certificate_.gap == fitted.certificate_.gap
    assert len(fitted.certificate_.row_gaps) == len(fitted.solutions_[0].alpha) == 1500


@pytest.mark.parametrize(
    "options", [{"multi_class": "crammer_singer"}, {"intercept_scaling": 0}, {"dual": "no"}]
)
def test_refusals(options):
    with pytest.raises(mk.InputError, match=next(iter(options))):
        LinearSVC(**options).fit(X, Y)


def test_a_constant_model_is_named():
    with pytest.warns(UserWarning, match="a larger C"):
        LinearSVC("l1", C=1e-4).fit(X, Y)
