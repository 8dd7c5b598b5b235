"""Offsets, steep losses and wild targets end in the right answer, not in a refusal."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, make_classification
from sklearn.preprocessing import scale

import marginkit as mk

LINE, SIDES = np.array([[0], [1], [3], [5.0]]), [0, 0, 1, 1]
X, Y = make_classification(100, 4, random_state=0)
PATIENTS, PROGRESS = load_diabetes(return_X_y=True)
PATIENTS = scale(PATIENTS)


@pytest.mark.parametrize("offset", [0, 1e6, 1e9])
def test_an_offset_column_leaves_a_nu_classifier_as_it_was(offset):
    solution = mk.solve(mk.NuMargin(X + np.array([offset, 0, 0, 0]), Y), "native")
    assert solution.objective == pytest.approx(-320.0244, rel=1e-6)


def test_a_nu_margin_far_below_the_size_of_the_data():
    cancer = load_breast_cancer(return_X_y=True)
    solution = mk.solve(mk.NuMargin(*cancer, 0.05), "native")
    assert solution.objective == pytest.approx(-0.0113084, rel=1e-5)
    assert mk.solve(mk.NuMargin(*cancer, 0.01), "native").rho > 0
    assert (solution.predict(cancer[0]) != cancer[1]).mean() <= 0.05


def test_one_heavy_row_does_not_hide_the_others():
    moved, weight = np.r_[np.zeros((1, 4)), X[1:]], np.r_[1e12, np.ones(99)]
    solution = mk.solve(mk.SoftMargin(moved, Y, sample_weight=weight), "native")
    assert solution.objective == pytest.approx(25.38307, rel=1e-6)


@pytest.mark.parametrize("bounds", [(), mk.WeightBounds(-0.5, 0.5)], ids=["free", "bounded"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_an_offset_leaves_an_l1_fit_as_it_was(loss, bounds):
    near, far = (
        mk.solve(mk.SoftMargin(X + offset, Y, 1, loss, penalty="l1", constraints=bounds), "native")
        for offset in (0, 1e8)
    )
    assert far.objective == pytest.approx(near.objective, rel=2e-6)


def test_a_high_degree_on_unscaled_data_separates():
    flowers, species = (part[50:] for part in load_iris(return_X_y=True))
    solution = mk.solve(mk.SoftMargin(flowers, species, kernel=mk.Polynomial(8, 1.0, 0.0)))
    assert solution.objective == pytest.approx(4.77538e-9, rel=1e-5, abs=0)
    assert np.array_equal(solution.predict(flowers), species)


@pytest.mark.parametrize("C", [1e12, 1e300])
@pytest.mark.parametrize("copies", [1, 20_000])
def test_a_huge_c_on_separable_rows_gives_the_hard_margin(C, copies):
    model = mk.SoftMargin(np.tile(LINE, (copies, 1)), SIDES * copies, C)
    solution = mk.solve(model, "native")
    assert (*solution.w, solution.b) == pytest.approx((1, -2), rel=1e-5)


WILD = {
    "tube": lambda y: mk.EpsilonSVR(PATIENTS, y, 10),
    "kernel": lambda y: mk.EpsilonSVR(PATIENTS, y, 10, kernel="rbf"),
    "nu": lambda y: mk.NuRegression(PATIENTS, y, 10),
    "l1": lambda y: mk.EpsilonSVR(PATIENTS, y, 10, penalty="l1"),
    "huber": lambda y: mk.Regression(PATIENTS, y, 10, "huber"),
}


@pytest.mark.parametrize("name", WILD)
def test_a_wild_target_does_not_move_the_fit(name):
    """The row is above the tube either way, so the optimum is the same."""
    mild, *others = (mk.solve(WILD[name](np.r_[y, PROGRESS[1:]])) for y in (1e4, 999_999_999, 1e30))
    for wild in others:
        assert np.abs(wild.f - mild.f).max() < 0.1
        assert wild.slack[1:] == pytest.approx(mild.slack[1:], abs=0.1)


def test_a_far_target_that_the_fit_can_reach_is_kept():
    alone = np.arange(len(PROGRESS)) == 0
    model = mk.EpsilonSVR(np.c_[PATIENTS, 1e6 * alone], PROGRESS + 1e7 * alone, 10)
    assert mk.solve(model, "native").f[0] == pytest.approx(PROGRESS[0] + 1e7, abs=0.2)


def test_heavy_rows_that_cancel_do_not_hide_w():
    """Two rows at one point, with both labels, cost 2e9 whatever w is."""
    rows, labels = make_classification(6000, 10, random_state=1)
    rows, labels = np.r_[np.zeros((2, 10)), rows], np.r_[0, 1, labels]
    light, heavy = (
        mk.solve(mk.SoftMargin(rows, labels, sample_weight=np.r_[w, w, np.ones(6000)]), tol=tol)
        for w, tol in ((1, 1e-10), (1e9, 1e-6))
    )
    assert heavy.w == pytest.approx(light.w, abs=5e-3)


@pytest.mark.parametrize(("C", "size"), [(1e-100, 1), (1, 1e-20)])
def test_a_tiny_scale_gives_the_median(C, size):
    solution = mk.solve(mk.EpsilonSVR(size * PATIENTS[1:], PROGRESS[1:], C, epsilon=0), "native")
    assert solution.b == pytest.approx(np.median(PROGRESS[1:]))


@pytest.mark.parametrize(("C", "size"), [(1e-300, 1), (1, 1e-170)])
def test_a_scale_whose_square_underflows_is_refused(C, size):
    with pytest.raises(mk.InputError, match="1e-150"):
        mk.solve(mk.SoftMargin(size * X, Y, C))


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_a_c_that_overflows_is_refused(loss):
    with pytest.raises(mk.NotCertifiedError, match="lower C"):
        mk.solve(mk.SoftMargin(X, Y, 1e300, loss))


def test_a_rounded_matrix_on_which_no_solver_converges_is_named():
    rows, labels = (part[:250] for part in load_breast_cancer(return_X_y=True))
    model = mk.SoftMargin(np.float32(rows @ rows.T), labels, 100, kernel="precomputed")
    with pytest.raises(mk.NotCertifiedError, match="K has too few digits"):
        mk.solve(model, "native")


def test_targets_far_from_zero_only_move_b():
    near, far = (
        mk.solve(mk.NuRegression(PATIENTS, PROGRESS + offset, 10), "native") for offset in (0, 1e9)
    )
    assert far.f - 1e9 == pytest.approx(near.f, abs=1e-4)
    again = mk.solve(far.model, "native", warm_start=far)
    assert again.attempts[-1].steps < far.attempts[-1].steps
