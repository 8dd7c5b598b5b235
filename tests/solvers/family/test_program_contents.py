"""The solution of a model's own Program holds what any Program's does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import marginkit as mk

X = np.random.default_rng(0).normal(size=(14, 2))
y = np.sign(X[:, 0] + X[::-1, 1])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_primal_has_its_variables_multipliers_and_function(kernel, tmp_path):
    solution = mk.solve(mk.SoftMargin(X, y, kernel=kernel).primal())
    solution.save(tmp_path / "primal.mk")
    for found in solution, mk.load(tmp_path / "primal.mk", mk.MarginSolution):
        assert_allclose(found.values["xi"], np.maximum(1 - y * found.f, 0), atol=1e-9)
        assert_allclose(found.multipliers["margin"], found.alpha)
        assert_allclose(found.functions["f"](X + 1), found.decision_function(X + 1))
        assert_allclose(found.functions["f"].beta, y * found.alpha, atol=1e-9)
        assert "xi" not in str(found)
        assert "prices" not in str(found)
    with pytest.raises(mk.InputError, match="holds a MarginSolution"):
        mk.load(tmp_path / "primal.mk", mk.ProgramSolution)


def test_the_geometric_function_is_the_programs_own():
    solution = mk.solve(mk.HardMargin([0, 1, 5, 6], [0, 0, 1, 1]).geometric())
    assert_allclose(solution.functions["f"].values, [-3, -2, 2, 3])
    assert (solution.values["gamma"], solution.values["b"]) == pytest.approx((2, -3))
    assert mk.check_kkt(solution)


def test_a_nu_form_still_prints_its_own_variable():
    solution = mk.solve(mk.NuRegression(X, X[:, 0] ** 2).dual())
    assert solution.values["alpha"].sum() + solution.values["alpha_hat"].sum() == pytest.approx(7)
    assert "epsilon" in str(solution)
