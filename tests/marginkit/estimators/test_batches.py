"""Pairs that are solved in batches must be what they would have been alone."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm

import marginkit as mk
from marginkit.estimators import SVC, batches, pairwise, solutions

RANDOM = np.random.default_rng(0)
SIZES = [9, 70, 2, 30, 1, 12]
Y = RANDOM.permutation(np.repeat(list("abcdef"), SIZES))
X = RANDOM.normal(size=(len(Y), 4)) + 2 * RANDOM.normal(size=(6, 4))[np.unique_inverse(Y)[1]]
WEIGHT = np.where(np.isin(Y, list("bd")), RANDOM.integers(0, 3, len(Y)), 1.0)
PER_ROW = "alpha", "f", "slack", "mu", "margins"


@pytest.mark.parametrize(
    ("settings", "rows", "group_rows"),
    [
        ({"C": 3}, X, 512),
        ({"kernel": "linear", "class_weight": "balanced"}, X, 30),
        ({"loss": "squared_hinge", "kernel": mk.Laplacian(0.3)}, X, 100),
        ({"kernel": "linear"}, sp.csr_matrix(X), 512),
    ],
)
def test_batches_agree_with_pairs_solved_alone(settings, rows, group_rows, monkeypatch):
    monkeypatch.setattr(batches, "GROUP_ROWS", group_rows)
    fitted = SVC(tol=1e-10, **settings).fit(rows, Y, WEIGHT)
    monkeypatch.setattr(pairwise, "BATCHES_FROM", 7)
    alone = SVC(tol=1e-10, **settings).fit(rows, Y, WEIGHT)

    assert len(fitted.solutions_.alone) < 3
    assert fitted.certificate_.notes[0].startswith("15 of 15 problems are certified")
    assert fitted.certificate_.objective == pytest.approx(alone.certificate_.objective, rel=1e-9)
    assert fitted.certificate_.bound == pytest.approx(alone.certificate_.bound, rel=1e-9)
    each = [solution.certificate for solution in fitted.solutions_]
    assert fitted.certificate_.gap == max(certificate.gap for certificate in each)
    assert fitted.certificate_.row_gaps.max() == pytest.approx(max(c.row_gaps.max() for c in each))
    assert np.array_equal(fitted.support_, alone.support_)
    assert abs(fitted.dual_coef_ - alone.dual_coef_).max() < 1e-4
    assert fitted.decision_function(rows) == pytest.approx(alone.decision_function(rows), abs=1e-4)
    for ours, theirs in zip(fitted.solutions_, alone.solutions_, strict=True):
        assert mk.check_kkt(ours, tol=1e-10)
        assert (ours.title, *ours.classes) == (theirs.title, *theirs.classes)
        for name in (*PER_ROW[:3], "b", "w_norm"):
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-4)


def test_a_class_too_large_for_a_batch_is_solved_alone(monkeypatch):
    monkeypatch.setattr(batches, "LARGEST_CLASS", 50)
    fitted = SVC(decision_function_shape="ovo").fit(X, Y)
    assert list(fitted.solutions_.alone) == [0, 5, 6, 7, 8]
    theirs = svm.SVC(decision_function_shape="ovo", tol=1e-8).fit(X, Y)
    assert fitted.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)


def test_a_constant_pair_is_found_and_named():
    rows, y = np.r_[X, X[Y == "a"]], np.r_[Y, ["g"] * 9]
    with pytest.warns(UserWarning, match=r"1 of 21 pairs of classes \(\('a', 'g'\)\)"):
        fitted = SVC(decision_function_shape="ovo").fit(rows, y)
    assert fitted.certificate_.ok
    assert fitted.solutions_[5].is_constant
    assert (fitted.decision_function(X)[:, 5] == fitted.intercept_[5]).all()


@pytest.mark.parametrize(("kernel", "rows"), [("rbf", X), ("linear", sp.csr_array(X))])
def test_a_copy_has_every_solution_and_only_the_support(kernel, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "LARGEST_CLASS", 50)
    fitted = SVC(kernel=kernel, C=5).fit(rows, Y, WEIGHT)
    fitted.save(tmp_path / "svc.mk")
    dumped = pickle.dumps(fitted)
    assert not any(name in dumped for name in (b"solvers.", b"formulations.", b"estimators."))
    assert not any(x.tobytes() in dumped for x in np.delete(X[:, 0], fitted.support_))
    for loaded in (pickle.loads(dumped), mk.load(tmp_path / "svc.mk")):
        assert np.array_equal(loaded.decision_function(X), fitted.decision_function(X))
        for copy, solution in zip(loaded.solutions_, fitted.solutions_, strict=True):
            assert copy.model is None
            assert (str(copy), str(copy.certificate)) == (str(solution), str(solution.certificate))
            assert all(np.array_equal(getattr(copy, n), getattr(solution, n)) for n in PER_ROW)
            assert np.array_equal(copy.decision_function(X), solution.decision_function(X))


def test_many_classes_cost_no_object_for_each_pair(monkeypatch):
    built, build = [], solutions.solution_from
    monkeypatch.setattr(solutions, "solution_from", lambda *a: built.append(a) or build(*a))
    rows, y = np.random.default_rng(1).normal(size=(400, 10)), np.arange(400) % 40
    fitted, theirs = SVC().fit(rows, y), svm.SVC().fit(rows, y)
    assert len(pickle.dumps(fitted)) < 3 * len(pickle.dumps(theirs))
    assert (fitted.solutions_.alone, len(fitted.solutions_)) == ({}, 780)
    assert len(built) <= 3
    assert [s.classes.tolist() for s in fitted.solutions_[-2:]] == [[37, 39], [38, 39]]


def test_a_batch_gives_up_once_most_of_its_pairs_are_too_hard(monkeypatch):
    found, solve = [], batches.solve_apart
    monkeypatch.setattr(batches, "solve_apart", lambda *a: found.append(solve(*a)) or found[-1])
    rows, y = np.random.default_rng(2).normal(size=(600, 3)), np.arange(600) % 6
    monkeypatch.setattr(batches, "GROUP_ROWS", 600)
    monkeypatch.setattr(batches, "_largest_class", lambda *_: 600)
    assert SVC(kernel="linear", C=1e4).fit(rows + y[:, None] / 4, y).certificate_.ok
    assert found[0].steps[0] > 0 == found[0].steps[-1]
