import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import marginkit as mk
from marginkit import estimators
from marginkit.estimators import SVC, SVR, NuSVC

WORDS, NEW = ["1", "11", "110", "0", "00", "001", "22", "2", "202"], ["111", "20", "000"]
THREE = np.repeat([0, 1, 2], 3)


def counts(words):
    return np.array([[list(word).count(digit) for digit in "012"] for word in words], dtype=float)


def shared_digits(first, second):
    return counts(first) @ counts(second).T


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "OneClassSVM", "KernelLDA"])
@pytest.mark.parametrize("form", [list, pd.Series, lambda words: [tuple(word) for word in words]])
def test_a_kernel_function_takes_any_objects(name, form):
    kind = getattr(estimators, name)
    fitted = pickle.loads(pickle.dumps(kind(kernel=shared_digits).fit(form(WORDS), THREE)))
    expected = kind(kernel="linear").fit(counts(WORDS), THREE)
    assert fitted.predict(form(NEW)) == pytest.approx(expected.predict(counts(NEW)), abs=1e-4)


def test_so_does_a_model():
    solution = mk.solve(mk.SoftMargin(WORDS, THREE == 1, kernel=shared_digits))
    expected = mk.solve(mk.SoftMargin(counts(WORDS), THREE == 1)).decision_function(counts(NEW))
    for each in (solution, pickle.loads(pickle.dumps(solution))):
        assert each.decision_function(NEW) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(mk.InputError, match="list of objects"):
        solution.predict("111")


@pytest.mark.parametrize("rows", [WORDS, counts(WORDS)])
def test_an_infeasible_nu_is_refused_before_any_kernel(rows):
    def kernel(first, second):
        pytest.fail("the kernel was computed")

    with pytest.raises(mk.InputError, match=r"infeasible.* 0\.333333"):
        NuSVC(kernel=kernel).fit(rows, [0, 0, 0, 1, 1, 1, 1, 1, 2])
    with pytest.raises(mk.InputError, match=r"infeasible.* 0\.666667"):
        mk.NuMargin(rows, THREE == 1, 0.7, kernel=kernel)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_the_hard_tube(solver):
    line, options = [[0], [1], [2]], {"C": np.inf, "epsilon": 0.5, "solver": solver}
    fitted = SVR(kernel="linear", **options).fit(line, [0, 2, 4])
    assert (fitted.coef_.item(), fitted.intercept_.item()) == pytest.approx((1.5, 0.5))
    curved = SVR(**options).fit(line, [0, 5, 0])
    assert curved.predict(line) == pytest.approx([0.5, 4.5, 0.5])
    assert fitted.certificate_.ok
    assert curved.certificate_.ok
    with pytest.raises(mk.NotSeparableError, match=r"no hard tube.* rows 0, 1, 2"):
        SVR(kernel="linear", **options).fit(line, [0, 5, 0])
    with pytest.raises(mk.NotSeparableError, match=r"no hard tube.* rows 0, 2"):
        SVR(**options).fit([[0], [1], [0]], [0, 5, 3])
    with pytest.raises(mk.InputError, match="finite C"):
        SVR(C=np.inf, loss="huber").fit(line, [0, 2, 4])


def test_a_logistic_solution_has_probabilities(tmp_path):
    X, y = counts(WORDS), THREE == 1
    mk.solve(mk.SoftMargin(X, y, loss="logistic"), tol=1e-10).save(tmp_path / "model.mk")
    expected = LogisticRegression(tol=1e-10).fit(X, y).predict_proba(X)
    assert mk.load(tmp_path / "model.mk").predict_proba(X) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(mk.InputError, match="CalibratedClassifierCV"):
        mk.solve(mk.SoftMargin(X, y)).predict_proba(X)
    with pytest.raises(mk.InputError, match=r"CalibratedClassifierCV.*logistic"):
        SVC(probability=True).fit(X, y)


@pytest.mark.parametrize("name", estimators.__all__)
def test_polars_dates_are_refused(name):
    numbers = pl.DataFrame({"day": np.arange(9.0), "x": counts(WORDS)[:, 0]})
    dates = numbers.with_columns(day=pl.Series([datetime.date(2020, 1, k + 1) for k in range(9)]))
    estimator = getattr(estimators, name)()
    with pytest.raises(mk.InputError, match="'day' holds Date"):
        estimator.fit(dates, THREE)
    with pytest.raises(mk.InputError, match="'day' holds Date"):
        estimator.fit(numbers, THREE).predict(dates)
