"""With more features than rows, w has room to leave the span, so the theorem is a finding."""

import numpy as np
import pytest
from scipy.linalg import null_space

import marginkit as mk

X, y = np.random.default_rng(0).normal(size=(8, 20)), np.arange(8) % 2
OUTSIDE = null_space(X)[:, 0]


@pytest.mark.parametrize(
    "model",
    [
        mk.HardMargin(X, y),
        mk.SoftMargin(X, y, loss="logistic"),
        mk.EpsilonSVR(X, y),
        mk.SoftMargin(X[:, :4], y, kernel=mk.Polynomial(3, 0.5, 1)),
    ],
)
def test_the_optimum_over_all_of_w_is_in_the_span(model):
    program = model.primal(explicit=True)
    assert program.variables["w"].size > len(y)
    assert program.problem.solve("CLARABEL") == pytest.approx(mk.solve(model).objective, rel=1e-6)
    check = mk.check_representer(program)
    assert check.ok
    assert check.outside_span < 1e-6


@pytest.mark.parametrize("kind", [mk.SoftMargin, mk.KLDA, mk.ZeroOneMargin])
def test_a_part_outside_the_span_is_measured(kind):
    model, w = kind(X, y), X[0] / np.linalg.norm(X[0])
    assert mk.check_representer(model, w=w)
    check = mk.check_representer(model, w=w + 0.75 * OUTSIDE)
    assert not check
    assert check.outside_span == pytest.approx(0.6)


def test_that_part_changes_no_prediction_and_only_costs():
    model = mk.SoftMargin(X, y)
    solution = mk.solve(model)
    certificate = mk.check_kkt(model, w=solution.w + OUTSIDE, b=solution.b)
    assert not certificate
    assert certificate.objective == pytest.approx(solution.objective + 0.5)


def test_a_kernel_with_no_finite_map_is_refused():
    with pytest.raises(mk.InputError, match="no finite feature map"):
        mk.SoftMargin(X, y, kernel="rbf").primal(explicit=True)
