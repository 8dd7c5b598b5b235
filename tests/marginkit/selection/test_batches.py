"""Under a kernel, a fold's cells are solved in turn and checked together."""

import numpy as np
import pytest

import marginkit as mk
from marginkit.selection import tuning
from solvers.batch import working_set

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 3))
TARGET = 1e3 + 50 * (np.sin(2 * X[:, 0]) + 0.3 * RANDOM.normal(size=150))
LABEL, WEIGHT = TARGET > 1e3, RANDOM.integers(0, 3, 150)


def left_over(monkeypatch):
    cells, follow = [], tuning.follow
    monkeypatch.setattr(tuning, "follow", lambda *a: cells.extend(a[1]) or follow(*a))
    return cells


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (mk.SoftMargin(X, LABEL, kernel="rbf", sample_weight=WEIGHT), {}),
        (mk.SoftMargin(X, LABEL, 1, "squared_hinge", kernel="rbf"), {"scoring": "roc_auc"}),
        (mk.SoftMargin(X, LABEL, kernel="rbf", intercept=False), {}),
        (mk.EpsilonSVR(X, TARGET, kernel="rbf"), {"epsilon": [0, 10]}),
    ],
)
def test_scores_are_those_of_cells_solved_alone(model, options, monkeypatch):
    grid = {"C": [0.5, 5, 50], "gamma": [1], "cv": 2, "tol": 1e-9, **options}
    left = left_over(monkeypatch)
    scores = mk.tune(model, **grid).scores.to_numpy()
    assert left == []
    monkeypatch.setattr(tuning, "can_batch", lambda *_: False)
    assert scores == pytest.approx(mk.tune(model, **grid).scores.to_numpy(), abs=1e-5)


def test_cells_that_a_batch_does_not_certify_are_solved_alone(monkeypatch):
    model, grid = mk.SoftMargin(X, LABEL, kernel="rbf"), {"C": [0.5, 50], "cv": 2}
    scores, left = mk.tune(model, **grid).scores, left_over(monkeypatch)
    monkeypatch.setattr("solvers.batch.solve.AIM", 1e5)
    assert mk.tune(model, **grid).scores.equals(scores)
    assert len(left) == 4


def test_a_larger_c_takes_few_steps_once_no_alpha_is_at_c(monkeypatch):
    found, solve = [], tuning.solve_in_turn
    monkeypatch.setattr(tuning, "solve_in_turn", lambda *a: found.append(solve(*a)) or found[-1])
    rows = np.random.default_rng(1).normal(size=(working_set.MOST_FREE + 150, 3))
    folds = [(np.arange(20, len(rows)), np.arange(20))]
    mk.tune(mk.SoftMargin(rows, rows[:, 0] > 0, kernel=mk.RBF(300)), C=[50, 100], cv=folds)
    (answers,) = found
    assert np.count_nonzero(answers.beta[0]) > working_set.MOST_FREE
    assert answers.kept.all()
    assert answers.steps[0] > 10 * answers.steps[1]
